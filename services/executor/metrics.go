package executor

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/telemetry"
)

type metrics struct {
	site     string
	actions  metric.Int64Counter
	duration metric.Float64Histogram
}

// newMetrics ignores errors, since a meter returns a usable instrument with them.
func newMetrics(site string, meter metric.Meter) metrics {
	if meter == nil {
		meter = noop.Meter{}
	}
	m := metrics{site: site}
	m.actions, _ = meter.Int64Counter("tutti.executor.actions", metric.WithDescription("Actions that have ended."))
	m.duration, _ = meter.Float64Histogram("tutti.executor.action.duration",
		metric.WithDescription("How long actions ran."), metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600))
	// Prometheus finds no rate in a series that begins with its first event.
	for _, kind := range []tuttiv1.EntryKind{model.Succeeded, model.Failed, model.CutOff} {
		m.actions.Add(context.Background(), 0, metric.WithAttributeSet(m.labels(kind)))
		telemetry.BeginAtZero(m.duration, m.labels(kind))
	}
	return m
}

func (m metrics) labels(outcome tuttiv1.EntryKind) attribute.Set {
	return attribute.NewSet(attribute.String("site", m.site), attribute.String("outcome", model.EnumName(outcome, "ENTRY_KIND_")))
}

func (m metrics) record(ctx context.Context, duty game.Duty, outcome game.Outcome, took time.Duration) {
	labels := metric.WithAttributeSet(m.labels(outcome.Kind))
	if duty != game.Check {
		m.actions.Add(ctx, 1, labels)
	}
	// Of an action that is rejoined, only the end is seen.
	if duty == game.Run {
		m.duration.Record(ctx, took.Seconds(), labels)
	}
}

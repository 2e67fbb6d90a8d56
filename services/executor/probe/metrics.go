package probe

import (
	"context"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

type metrics struct {
	site    attribute.KeyValue
	runs    metric.Int64Counter
	targets atomic.Pointer[[]target]
}

// newMetrics ignores errors, since a meter returns a usable instrument with them.
func newMetrics(meter metric.Meter, site string) *metrics {
	if meter == nil {
		meter = noop.Meter{}
	}
	m := &metrics{site: attribute.String("site", site)}
	m.show(nil)
	m.runs, _ = meter.Int64Counter("tutti.probe.runs", metric.WithDescription("Runs of health probes that have ended."))
	_, _ = meter.Int64ObservableGauge("tutti.component.failing",
		metric.WithDescription("1 if a component with a probe is recorded as failing."), metric.WithInt64Callback(m.observe))
	// Prometheus finds no rate in a series that begins with its first event.
	for _, outcome := range []tuttiv1.ProbeOutcome{model.ProbePassed, model.ProbeFailed, model.ProbeUnknown, model.ProbeBroken} {
		m.add(context.Background(), 0, outcome)
	}
	return m
}

func (m *metrics) count(ctx context.Context, result *tuttiv1.ProbeResult) {
	m.add(ctx, 1, result.GetOutcome())
}

func (m *metrics) add(ctx context.Context, runs int64, outcome tuttiv1.ProbeOutcome) {
	m.runs.Add(ctx, runs, metric.WithAttributes(m.site, attribute.String("outcome", model.EnumName(outcome, "PROBE_OUTCOME_"))))
}

func (m *metrics) show(targets []target) { m.targets.Store(&targets) }

func (m *metrics) observe(_ context.Context, observer metric.Int64Observer) error {
	for _, target := range *m.targets.Load() {
		var failing int64
		if model.IsFailing(target.Def) {
			failing = 1
		}
		observer.Observe(failing, metric.WithAttributes(m.site, attribute.String("component", target.Name)))
	}
	return nil
}

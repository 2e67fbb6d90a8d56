package telemetry

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/embedded"
)

// BeginAtZero shows a series of a histogram before its first value, of which Prometheus would otherwise
// find no rate. For a counter, adding 0 does the same.
func BeginAtZero(instrument metric.Float64Histogram, labels attribute.Set) {
	if h, ours := instrument.(histogram); ours {
		h.series(labels)
	}
}

// meter leaves histograms to Prometheus's own client, since OpenTelemetry's can't be empty.
type meter struct {
	metric.Meter
	registry prometheus.Registerer
}

// Float64Histogram implements metric.Meter.
func (m meter) Float64Histogram(name string, options ...metric.Float64HistogramOption) (metric.Float64Histogram, error) {
	config := metric.NewFloat64HistogramConfig(options...)
	namer := otlptranslator.MetricNamer{WithMetricSuffixes: true}
	name, err := namer.Build(otlptranslator.Metric{Name: name, Unit: config.Unit(), Type: otlptranslator.MetricTypeHistogram})
	shape := prometheus.HistogramOpts{Name: name, Help: config.Description(), Buckets: config.ExplicitBucketBoundaries()}
	return histogram{registry: m.registry, shape: shape}, err
}

type histogram struct {
	embedded.Float64Histogram
	registry prometheus.Registerer
	shape    prometheus.HistogramOpts
}

// Enabled implements metric.Float64Histogram.
func (histogram) Enabled(context.Context) bool { return true }

// Record implements metric.Float64Histogram.
func (h histogram) Record(_ context.Context, value float64, options ...metric.RecordOption) {
	h.series(metric.NewRecordConfig(options).Attributes()).Observe(value)
}

func (h histogram) series(labels attribute.Set) prometheus.Histogram {
	shape := h.shape
	shape.ConstLabels = prometheus.Labels{}
	for _, label := range labels.ToSlice() {
		shape.ConstLabels[string(label.Key)] = label.Value.AsString()
	}
	series := prometheus.NewHistogram(shape)
	if known, ok := errors.AsType[prometheus.AlreadyRegisteredError](h.registry.Register(series)); ok {
		return known.ExistingCollector.(prometheus.Histogram)
	}
	return series
}

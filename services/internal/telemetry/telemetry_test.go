package telemetry

import (
	"testing"

	"go.opentelemetry.io/otel/trace"
)

func TestACarrierLeadsBackToItsSpan(t *testing.T) {
	if carrier := Inject(t.Context()); carrier != nil {
		t.Errorf("with no span, the carrier is %v", carrier)
	}
	sender := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, Remote: true})
	carrier := Inject(trace.ContextWithSpanContext(t.Context(), sender))
	if got := trace.SpanContextFromContext(Extract(t.Context(), carrier)); !got.Equal(sender) {
		t.Errorf("got %v, want %v", got, sender)
	}
}

func TestOnlyTheStandardVariablesTurnExportOn(t *testing.T) {
	const (
		endpoint, traces   = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
		exporter, disabled = "OTEL_TRACES_EXPORTER", "OTEL_SDK_DISABLED"
	)
	for _, c := range []struct {
		set  map[string]string
		want bool
	}{
		{nil, false},
		{map[string]string{endpoint: "set"}, true},
		{map[string]string{traces: "set"}, true},
		{map[string]string{exporter: "otlp"}, true},
		{map[string]string{endpoint: "set", exporter: "none"}, false},
		{map[string]string{endpoint: "set", disabled: "TRUE"}, false},
	} {
		for _, name := range []string{endpoint, traces, exporter, disabled} {
			t.Setenv(name, c.set[name])
		}
		if wanted() != c.want {
			t.Errorf("with %v, export is %v", c.set, !c.want)
		}
	}
}

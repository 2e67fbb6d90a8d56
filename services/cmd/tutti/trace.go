package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	otelcodes "go.opentelemetry.io/otel/codes"

	"github.com/tutti-mesh/tutti/services/internal/telemetry"
)

// traced runs a command under its root span. Trouble with the export never fails the command.
func (a *app) traced(cmd *cobra.Command, do func(context.Context) error) error {
	tracing, err := telemetry.Start(cmd.Context())
	if err != nil {
		return err
	}
	ctx, span := tracing.Tracer.Start(cmd.Context(), cmd.CommandPath())
	failed := do(ctx)
	if failed != nil {
		span.SetStatus(otelcodes.Error, failed.Error())
	}
	span.End()
	if err := tracing.Close(); err != nil {
		fmt.Fprintln(a.stderr, "tutti:", err)
	}
	return failed
}

package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

func (a *app) whyCommand() *cobra.Command {
	var flags requestFlags
	cmd := &cobra.Command{
		Use:     "why COMPONENT PATH...",
		Short:   "Trace a component's part in the plan back to the goals",
		Example: "  tutti why worker1/nova deploy/examples/openstack --goals deploy/examples/openstack/upgrade.yaml",
		Args:    flags.pathsUnlessServed(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withRequest(cmd, args[1:], &flags, meshOptions{mode: readOnly}, func(ctx context.Context, q *request) error {
				return a.why(ctx, q, args[0])
			})
		},
	}
	flags.addTo(cmd)
	return cmd
}

func (a *app) why(ctx context.Context, q *request, name string) error {
	component, err := q.fullName(name)
	if err != nil {
		return usageError{err}
	}
	planned, err := q.plan(ctx)
	if err != nil {
		return err
	}
	if planned.GetPlan() == nil {
		return a.printAnswer(q, planned)
	}
	traced, err := q.origin().Why(ctx, &tuttiv1.WhyRequest{ChangeId: planned.GetChangeId(), Component: component})
	if err != nil {
		return err
	}
	reason := traced.GetReason()
	return a.print(q.text.NewReason(reason, planned.GetPlan()), func() string { return q.text.Reason(reason) })
}

// fullName takes a short name at a served site for one of its own.
func (q *request) fullName(name string) (string, error) {
	switch {
	case q.system != nil:
		return q.system.FullName(name)
	case strings.Contains(name, "/"):
		return name, nil
	}
	return q.own() + "/" + name, nil
}

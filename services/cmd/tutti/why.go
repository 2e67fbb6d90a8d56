package main

import (
	"context"

	"github.com/spf13/cobra"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/cmd/tutti/render"
)

func (a *app) whyCommand() *cobra.Command {
	var flags changeFlags
	cmd := &cobra.Command{
		Use:     "why COMPONENT PATH...",
		Short:   "Trace a component's part in the plan back to the goals",
		Example: "  tutti why worker1/nova deploy/examples/openstack --goals deploy/examples/openstack/upgrade.yaml",
		Args:    needsPaths(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withChange(cmd, args[1:], &flags, meshOptions{mode: readOnly}, func(ctx context.Context, c *change) error {
				return a.why(ctx, c, args[0])
			})
		},
	}
	flags.addTo(cmd)
	return cmd
}

func (a *app) why(ctx context.Context, c *change, name string) error {
	component, err := c.system.FullName(name)
	if err != nil {
		return usageError{err}
	}
	planned, err := c.plan(ctx)
	if err != nil {
		return err
	}
	if planned.GetPlan() == nil {
		return a.printAnswer(c, planned)
	}
	traced, err := c.mesh.planner(c.origin).Why(ctx, &tuttiv1.WhyRequest{ChangeId: planned.GetChangeId(), Component: component})
	if err != nil {
		return err
	}
	reason := traced.GetReason()
	return a.print(render.NewReason(reason, planned.GetPlan()), func() string { return c.flags.text().Reason(reason) })
}

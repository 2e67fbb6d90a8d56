package main

import (
	"context"

	"github.com/spf13/cobra"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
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
	component, err := q.fullName(ctx, name)
	if err != nil {
		return err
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

// fullName takes a short name at a served site for one of its own. Other sites' names can't be checked there.
func (q *request) fullName(ctx context.Context, name string) (string, error) {
	if full := model.FullName(q.own(), name); q.here == nil && model.SiteOf(full) != q.own() {
		return full, nil
	}
	components, err := q.components(ctx)
	if err != nil {
		return "", err
	}
	c, err := q.ownComponent(components, name)
	if err != nil && q.here == nil {
		err = usageErrorf("site %s has no component %s; write another site's as SITE/NAME", q.own(), name)
	}
	return c.GetName(), err
}

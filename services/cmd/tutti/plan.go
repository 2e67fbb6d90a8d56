package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/render"
	"github.com/tutti-mesh/tutti/services/internal/verify"
)

type planFlags struct {
	requestFlags
	asProgram bool
	out       string
}

func (a *app) planCommand() *cobra.Command {
	var flags planFlags
	cmd := &cobra.Command{
		Use:   "plan PATH...",
		Short: "Show what it takes to reach the goals, or why they can't be reached",
		Long: `Show what it takes to reach the goals, or why they can't be reached.
It changes nothing and runs no action. With --server there is no PATH.`,
		Example: `  tutti plan deploy/examples/openstack --goals deploy/examples/openstack/upgrade.yaml
  tutti plan --server localhost:7400 --goals upgrade.yaml --out upgrade.plan
  tutti plan system.yaml --goals goals.yaml --output markdown > comment.md`,
		Args: flags.pathsUnlessServed(0),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := flags.onlyHere(cmd, "program"); err != nil {
				return err
			}
			return a.withRequest(cmd, paths, &flags.requestFlags, meshOptions{mode: readOnly}, func(ctx context.Context, q *request) error {
				return a.plan(ctx, q, &flags)
			})
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&flags.asProgram, "program", false, "print the plan as each site's Concerto-D program")
	cmd.Flags().StringVar(&flags.out, "out", "", "save the plan to `FILE`, for 'apply --plan'")
	return cmd
}

func (a *app) plan(ctx context.Context, q *request, flags *planFlags) error {
	response, err := q.plan(ctx)
	if err != nil {
		return err
	}
	plan := response.GetPlan()
	if plan != nil && flags.out != "" {
		if err := q.save(flags.out, plan); err != nil {
			return err
		}
		defer fmt.Fprintf(a.stderr, "Saved. 'tutti apply --plan %s' runs exactly this plan, unless the state moves first.\n", flags.out)
	}
	if plan == nil || !flags.asProgram {
		return cmp.Or(a.printAnswer(q, response), q.refusal(response))
	}
	answer := q.answer(response)
	assemblies, err := q.assemblies(ctx, sitesOf(plan))
	if err != nil {
		return err
	}
	if answer.Program, err = render.Program(plan, assemblies); err != nil {
		return err
	}
	return cmp.Or(a.print(answer, func() string { return a.framed(q, response, answer.Program) }), q.refusal(response))
}

// refusal is the exit code of a plan that `apply` wouldn't run now. A served site waits where it has to,
// and one process can't.
func (q *request) refusal(response *tuttiv1.PlanResponse) error {
	parts := response.GetPlan().GetSites()
	switch {
	case verify.Worst(response.GetVerification()) != verify.Holds,
		slices.ContainsFunc(parts, func(p *tuttiv1.SitePlan) bool { return p.GetRefusal() != "" }):
		return exitFailure
	case q.here != nil && slices.ContainsFunc(parts, func(p *tuttiv1.SitePlan) bool { return len(p.GetWaits()) > 0 }):
		return exitWaiting
	}
	return nil
}

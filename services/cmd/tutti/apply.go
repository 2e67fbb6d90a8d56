package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/cmd/tutti/render"
)

type applyFlags struct {
	changeFlags
	yes   bool
	speed float64
}

func (a *app) applyCommand() *cobra.Command {
	var flags applyFlags
	cmd := &cobra.Command{
		Use:   "apply PATH...",
		Short: "Plan a change, and run it",
		Long: `Plan a change, ask, and run it: every action as early as the plan allows.
A failed action stops only what depends on it, and 'tutti resume' carries on from there.`,
		Example: `  tutti apply system.yaml --goals goals.yaml
  tutti apply deploy/examples/openstack --goals deploy/examples/openstack/upgrade.yaml --simulate 100`,
		Args: needsPaths(0),
		RunE: func(cmd *cobra.Command, paths []string) error {
			options := meshOptions{mode: readWrite}
			if cmd.Flags().Changed("simulate") {
				if math.IsNaN(flags.speed) || math.IsInf(flags.speed, 0) || flags.speed <= 0 {
					return usageErrorf("--simulate takes a speed of more than 0, not %v", flags.speed)
				}
				options = meshOptions{mode: scratch, simulate: flags.speed}
			}
			return a.withChange(cmd, paths, &flags.changeFlags, options, func(ctx context.Context, c *change) error {
				return a.apply(ctx, c, &flags, resumeCommandLine(paths, flags.stateDir))
			})
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "don't ask first")
	cmd.Flags().Float64Var(&flags.speed, "simulate", 0, "run no command and leave the store alone: sleep each action's estimate divided by `SPEED`")
	return cmd
}

func (a *app) apply(ctx context.Context, c *change, flags *applyFlags, resume string) error {
	planned, err := c.plan(ctx)
	if err != nil {
		return c.mesh.suggestResuming(ctx, err, resume)
	}
	if planned.GetPlan() == nil {
		return a.printAnswer(c, planned)
	}
	if err := a.confirm(ctx, c.text(planned), flags); err != nil {
		return err
	}

	ctx, unshield := shielded(ctx)
	defer unshield()
	var parts []*part
	actions := 0
	for _, site := range planned.GetPlan().GetSites() {
		parts = append(parts, &part{change: planned.GetChangeId(), site: site.GetSite()})
		actions += actionsOf(site)
	}
	progress := a.newProgress(actions)
	if err := c.commit(context.WithoutCancel(ctx), planned.GetChangeId()); err != nil {
		return c.mesh.suggestResuming(ctx, err, resume)
	}
	run, err := a.follow(ctx, c.mesh, parts, progress)
	if err != nil {
		return err
	}
	if run.Simulated = flags.speed > 0; run.Simulated {
		resume = ""
	}
	return a.printRun(render.Applied{Answer: c.answer(planned), Change: planned.GetChangeId(), Run: run}, run, flags.text(), resume)
}

// confirm shows the plan, and returns nil if it may run. A simulation needs no consent.
func (a *app) confirm(ctx context.Context, plan string, flags *applyFlags) error {
	if a.output == textOutput || !flags.yes {
		fmt.Fprintln(a.commentary(), plan)
	}
	switch {
	case flags.speed > 0:
		fmt.Fprintf(a.commentary(), "This is a simulation at %v times the speed: no command runs, and the store is left alone.\n", flags.speed)
	case flags.yes:
	case !a.canAsk():
		return usageErrorf("there is no terminal to ask on, so nothing was changed; add --yes to apply this plan")
	default:
		if agreed, err := a.ask(ctx, "Apply this plan?"); err != nil {
			return err
		} else if !agreed {
			return errors.New("not applied; nothing was changed")
		}
	}
	return ctx.Err()
}

func (c *change) commit(ctx context.Context, id string) error {
	if _, err := c.mesh.planner(c.origin).Commit(ctx, &tuttiv1.CommitRequest{ChangeId: id}); err != nil {
		return err
	}
	return c.mesh.adoptAssemblies(ctx)
}

// suggestResuming adds the way on to an error, if the store has an unfinished change.
func (m *mesh) suggestResuming(ctx context.Context, cause error, resume string) error {
	sites, err := m.readSites(ctx)
	if err != nil || !slices.ContainsFunc(sites, func(s *tuttiv1.GetSiteResponse) bool { return len(s.GetOpenChanges()) > 0 }) {
		return cause
	}
	return fmt.Errorf("%w\n'tutti status' shows what is unfinished, and this carries it on: %s", cause, resume)
}

func actionsOf(plan *tuttiv1.SitePlan) (n int) {
	for _, c := range plan.GetComponents() {
		n += len(c.GetActivities())
	}
	return n
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/render"
	"github.com/tutti-mesh/tutti/services/internal/verify"
)

type applyFlags struct {
	requestFlags
	yes, detach bool
	speed       float64
	parallel    uint
	saved, id   string
}

func (a *app) applyCommand() *cobra.Command {
	var flags applyFlags
	cmd := &cobra.Command{
		Use:   "apply PATH...",
		Short: "Plan a change, and run it",
		Long: `Plan a change, ask, and run it: every action as early as the plan allows.
A failed action stops only what depends on it, and 'tutti resume' carries on from there.

With --server there is no PATH, and the change goes on when this command is closed.`,
		Example: `  tutti apply system.yaml --goals goals.yaml
  tutti apply --server localhost:7400 --goals goals.yaml
  tutti apply deploy/examples/openstack --goals deploy/examples/openstack/upgrade.yaml --simulate 100`,
		Args: flags.pathsUnlessServed(0),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := flags.check(cmd); err != nil {
				return err
			}
			return a.withRequest(cmd, paths, &flags.requestFlags, flags.meshOptions(), func(ctx context.Context, q *request) error {
				return (&application{app: a, request: q, flags: &flags}).run(ctx)
			})
		},
	}
	flags.addTo(cmd)
	flags.addRunningTo(cmd)
	cmd.Flags().BoolVar(&flags.detach, "detach", false, "return once the site has taken the request")
	cmd.Flags().StringVar(&flags.saved, "plan", "", "run the plan saved in `FILE`, or nothing if the state has moved since")
	cmd.Flags().StringVar(&flags.id, "id", "", "give the change this `ID`, so that the command is safe to repeat")
	return cmd
}

// addRunningTo adds the flags that say how a change runs, whatever it comes from.
func (f *applyFlags) addRunningTo(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "don't ask first")
	cmd.Flags().Float64Var(&f.speed, "simulate", 0, "run no command and leave the store alone: sleep each action's estimate divided by `SPEED`")
	addParallelFlag(cmd.Flags(), &f.parallel)
}

func (f *applyFlags) meshOptions() meshOptions {
	if f.speed > 0 {
		return meshOptions{mode: scratch, simulate: f.speed, parallel: f.parallel}
	}
	return meshOptions{mode: readWrite, parallel: f.parallel}
}

func addParallelFlag(flags *pflag.FlagSet, limit *uint) {
	flags.UintVar(limit, "parallel", 0, "run at most `N` actions at once; 0 is no limit")
}

func (f *applyFlags) check(cmd *cobra.Command) error {
	switch {
	case cmd.Flags().Changed("simulate") && (math.IsNaN(f.speed) || math.IsInf(f.speed, 0) || f.speed <= 0):
		return usageErrorf("--simulate takes a speed of more than 0, not %v", f.speed)
	case f.id != "" && f.saved == "" && (!f.yes || f.repair > 0):
		return usageErrorf("with --id the request is sent before it is planned, so it needs --yes and can't take --repair; to see a plan first, use 'plan --out' and --plan")
	}
	return cmp.Or(checkSavedAlone(cmd), f.onlyHere(cmd, "simulate", "parallel"), f.onlyServed(cmd, "detach", "id"))
}

// application is one run of `apply`, `rollback` or `service`.
type application struct {
	*app
	*request
	flags *applyFlags
}

func (p *application) run(ctx context.Context) error {
	if p.flags.saved == "" && p.flags.id == "" {
		if err := p.checkForgottenSites(); err != nil {
			return err
		}
		if p.here != nil && p.flags.yes && p.flags.repair == 0 {
			// A new store is then made during the planning.
			p.here.database.Prepare()
		}
		return p.planAndApply(ctx)
	}
	var planned *tuttiv1.PlanResponse
	if p.flags.saved != "" {
		plan, err := p.load(p.flags.saved)
		if err != nil {
			return err
		}
		planned = &tuttiv1.PlanResponse{Outcome: &tuttiv1.PlanResponse_Plan{Plan: plan}}
		p.show(planned, false)
	}
	return p.submitAs(ctx, cmp.Or(p.flags.id, model.NewID()), planned)
}

// submitAs sends the request without planning it first. If it was planned earlier, only that plan may run.
func (p *application) submitAs(ctx context.Context, id string, planned *tuttiv1.PlanResponse) error {
	if err := p.begin(ctx, id); err != nil {
		return err
	}
	w, err := p.submit(ctx, planned, planned.GetPlan())
	if err != nil {
		return err
	}
	return p.conclude(ctx, w, planned)
}

// checkForgottenSites keeps a path that was left out from taking a whole site down, where nobody sees the plan first.
func (p *application) checkForgottenSites() error {
	if !p.flags.yes || p.flags.speed > 0 || p.system == nil {
		return nil
	}
	for _, site := range p.removers {
		if !slices.Contains(p.system.Sites, site) && len(p.wish.GetGoals()[site].GetDocuments()) == 0 {
			return usageErrorf("the files don't mention site %s, so all its components would be removed; nothing has run\n"+
				"Name its files too. If it is to go, keep `%[1]s:` under `sites` with nothing in it, or leave out --yes and confirm the plan", site)
		}
	}
	return nil
}

// planAndApply plans again for as long as the state moves between showing an answer and submitting it.
func (p *application) planAndApply(ctx context.Context) error {
	var last *tuttiv1.PlanResponse
	var refused *watch
	for {
		planned, err := p.request.plan(ctx)
		switch {
		case refused != nil && (err != nil || proto.Equal(planned.GetPlan(), last.GetPlan())):
			// It was refused for something else than the state having moved.
			return p.conclude(ctx, refused, last)
		case refused != nil:
			fmt.Fprintln(p.stderr, "The state has moved since that was planned, and nothing has run. This is how it stands now.")
		}
		if err == nil && planned.GetPlan() == nil && (p.here != nil || planned.GetConflict() == nil) {
			return p.printAnswer(p.request, planned)
		}
		expect, err := p.expectation(ctx, planned, err)
		if err != nil {
			return err
		}
		w, err := p.submit(ctx, planned, expect)
		if err != nil {
			return err
		}
		if expect == nil || w.change.GetState() != tuttiv1.ChangeState_CHANGE_STATE_REFUSED {
			return p.conclude(ctx, w, planned)
		}
		if refused, last = w, planned; p.service != nil {
			continue
		}
		if err := p.joinEditors(ctx); err != nil {
			return err
		}
	}
}

// expectation decides what may run after an attempt to plan: one plan, none if that is empty, or any if it is nil.
func (p *application) expectation(ctx context.Context, planned *tuttiv1.PlanResponse, failed error) (*tuttiv1.Plan, error) {
	blocked := p.here == nil && len(model.Blockers(failed)) > 0
	switch {
	case blocked && p.flags.yes:
		fmt.Fprintf(p.commentary(), "It can't be planned yet: %s\n", plainMessage(failed))
		return nil, nil
	case blocked:
		return nil, fmt.Errorf("%w\nWith --yes the request is submitted all the same, and waits its turn", failed)
	case failed != nil:
		return nil, errors.Join(failed, p.resumeHint(ctx))
	case planned.GetConflict() != nil:
		// It is submitted only so that the other teams see it.
		return &tuttiv1.Plan{}, nil
	case verify.Worst(planned.GetVerification()) != verify.Holds:
		// There is nothing to ask. The site refuses it, and that is on record.
		p.show(planned, false)
		return &tuttiv1.Plan{}, nil
	}
	if !p.flags.yes && p.onlySteps(planned.GetPlan()) {
		p.show(planned, false)
		return planned.GetPlan(), ctx.Err()
	}
	if err := p.agree(ctx, planned); err != nil || !p.flags.asks() {
		return nil, err
	}
	return planned.GetPlan(), nil
}

func (f *applyFlags) asks() bool { return !f.yes && f.speed == 0 }

// agree shows a plan, and has the person confirm it where that is needed.
func (p *application) agree(ctx context.Context, planned *tuttiv1.PlanResponse) error {
	if p.show(planned, p.flags.asks()); !p.flags.asks() {
		return ctx.Err()
	}
	return p.confirm(ctx, "Apply this plan?", "apply this plan")
}

// show prints a plan ahead of its run. Beside JSON, that is only for a person who is asked about it.
func (p *application) show(planned *tuttiv1.PlanResponse, asks bool) {
	if p.output == textOutput || asks {
		fmt.Fprintln(p.commentary(), p.words(planned))
	}
	if p.flags.speed > 0 {
		fmt.Fprintf(p.commentary(), "This is a simulation at %v times the speed: no command runs, and the store is left alone.\n", p.flags.speed)
	}
}

// submit sends the request, and follows the change for as long as that is of use.
func (p *application) submit(ctx context.Context, planned *tuttiv1.PlanResponse, expect *tuttiv1.Plan) (*watch, error) {
	ctx, unshield := p.shielded(ctx)
	defer unshield()
	progress := p.newProgress()
	progress.Simulated = p.flags.speed > 0
	taken, err := p.send(context.WithoutCancel(ctx), expect)
	if isOutage(err) {
		return nil, fmt.Errorf("%w\nThe site may have taken the request: 'tutti changes show %s' tells", err, p.id)
	} else if err != nil {
		return nil, err
	}
	w := &watch{site: p.origin(), change: taken, shown: planned.GetPlan(), text: p.text}
	if p.here == nil && planned.GetConflict() == nil {
		progress.Say("Submitted as the change " + p.id + ".")
	}
	if p.flags.detach && planned.GetConflict() == nil {
		return w, nil
	}
	if err := p.followAbandoning(ctx); err != nil {
		return nil, err
	}
	return w, p.follow(ctx, progress, w)
}

func (p *application) conclude(ctx context.Context, w *watch, planned *tuttiv1.PlanResponse) error {
	answer := render.AnswerOf(w.change)
	if answer.GetOutcome() == nil {
		answer.Outcome = planned.GetOutcome()
	}
	answer.Stats, answer.Verification = cmp.Or(planned.GetStats(), answer.GetStats()), planned.GetVerification()
	err := p.printChange(w, answer, p.wish.GetDropped(), p.flags.speed > 0)
	if w.change.GetState() == tuttiv1.ChangeState_CHANGE_STATE_FINISHED && p.flags.speed == 0 && p.mayPublish() {
		p.remindOfValues(ctx, p.only(sitesOf(w.change.GetPlan())), p.text.Shell)
	}
	if w.change.GetState() == tuttiv1.ChangeState_CHANGE_STATE_REFUSED {
		if hint := p.resumeHint(ctx); hint != nil {
			fmt.Fprintln(p.stderr, hint)
		}
		if p.here != nil && render.NeedsPatience(w.change) && !slices.ContainsFunc(w.change.GetBlockers(), render.NeedsPerson) {
			how := "add a goals document with its 'site'."
			if p.service != nil {
				how = "pass --speak-for SITE."
			}
			fmt.Fprintln(p.stderr, "One process can't wait for consent. To speak for that team too, "+how)
		}
	}
	return err
}

// resumeHint is the way on, if this process's store has an unfinished change.
func (p *application) resumeHint(ctx context.Context) error {
	if p.here == nil || p.flags.speed > 0 || p.service != nil {
		return nil
	}
	sites, err := p.statuses(ctx)
	if err != nil || !slices.ContainsFunc(sites, func(s *tuttiv1.GetStatusResponse) bool { return len(s.GetOpenChanges()) > 0 }) {
		return nil
	}
	shell := p.text.Shell
	if p.checkRenames(ctx, shell) != nil {
		shell.Paths = nil
	}
	return errors.New("'tutti status' shows an unfinished change, and this carries it on: " + shell.Resume())
}

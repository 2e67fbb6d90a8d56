package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/render"
	"github.com/tutti-mesh/tutti/services/internal/secret"
	"github.com/tutti-mesh/tutti/services/internal/spec"
)

type serviceFlags struct {
	applyFlags
	steps, runbook string
	retry, dryRun  bool
	speakFor       []string
}

func (a *app) serviceCommand() *cobra.Command {
	var flags serviceFlags
	cmd := &cobra.Command{
		Use:   "service COMPONENT [PATH...] (--steps FILE | --runbook NAME | --retry)",
		Short: "Run service steps on a running component",
		Long: `Run steps on a running component, and return it to running without redeploying it. The users of
any port that a step interrupts step aside first, and come back afterwards; you are then asked first.

At a hold, or after a step has failed, new steps take the place of those that are left, and users stay
aside in between. 'tutti unhold' goes on from a hold, and 'tutti abort' skips what is left.

The type and its commands are taken from the files at PATH. With no PATH, they are those last stored.
With --server there is no PATH, and the component must be that site's own.`,
		Example: `  tutti service db system.yaml --runbook rotate-key
  tutti service db --steps firmware.json --server localhost:7400 --yes
  tutti service db --retry`,
		Args: flags.optionalPaths(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			order, err := flags.order(cmd)
			if err != nil {
				return err
			}
			return a.withComponent(cmd, &flags.reachFlags, args, flags.parallel, func(ctx context.Context, r *reach, c *tuttiv1.ComponentStatus, text render.Text) error {
				if text.Full = flags.full; flags.retry {
					return a.steerService(ctx, r, c, &watch{text: text}, flags.detach, retryStep)
				}
				order.Component = c.GetName()
				return a.runSteps(ctx, &request{reach: r, flags: &flags.requestFlags, text: text, service: order}, &flags)
			})
		},
	}
	flags.reachFlags.addTo(cmd)
	addFullFlag(cmd, &flags.full)
	cmd.Flags().StringVar(&flags.steps, "steps", "", "run the steps in `FILE`, which is YAML or Ironic's JSON; - is standard input")
	cmd.Flags().StringVar(&flags.runbook, "runbook", "", "run the type's runbook `NAME`")
	cmd.Flags().BoolVar(&flags.retry, "retry", false, "run the step that has failed again, and go on")
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "check the steps and show the plan, and run nothing")
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "don't ask first")
	cmd.Flags().BoolVar(&flags.detach, "detach", false, "return once the site has taken the request")
	cmd.Flags().StringVar(&flags.id, "id", "", "give the change this `ID`, so that the command is safe to repeat")
	cmd.Flags().StringArrayVar(&flags.allow, "allow", nil, "let a user step aside by a destructive behavior, as `COMPONENT:BEHAVIOR`; may be repeated")
	cmd.Flags().StringArrayVar(&flags.speakFor, "speak-for", nil, "where all sites run here, consent for `SITE` too; may be repeated")
	cmd.Flags().DurationVar(&flags.timeout, "timeout", defaultTimeout, "give up planning after this long, as undecided")
	addParallelFlag(cmd.Flags(), &flags.parallel)
	return cmd
}

// order is what the flags ask for, but for its component and its permissions.
func (f *serviceFlags) order(cmd *cobra.Command) (order *tuttiv1.ServiceOrder, err error) {
	switch chosen := slices.DeleteFunc([]bool{f.steps != "", f.runbook != "", f.retry}, func(set bool) bool { return !set }); {
	case len(chosen) != 1:
		return nil, usageErrorf("choose one of --steps FILE, --runbook NAME and --retry")
	case f.retry && slices.ContainsFunc([]string{"dry-run", "id", "allow", "speak-for"}, cmd.Flags().Changed):
		return nil, usageErrorf("--retry goes on with the plan that the service has, so it can't take --dry-run, --id, --allow or --speak-for")
	case f.id != "" && (!f.yes || f.dryRun):
		return nil, usageErrorf("with --id the steps are sent before they are planned, so it needs --yes and can't take --dry-run")
	case f.timeout <= 0:
		return nil, usageErrorf("--timeout must be more than 0, not %s", f.timeout)
	}
	order = &tuttiv1.ServiceOrder{Runbook: f.runbook, Timeout: durationpb.New(f.timeout)}
	if f.steps == "-" {
		f.steps = "/dev/stdin"
	}
	if f.steps != "" {
		order.Steps, err = loadSteps(cmd.Context(), f.steps)
	}
	return order, cmp.Or(err, f.onlyServed(cmd, "detach", "id"), f.onlyHere(cmd, "speak-for"))
}

// loadSteps reads the secrets that a file of steps names too, since they are where its writer is.
func loadSteps(ctx context.Context, path string) ([]*tuttiv1.StepCall, error) {
	calls, err := spec.LoadSteps(path)
	for _, call := range calls {
		for _, a := range call.GetArgs() {
			if a.GetSecret() == nil {
				continue
			}
			text, err := new(secret.Key).Read(ctx, a.GetSecret())
			if err != nil {
				return nil, usageErrorf("%s:%d: can't read the secret %s: %w", path, a.GetSource().GetLine(), a.GetName(), err)
			}
			a.GetSecret().Kind = &tuttiv1.Value_Text{Text: text}
		}
	}
	return calls, err
}

// withComponent is withCommands for a command whose first argument is a component within reach.
func (a *app) withComponent(cmd *cobra.Command, flags *reachFlags, args []string, parallel uint,
	do func(context.Context, *reach, *tuttiv1.ComponentStatus, render.Text) error,
) error {
	return a.withCommands(cmd, flags, args[1:], parallel, func(ctx context.Context, r *reach) error {
		c, err := r.findComponent(ctx, args[0])
		if err != nil {
			return err
		}
		return do(ctx, r, c, flags.text(r, args[1:]))
	})
}

func (a *app) runSteps(ctx context.Context, q *request, flags *serviceFlags) (err error) {
	if q.allowed, err = q.readPermissions(ctx, flags.allow); err != nil {
		return err
	}
	q.wish, q.text.Service = newWish(nil), q.service.GetComponent()
	for _, site := range flags.speakFor {
		if q.goalsOf(site); q.site(site) == nil {
			return usageErrorf("--speak-for: there is no site %q", site)
		}
	}
	// Only where all sites run here can a permission be another site's, which then takes part.
	for _, p := range q.allowed {
		if site := model.SiteOf(p.GetComponent()); site == q.origin().name {
			q.service.Allow = append(q.service.Allow, p)
		} else {
			q.goalsOf(site).Documents = append(q.goalsOf(site).Documents, &tuttiv1.GoalDocument{Allow: []*tuttiv1.Permission{p}})
		}
	}
	q.service.JoinedSites = q.joinedSites()
	if !flags.dryRun {
		return (&application{app: a, request: q, flags: &flags.applyFlags}).run(ctx)
	}
	planned, err := q.plan(ctx)
	if err != nil {
		return err
	}
	return cmp.Or(a.printAnswer(q, planned), q.refusal(planned))
}

func (q *request) planSteps(ctx context.Context) (*tuttiv1.PlanResponse, error) {
	planned, err := q.origin().PlanSteps(ctx, &tuttiv1.PlanStepsRequest{ChangeId: q.id, Order: q.service})
	return planned.GetAnswer(), err
}

// send submits the request: its steps if it has any, and else its goals.
func (q *request) send(ctx context.Context, expect *tuttiv1.Plan) (*tuttiv1.Change, error) {
	apply := q.applyRequest(expect)
	if q.back != nil {
		return q.sendRollback(ctx, apply)
	}
	if q.service == nil {
		taken, err := q.origin().Apply(ctx, apply)
		return taken.GetChange(), err
	}
	taken, err := q.origin().RunSteps(ctx, &tuttiv1.RunStepsRequest{ChangeId: q.id, Order: q.service, Expect: expect, NoWait: apply.GetNoWait()})
	return taken.GetChange(), err
}

// onlySteps reports whether a plan does nothing but what the person has spelt out, and takes no port down.
func (q *request) onlySteps(plan *tuttiv1.Plan) bool {
	moved := movedBy(plan)
	return q.service != nil && len(moved) == 1 && len(moved[0].GetOutages()) == 0 && len(q.service.GetJoinedSites()) == 0
}

func retryStep(ctx context.Context, site *client, component string) (*tuttiv1.Change, error) {
	retried, err := site.RetryStep(ctx, &tuttiv1.RetryStepRequest{Component: component, RequestId: model.NewID()})
	return retried.GetChange(), err
}

// steerService gives a word on a component's service, and follows that until it has settled.
func (a *app) steerService(ctx context.Context, r *reach, c *tuttiv1.ComponentStatus, w *watch, detach bool,
	say func(context.Context, *client, string) (*tuttiv1.Change, error),
) (err error) {
	ctx, unshield := r.shielded(ctx)
	defer unshield()
	calls := context.WithoutCancel(ctx)
	w.site, w.since = r.site(model.SiteOf(c.GetName())), time.Now()
	if id := c.GetService().GetChangeId(); id != "" && r.here == nil {
		if err := w.skipPast(calls, id); err != nil {
			return err
		}
	}
	progress := a.newProgress()
	if w.change, err = say(calls, w.site, c.GetName()); err != nil {
		return err
	}
	if !isCommitted(w.change) {
		return a.print(w.text.NewChange(w.change), func() string { return render.Cancellation(w.change) })
	}
	if !detach {
		if err := r.follow(ctx, progress, w); err != nil {
			return err
		}
	}
	return a.printChange(w, render.AnswerOf(w.change), nil, false)
}

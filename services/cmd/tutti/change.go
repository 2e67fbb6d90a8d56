package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/cmd/tutti/render"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/spec"
	"github.com/tutti-mesh/tutti/services/internal/telemetry"
)

// changeFlags are those of every command that plans.
type changeFlags struct {
	goalFiles []string
	stateDir  string
	timeout   time.Duration
	repair    uint
	full      bool
}

func (f *changeFlags) addTo(cmd *cobra.Command) {
	addGoalsFlag(cmd, &f.goalFiles)
	addStateFlag(cmd, &f.stateDir)
	cmd.Flags().DurationVar(&f.timeout, "timeout", time.Minute, "give up planning after this long, as undecided")
	cmd.Flags().UintVar(&f.repair, "repair", 0, "on a conflict, drop the goals of repair `N`")
	cmd.Flags().BoolVar(&f.full, "full", false, "show long lists whole")
}

func (f *changeFlags) text() render.Text { return render.Text{Full: f.full} }

func addGoalsFlag(cmd *cobra.Command, files *[]string) {
	cmd.Flags().StringArrayVarP(files, "goals", "g", nil, "a goals `FILE`; may be repeated")
}

func addStateFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "state", ".tutti", "the `DIR` of the store")
}

// needsPaths is the check of a command's arguments, where paths follow some fixed ones.
func needsPaths(fixed int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) <= fixed {
			return fmt.Errorf("name the system's files or their folder: tutti %s", cmd.Use)
		}
		return nil
	}
}

// change is one request, with every site running in this process.
type change struct {
	flags  *changeFlags
	system *spec.System
	mesh   *mesh
	// origin is the site whose planner leads, and so the one to ask for Commit and Why.
	origin string
	// dropped is the goals of the repair that was taken, if any.
	dropped []*tuttiv1.Goal
}

// withChange reads the files, and only then opens the mesh, so that bad input never touches the
// store. It fills in the options' assemblies and folder. All that `do` causes is in one trace.
func (a *app) withChange(cmd *cobra.Command, paths []string, flags *changeFlags, options meshOptions,
	do func(context.Context, *change) error,
) error {
	if flags.timeout <= 0 {
		return usageErrorf("--timeout must be more than 0, not %s", flags.timeout)
	}
	system, err := spec.Load(paths, flags.goalFiles)
	if err != nil {
		return err
	}
	if len(system.Assemblies) == 0 {
		return usageErrorf("there is no site in %s", strings.Join(paths, ", "))
	}
	if len(flags.goalFiles) == 0 && len(system.UnusedGoalFiles) > 0 {
		fmt.Fprintf(a.stderr, "No goals are asked for. To use those in %s, name the file with --goals.\n", system.UnusedGoalFiles[0])
	} else if len(flags.goalFiles) > 0 && len(system.Goals) == 0 {
		fmt.Fprintf(a.stderr, "There are no goals in %s.\n", strings.Join(flags.goalFiles, ", "))
	}
	options.assemblies, options.stateDir = system.Assemblies, flags.stateDir
	return a.traced(cmd, func(ctx context.Context) error {
		m, err := openMesh(ctx, options)
		if err != nil {
			return err
		}
		c := &change{flags: flags, system: system, mesh: m}
		c.origin = c.askingSites()[0]
		failed := do(ctx, c)
		if err := m.Close(); err != nil && failed != nil {
			fmt.Fprintln(a.stderr, "tutti:", err)
		} else if err != nil {
			return err
		}
		return failed
	})
}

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

// askingSites lists the sites that have goals, by name. With no goals at all, every site asks that
// its standing ones hold.
func (c *change) askingSites() []string {
	sites := slices.Sorted(maps.Keys(c.system.Goals))
	if len(sites) == 0 {
		for _, assembly := range c.system.Assemblies {
			sites = append(sites, assembly.GetSite())
		}
	}
	return sites
}

// plan answers the request. After a conflict, it takes the repair that --repair names.
func (c *change) plan(ctx context.Context) (*tuttiv1.PlanResponse, error) {
	response, err := c.planWithout(ctx, nil)
	if err != nil || c.flags.repair == 0 || response.GetConflict() == nil {
		return response, err
	}
	repairs := response.GetConflict().GetRepairs()
	if c.flags.repair > uint(len(repairs)) {
		return nil, usageErrorf("there is no repair %d: this conflict has %d", c.flags.repair, len(repairs))
	}
	c.dropped = repairs[c.flags.repair-1].GetDrop()
	return c.planWithout(ctx, render.GoalIDs(c.dropped))
}

// planWithout plans under a new change id, with some goals given up.
func (c *change) planWithout(ctx context.Context, drop []string) (*tuttiv1.PlanResponse, error) {
	id := strings.ToLower(rand.Text()[:12])
	trace.SpanFromContext(ctx).SetAttributes(attribute.String("tutti.change", id), attribute.String("tutti.origin", c.origin))
	joined := c.askingSites()
	for _, goal := range drop {
		joined = append(joined, model.SiteOf(goal))
	}
	slices.Sort(joined)
	joined = slices.DeleteFunc(slices.Compact(joined), func(site string) bool { return site == c.origin })
	for _, site := range joined {
		if _, err := c.mesh.planner(site).Propose(ctx, &tuttiv1.ProposeRequest{ChangeId: id, Documents: c.system.Goals[site]}); err != nil {
			return nil, err
		}
	}
	return c.mesh.planner(c.origin).Plan(ctx, &tuttiv1.PlanRequest{
		ChangeId: id, Documents: c.system.Goals[c.origin], JoinedSites: joined,
		Timeout: durationpb.New(c.flags.timeout), Drop: drop,
	})
}

// answer is a response as a JSON document, and text the same for a person.
func (c *change) answer(response *tuttiv1.PlanResponse) render.Answer {
	return render.NewAnswer(response, c.dropped)
}

func (c *change) text(response *tuttiv1.PlanResponse) string {
	return c.flags.text().Answer(response, c.dropped)
}

// printAnswer prints a response, and returns the exit code of any outcome but a plan.
func (a *app) printAnswer(c *change, response *tuttiv1.PlanResponse) error {
	if err := a.print(c.answer(response), func() string { return c.text(response) }); err != nil {
		return err
	}
	switch response.GetOutcome().(type) {
	case *tuttiv1.PlanResponse_Plan:
		return nil
	case *tuttiv1.PlanResponse_Conflict:
		return exitConflict
	}
	return exitUndecided
}

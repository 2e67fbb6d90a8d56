package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/cmd/tutti/render"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/spec"
)

func (a *app) resumeCommand() *cobra.Command {
	options := meshOptions{mode: readWrite}
	var retry bool
	cmd := &cobra.Command{
		Use:   "resume [PATH...]",
		Short: "Carry on the changes that are unfinished",
		Long: `Carry on the changes that are unfinished, from their journals. No finished action runs again.
One that failed or was cut off runs again only with --retry; without it, the exit code is 5.

Commands are taken from the files at PATH. With no PATH, they are those last stored.`,
		Example: "  tutti resume system.yaml --retry",
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) > 0 {
				system, err := spec.Load(paths, nil)
				if err != nil {
					return err
				}
				options.assemblies = system.Assemblies
			}
			return a.traced(cmd, func(ctx context.Context) error {
				return withMesh(ctx, options, func(m *mesh) error { return a.resume(ctx, m, paths, options.stateDir, retry) })
			})
		},
	}
	addStateFlag(cmd, &options.stateDir)
	cmd.Flags().BoolVar(&retry, "retry", false, "run the actions that failed or were cut off again")
	return cmd
}

func (a *app) resume(ctx context.Context, m *mesh, paths []string, stateDir string, retry bool) error {
	sites, err := m.readSites(ctx)
	if err != nil {
		return err
	}
	open, err := m.readOpenParts(ctx, sites)
	if err != nil {
		return err
	}
	resumed := render.Resumed{Changes: []string{}, Forgotten: []string{}}
	var parts []*part
	actions := 0
	for _, stored := range open {
		change := stored.GetChange()
		committed, err := m.settle(ctx, change)
		if err != nil {
			return err
		}
		if !committed {
			resumed.Forgotten = append(resumed.Forgotten, change.GetId())
			continue
		}
		resumed.Changes = append(resumed.Changes, change.GetId())
		parts = append(parts, &part{change: change.GetId(), site: change.GetPlan().GetSite(), earlier: len(stored.GetJournal())})
		actions += actionsOf(change.GetPlan()) - endedActions(stored.GetJournal())
	}
	resumed.Changes, resumed.Forgotten = distinct(resumed.Changes), distinct(resumed.Forgotten)
	fmt.Fprint(a.commentary(), resumed.Opening(len(paths) == 0))

	ctx, unshield := shielded(ctx)
	defer unshield()
	progress := a.newProgress(actions)
	if err := m.restart(context.WithoutCancel(ctx), parts, retry); err != nil {
		return err
	}
	if resumed.Run, err = a.follow(ctx, m, parts, progress); err != nil {
		return err
	}
	return a.printRun(resumed, resumed.Run, render.Text{}, resumeCommandLine(paths, stateDir))
}

// settle reports whether a site's part is to run. One that was only prepared goes the way of its
// origin's. No other process holds the store, so an origin that hasn't committed never will.
func (m *mesh) settle(ctx context.Context, change *tuttiv1.ChangeRecord) (committed bool, err error) {
	const prepared = tuttiv1.ChangePhase_CHANGE_PHASE_PREPARED
	if change.GetPhase() != prepared {
		return true, nil
	}
	if m.network.Has(change.GetOrigin()) {
		origin, err := m.store(change.GetOrigin()).GetChange(ctx, &tuttiv1.GetChangeRequest{ChangeId: change.GetId()})
		if err != nil && status.Code(err) != codes.NotFound {
			return false, err
		}
		committed = err == nil && origin.GetChange().GetPhase() != prepared
	}
	_, err = m.store(change.GetPlan().GetSite()).DecideChange(ctx, &tuttiv1.DecideChangeRequest{ChangeId: change.GetId(), Commit: committed})
	return committed, err
}

// restart also starts the parts that have finished: others may still wait to hear of their events.
func (m *mesh) restart(ctx context.Context, parts []*part, retry bool) error {
	if len(parts) == 0 {
		return nil
	}
	if err := m.adoptAssemblies(ctx); err != nil {
		return err
	}
	return forAll(parts, func(_ int, p *part) error {
		_, err := m.executor(p.site).Start(ctx, &tuttiv1.StartRequest{ChangeId: p.change, Retry: retry})
		return err
	})
}

func endedActions(journal []*tuttiv1.JournalEntry) (n int) {
	for _, entry := range journal {
		if entry.GetEvent().GetKind() == model.End {
			n++
		}
	}
	return n
}

func distinct(ids []string) []string {
	slices.Sort(ids)
	return slices.Compact(ids)
}

var safeInShell = regexp.MustCompile(`^[\pL\pN_./-]+$`)

// resumeCommandLine is what to paste into a shell to retry a change.
func resumeCommandLine(paths []string, stateDir string) string {
	words := slices.Concat([]string{"tutti", "resume"}, paths, []string{"--retry"})
	if stateDir != ".tutti" {
		words = append(words, "--state", stateDir)
	}
	for i, word := range words {
		if !safeInShell.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

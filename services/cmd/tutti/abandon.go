package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/render"
)

func (a *app) abandonChangeCommand() *cobra.Command {
	var flags reachFlags
	var parallel uint
	cmd := &cobra.Command{
		Use:     "abandon ID [PATH...]",
		Short:   "Give an unfinished change up where it is, and free its components",
		Example: "  tutti changes abandon k3v9x2m7q1ab",
		Args:    flags.optionalPaths(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withCommands(cmd, &flags, args[1:], parallel, func(ctx context.Context, r *reach) error {
				change, err := r.findChange(ctx, args[0])
				if err != nil {
					return err
				}
				w, err := a.abandon(ctx, r, change, flags.text(r, args[1:]))
				if err != nil {
					return err
				}
				return a.printWhereabouts(ctx, r, w)
			})
		},
	}
	flags.addTo(cmd)
	addParallelFlag(cmd.Flags(), &parallel)
	return cmd
}

// leaderOf is a change's origin or, where that is out of reach, the team's own site.
func (r *reach) leaderOf(change *tuttiv1.Change) *client {
	return cmp.Or(r.site(change.GetOrigin()), r.clients[0])
}

// abandon gives a change up, and returns once it has ended.
func (a *app) abandon(ctx context.Context, r *reach, change *tuttiv1.Change, text render.Text) (*watch, error) {
	ctx, unshield := r.shielded(ctx)
	defer unshield()
	w := &watch{site: r.leaderOf(change), change: change, text: text, since: time.Now()}
	if err := a.atRest(ctx, r, w, change.GetId(), func(ctx context.Context) error {
		_, err := w.site.AbandonChange(ctx, &tuttiv1.AbandonChangeRequest{ChangeId: change.GetId()})
		return err
	}); err != nil {
		return nil, err
	}
	return w, a.followToItsEnd(ctx, r, w)
}

// atRest gives a word that a site takes only on a change that is at rest. Where sites run here, one
// that seems to be running has died with an earlier process. It is stopped, which starts no action,
// and `next` takes up from there.
func (a *app) atRest(ctx context.Context, r *reach, next *watch, id string, say func(context.Context) error) error {
	calls := context.WithoutCancel(ctx)
	refusal := say(calls)
	if r.here == nil || id == "" || status.Code(refusal) != codes.FailedPrecondition {
		return refusal
	}
	change, err := r.findChange(calls, id)
	if err != nil || change.GetState() != tuttiv1.ChangeState_CHANGE_STATE_RUNNING {
		return cmp.Or(err, refusal)
	}
	w := &watch{site: r.site(change.GetOrigin()), change: change, since: time.Now()}
	if _, err := w.site.CancelChange(calls, &tuttiv1.CancelChangeRequest{ChangeId: id}); err != nil {
		return err
	}
	if err := r.follow(ctx, a.newProgress(), w); err != nil {
		return err
	}
	next.since, next.entries = time.Now(), w.entries
	return say(calls)
}

// followToItsEnd is for a change that has been given up, and so needs no person even if it is stalled.
func (a *app) followToItsEnd(ctx context.Context, r *reach, w *watch) error {
	w.givenUp = true
	recorded := "your word is on record, and the change " + w.change.GetId() + " ends by itself once "
	watching := "\nTo follow it: " + w.text.Shell.Line("changes", "watch", w.change.GetId())
	switch err := r.follow(ctx, a.newProgress(), w); {
	case errors.Is(err, errInterrupted):
		return fmt.Errorf("%w, but %ssite %s, which leads it, has heard from all its sites%s", errInterrupted, recorded, w.change.GetOrigin(), watching)
	case err == nil && !hasEnded(w.change) && downSite(w.change) != "":
		return waitError{errors.New(recorded + "site " + downSite(w.change) + " is back" + watching)}
	default:
		return err
	}
}

// downSite is a site that a change waits for, and that can't be reached, if there is one.
func downSite(change *tuttiv1.Change) string {
	for _, b := range change.GetBlockers() {
		if b.GetKind() == tuttiv1.BlockerKind_BLOCKER_KIND_SITE_DOWN {
			return b.GetSite()
		}
	}
	return ""
}

// printWhereabouts shows the components that a change was to move, if there was one, and some others.
func (a *app) printWhereabouts(ctx context.Context, r *reach, w *watch, names ...string) error {
	for _, c := range movedBy(w.change.GetPlan()) {
		names = append(names, c.GetComponent())
	}
	components, err := r.components(ctx)
	if err != nil {
		return err
	}
	components = slices.DeleteFunc(components, func(c *tuttiv1.ComponentStatus) bool { return !slices.Contains(names, c.GetName()) })
	var abandoned string
	if w.change.GetState() == tuttiv1.ChangeState_CHANGE_STATE_ABANDONED {
		abandoned = w.change.GetId()
	}
	found := render.NewWhereabouts(abandoned, components, w.entries)
	return a.print(found, func() string { return w.text.Whereabouts(found) })
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/render"
)

type resolveFlags struct {
	reachFlags
	retry, done                bool
	values, secrets            []string
	place, version, transition string
	parallel                   uint
}

func (a *app) resolveCommand() *cobra.Command {
	var flags resolveFlags
	cmd := &cobra.Command{
		Use:   "resolve COMPONENT [PATH...] (--retry | --done | --at PLACE)",
		Short: "Retry an action, mark it done, or say where a component really is",
		Long: `Give your word on a component whose action failed or was cut off, or that isn't where the store has it.
After --retry and --done the change carries on. --at abandons the change that was moving the component.

Commands are taken from the files at PATH. With no PATH, they are those last stored.
With --server there is no PATH, and the component must be that site's own.`,
		Example: `  tutti resolve db system.yaml --retry
  tutti resolve db --done --value sql.port=5432
  tutti resolve db --at running --version v1`,
		Args: flags.optionalPaths(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			word, err := flags.word(cmd)
			if err != nil {
				return err
			}
			return a.withComponent(cmd, &flags.reachFlags, args, flags.parallel, func(ctx context.Context, r *reach, c *tuttiv1.ComponentStatus, text render.Text) error {
				if word.Component = c.GetName(); word.GetAt() != nil {
					return a.recordPlace(ctx, r, word, c.GetWithin().GetChangeId(), text)
				}
				return a.settle(ctx, r, word, c.GetWithin().GetChangeId(), text)
			})
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&flags.retry, "retry", false, "run its actions that failed or were cut off again")
	cmd.Flags().BoolVar(&flags.done, "done", false, "count those actions as done, and don't run them")
	cmd.Flags().StringArrayVar(&flags.values, "value", nil, "with --done or --at, a value that it would have published, as `PORT.KEY=VALUE`; may be repeated")
	cmd.Flags().StringArrayVar(&flags.secrets, "secret", nil, "the same for a secret, which is read from a file, as `PORT.KEY=PATH`")
	cmd.Flags().StringVar(&flags.transition, "transition", "", "with --retry or --done, only the action of the transition `NAME`")
	cmd.Flags().StringVar(&flags.place, "at", "", "record that it is in `PLACE`")
	cmd.Flags().StringVar(&flags.version, "version", "", "with --at, record that it has the version `V`")
	addParallelFlag(cmd.Flags(), &flags.parallel)
	return cmd
}

// word is the request that the flags make, but for its component.
func (f *resolveFlags) word(cmd *cobra.Command) (*tuttiv1.ResolveComponentRequest, error) {
	word := &tuttiv1.ResolveComponentRequest{Transition: f.transition, RequestId: model.NewID()}
	switch at := cmd.Flags().Changed("at"); {
	case len(f.values)+len(f.secrets) > 0 && !f.done && !at:
		return nil, usageErrorf("--value and --secret go only with --done or --at")
	case f.version != "" && !at:
		return nil, usageErrorf("--version goes only with --at")
	case f.transition != "" && at:
		return nil, usageErrorf("--at is about the whole component, so --transition doesn't go with it")
	case f.retry && !f.done && !at:
		word.Word = &tuttiv1.ResolveComponentRequest_Retry{Retry: true}
	case f.done && !f.retry && !at:
		word.Word = &tuttiv1.ResolveComponentRequest_Done{Done: true}
	case f.place != "" && !f.retry && !f.done:
		word.Word = &tuttiv1.ResolveComponentRequest_At{At: &tuttiv1.State{Place: f.place, Version: f.version}}
	default:
		return nil, usageErrorf("choose one of --retry, --done and --at PLACE")
	}
	var unread, err error
	word.Values, err = readValues(f.values, asGiven)
	word.Secrets, unread = readValues(f.secrets, fromFile)
	return word, cmp.Or(err, unread)
}

func readValues(written []string, read valueReader) (publications []*tuttiv1.Publication, err error) {
	byPort := map[string]map[string]string{}
	for _, text := range written {
		name, value, assigned := strings.Cut(text, "=")
		port, key, _ := strings.Cut(name, ".")
		if !assigned || port == "" || key == "" {
			return nil, usageErrorf("--value takes PORT.KEY=VALUE, such as sql.port=5432, not %q", text)
		}
		if byPort[port] == nil {
			byPort[port] = map[string]string{}
			publications = append(publications, &tuttiv1.Publication{Port: &tuttiv1.PortRef{Port: port}, Values: byPort[port]})
		}
		if byPort[port][key], err = read(value); err != nil {
			return nil, usageError{err}
		}
	}
	return publications, nil
}

// settle has actions run again or count as done, and carries on the change that is moving their component.
func (a *app) settle(ctx context.Context, r *reach, word *tuttiv1.ResolveComponentRequest, change string, text render.Text) error {
	changes, err := r.unfinished(ctx)
	if err != nil {
		return err
	}
	if changes = slices.DeleteFunc(changes, func(u *unfinished) bool { return u.id != change }); len(changes) == 0 {
		return fmt.Errorf("%s has no action that failed or was cut off in an unfinished change; to say where it is, use --at PLACE", word.GetComponent())
	}
	return a.carryOn(ctx, r, changes, text, func(ctx context.Context, u *unfinished) (*tuttiv1.Change, error) {
		// The word comes first: where sites run here, resuming starts whatever can run.
		if _, err := r.site(model.SiteOf(word.GetComponent())).ResolveComponent(ctx, word); err != nil {
			return nil, err
		}
		return u.resume(ctx, false)
	})
}

// recordPlace says where a component is, and sees the change that was moving it to its end.
func (a *app) recordPlace(ctx context.Context, r *reach, word *tuttiv1.ResolveComponentRequest, change string, text render.Text) error {
	ctx, unshield := r.shielded(ctx)
	defer unshield()
	w := &watch{site: r.site(model.SiteOf(word.GetComponent())), text: text, since: time.Now()}
	if err := a.atRest(ctx, r, w, change, func(ctx context.Context) error {
		resolved, err := w.site.ResolveComponent(ctx, word)
		w.change = resolved.GetChange()
		return err
	}); err != nil {
		return err
	}
	if w.change != nil {
		w.site = cmp.Or(r.site(w.change.GetOrigin()), w.site)
		if err := a.followToItsEnd(ctx, r, w); err != nil {
			return err
		}
	}
	return a.printWhereabouts(ctx, r, w, word.GetComponent())
}

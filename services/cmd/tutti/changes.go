package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/render"
)

func (a *app) changesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "changes",
		Short: "List, show, watch, cancel or abandon changes",
		Example: `  tutti changes list --open
  tutti changes show k3v9x2m7q1ab`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageErrorf("choose 'tutti changes list', or 'show', 'watch', 'cancel' or 'abandon' with an ID")
		},
	}
	cmd.AddCommand(a.listChangesCommand(), a.showChangeCommand(), a.watchChangeCommand(), a.cancelChangeCommand(), a.abandonChangeCommand())
	return cmd
}

func (a *app) listChangesCommand() *cobra.Command {
	var flags reachFlags
	var most limit
	var openOnly bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the changes that a site has started or been reached by, the newest first",
		Example: "  tutti changes list --open --server 127.0.0.1:7400",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.with(cmd.Context(), cmd, meshOptions{mode: readOnly}, func(r *reach) error {
				changes, err := r.changes(cmd.Context(), most, openOnly)
				if err != nil {
					return err
				}
				if err := r.addGates(cmd.Context(), changes...); err != nil {
					return err
				}
				list := render.NewChanges(newest(most, changes, (*tuttiv1.Change).GetRequestedAt))
				return a.print(list, list.Text)
			})
		},
	}
	flags.addTo(cmd)
	most.addTo(cmd)
	cmd.Flags().BoolVar(&openOnly, "open", false, "leave out those that have ended")
	return cmd
}

// changes lists each change once, as its origin has it if that is within reach.
func (r *reach) changes(ctx context.Context, most limit, openOnly bool) ([]*tuttiv1.Change, error) {
	return gather(r, func(site *client) ([]*tuttiv1.Change, error) {
		changes, err := site.changes(ctx, most, openOnly)
		return slices.DeleteFunc(changes, func(c *tuttiv1.Change) bool { return r.knowsBetter(site, c) }), err
	})
}

func (c *client) changes(ctx context.Context, most limit, openOnly bool) ([]*tuttiv1.Change, error) {
	return pages(most, func(token string) ([]*tuttiv1.Change, string, error) {
		page, err := c.ListChanges(ctx, &tuttiv1.ListChangesRequest{PageSize: most.pageSize(), PageToken: token, OpenOnly: openOnly})
		return page.GetChanges(), page.GetNextPageToken(), err
	})
}

// addGates is for sites that run here only to be read, and so don't tell the origins of their gates.
func (r *reach) addGates(ctx context.Context, changes ...*tuttiv1.Change) error {
	if r.here == nil || !slices.ContainsFunc(changes, func(c *tuttiv1.Change) bool { return !hasEnded(c) }) {
		return nil
	}
	sites, err := r.statuses(ctx)
	gates := map[string][]*tuttiv1.Blocker{}
	for _, site := range sites {
		for _, open := range site.GetOpenChanges() {
			for _, start := range open.GetGates() {
				gates[open.GetId()] = append(gates[open.GetId()], model.GateBlocker(start))
			}
		}
	}
	for _, c := range changes {
		c.Blockers = append(slices.DeleteFunc(c.Blockers, model.IsGate), gates[c.GetId()]...)
	}
	return err
}

// knowsBetter reports whether a site's view of a change gives way to that of its origin.
func (r *reach) knowsBetter(site *client, change *tuttiv1.Change) bool {
	return change.GetOrigin() != site.name && r.site(change.GetOrigin()) != nil
}

func (a *app) showChangeCommand() *cobra.Command {
	var flags reachFlags
	var text render.Text
	cmd := &cobra.Command{
		Use:     "show ID",
		Short:   "Show how a change stands, with its plan or its conflict",
		Example: "  tutti changes show k3v9x2m7q1ab",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.with(cmd.Context(), cmd, meshOptions{mode: readOnly}, func(r *reach) error {
				change, err := r.findChange(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				if err := r.addGates(cmd.Context(), change); err != nil {
					return err
				}
				text.Site, text.Shell = r.own(), flags.shell(nil)
				return a.print(text.NewChange(change), func() string { return text.Change(change) })
			})
		},
	}
	flags.addTo(cmd)
	addFullFlag(cmd, &text.Full)
	return cmd
}

func (r *reach) findChange(ctx context.Context, id string) (*tuttiv1.Change, error) {
	found, err := gather(r, func(site *client) ([]*tuttiv1.Change, error) {
		shown, err := site.ShowChange(ctx, &tuttiv1.ShowChangeRequest{ChangeId: id})
		if status.Code(err) == codes.NotFound || err == nil && r.knowsBetter(site, shown.GetChange()) {
			return nil, nil
		}
		return []*tuttiv1.Change{shown.GetChange()}, err
	})
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, errNoSuchChange(id)
	}
	return found[0], nil
}

func errNoSuchChange(id string) error {
	return fmt.Errorf("there is no change %s; 'tutti changes list' shows those that there are", id)
}

func (a *app) watchChangeCommand() *cobra.Command {
	var full bool
	cmd := servedCommand(&cobra.Command{
		Use:     "watch ID",
		Short:   "Follow a change from its start, until it ends or needs to be resumed",
		Example: "  tutti changes watch k3v9x2m7q1ab --server 127.0.0.1:7400",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, site *client, args []string) error {
		r := &reach{clients: []*client{site}}
		change, err := r.findChange(ctx, args[0])
		if err != nil {
			return err
		}
		w := &watch{site: site, change: change, patient: true, text: render.Text{Full: full, Site: site.name, Shell: render.Shell{Served: true}}}
		progress := a.newProgress()
		progress.Began = change.GetRequestedAt().AsTime()
		if err := r.follow(ctx, progress, w); err != nil {
			return err
		}
		return a.printChange(w, render.AnswerOf(w.change), nil, false)
	})
	addFullFlag(cmd, &full)
	return cmd
}

func (a *app) cancelChangeCommand() *cobra.Command {
	return servedCommand(&cobra.Command{
		Use:     "cancel ID",
		Short:   "Withdraw a request or a conflict, or stop a change that is running",
		Example: "  tutti changes cancel k3v9x2m7q1ab --server 127.0.0.1:7400",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, site *client, args []string) error {
		cancelled, err := site.CancelChange(ctx, &tuttiv1.CancelChangeRequest{ChangeId: args[0]})
		if err != nil {
			return err
		}
		change := cancelled.GetChange()
		return a.print(render.Text{Site: site.name}.NewChange(change), func() string { return render.Cancellation(change) })
	})
}

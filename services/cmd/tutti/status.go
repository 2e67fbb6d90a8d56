package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/render"
	"github.com/tutti-mesh/tutti/services/internal/spec"
)

func (a *app) statusCommand() *cobra.Command {
	var flags reachFlags
	var full, check bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show where every component is, what it publishes, and what is unfinished or pending",
		Example: `  tutti status
  tutti status --server 127.0.0.1:7400 --output json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			return flags.with(ctx, cmd, meshOptions{mode: readOnly}, func(r *reach) error {
				sites, err := r.statuses(ctx)
				if err != nil {
					return err
				}
				components, err := r.components(ctx)
				if err != nil {
					return err
				}
				status, source := render.NewStatus(sites, components), "The store in "+flags.storeName()
				if flags.served() {
					source = "Site " + r.own()
					open, err := r.unfinished(ctx)
					if err != nil {
						return err
					}
					changes, err := underWay(ctx, open)
					if err != nil {
						return err
					}
					status.AddOtherSites(r.own(), changes)
				}
				text := flags.text(r, nil)
				text.Full = full
				if err := a.print(status, func() string { return text.Status(status, source) }); err != nil || !check || !status.Unwell() {
					return err
				}
				return exitFailure
			})
		},
	}
	flags.addTo(cmd)
	addFullFlag(cmd, &full)
	addCheckFlag(cmd, &check)
	return cmd
}

func addCheckFlag(cmd *cobra.Command, check *bool) {
	cmd.Flags().BoolVar(check, "check", false, "exit with 1 if anything is failing, or its health is unknown")
}

func (r *reach) statuses(ctx context.Context) ([]*tuttiv1.GetStatusResponse, error) {
	return gather(r, func(site *client) ([]*tuttiv1.GetStatusResponse, error) {
		status, err := site.GetStatus(ctx, &tuttiv1.GetStatusRequest{})
		return []*tuttiv1.GetStatusResponse{status}, err
	})
}

func (r *reach) components(ctx context.Context) ([]*tuttiv1.ComponentStatus, error) {
	return gather(r, func(site *client) ([]*tuttiv1.ComponentStatus, error) {
		return pages(everything, func(token string) ([]*tuttiv1.ComponentStatus, string, error) {
			page, err := site.ListComponents(ctx, &tuttiv1.ListComponentsRequest{PageSize: pageSize, PageToken: token})
			return page.GetComponents(), page.GetNextPageToken(), err
		})
	})
}

// ownComponent finds a name as a person typed it among the components within reach.
func (r *reach) ownComponent(components []*tuttiv1.ComponentStatus, name string) (*tuttiv1.ComponentStatus, error) {
	names := make([]string, len(components))
	for i, c := range components {
		names[i] = c.GetName()
	}
	full, err := r.ownName(names, name)
	if err != nil {
		return nil, err
	}
	return components[slices.Index(names, full)], nil
}

// findComponent is ownComponent for one name alone.
func (r *reach) findComponent(ctx context.Context, name string) (*tuttiv1.ComponentStatus, error) {
	components, err := r.components(ctx)
	if err != nil {
		return nil, err
	}
	return r.ownComponent(components, name)
}

func (r *reach) ownName(fullNames []string, name string) (string, error) {
	if own := r.own(); own != "" && model.SiteOf(model.FullName(own, name)) != own {
		return "", usageErrorf("%s is not a component of site %s: a team speaks only for its own", name, own)
	}
	full, err := spec.FullName(name, fullNames)
	if err != nil {
		return "", usageError{err}
	}
	return full, nil
}

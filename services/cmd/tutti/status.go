package main

import (
	"context"

	"github.com/spf13/cobra"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/cmd/tutti/render"
)

func (a *app) statusCommand() *cobra.Command {
	var flags reachFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show where every component is, and the changes that are unfinished",
		Args:  cobra.NoArgs,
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
				status, source := render.NewStatus(sites, components), "The store in "+flags.stateDir
				if flags.served() {
					source = "Site " + r.own()
				}
				return a.print(status, func() string { return status.Text(source) })
			})
		},
	}
	flags.addTo(cmd)
	return cmd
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

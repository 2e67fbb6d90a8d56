package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/render"
)

func (a *app) refreshCommand() *cobra.Command {
	var flags reachFlags
	var names []string
	var check bool
	cmd := &cobra.Command{
		Use:   "refresh [PATH...]",
		Short: "Run the health probes once, and record what they find",
		Long: `Run the health probes once. A component that fails is recorded in the place that its type names for that,
and its users' sites are told. One that passes again is recorded as running. No action runs.
The exit code is 1 if a probe can't be run and, with --check, also if a component is failing or unknown.

Probes are taken from the files at PATH. With no PATH, they are those last stored. With --server there is no PATH.`,
		Example: `  tutti refresh system.yaml
  tutti refresh --component db --server 127.0.0.1:7001`,
		Args: flags.optionalPaths(0),
		RunE: func(cmd *cobra.Command, paths []string) error {
			return a.withCommands(cmd, &flags, paths, 0, func(ctx context.Context, r *reach) error {
				answers, err := r.refresh(ctx, names)
				if err != nil {
					return err
				}
				refreshed := render.NewRefreshed(answers)
				if err := a.print(refreshed, func() string { return flags.text(r, paths).Refreshed(refreshed) }); err != nil || !refreshed.Broken() && (!check || !refreshed.Unwell()) {
					return err
				}
				return exitFailure
			})
		},
	}
	flags.addTo(cmd)
	addCheckFlag(cmd, &check)
	cmd.Flags().StringArrayVarP(&names, "component", "c", nil, "probe only the component `NAME`; may be repeated")
	return cmd
}

// refresh probes the components that a person has named, or else all.
func (r *reach) refresh(ctx context.Context, names []string) ([]*tuttiv1.RefreshResponse, error) {
	bySite := map[string][]string{}
	if len(names) > 0 {
		components, err := r.components(ctx)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			c, err := r.ownComponent(components, name)
			if err != nil {
				return nil, err
			}
			bySite[model.SiteOf(c.GetName())] = append(bySite[model.SiteOf(c.GetName())], c.GetName())
		}
	}
	// Otherwise the store might know of a provider, and not of its users.
	if err := r.adoptAssemblies(ctx); err != nil {
		return nil, err
	}
	return gather(r, func(site *client) ([]*tuttiv1.RefreshResponse, error) {
		if len(names) > 0 && bySite[site.name] == nil {
			return nil, nil
		}
		answer, err := site.Refresh(ctx, &tuttiv1.RefreshRequest{Components: bySite[site.name]})
		return []*tuttiv1.RefreshResponse{answer}, err
	})
}

func (a *app) reconcileCommand() *cobra.Command {
	return servedCommand(&cobra.Command{
		Use:   "reconcile [COMPONENT...]",
		Short: "Have a site try now to bring back what has drifted",
		Long: `Have a site that reconciles try now to bring back what has drifted: also what it has given up, or
leaves alone for flapping. A halt, a freeze and consent still hold. It returns at once, and 'tutti status' shows the rest.`,
		Example: "  tutti reconcile db --server 127.0.0.1:7001",
	}, func(ctx context.Context, site *client, names []string) error {
		if slices.Contains(names, "") {
			return usageErrorf("a component's name can't be empty")
		}
		answer, err := site.Reconcile(ctx, &tuttiv1.ReconcileRequest{Components: names})
		if err != nil {
			return err
		}
		reconciling := render.NewReconciling(answer.GetReconciliations())
		return a.print(reconciling, reconciling.Text)
	})
}

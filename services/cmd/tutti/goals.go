package main

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/cmd/tutti/render"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

func (a *app) goalsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "goals",
		Short: "List or drop the goals that stand from earlier changes",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageErrorf("choose 'tutti goals list' or 'tutti goals drop ID...'")
		},
	}
	cmd.AddCommand(a.listGoalsCommand(), a.dropGoalsCommand())
	return cmd
}

func (a *app) listGoalsCommand() *cobra.Command {
	options := meshOptions{mode: readOnly}
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the goals that bind every request",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withMesh(cmd.Context(), options, func(m *mesh) error {
				goals, err := m.standingGoals(cmd.Context())
				if err != nil {
					return err
				}
				list := render.NewStandingGoals(goals)
				return a.print(list, list.Text)
			})
		},
	}
	addStateFlag(cmd, &options.stateDir)
	return cmd
}

func (a *app) dropGoalsCommand() *cobra.Command {
	options := meshOptions{mode: readWrite}
	cmd := &cobra.Command{
		Use:     "drop ID...",
		Short:   "Give up standing goals. No component moves",
		Example: "  tutti goals drop data/db:version=v1",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, ids []string) error {
			return withMesh(cmd.Context(), options, func(m *mesh) error {
				dropped := render.DroppedGoals{Dropped: distinct(ids)}
				if err := m.dropGoals(cmd.Context(), dropped.Dropped); err != nil {
					return err
				}
				return a.print(dropped, dropped.Text)
			})
		},
	}
	addStateFlag(cmd, &options.stateDir)
	return cmd
}

func (m *mesh) standingGoals(ctx context.Context) ([]*tuttiv1.Goal, error) {
	sites, err := m.readSites(ctx)
	var goals []*tuttiv1.Goal
	for _, site := range sites {
		goals = append(goals, site.GetStandingGoals()...)
	}
	return goals, err
}

// dropGoals checks every id before it drops any, since they may be at several sites.
func (m *mesh) dropGoals(ctx context.Context, ids []string) error {
	standing, err := m.standingGoals(ctx)
	if err != nil {
		return err
	}
	known := render.GoalIDs(standing)
	bySite := map[string][]string{}
	for _, id := range ids {
		if !slices.Contains(known, id) {
			return usageErrorf("no goal %s stands; 'tutti goals list' shows those that do", id)
		}
		bySite[model.SiteOf(id)] = append(bySite[model.SiteOf(id)], id)
	}
	return forAll(slices.Sorted(maps.Keys(bySite)), func(_ int, site string) error {
		_, err := m.store(site).DropGoals(ctx, &tuttiv1.DropGoalsRequest{Ids: bySite[site]})
		return err
	})
}

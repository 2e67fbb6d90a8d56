package main

import (
	"github.com/spf13/cobra"

	"github.com/tutti-mesh/tutti/services/cmd/tutti/render"
)

func (a *app) statusCommand() *cobra.Command {
	options := meshOptions{mode: readOnly}
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show where every component is, and the changes that are unfinished",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withMesh(cmd.Context(), options, func(m *mesh) error {
				sites, err := m.readSites(cmd.Context())
				if err != nil {
					return err
				}
				open, err := m.readOpenParts(cmd.Context(), sites)
				if err != nil {
					return err
				}
				status := render.NewStatus(sites, open)
				return a.print(status, func() string { return status.Text(options.stateDir) })
			})
		},
	}
	addStateFlag(cmd, &options.stateDir)
	return cmd
}

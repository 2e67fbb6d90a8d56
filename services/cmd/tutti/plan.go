package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tutti-mesh/tutti/services/cmd/tutti/render"
)

func (a *app) planCommand() *cobra.Command {
	var flags changeFlags
	var asProgram bool
	cmd := &cobra.Command{
		Use:   "plan PATH...",
		Short: "Show what it takes to reach the goals, or why they can't be reached",
		Long:  "Show what it takes to reach the goals, or why they can't be reached.\nIt changes nothing and runs no action.",
		Example: `  tutti plan deploy/examples/openstack --goals deploy/examples/openstack/upgrade.yaml
  tutti plan system.yaml --goals data.yaml --goals web.yaml --output json`,
		Args: needsPaths(0),
		RunE: func(cmd *cobra.Command, paths []string) error {
			return a.withChange(cmd, paths, &flags, meshOptions{mode: readOnly}, func(ctx context.Context, c *change) error {
				response, err := c.plan(ctx)
				if err != nil {
					return err
				}
				if !asProgram || response.GetPlan() == nil {
					return a.printAnswer(c, response)
				}
				answer := c.answer(response)
				if answer.Program, err = render.Program(response.GetPlan(), c.system.Assemblies); err != nil {
					return err
				}
				return a.print(answer, func() string { return answer.Program })
			})
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&asProgram, "program", false, "print the plan as each site's Concerto-D program")
	return cmd
}

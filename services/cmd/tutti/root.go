package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/tutti-mesh/tutti/services/internal/telemetry"
)

// app is what all commands share.
type app struct {
	stdin          io.Reader
	stdout, stderr screen
	output         outputFormat
	// printed is set once the command has given its result.
	printed bool
}

// run executes one command line, and reports its error.
func (a *app) run(ctx context.Context, args []string) exitCode {
	root := a.rootCommand()
	root.SetArgs(args)
	accepted := false
	root.PersistentPreRunE = func(cmd *cobra.Command, args []string) error {
		if accepted = true; a.output == markdownOutput && cmd.CommandPath() != "tutti plan" {
			a.output = textOutput
			return usageErrorf("only 'tutti plan' has --output markdown")
		}
		// A site outlives whatever has started it, and each of its changes has its own caller's trace.
		if cmd.CommandPath() != "tutti serve" {
			cmd.SetContext(telemetry.Inherit(cmd.Context()))
		}
		return checkNoneEmpty(cmd, args)
	}
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitSuccess
	case !accepted:
		a.output = outputAskedIn(args)
		err = usageErrorf("%w\nSee '%s --help'.", err, cmd.CommandPath())
	case ctx.Err() != nil && isCancellation(err):
		err = errInterrupted
	}
	return a.report(err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tutti",
		Short: "Plan, explain and apply changes to systems that several teams own",
		Long: `Tutti plans, explains and applies changes to systems that several teams own.

Each team describes its components and states its goals. Tutti finds an order of
actions that never takes away what a component is using, or says which goals collide.

Exit codes: 0 success, 1 failure, 2 bad input or usage, 3 conflict, 4 undecided,
5 waiting for a person.`,
		Example: `  tutti init shop
  tutti apply shop --goals shop/goals/deploy.yaml`,
		Version:       release(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	cobra.EnableCommandSorting = false
	root.SetVersionTemplate("tutti {{.Version}}\n")
	root.SetIn(a.stdin)
	root.SetOut(a.stdout.raw)
	root.SetErr(a.stderr)
	a.output.addFlag(root.PersistentFlags())
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Describing a system", a.initCommand(), a.validateCommand(), a.schemaCommand(), a.placeCommand())
	group("Changing it", a.planCommand(), a.whyCommand(), a.verifyCommand(), a.applyCommand(), a.runCommand(), a.unholdCommand(), a.callbackCommand())
	group("Looking at it", a.statusCommand(), a.consoleCommand(), a.graphCommand(), a.changesCommand(), a.goalsCommand(), a.logsCommand(), a.auditCommand())
	group("Recovering", a.resumeCommand(), a.resolveCommand(), a.rollbackCommand(), a.backupCommand(), a.restoreCommand())
	group("Keeping it running", a.serviceCommand(), a.abortCommand(), a.refreshCommand(), a.reconcileCommand(), a.catalogCommand(), a.instancesCommand())
	group("Running a mesh", a.serveCommand(), a.certsCommand(), a.peersCommand(), a.approveCommand(), a.rejectCommand(), a.haltCommand(), a.evictCommand())
	root.AddCommand(a.versionCommand())
	addCompletions(root)
	return root
}

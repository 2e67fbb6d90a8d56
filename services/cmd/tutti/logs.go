package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor"
	"github.com/tutti-mesh/tutti/services/executor/logs"
	"github.com/tutti-mesh/tutti/services/internal/render"
)

func (a *app) logsCommand() *cobra.Command {
	var flags reachFlags
	request := &tuttiv1.ReadLogsRequest{}
	cmd := &cobra.Command{
		Use:   "logs [COMPONENT]",
		Short: "Show what actions have printed, the oldest first",
		Example: `  tutti logs data/db
  tutti logs --follow --server 127.0.0.1:7001`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flags.onlyHere(cmd, "state", "store"); err != nil {
				return err
			}
			if len(args) > 0 {
				request.Component = args[0]
			}
			printer := render.NewLogPrinter(a.stdout.raw, a.output == jsonOutput, request)
			err := flags.readLogs(cmd, request, func(response *tuttiv1.ReadLogsResponse) error {
				a.printed = true
				return printer.Print(response)
			})
			if request.GetFollow() && cmd.Context().Err() != nil {
				err = nil
			}
			if err != nil && !a.printed {
				return err
			}
			a.printed = true
			return cmp.Or(err, printer.End())
		},
	}
	flags.addTo(cmd)
	cmd.Flags().StringVar(&request.ChangeId, "change", "", "only the actions of the change `ID`")
	cmd.Flags().BoolVarP(&request.Follow, "follow", "f", false, "go on showing what is printed, until Ctrl-C")
	return cmd
}

// readLogs starts no site for a state folder: the logs are files beside the store, not in it.
func (f *reachFlags) readLogs(cmd *cobra.Command, request *tuttiv1.ReadLogsRequest, send logs.Send) error {
	ctx := cmd.Context()
	if !f.served() {
		if err := f.locate(cmd.Flags(), nil); err != nil {
			return err
		}
		if _, err := os.Stat(f.stateDir); err != nil && !request.GetFollow() {
			return fmt.Errorf("nothing has run with this state folder: %w", err)
		}
		return executor.LogsIn(f.stateDir).Read(ctx, "", request, send)
	}
	conn, err := f.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	stream, err := tuttiv1.NewLogServiceClient(conn).ReadLogs(ctx, request)
	if err == nil {
		err = logs.Copy(stream, send)
	}
	if err != nil {
		return fmt.Errorf("can't read the logs at %s: %w%s", f.server, err, f.hint(err))
	}
	return nil
}

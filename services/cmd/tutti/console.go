package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/console"
)

type consoleFlags struct {
	requestFlags
	listen string
}

func (a *app) consoleCommand() *cobra.Command {
	var flags consoleFlags
	cmd := &cobra.Command{
		Use:   "console [PATH...]",
		Short: "Serve the web console on this machine, for a store or for a served site",
		Long: `Serve the web console on this machine until Ctrl-C, and print its address.
That has a key in it, which keeps other users of the machine out.

It follows the store while other commands change it. With PATH it lays those files over the store,
and with --goals it has a preview of their plan or their conflict.
With --server it shows that site, and acts with the certificate in --tls.`,
		Example: `  tutti console
  tutti console deploy/examples/openstack --goals deploy/examples/openstack/upgrade.yaml
  tutti console --server data.example.com:7400 --tls certs/alice@data`,
		Args: flags.pathsForGoals,
		RunE: func(cmd *cobra.Command, paths []string) error {
			ctx, stop := context.WithCancel(cmd.Context())
			defer stop()
			cmd.SetContext(ctx)
			// Bad input is reported here, and not on every page.
			var site string
			if err := a.withRequest(cmd, paths, &flags.requestFlags, meshOptions{mode: readOnly}, func(_ context.Context, q *request) error {
				site = q.own()
				return nil
			}); err != nil {
				return err
			}
			config := console.Config{Key: strings.ToLower(rand.Text())}
			if len(flags.goalFiles) > 0 {
				config.Preview = func() (*tuttiv1.Change, error) { return a.preview(cmd, paths, &flags.requestFlags) }
			}
			if !flags.served() {
				store := &storeBackend{app: a, cmd: cmd, flags: &flags.reachFlags, paths: paths}
				defer store.carrying.Wait()
				defer stop()
				config.Backend, config.Title = store, "store "+flags.storeName()
				return a.serveConsole(ctx, flags.listen, config)
			}
			backend, err := flags.backend(site)
			if err != nil {
				return err
			}
			defer backend.conn.Close()
			config.Backend, config.Title = backend, "site "+site
			return a.serveConsole(ctx, flags.listen, config)
		},
	}
	flags.addTo(cmd)
	cmd.Flags().Lookup("full").Hidden = true
	cmd.Flags().StringVar(&flags.listen, "listen", "127.0.0.1:7480", "the `ADDR` on loopback to listen on; port 0 takes any that is free")
	return cmd
}

func (a *app) serveConsole(ctx context.Context, listen string, config console.Config) error {
	if err := checkAddress("--listen", listen); err != nil {
		return err
	}
	address, err := net.ResolveTCPAddr("tcp", listen)
	if err != nil {
		return usageErrorf("--listen %s: %w", listen, err)
	}
	if !address.IP.IsLoopback() {
		return usageErrorf("--listen %s reaches beyond loopback; for other machines, a site serves its own console with 'tutti serve --console'", listen)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen, such as 127.0.0.1:0", err)
	}
	defer listener.Close()
	opened := struct {
		URL string `json:"url"`
	}{"http://" + listener.Addr().String() + "/" + config.Key + "/"}
	if err := a.print(opened, func() string { return "The console of " + config.Title + " is at " + opened.URL + "\n" }); err != nil {
		return err
	}
	server := &http.Server{Handler: console.New(config), ReadHeaderTimeout: headerTimeout}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return unlessEnded(ctx, server.Serve(listener))
}

func (a *app) preview(cmd *cobra.Command, paths []string, flags *requestFlags) (change *tuttiv1.Change, err error) {
	err = a.withRequest(cmd, paths, flags, meshOptions{mode: readOnly}, func(ctx context.Context, q *request) error {
		answer, err := q.plan(ctx)
		change = changeOf(answer)
		return err
	})
	return change, err
}

// changeOf gives an answer the shape of a change that nobody has asked for, and so has no id.
func changeOf(answer *tuttiv1.PlanResponse) *tuttiv1.Change {
	change := &tuttiv1.Change{Plan: answer.GetPlan(), Conflict: answer.GetConflict(), Stats: answer.GetStats()}
	if undecided := answer.GetUndecided(); undecided != nil {
		change.State, change.Reason = tuttiv1.ChangeState_CHANGE_STATE_UNDECIDED, undecided.GetReason()
	}
	return change
}

package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti-mesh/tutti/services/statestore"
)

// copyReport is the result of `backup` and of `restore`.
type copyReport struct {
	File  string   `json:"file"`
	Store string   `json:"store"`
	Sites []string `json:"sites"`
}

// storeCommand is a command that works on a store itself, and on one file.
func (a *app) storeCommand(cmd *cobra.Command, done string, do func(store statestore.Location, file string) ([]string, error)) *cobra.Command {
	var stateDir, storeURL string
	addStoreFlags(cmd.Flags(), &stateDir, &storeURL)
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		store, err := locateStore(stateDir, storeURL)
		if err != nil {
			return err
		}
		report := copyReport{File: args[0], Store: store.String()}
		if report.Sites, err = do(store, report.File); err != nil {
			return err
		}
		return a.print(report, func() string {
			return fmt.Sprintf("The store in %s is %s %s. Its sites: %s.\n", report.Store, done, report.File, strings.Join(report.Sites, ", "))
		})
	}
	return cmd
}

func (a *app) backupCommand() *cobra.Command {
	return a.storeCommand(&cobra.Command{
		Use:   "backup FILE",
		Short: "Write a snapshot of the store, also while it is in use",
		Example: `  tutti backup data.backup --state data.state
  tutti backup data.backup --store postgres://tutti@db.internal/tutti`,
	}, "saved in", statestore.Backup)
}

func (a *app) restoreCommand() *cobra.Command {
	var replace bool
	cmd := a.storeCommand(&cobra.Command{
		Use:   "restore FILE",
		Short: "Fill a store of either kind from a backup",
		Long: `Fill a store of either kind from a backup. No site may be using that store.

The store then knows nothing of what has happened since the backup was made.`,
		Example: `  tutti restore data.backup --store postgres://tutti@db.internal/tutti`,
	}, "restored from", func(store statestore.Location, file string) ([]string, error) {
		snapshot, err := statestore.ReadBackup(file)
		if err != nil {
			return nil, usageError{err}
		}
		defer snapshot.Close()
		sites, err := snapshot.Restore(store, replace)
		if errors.Is(err, statestore.ErrNotEmpty) {
			err = fmt.Errorf("%w; give --replace to discard all that it has, of every site", err)
		}
		return sites, err
	})
	cmd.Flags().BoolVar(&replace, "replace", false, "discard what the store has")
	return cmd
}

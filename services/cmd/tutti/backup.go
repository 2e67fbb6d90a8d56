package main

import (
	"errors"
	"fmt"
	"os"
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
func (a *app) storeCommand(cmd *cobra.Command, done string, do func(flags *storeFlags, file string) ([]string, error)) *cobra.Command {
	var flags storeFlags
	flags.addStoreFlags(cmd.Flags())
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		sites, err := do(&flags, args[0])
		if err != nil {
			return err
		}
		report := copyReport{File: args[0], Store: flags.storeName(), Sites: sites}
		return a.print(report, func() string {
			return fmt.Sprintf("The store in %s is %s %s. Its sites: %s.\n", report.Store, done, report.File, strings.Join(report.Sites, ", "))
		})
	}
	return cmd
}

func (a *app) backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write a snapshot of the store, also while it is in use",
		Example: `  tutti backup data.backup --state data.state
  tutti backup data.backup --store postgres://tutti@db.internal/tutti`,
	}
	return a.storeCommand(cmd, "saved in", func(flags *storeFlags, file string) ([]string, error) {
		if err := flags.locate(cmd.Flags(), nil); err != nil {
			return nil, err
		}
		return statestore.Backup(flags.store, file)
	})
}

func (a *app) restoreCommand() *cobra.Command {
	var replace bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill a store of either kind from a backup",
		Long: `Fill a store of either kind from a backup. No site may be using that store.

The store then knows nothing of what has happened since the backup was made.`,
		Example: `  tutti restore data.backup --store postgres://tutti@db.internal/tutti`,
	}
	cmd.Flags().BoolVar(&replace, "replace", false, "discard what the store has")
	return a.storeCommand(cmd, "restored from", func(flags *storeFlags, file string) (sites []string, err error) {
		// It never looks in the folders above, whose store --replace would discard.
		here := flags.leftToProject(cmd.Flags())
		if flags.store, err = locateStore(flags.stateDir, flags.storeURL); err != nil {
			return nil, err
		}
		snapshot, err := statestore.ReadBackup(file)
		if err != nil {
			return nil, usageError{err}
		}
		defer snapshot.Close()
		if here && isDangling(".") {
			if err := os.Remove(defaultStateDir); err != nil {
				return nil, err
			}
		}
		sites, err = snapshot.Restore(flags.store, replace)
		if errors.Is(err, statestore.ErrNotEmpty) {
			err = fmt.Errorf("%w; give --replace to discard all that it has, of every site", err)
		}
		return sites, err
	})
}

package main

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tutti-mesh/tutti/services/statestore"
)

const (
	defaultStateDir = ".tutti"
	storeVariable   = "TUTTI_STORE"
)

// addStoreFlags doesn't show the variable as the default, as it may have a password.
func addStoreFlags(set *pflag.FlagSet, stateDir, storeURL *string) {
	set.StringVar(stateDir, "state", defaultStateDir, "the `DIR` of the actions' logs and, without --store, of the store")
	set.StringVar(storeURL, "store", "", "keep the store in PostgreSQL, at this `URL` (or "+storeVariable+")")
}

// locateStore also hides the variable from actions, which inherit the environment and may print it.
func locateStore(stateDir, storeURL string) (statestore.Location, error) {
	storeURL = cmp.Or(storeURL, os.Getenv(storeVariable))
	if err := os.Unsetenv(storeVariable); err != nil {
		return nil, err
	}
	if strings.Contains(stateDir, "://") {
		return nil, usageErrorf("--state takes a folder; give a database's URL with --store")
	}
	if storeURL == "" {
		return statestore.Folder(stateDir), nil
	}
	location, err := statestore.ParseURL(storeURL)
	if err != nil {
		return nil, usageErrorf("--store: %w", err)
	}
	return location, nil
}

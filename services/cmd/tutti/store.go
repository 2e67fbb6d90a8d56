package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tutti-mesh/tutti/services/statestore"
)

const (
	defaultStateDir = ".tutti"
	storeVariable   = "TUTTI_STORE"
)

// storeFlags say where the store and the actions' logs are.
type storeFlags struct {
	stateDir, storeURL string
	// store is where those lead, once they are located. home is set where that was left to the project.
	store statestore.Location
	home  *home
}

// addStoreFlags doesn't show the variable as the default, as it may have a password.
func (f *storeFlags) addStoreFlags(set *pflag.FlagSet) {
	set.StringVar(&f.stateDir, "state", defaultStateDir, "the `DIR` of the actions' logs and, without --store, of the store; if not given, the project's")
	set.StringVar(&f.storeURL, "store", "", "keep the store in PostgreSQL, at this `URL` (or "+storeVariable+")")
}

// locate settles the store of the files at some paths. Only the first call counts.
func (f *storeFlags) locate(set *pflag.FlagSet, paths []string) (err error) {
	if f.store != nil {
		return nil
	}
	if f.leftToProject(set) {
		if f.home, err = findHome(paths); err != nil {
			return err
		}
		f.stateDir = f.home.name()
	}
	f.store, err = locateStore(f.stateDir, f.storeURL)
	return err
}

func (f *storeFlags) leftToProject(set *pflag.FlagSet) bool {
	return !set.Changed("state") && f.stateDir == defaultStateDir && f.storeURL == "" && os.Getenv(storeVariable) == ""
}

// storeName has no password.
func (f *storeFlags) storeName() string { return fmt.Sprint(f.store) }

// storeWords are the flags that lead another command to the same store, without its password.
func (f *storeFlags) storeWords() (words []string) {
	_, inFolder := f.store.(statestore.Folder)
	if f.home == nil && (inFolder || f.stateDir != defaultStateDir) || f.home != nil && !f.home.isNearest() {
		words = append(words, "--state", f.stateDir)
	}
	if f.storeURL != "" {
		words = append(words, "--store", f.storeName())
	}
	return words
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

package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/secret"
)

// needsPaths is the check of a command's arguments, where paths follow some fixed ones.
func needsPaths(fixed int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) <= fixed {
			return fmt.Errorf("name the system's files or their folder: tutti %s", cmd.Use)
		}
		return nil
	}
}

// pathsUnlessServed is the same check, for a command that a served site answers from its own files.
func (f *reachFlags) pathsUnlessServed(fixed int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case !f.served():
			return needsPaths(fixed)(cmd, args)
		case len(args) > fixed:
			return fmt.Errorf("a served site has its own files, so %s doesn't go with --server; name goals with --goals", args[fixed])
		}
		return cobra.ExactArgs(fixed)(cmd, args)
	}
}

// optionalPaths is the check of a command that can do with the store alone.
func (f *reachFlags) optionalPaths(fixed int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < fixed:
			return fmt.Errorf("an argument is missing: %s %s", cmd.Parent().CommandPath(), cmd.Use)
		case len(args) == fixed:
			return nil
		}
		return f.pathsUnlessServed(fixed)(cmd, args)
	}
}

// pathsForGoals is the check of a command that can do with the store alone, unless it has to plan.
func (f *requestFlags) pathsForGoals(cmd *cobra.Command, args []string) error {
	if len(f.goalFiles) > 0 {
		return f.pathsUnlessServed(0)(cmd, args)
	}
	return f.optionalPaths(0)(cmd, args)
}

// narrowing lists the flags that say which of several things a command is about.
var narrowing = []string{"at", "change", "component", "id", "join", "plan", "runbook", "server", "site", "transition", "version"}

// checkNoneEmpty keeps a script's unset variable from turning a command on one thing into one on all, or on another.
func checkNoneEmpty(cmd *cobra.Command, args []string) error {
	if i := slices.Index(args, ""); i >= 0 && cmd.Name() != cobra.ShellCompRequestCmd {
		return usageErrorf("argument %d is empty: %s", i+1, cmd.UseLine())
	}
	for _, name := range narrowing {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return usageErrorf("--%s is empty: give it a value, or leave it out", name)
		}
	}
	return nil
}

// valueReader gives the value for what a flag has after its `=`.
type valueReader func(written string) (string, error)

func asGiven(value string) (string, error) { return value, nil }

// fromFile keeps a secret off the command line, which other users can read.
func fromFile(path string) (string, error) {
	return new(secret.Key).Read(context.Background(), &tuttiv1.Value{Kind: &tuttiv1.Value_File{File: path}})
}

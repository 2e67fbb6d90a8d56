package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tutti-mesh/tutti/services/internal/render"
)

// completionTimeout keeps a site that is down from hanging the shell.
const completionTimeout = 2 * time.Second

// addCompletions has the shell offer the words of flags, and the names that the store or the served site has.
func addCompletions(cmd *cobra.Command) {
	complete := func(flag string, with cobra.CompletionFunc) {
		if cmd.Flags().Lookup(flag) != nil || cmd.PersistentFlags().Lookup(flag) != nil {
			_ = cmd.RegisterFlagCompletionFunc(flag, with) // It fails only for a flag that isn't there.
		}
	}
	complete("output", cobra.FixedCompletions([]string{string(textOutput), string(jsonOutput), string(markdownOutput)}, cobra.ShellCompDirectiveNoFileComp))
	complete("format", cobra.FixedCompletions([]string{string(svgFormat), string(dotFormat), string(mermaidFormat)}, cobra.ShellCompDirectiveNoFileComp))
	complete("component", completing(componentNames))
	complete("change", completing(changeIDs))
	complete("join", completing(changeIDs))

	_, usage, _ := strings.Cut(cmd.Use, " ")
	first, _, _ := strings.Cut(strings.TrimPrefix(usage, "["), " ")
	if names := map[string]namer{"COMPONENT": componentNames, "ID": changeIDs}[strings.TrimRight(first, ".]")]; names != nil {
		if cmd.Name() == "drop" {
			names = goalIDs
		}
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 && !strings.Contains(first, "...") {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return completing(names)(cmd, args, typed)
		}
	}
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
}

type namer func(context.Context, *reach) ([]string, error)

// completing reads the sites that the flags typed so far lead to. If that fails, it offers nothing.
func completing(names namer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (found []string, _ cobra.ShellCompDirective) {
		typed := func(flag string) string {
			value, _ := cmd.Flags().GetString(flag) // Not every command has each.
			return value
		}
		flags := reachFlags{clientFlags{server: typed("server"), tlsDir: typed("tls")}, storeFlags{stateDir: typed("state"), storeURL: typed("store")}}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		_ = flags.with(ctx, cmd, meshOptions{mode: readOnly}, func(r *reach) (err error) {
			found, err = names(ctx, r)
			return err
		})
		return found, cobra.ShellCompDirectiveNoFileComp
	}
}

func componentNames(ctx context.Context, r *reach) (names []string, _ error) {
	components, err := r.components(ctx)
	for _, c := range components {
		names = append(names, c.GetName())
	}
	return names, err
}

func changeIDs(ctx context.Context, r *reach) (ids []string, _ error) {
	changes, err := r.changes(ctx, usualLimit, false)
	for _, c := range changes {
		ids = append(ids, cobra.CompletionWithDesc(c.GetId(), render.StateName(c.GetState())))
	}
	return ids, err
}

func goalIDs(ctx context.Context, r *reach) ([]string, error) {
	goals, err := r.standingGoals(ctx)
	return render.GoalIDs(goals), err
}

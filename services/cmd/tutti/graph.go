package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tutti-mesh/tutti/services/console"
	"github.com/tutti-mesh/tutti/services/console/picture"
	"github.com/tutti-mesh/tutti/services/internal/spec"
)

type graphFlags struct {
	requestFlags
	format            pictureFormat
	component, change string
	view              picture.View
}

// graphed is the document of `graph`.
type graphed struct {
	// Picture is assembly, lifecycle, gantt or conflict.
	Picture string        `json:"picture"`
	Format  pictureFormat `json:"format"`
	Text    string        `json:"text"`
}

func (a *app) graphCommand() *cobra.Command {
	flags := graphFlags{format: svgFormat}
	cmd := &cobra.Command{
		Use:   "graph [PATH...]",
		Short: "Draw the assembly, a life cycle, a plan, a change or a conflict",
		Long: `Draw one of the console's pictures on standard output. It changes nothing.

By default that is the assembly: the store's, with the files at PATH laid over it.
With --goals it is their plan or their conflict, and the exit code is that of 'tutti plan'.`,
		Example: `  tutti graph deploy/examples/openstack > assembly.svg
  tutti graph deploy/examples/openstack --component master/mariadb --format dot
  tutti graph deploy/examples/openstack --goals deploy/examples/openstack/upgrade.yaml --format mermaid
  tutti graph --server localhost:7400 --change k3xq7m2abcde > change.svg`,
		Args: flags.pathsForGoals,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if subjects := slices.DeleteFunc([]string{"component", "change", "goals"}, func(name string) bool { return !cmd.Flags().Changed(name) }); len(subjects) > 1 {
				return usageErrorf("--%s and --%s each choose the picture, so give only one", subjects[0], subjects[1])
			}
			flags.view.Full = flags.full
			if len(flags.goalFiles) > 0 {
				return a.graphPlan(cmd, paths, &flags)
			}
			return flags.withConsoleSites(cmd.Context(), cmd, paths, func(ctx context.Context, sites console.Sites) error {
				if !cmd.Flags().Changed("change") {
					return a.graphSystem(ctx, sites, &flags)
				}
				story, err := sites.Story(ctx, flags.change)
				if err != nil {
					return err
				}
				return a.graphChange(story.Record, &flags)
			})
		},
	}
	flags.addTo(cmd)
	cmd.Flags().Lookup("full").Usage = "fold nothing"
	cmd.Flags().Var(&flags.format, "format", "the picture's format")
	cmd.Flags().StringVar(&flags.component, "component", "", "draw the life cycle of the component `NAME`")
	cmd.Flags().StringVar(&flags.change, "change", "", "draw the change `ID`, planned against real, or its conflict")
	cmd.Flags().StringVar(&flags.view.Search, "search", "", "draw only the components or steps that have these `WORDS`")
	return cmd
}

func (a *app) graphSystem(ctx context.Context, sites console.Sites, flags *graphFlags) error {
	system, err := sites.Survey(ctx)
	switch {
	case err != nil:
		return err
	case len(system.Components) == 0:
		return errors.New("there is no component to draw; name a system's files, or a store that has some")
	case flags.component == "" && len(system.Find(flags.view)) == 0:
		return fmt.Errorf("no component has the words %q", flags.view.Search)
	case flags.component == "":
		return a.printPicture("assembly", picture.Assembly(system, flags.view), flags.format)
	}
	var names []string
	for _, c := range system.Components {
		names = append(names, c.Name)
	}
	name, err := spec.FullName(flags.component, names)
	if err != nil {
		return usageError{err}
	}
	return a.printPicture("lifecycle", picture.LifeCycle(system.Component(name), time.Now()), flags.format)
}

func (a *app) graphPlan(cmd *cobra.Command, paths []string, flags *graphFlags) error {
	return a.withRequest(cmd, paths, &flags.requestFlags, meshOptions{mode: readOnly}, func(ctx context.Context, q *request) error {
		answer, err := q.plan(ctx)
		switch {
		case err != nil:
			return err
		case answer.GetUndecided() != nil:
			return a.printAnswer(q, answer)
		}
		if err := a.graphChange(picture.Record{Change: changeOf(answer)}, flags); err != nil || answer.GetPlan() != nil {
			return err
		}
		return exitConflict
	})
}

func (a *app) graphChange(record picture.Record, flags *graphFlags) error {
	switch change := record.Change; {
	case change.GetConflict() != nil:
		return a.printPicture("conflict", picture.Conflicts(change.GetConflict().GetConflicts(), flags.view), flags.format)
	case change.GetPlan() == nil:
		return fmt.Errorf("the change %s has no plan to draw; 'tutti changes show %[1]s' says why", change.GetId())
	}
	return a.printPicture("gantt", picture.Gantt(picture.NewSchedule(record, time.Now()), flags.view), flags.format)
}

func (a *app) printPicture(name string, p picture.Picture, format pictureFormat) error {
	document := graphed{Picture: name, Format: format}
	switch format {
	case dotFormat:
		document.Text = p.DOT()
	case mermaidFormat:
		document.Text = p.Mermaid()
		if err := picture.CheckMermaid(document.Text); err != nil {
			fmt.Fprintf(a.stderr, "tutti: Mermaid won't draw this picture: %v. "+
				"Draw less with --search or without --full, or choose --format svg.\n", err)
		}
	case svgFormat:
		drawing, err := p.Draw()
		if err != nil {
			return err
		}
		document.Text = drawing.SVG()
	}
	return a.print(document, func() string { return document.Text })
}

// pictureFormat is the value of --format.
type pictureFormat string

const (
	svgFormat     pictureFormat = "svg"
	dotFormat     pictureFormat = "dot"
	mermaidFormat pictureFormat = "mermaid"
)

func (f *pictureFormat) String() string { return string(*f) }

func (f *pictureFormat) Type() string { return "svg|dot|mermaid" }

func (f *pictureFormat) Set(value string) error {
	if *f = pictureFormat(value); *f != svgFormat && *f != dotFormat && *f != mermaidFormat {
		return errors.New("choose svg, dot or mermaid")
	}
	return nil
}

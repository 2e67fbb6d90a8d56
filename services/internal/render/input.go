package render

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tutti-mesh/tutti/services/internal/lint"
	"github.com/tutti-mesh/tutti/services/internal/spec"
)

// Failure is the document of a command that has no result.
type Failure struct {
	Outcome  Outcome   `json:"outcome"`
	Error    string    `json:"error"`
	Problems []problem `json:"problems,omitzero"`
	Blockers []Blocker `json:"blockers,omitempty"`
}

type problem struct {
	File       string `json:"file"`
	Line       int    `json:"line,omitzero"`
	Column     int    `json:"column,omitzero"`
	Message    string `json:"message"`
	Suggestion string `json:"suggestion,omitzero"`
}

// NewInvalid is the document of bad input.
func NewInvalid(problems []spec.Problem) Failure {
	return Failure{
		Outcome:  OutcomeInvalid,
		Error:    "the files have " + Count(len(problems), "problem"),
		Problems: convert(problems, func(p spec.Problem) problem { return problem(p) }),
	}
}

// Problems lists what is wrong with the input, a line for each.
func Problems(problems []spec.Problem) string {
	return strings.Join(convert(problems, spec.Problem.String), "\n") + "\nFound " + Count(len(problems), "problem") + ".\n"
}

// Valid is the document of files that have no problem.
type Valid struct {
	Outcome         Outcome   `json:"outcome"`
	Sites           int       `json:"sites"`
	Components      int       `json:"components"`
	Services        int       `json:"services,omitzero"`
	UnusedGoalFiles []string  `json:"unused_goal_files,omitempty"`
	Warnings        []problem `json:"warnings"`
}

// NewValid counts what the files define.
func NewValid(system *spec.System, warnings []lint.Warning) Valid {
	v := Valid{Outcome: OutcomeValid, Sites: len(system.Assemblies), UnusedGoalFiles: system.UnusedGoalFiles}
	v.Warnings = convert(warnings, func(w lint.Warning) problem {
		return problem{File: w.Source.GetFile(), Line: int(w.Source.GetLine()), Column: int(w.Source.GetColumn()), Message: w.Message}
	})
	for _, w := range system.Warnings {
		v.Warnings = append(v.Warnings, problem(w))
	}
	for _, assembly := range system.Assemblies {
		v.Components += len(assembly.GetComponents())
		v.Services += len(assembly.GetCatalog().GetServices())
	}
	return v
}

// Text is the same for a person.
func (v Valid) Text() string {
	text := strings.Join(convert(v.Warnings, func(w problem) string {
		w.Message = "warning: " + w.Message
		return strings.TrimPrefix(spec.Problem(w).String(), ": ") + "\n"
	}), "")
	things := Count(v.Components, "component")
	if v.Services > 0 {
		things += " and " + Count(v.Services, "managed service")
	}
	text += fmt.Sprintf("Valid: %s at %s.\n", things, Count(v.Sites, "site"))
	if len(v.UnusedGoalFiles) > 0 {
		text += "Goals files are checked only when named with --goals: " + strings.Join(v.UnusedGoalFiles, ", ") + "\n"
	}
	return text
}

// Started tells a person what `init` has written, and how to try it.
func Started(folder string, files []string) string {
	next := Shell{}.Line("apply", folder, "--goals", filepath.Join(folder, "goals", "deploy.yaml"))
	return paragraphs("These are now in "+folder+":\n"+table("  ", files), "To deploy it: "+next+"\n")
}

package game

import (
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Action is the work of one transition in a plan.
type Action struct {
	Change string
	// Start is the event that begins it.
	Start model.EventID
	// Attempt counts its starts, from 1.
	Attempt    int
	Behavior   string
	Transition *tuttiv1.Transition
	// Version is the one that counts during the run.
	Version string
	// Directory is where its command starts.
	Directory string
	// Host is nil where it runs on this machine.
	Host *tuttiv1.Host
	// Params holds the component's, by name, and Former the earlier values of those that the change alters.
	Params, Former []*tuttiv1.Setting
	// Inputs holds one for each of the component's connected use ports, by name.
	Inputs []Input
}

// Input is what the providers of a use port have published, as far as this site knows when a job begins.
type Input struct {
	Port string
	// Providers has one for each, in the order of the connection. One that has published nothing has no values.
	Providers []*tuttiv1.Publication
}

// Duty is what to do about an action.
type Duty int

const (
	none Duty = iota
	// Run performs it.
	Run
	// Check asks whether its work is done: Succeeded means yes, Failed no, and CutOff that nobody knows.
	Check
	// Rejoin waits for the attempt that an earlier executor started, and says how it has ended.
	Rejoin
)

// Job is a duty that the caller must carry out, and then Report. An action has one at a time.
type Job struct {
	Duty Duty
	Action
}

// Outcome is how a job has ended.
type Outcome struct {
	// Kind is Succeeded, Failed or CutOff.
	Kind   tuttiv1.EntryKind
	Error  string
	Output []byte
	// Published holds, for an action that has succeeded, its values by provide port.
	Published map[string]map[string]string
}

// task is an action and how it has fared.
type task struct {
	Action
	typeName   string
	start, end *node

	// doing is its job under way, and due the one that waits for that or for a halt to end.
	doing, due Duty
	succeeded  bool
	failure    *tuttiv1.JournalEntry
	// retry is a person's leave to run it once more.
	retry bool
}

// settle chooses what follows a failure. Nothing does, where that is for a person to say.
func (t *task) settle() {
	cutOff := t.failure.GetKind() == model.CutOff
	switch {
	case t.failure == nil:
	case cutOff && t.Transition.GetCheck() != nil:
		t.due = Check
	case t.retry, cutOff && t.Transition.GetIdempotent():
		t.due = Run
	}
}

// Report takes the end of a job.
func (g *Game) Report(job Job, outcome Outcome) {
	t := g.byID[job.Start].task
	t.doing = none
	g.running--
	switch {
	case outcome.Kind == model.Succeeded:
		g.succeed(t)
		if t.end.missing > 0 || job.Duty == Check {
			// Without this entry, a restart would take the action for cut off.
			g.record(model.Succeeded, t.start)
		}
	case job.Duty == Check:
		g.checked(t, outcome)
	default:
		g.fail(t, outcome)
		t.settle()
	}
}

// checked takes a check that hasn't found the work done.
func (g *Game) checked(t *task, outcome Outcome) {
	switch {
	case g.stopped || t.due == Check:
		// It may have been interrupted, and is made again.
	case outcome.Kind == model.Failed || t.retry:
		t.due = Run
	case outcome.Error != t.failure.GetError():
		g.fail(t, outcome)
	}
}

func (g *Game) fail(t *task, outcome Outcome) {
	entry := g.record(outcome.Kind, t.start)
	entry.Error, entry.Output = outcome.Error, outcome.Output
	g.trouble(t, entry)
}

func (g *Game) trouble(t *task, failure *tuttiv1.JournalEntry) {
	if t.failure == nil {
		g.troubled = append(g.troubled, t)
	}
	t.failure = failure
}

func (g *Game) untrouble(t *task) {
	if t.failure != nil {
		g.troubled = slices.DeleteFunc(g.troubled, func(other *task) bool { return other == t })
	}
	t.failure, t.due, t.retry = nil, none, false
}

func (g *Game) succeed(t *task) {
	g.untrouble(t)
	t.succeeded = true
	g.supply(t.end)
}

// begin notes that an action has started once more.
func (g *Game) begin(t *task) {
	g.untrouble(t)
	t.Attempt++
}

func (g *Game) assign(t *task, duty Duty) {
	t.doing, t.due = duty, none
	g.running++
	g.effects.Jobs = append(g.effects.Jobs, Job{duty, t.Action})
}

func (t *task) isDue() bool { return t.due != none && t.doing == none }

// takeUp hands out the jobs that follow failures.
func (g *Game) takeUp() {
	for _, t := range slices.Clone(g.troubled) {
		if !t.isDue() {
			continue
		}
		duty := t.due
		if duty == Run {
			g.record(model.Happened, t.start)
			g.begin(t)
		}
		g.assign(t, duty)
	}
}

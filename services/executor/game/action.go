package game

import (
	"time"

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
	// Version is the one that it works on, and FormerVersion the one that its behavior began at, if that is another.
	Version, FormerVersion string
	// Place is set for a probe, to the one that it asks about.
	Place string
	// Directory is where its command starts.
	Directory string
	// Host is nil where it runs on this machine.
	Host *tuttiv1.Host
	// Params holds the component's, by name, and Former the earlier values of those that the change alters.
	Params, Former []*tuttiv1.Setting
	// Declared holds those of the files, which stand in for secrets that are no longer where they were.
	Declared []*tuttiv1.Setting
	// Inputs holds one for each of the component's connected use ports, by name.
	Inputs []Input
	// Token lets an agent that it starts call back. It is empty where nothing waits for that, and after a restart.
	Token string
	// Patience is how long a look may take. A notable one is the first since a start or a restart, or the last.
	Patience time.Duration
	Notable  bool
}

// Name is that of its transition, or `probe`.
func (a Action) Name() string {
	if a.Place != "" {
		return "probe"
	}
	return a.Start.Name
}

// Input is what the providers of a use port have published, as far as this site knows when a job begins.
type Input struct {
	Port string
	// Providers is in the order of the connection. One that has published nothing has no values.
	Providers []*tuttiv1.Publication
	// Needy is the port, if the action can't do without the values that it names.
	Needy *tuttiv1.UsePort
	// down has the providers that are left out, with no values.
	down []*tuttiv1.Publication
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
	// Look asks once whether what a wait is for has come true: Succeeded means yes, and Failed no.
	Look
	// Probe runs the probe of a place that a component is about to enter.
	Probe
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
	// Took is how long a command ran that has succeeded, if it was seen from its start to its end.
	Took time.Duration
	// Published holds, for an action that has succeeded, its values by provide port.
	Published map[string]map[string]string
	// complete says that the action itself has published that, so that a key which it leaves out is withdrawn.
	complete bool
	// Probe is all there is to the outcome of a probe. It is nil for one that was cut off.
	Probe *tuttiv1.ProbeResult
}

package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Status is the document of `status`.
type Status struct {
	Components map[string]*componentStatus `json:"components"`
	// Unfinished is keyed by the change's id.
	Unfinished map[string]*trouble `json:"unfinished,omitempty"`
}

type componentStatus struct {
	// state has the last place that it entered, and the version at which it last rested.
	state
	// Within is set while it is in the middle of a behavior.
	Within *within `json:"within,omitzero"`
	// Undeclared says that it has left the files.
	Undeclared bool `json:"undeclared,omitzero"`
}

type within struct {
	Change   string `json:"change"`
	Behavior string `json:"behavior"`
	// Version is the one that the behavior changes to, if any.
	Version string `json:"version,omitzero"`

	// installs says that it started in the initial place, where there is no old version to keep.
	installs bool
}

// NewStatus converts the sites, and their parts of the changes that aren't released.
func NewStatus(sites []*tuttiv1.GetSiteResponse, open []*tuttiv1.GetChangeResponse) Status {
	s := Status{Components: map[string]*componentStatus{}, Unfinished: map[string]*trouble{}}
	for _, site := range sites {
		for _, c := range site.GetAssembly().GetComponents() {
			s.Components[c.GetName()] = &componentStatus{state: newState(c.GetState())}
		}
		for _, c := range site.GetUndeclared() {
			s.Components[c.GetName()] = &componentStatus{state: newState(c.GetState()), Undeclared: true}
		}
	}
	for _, part := range open {
		id := part.GetChange().GetId()
		if s.Unfinished[id] == nil {
			s.Unfinished[id] = &trouble{}
		}
		s.Unfinished[id].add(part.GetChange().GetResult())
		s.replay(part.GetChange(), part.GetJournal())
	}
	return s
}

// replay finds the components that are between two resting places, which only a journal knows.
func (s Status) replay(change *tuttiv1.ChangeRecord, journal []*tuttiv1.JournalEntry) {
	steps := map[string][]*tuttiv1.Step{}
	for _, c := range change.GetPlan().GetComponents() {
		steps[c.GetComponent()] = c.GetSteps()
	}
	initial := initialPlaces(change.GetAssembly())
	for _, entry := range journal {
		event := entry.GetEvent()
		c := s.Components[event.GetComponent()]
		switch {
		case c == nil:
		case entry.GetReached() != nil:
			c.state, c.Within = newState(entry.GetReached()), nil
		case c.Within == nil:
			version := steps[event.GetComponent()][event.GetStep()].GetVersion()
			c.Within = &within{change.GetId(), entry.GetBehavior(), version, event.GetName() == initial[event.GetComponent()]}
		case event.GetKind() == model.Enter:
			if c.Place = event.GetName(); c.Within.installs {
				c.Version = cmp.Or(c.Within.Version, c.Version)
			}
		}
	}
}

func initialPlaces(assembly *tuttiv1.Assembly) map[string]string {
	ofType, ofComponent := map[string]string{}, map[string]string{}
	for _, t := range assembly.GetTypes() {
		ofType[t.GetName()] = t.GetInitial()
	}
	for _, c := range assembly.GetComponents() {
		ofComponent[c.GetName()] = ofType[c.GetType()]
	}
	return ofComponent
}

// Text is the same for a person.
func (s Status) Text(stateDir string) string {
	if len(s.Components) == 0 && len(s.Unfinished) == 0 {
		return "The store in " + stateDir + " has no components. 'tutti apply' puts them there.\n"
	}
	rows := []string{"COMPONENT\tPLACE\tVERSION"}
	for _, name := range slices.Sorted(maps.Keys(s.Components)) {
		c := s.Components[name]
		rows = append(rows, name+"\t"+c.Place+"\t"+cmp.Or(c.Version, "-")+"\t"+c.remark())
	}
	parts := []string{table("", rows)}
	for _, id := range slices.Sorted(maps.Keys(s.Unfinished)) {
		parts = append(parts, fmt.Sprintf("The change %s is unfinished. Unless it is still running, 'tutti resume' carries it on.\n", id),
			Text{}.trouble(*s.Unfinished[id]))
	}
	return paragraphs(parts...)
}

func (c *componentStatus) remark() string {
	switch {
	case c.Within != nil && c.Within.Version != "":
		return "last reached; in the middle of " + c.Within.Behavior + " to " + c.Within.Version
	case c.Within != nil:
		return "last reached; in the middle of " + c.Within.Behavior
	case c.Undeclared:
		return "no longer in the files"
	}
	return ""
}

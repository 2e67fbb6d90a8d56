package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// Status is the document of `status`.
type Status struct {
	Components map[string]componentStatus `json:"components"`
	// Unfinished is keyed by the change's id.
	Unfinished map[string]*trouble `json:"unfinished,omitempty"`
	// Halted lists the sites that start no actions.
	Halted []string `json:"halted,omitempty"`
}

type componentStatus struct {
	state
	Within     *within `json:"within,omitzero"`
	Undeclared bool    `json:"undeclared,omitzero"`
}

type within struct {
	Change   string `json:"change"`
	Behavior string `json:"behavior"`
	Version  string `json:"version,omitzero"`
}

// NewStatus converts what sites say of themselves and of their components.
func NewStatus(sites []*tuttiv1.GetStatusResponse, components []*tuttiv1.ComponentStatus) Status {
	s := Status{Components: map[string]componentStatus{}, Unfinished: map[string]*trouble{}}
	for _, c := range components {
		status := componentStatus{state: newState(c.GetState()), Undeclared: c.GetUndeclared()}
		if w := c.GetWithin(); w != nil {
			status.Within = &within{w.GetChangeId(), w.GetBehavior(), w.GetVersion()}
		}
		s.Components[c.GetName()] = status
	}
	for _, site := range sites {
		if site.GetHalted() {
			s.Halted = append(s.Halted, site.GetSite())
		}
		for _, open := range site.GetOpenChanges() {
			s.Unfinished[open.GetId()] = cmp.Or(s.Unfinished[open.GetId()], &trouble{})
			s.Unfinished[open.GetId()].add(open.GetResult())
		}
	}
	return s
}

// Text is the same for a person. `source` is what it was read from, to start a sentence.
func (s Status) Text(source string) string {
	if len(s.Components) == 0 && len(s.Unfinished) == 0 {
		return source + " has no components. 'tutti apply' puts them there.\n"
	}
	rows := []string{"COMPONENT\tPLACE\tVERSION"}
	for _, name := range slices.Sorted(maps.Keys(s.Components)) {
		c := s.Components[name]
		rows = append(rows, name+"\t"+c.Place+"\t"+cmp.Or(c.Version, "-")+"\t"+c.remark())
	}
	parts := []string{table("", rows)}
	for _, site := range s.Halted {
		parts = append(parts, Halt{site, true}.Text())
	}
	for _, id := range slices.Sorted(maps.Keys(s.Unfinished)) {
		parts = append(parts, fmt.Sprintf("The change %s is unfinished. Unless it is still running, 'tutti resume' carries it on.\n", id),
			Text{}.trouble(*s.Unfinished[id]))
	}
	return paragraphs(parts...)
}

func (c componentStatus) remark() string {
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

package undo

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Renamed is a change with its moves, goals and edits under the names that their components have
// now: by the plans of later changes, the oldest first, and then by the files.
func Renamed(change *tuttiv1.Change, later []*tuttiv1.Change, components []*tuttiv1.ComponentStatus) *tuttiv1.Change {
	var steps []map[string]string
	for _, c := range later {
		step := map[string]string{}
		for _, part := range c.GetPlan().GetSites() {
			for _, e := range part.GetEdits() {
				if e.GetKind() == model.Rename {
					step[e.GetName()] = e.GetComponent()
				}
			}
		}
		steps = append(steps, step)
	}
	declared := map[string]string{}
	for _, c := range components {
		if c.GetRenamedFrom() != "" {
			declared[c.GetRenamedFrom()] = c.GetName()
		}
	}
	steps = append(steps, declared)
	now := func(name string) string {
		for _, step := range steps {
			name = cmp.Or(step[name], name)
		}
		return name
	}
	change = proto.CloneOf(change)
	for _, part := range change.GetPlan().GetSites() {
		for _, c := range part.GetComponents() {
			c.Component = now(c.GetComponent())
		}
		for _, e := range part.GetEdits() {
			e.Component = now(e.GetComponent())
		}
		for _, g := range part.GetGoals() {
			if name := now(g.GetComponent()); name != g.GetComponent() {
				g.Component = name
				g.Id = model.GoalID(g)
			}
		}
	}
	return change
}

package game

import (
	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// Refresh gives the actions the commands that are declared now, so that a mended one can be retried.
// The life cycles stay as they were, since the plan is safe only for those. A transition that is no
// longer declared keeps its commands.
func (g *Game) Refresh(declared *tuttiv1.Assembly) {
	for _, t := range g.tasks {
		current := named(declared.GetTypes(), t.typeName)
		if current == nil {
			continue
		}
		t.Directory = current.GetDirectory()
		if now := named(named(current.GetBehaviors(), t.Behavior).GetTransitions(), t.Start.Name); now != nil {
			// A job that is under way still reads the old one.
			t.Transition = proto.CloneOf(t.Transition)
			t.Transition.Action, t.Transition.Check, t.Transition.Idempotent = now.GetAction(), now.GetCheck(), now.GetIdempotent()
		}
	}
}

func named[T interface{ GetName() string }](items []T, name string) (none T) {
	for _, item := range items {
		if item.GetName() == name {
			return item
		}
	}
	return none
}

package model

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// OnlyRestores reports whether a team's documents ask for nothing but to bring components back.
func OnlyRestores(documents []*tuttiv1.GoalDocument) bool {
	return len(documents) > 0 && !slices.ContainsFunc(documents, func(d *tuttiv1.GoalDocument) bool { return len(d.GetRestore()) == 0 })
}

// Restore adds to a request the goals that bring back the components that documents name: those of
// their edits that come from what has happened, and not from the files. It takes them for shaken,
// since what they have lost may be at another site.
func (s *Site) Restore(request *Request, documents []*tuttiv1.GoalDocument, standing []*tuttiv1.Goal) error {
	for _, document := range documents {
		for _, name := range document.GetRestore() {
			c := s.Component(name)
			if c == nil {
				return fmt.Errorf("site %s has no component %s to restore", s.Name, name)
			}
			c.Def = proto.CloneOf(c.Def)
			proto.Merge(c.Def, &tuttiv1.Component{Condition: &tuttiv1.Condition{Shaken: true}})
			for _, e := range c.Edits() {
				goal, _ := c.editGoal(e)
				known := slices.ContainsFunc(request.Goals, func(g *tuttiv1.Goal) bool { return g.GetId() == goal.GetId() })
				strayed := goal.GetPassing() && versionIn(ByComponent(standing)[c.Name]) == ""
				if !known && (e.GetKind() == Mend || e.GetKind() == Values || strayed) {
					request.Goals = append(request.Goals, goal)
				}
			}
		}
	}
	return nil
}

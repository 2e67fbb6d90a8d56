package model

import (
	"fmt"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// joiningGoals has a copy that was added later follow the others: it gets the standing goals that were
// asked of all copies and, if those don't place it, goes where the others are.
func (s *Site) joiningGoals(c *Component, binding map[string][]*tuttiv1.Goal) (goals []*tuttiv1.Goal, _ error) {
	own := binding[c.Name]
	if !c.Def.GetCondition().GetJoining() || c.Def.GetCondition().GetDeparted() {
		return nil, nil
	}
	if placesIt(own) && c.Destination(own) == c.Type.Def.GetInitial() {
		return nil, nil
	}
	var places []string
	singledOut := false
	// A single component may have just become a repeated one.
	for _, sibling := range append(slices.Clip(s.copies[c.Def.GetGroup()]), s.byName[c.Def.GetGroup()]) {
		if sibling == nil || IsAbsent(sibling.Def, sibling.Type.Def.GetInitial()) {
			continue
		}
		places = append(places, sibling.intendedPlace())
		for _, g := range binding[sibling.Name] {
			inherited := instance(g, c, g.GetPort().GetName())
			taken := slices.ContainsFunc(slices.Concat(own, goals), func(other *tuttiv1.Goal) bool { return subject(other) == subject(inherited) })
			if g.GetStanding() && g.GetForCopies() && !taken && check(inherited, c.Type) == nil {
				goals = append(goals, inherited)
			}
			singledOut = singledOut || g.GetStatus() != "" && !g.GetForCopies()
		}
	}
	switch {
	case len(places) == 0 || placesIt(slices.Concat(own, goals)):
		return goals, nil
	// The place of one copy alone may be a role, such as the primary's, that no second one should take.
	case len(Distinct(places)) > 1 || len(places) == 1 && singledOut:
		return nil, fmt.Errorf("%s%s is a new copy of %s, whose other copies don't tell where it belongs: give it a status goal",
			position(passingGoal(c, "")), c.Name, c.Def.GetGroup())
	}
	return append(goals, passingGoal(c, places[0])), nil
}

// intendedPlace is where the component is, or was until it failed.
func (c *Component) intendedPlace() string {
	if IsFailing(c.Def) {
		return ProbedPlace(c.Def, c.Type.Def)
	}
	return c.State.Place
}

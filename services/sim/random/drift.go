package random

import (
	"math/rand/v2"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/sim/oracle"
)

const crashed = "crashed"

// Drifted draws a system in which one to three running components have failed, and are shaken. Its goals
// held before that, and stand. Only the sites of those that failed have permissions.
func Drifted(seed uint64) oracle.System {
	d := dice{rand.New(rand.NewPCG(seed, uint64(families+Edits)))}
	for {
		members := d.draw(FamilyOf(seed))
		goals := map[string][]*tuttiv1.GoalDocument{}
		var running []*member
		for _, m := range members {
			if m.spec.GetState().GetPlace() == up {
				running = append(running, m)
			}
		}
		for _, m := range some(d, 60, running) {
			goal := &tuttiv1.Goal{Component: m.spec.GetName(), Want: &tuttiv1.Goal_Status{Status: "running"}}
			goals[m.site] = append(goals[m.site], &tuttiv1.GoalDocument{Goals: []*tuttiv1.Goal{goal}})
		}
		for _, m := range several(d, d.between(1, 3), running) {
			d.fail(m)
			goals[m.site] = append(goals[m.site], &tuttiv1.GoalDocument{Allow: d.permissions([]*member{m})})
		}
		system := oracle.System{Assemblies: assemble(members), Goals: goals}
		if _, err := oracle.New(system); err == nil && len(running) > 0 {
			return system
		}
	}
}

// fail mostly puts a member in a place that no behavior leads to, and else in any where it can rest.
func (d dice) fail(m *member) {
	m.spec.Condition = &tuttiv1.Condition{Shaken: true}
	if m.spec.State.Place = pick(d, m.resting...); m.spec.GetState().GetPlace() != up && d.percent(50) {
		return
	}
	t := m.lifecycle
	if m.spec.State.Place = crashed; slices.Contains(t.GetPlaces(), crashed) {
		return // A fellow replica has crashed too.
	}
	t.Places, t.Stops = append(t.Places, crashed), []string{crashed}
	t.Behaviors = append(t.Behaviors, &tuttiv1.Behavior{
		Name: "revive", Destructive: d.percent(15), Transitions: []*tuttiv1.Transition{{Name: "revive", From: crashed, To: pick(d, m.resting...)}},
	})
}

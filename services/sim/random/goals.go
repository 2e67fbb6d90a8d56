package random

import (
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

const (
	active        = tuttiv1.PortStatus_PORT_STATUS_ACTIVE
	inactive      = tuttiv1.PortStatus_PORT_STATUS_INACTIVE
	uninterrupted = tuttiv1.PortStatus_PORT_STATUS_UNINTERRUPTED
)

// goals draws at most one document for each site.
func (d dice) goals(members []*member) map[string][]*tuttiv1.GoalDocument {
	// Each system has someone who asks for something.
	asker := pick(d, members...)
	documents := map[string][]*tuttiv1.GoalDocument{}
	for _, site := range siteNames {
		own := slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m.site != site })
		if len(own) == 0 {
			continue
		}
		document := &tuttiv1.GoalDocument{Goals: d.forallGoals(own), Allow: d.permissions(own)}
		for _, m := range own {
			goals := d.ownGoals(m)
			for m == asker && !slices.ContainsFunc(goals, m.mustMoveFor) {
				goals = d.ownGoals(m)
			}
			document.Goals = append(document.Goals, goals...)
		}
		for _, goal := range some(d, 35, document.GetGoals()) {
			goal.Priority = int32(d.between(1, 5))
		}
		if len(document.GetGoals())+len(document.GetAllow()) > 0 {
			documents[site] = []*tuttiv1.GoalDocument{document}
		}
	}
	return documents
}

func (m *member) mustMoveFor(goal *tuttiv1.Goal) bool {
	state := m.spec.GetState()
	switch want := goal.GetWant().(type) {
	case *tuttiv1.Goal_Behavior:
		return true
	case *tuttiv1.Goal_Version:
		return want.Version != state.GetVersion()
	case *tuttiv1.Goal_Status:
		return want.Status == "running" && state.GetPlace() != up
	}
	return false
}

func (d dice) forallGoals(own []*member) []*tuttiv1.Goal {
	var goals []*tuttiv1.Goal
	if d.percent(55) {
		status := "running"
		if d.percent(6) {
			status = "initial"
		}
		goals = append(goals, &tuttiv1.Goal{Want: &tuttiv1.Goal_Status{Status: status}})
	}
	if d.percent(8) {
		goals = append(goals, &tuttiv1.Goal{Want: &tuttiv1.Goal_Behavior{Behavior: d.wantedBehavior(pick(d, own...))}})
	}
	if d.percent(8) {
		goals = append(goals, portGoal("", pick(d, active, active, active, uninterrupted, inactive)))
	}
	for _, goal := range goals {
		goal.Component = model.Forall
	}
	return goals
}

func (d dice) ownGoals(m *member) []*tuttiv1.Goal {
	var goals []*tuttiv1.Goal
	if d.percent(16) {
		goals = append(goals, &tuttiv1.Goal{Want: &tuttiv1.Goal_Behavior{Behavior: d.wantedBehavior(m)}})
	}
	if d.percent(16) {
		status := pick(d, "running", "running", "running", "initial", pick(d, m.resting...), pick(d, m.resting...))
		goals = append(goals, &tuttiv1.Goal{Want: &tuttiv1.Goal_Status{Status: status}})
	}
	if versions := m.lifecycle.GetVersions(); len(versions) > 0 && d.percent(40) {
		version := pick(d, versions[len(versions)-1], pick(d, versions...))
		goals = append(goals, &tuttiv1.Goal{Want: &tuttiv1.Goal_Version{Version: version}})
	}
	if d.percent(22) {
		port := pick(d, m.lifecycle.GetProvides()...).GetName()
		if uses := m.lifecycle.GetUses(); len(uses) > 0 && d.percent(25) {
			port = pick(d, uses...).GetName()
		}
		goals = append(goals, portGoal(port, pick(d, active, inactive, uninterrupted, uninterrupted, uninterrupted)))
	}
	for _, goal := range goals {
		goal.Component = d.nameOf(m)
	}
	return goals
}

// wantedBehavior favours updates, as people do.
func (d dice) wantedBehavior(m *member) string {
	if slices.Contains(m.behaviors(), "update") && d.percent(70) {
		return "update"
	}
	return pick(d, m.behaviors()...)
}

func (d dice) permissions(own []*member) []*tuttiv1.Permission {
	var permissions []*tuttiv1.Permission
	for _, m := range own {
		for _, b := range m.lifecycle.GetBehaviors() {
			if b.GetDestructive() && d.percent(25) {
				permissions = append(permissions, &tuttiv1.Permission{Component: pick(d, model.Forall, d.nameOf(m), d.nameOf(m)), Behavior: b.GetName()})
			}
		}
	}
	return permissions
}

func (d dice) nameOf(m *member) string {
	return pick(d, m.shortName, m.spec.GetName())
}

func portGoal(port string, status tuttiv1.PortStatus) *tuttiv1.Goal {
	return &tuttiv1.Goal{Want: &tuttiv1.Goal_Port{Port: &tuttiv1.PortGoal{Name: port, Status: status}}}
}

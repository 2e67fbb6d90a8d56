package oracle

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// goal is about one component.
type goal struct {
	component *component
	// spec has the component's full name, and the id.
	spec  *tuttiv1.Goal
	metBy func(state) bool
	// The part of a state's past that metBy reads.
	behaviors, ports set
}

func (g goal) id() string { return g.spec.GetId() }

// newGoal asks of a component what written does, whichever component that names.
func newGoal(c *component, written *tuttiv1.Goal) (goal, error) {
	g := goal{component: c, spec: &tuttiv1.Goal{Component: c.name, Want: written.GetWant(), Priority: written.GetPriority()}}
	var what string
	var subject int
	var err error
	switch want := written.GetWant().(type) {
	case *tuttiv1.Goal_Behavior:
		what = "behavior=" + want.Behavior
		subject, err = indexOf("behavior", want.Behavior, c.behaviors)
		g.behaviors = only(subject)
		g.metBy = func(s state) bool { return s.ran.has(subject) }
	case *tuttiv1.Goal_Status:
		what = "status=" + want.Status
		subject, err = c.placeOf(want.Status)
		g.metBy = func(s state) bool { return s.place() == subject }
	case *tuttiv1.Goal_Version:
		what = "version=" + want.Version
		subject, err = indexOf("version", want.Version, c.spec.GetVersions())
		g.metBy = func(s state) bool { return s.version == subject && s.place() != c.initial }
	case *tuttiv1.Goal_Port:
		status := strings.TrimPrefix(want.Port.GetStatus().String(), "PORT_STATUS_")
		what = "port." + want.Port.GetName() + "=" + strings.ToLower(status)
		err = g.askOfPort(want.Port)
	default:
		err = errors.New("a goal wants nothing")
	}
	if err != nil {
		return goal{}, fmt.Errorf("%s: %w", c.name, err)
	}
	g.spec.Id = c.name + ":" + what
	return g, nil
}

// editGoals lists the edits that demand something: a removal, and a port that has to let go.
func (all components) editGoals() (goals []goal) {
	for _, c := range all {
		if c.departed {
			used := slices.ContainsFunc(c.involved, func(d *dependency) bool {
				return !d.user.departed && slices.ContainsFunc(d.providers, func(p provider) bool { return p.component == c.index })
			})
			goals = append(goals, goal{component: c, spec: &tuttiv1.Goal{Id: c.name + ":removed"}, metBy: func(s state) bool { return !used && s.place() == c.initial }})
		}
		for _, d := range c.uses {
			if d.former != nil {
				id := c.name + ":connect." + c.ports[d.port]
				goals = append(goals, goal{component: c, spec: &tuttiv1.Goal{Id: id}, metBy: func(s state) bool { return s.lapsed.has(d.port) }})
			}
		}
	}
	return goals
}

func (g *goal) askOfPort(want *tuttiv1.PortGoal) error {
	port, err := indexOf("port", want.GetName(), g.component.ports)
	if err != nil {
		return err
	}
	switch want.GetStatus() {
	case tuttiv1.PortStatus_PORT_STATUS_ACTIVE:
		g.metBy = func(s state) bool { return s.active.has(port) }
	case tuttiv1.PortStatus_PORT_STATUS_INACTIVE:
		g.metBy = func(s state) bool { return !s.active.has(port) }
	case tuttiv1.PortStatus_PORT_STATUS_UNINTERRUPTED:
		g.ports = only(port)
		g.metBy = func(s state) bool { return s.active.has(port) && !s.interrupted.has(port) }
	default:
		return fmt.Errorf("the goal for port %s has no status", want.GetName())
	}
	return nil
}

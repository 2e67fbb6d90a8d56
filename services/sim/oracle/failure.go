package oracle

import (
	"cmp"
	"fmt"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// UnservedError says that an event has broken the invariant at a use port.
type UnservedError struct {
	port, event string
	User        string
	// Parties has the user and its providers.
	Parties []string
}

func (e *UnservedError) Error() string {
	return fmt.Sprintf("%s is active and unserved after %s", e.port, e.event)
}

func (d *dependency) unserved(e event) error {
	err := &UnservedError{port: d.String(), event: e.String(), User: d.user.name}
	for _, c := range d.parties {
		err.Parties = append(err.Parties, c.name)
	}
	return err
}

// Put has a component rest where no event has taken it. One that has `failed` may be back at any
// time, so it stays among those that Uses has serving.
func (m *Monitor) Put(name string, at *tuttiv1.State, failed bool) error {
	c, err := m.components.named(name)
	if err != nil {
		return err
	}
	was := m.states[c.index]
	place, version := slices.Index(c.places, at.GetPlace()), slices.Index(c.versions, cmp.Or(at.GetVersion(), c.versions[was.version]))
	if place < 0 || version < 0 {
		return fmt.Errorf("%s can't be in %v", name, at)
	}
	s := c.resting(place, version)
	s.moved, s.ran, s.interrupted = was.moved, was.ran, was.interrupted
	if m.states[c.index], m.views[c.index] = s, s.view; !failed {
		m.standing[c.index] = s.view
	}
	return nil
}

// Use is an active use port.
type Use struct {
	User, Port string
	AtLeast    int
	// Providers has all that it is connected to, and Serving those that are in service and that it accepts.
	// Recorded leaves out those of them that have failed.
	Providers, Serving, Recorded []string
}

// Uses lists the active use ports that are connected to a component.
func (m *Monitor) Uses(name string) (uses []Use) {
	c, err := m.components.named(name)
	if err != nil {
		return nil
	}
	for _, d := range c.involved {
		if d.user == c || !m.views[d.user.index].active.has(d.port) {
			continue
		}
		use := Use{User: d.user.name, Port: d.user.ports[d.port], AtLeast: d.atLeast}
		for _, p := range d.providers {
			use.Providers = append(use.Providers, m.components[p.component].name)
		}
		for _, p := range d.serving(m.standing) {
			use.Serving = append(use.Serving, m.components[p.component].name)
		}
		for _, p := range d.serving(m.views) {
			use.Recorded = append(use.Recorded, m.components[p.component].name)
		}
		uses = append(uses, use)
	}
	return uses
}

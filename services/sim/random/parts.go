package random

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// Every type's initial and running places.
const (
	absent = "absent"
	up     = "up"
)

// behavior draws a behavior that goes along each of the paths of places.
func (d dice) behavior(name string, paths ...[]string) *tuttiv1.Behavior {
	b := &tuttiv1.Behavior{Name: name}
	for _, path := range paths {
		for i, to := range path[1:] {
			b.Transitions = append(b.Transitions, &tuttiv1.Transition{
				Name:  fmt.Sprintf("%s%d", name, len(b.GetTransitions())),
				From:  path[i],
				To:    to,
				Takes: d.takes(),
			})
		}
	}
	return b
}

func (d dice) takes() *durationpb.Duration {
	return durationpb.New(pick[time.Duration](d, 1, 1, 2, 3, 5, 8) * time.Second)
}

// protect applies the default: whatever leads into the initial place is destructive.
func protect(t *tuttiv1.Type) {
	for _, b := range t.GetBehaviors() {
		b.Destructive = slices.ContainsFunc(b.GetTransitions(), func(t *tuttiv1.Transition) bool { return t.GetTo() == absent })
	}
}

func (m *member) transitions() []*tuttiv1.Transition {
	var all []*tuttiv1.Transition
	for _, b := range m.lifecycle.GetBehaviors() {
		all = append(all, b.GetTransitions()...)
	}
	return all
}

func (m *member) behaviors() []string {
	var names []string
	for _, b := range m.lifecycle.GetBehaviors() {
		names = append(names, b.GetName())
	}
	return names
}

func providePorts(members ...*member) []*tuttiv1.PortRef {
	var refs []*tuttiv1.PortRef
	for _, m := range members {
		for _, port := range m.lifecycle.GetProvides() {
			refs = append(refs, &tuttiv1.PortRef{Component: m.spec.GetName(), Port: port.GetName()})
		}
	}
	return refs
}

// use adds a use port, which stays unconnected if there are no providers.
func (m *member) use(places []string, neededBy []*tuttiv1.Transition, atLeast int, providers ...*tuttiv1.PortRef) {
	name := fmt.Sprintf("need%d", len(m.lifecycle.GetUses()))
	m.lifecycle.Uses = append(m.lifecycle.Uses, &tuttiv1.UsePort{Name: name, Places: slices.Clone(places)})
	for _, t := range neededBy {
		t.Needs = append(t.Needs, name)
	}
	if len(providers) > 0 {
		m.spec.Connections = append(m.spec.Connections, &tuttiv1.Connection{Port: name, Providers: providers, AtLeast: uint32(atLeast)})
	}
}

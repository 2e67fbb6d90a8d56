package random

import (
	"math/rand/v2"
	"slices"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/sim/oracle"
)

// Edit is a way in which a system can differ from its files.
type Edit int

const (
	// Move gives use ports only providers that they didn't have.
	Move Edit = iota
	// Rewire gives use ports any other providers, so some are changed in place.
	Rewire
	// Remove takes a component out of the files, and mostly its users' connections to it too.
	Remove
	// Shake puts components in other states, whatever that does to the invariant.
	Shake
	// Mixed does all of those at once.
	Mixed
	// Edits counts them.
	Edits
)

// Edited draws a system with pending edits of one kind, in which every team asks.
func Edited(kind Edit, seed uint64) oracle.System {
	d := dice{rand.New(rand.NewPCG(seed, uint64(families+kind)))}
	// Callers choose the kind by the seed, so a family chosen by it would always meet the same kind.
	family := Family(d.IntN(families))
	for {
		members := d.draw(family)
		goals := d.request(family, members)
		for _, m := range members {
			if m.spec.Condition = (&tuttiv1.Condition{}); d.percent(30) || goals[m.site] == nil {
				goals[m.site] = []*tuttiv1.GoalDocument{{Allow: d.permissions([]*member{m})}}
			}
		}
		d.edit(kind, members)
		system := oracle.System{Assemblies: assemble(members), Goals: goals}
		if _, err := oracle.New(system); err == nil {
			return system
		}
	}
}

func (d dice) edit(kind Edit, members []*member) {
	if kind == Move || kind == Rewire || kind == Mixed {
		for _, m := range some(d, 60, members) {
			for _, connection := range some(d, 70, m.spec.GetConnections()) {
				kept := some(d, 70, connection.GetProviders())
				if kind == Move {
					kept = nil
				}
				d.reconnect(members, m, connection, kept, nil)
			}
		}
	}
	if kind == Remove || kind == Mixed && d.percent(40) {
		d.remove(members, pick(d, members...))
	}
	if kind == Shake || kind == Mixed {
		for _, m := range several(d, d.between(1, 2), members) {
			m.spec.State, m.spec.Condition.Shaken = d.state(m, 30), true
		}
	}
}

func (d dice) remove(members []*member, gone *member) {
	gone.spec.Condition.Departed = true
	if gone.spec.GetFormer() != nil {
		gone.spec.Connections, gone.spec.Former = gone.spec.GetFormer().GetConnections(), nil
	}
	for _, m := range some(d, 90, slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m == gone })) {
		for _, connection := range slices.Clone(m.spec.GetConnections()) {
			kept := slices.DeleteFunc(slices.Clone(connection.GetProviders()), func(p *tuttiv1.PortRef) bool { return p.GetComponent() == gone.spec.GetName() })
			if len(kept) < len(connection.GetProviders()) {
				d.reconnect(members, m, connection, kept, gone)
			}
		}
	}
}

// reconnect gives a port the providers that it keeps, and mostly some that it didn't have.
func (d dice) reconnect(members []*member, user *member, connection *tuttiv1.Connection, kept []*tuttiv1.PortRef, gone *member) {
	if user.spec.GetFormer() == nil {
		user.spec.Former = proto.CloneOf(&tuttiv1.Setup{Connections: user.spec.GetConnections()})
	}
	var others []*tuttiv1.PortRef
	for _, m := range members {
		for _, port := range m.lifecycle.GetProvides() {
			ref := &tuttiv1.PortRef{Component: m.spec.GetName(), Port: port.GetName()}
			if m != user && m != gone && !slices.ContainsFunc(connection.GetProviders(), func(p *tuttiv1.PortRef) bool { return proto.Equal(p, ref) }) {
				others = append(others, ref)
			}
		}
	}
	if connection.Providers = slices.Concat(kept, several(d, pick(d, 0, 1, 1, 1, 2), others)); len(connection.GetProviders()) > 0 {
		connection.AtLeast = uint32(d.between(1, len(connection.GetProviders())))
		connection.Picks = connection.GetPicks() != d.percent(20)
	} else {
		user.spec.Connections = slices.DeleteFunc(user.spec.Connections, func(c *tuttiv1.Connection) bool { return c == connection })
	}
}

// WithValues has some of a system's transitions publish, and some of its use ports name a behavior for that.
func WithValues(system oracle.System, seed uint64) {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	for _, assembly := range system.Assemblies {
		for _, t := range assembly.GetTypes() {
			for _, port := range some(d, 60, t.GetUses()) {
				port.OnChange = pick(d, t.GetBehaviors()...).GetName()
			}
			for _, b := range t.GetBehaviors() {
				for _, transition := range some(d, 40, b.GetTransitions()) {
					for _, port := range some(d, 70, t.GetProvides()) {
						transition.Publishes = append(transition.Publishes, port.GetName())
					}
				}
			}
		}
	}
}

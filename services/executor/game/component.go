package game

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// component is one that moves, with what its actions get of it.
type component struct {
	def *tuttiv1.Component
	typ *model.Type
	// fresh means that it starts in its initial place, and not for failing its probe, so that no earlier param has had any effect.
	fresh bool
	// restored means that a rollback gives it an earlier setup, which the files can't mend.
	restored bool
	edits    []*tuttiv1.Edit
	// before is what was applied, and after what the change applies.
	before, after *tuttiv1.Setup
	// declared and declaredType are as the files have them now.
	declared     *tuttiv1.Component
	declaredType *tuttiv1.Type
	// place is the last that it has entered, and inForce what its last command has had.
	place   string
	inForce model.InForce
	// holding counts the tokens that keep each port active.
	holding map[*model.Port]int
	// uses is by port.
	uses  []*use
	tasks []*task
}

// use is a use port. It has each of its earlier sets of providers in turn, and then those that it keeps.
type use struct {
	port    string
	earlier []spell
	kept    []*tuttiv1.PortRef
}

// spell is providers that a port has until some events have all happened.
type spell struct {
	providers []*tuttiv1.PortRef
	until     []*node
}

func (u *use) providers() []*tuttiv1.PortRef {
	for _, s := range u.earlier {
		if slices.ContainsFunc(s.until, pending) {
			return s.providers
		}
	}
	return u.kept
}

// run is one behavior of a component.
type run struct {
	model.Move
	component *component
	// settles says that no later run carries on with the version that it ends at.
	settles bool
	// last is the one with a command that has started last.
	last *task
}

func newComponent(def *tuttiv1.Component, t *model.Type, from model.State, edits []*tuttiv1.Edit) *component {
	c := &component{
		def: def, typ: t, fresh: from.Place == t.Def.GetInitial() && !model.IsFailing(def), edits: edits,
		before: model.Before(def, edits), after: model.SetupOf(def), declared: def, declaredType: t.Def,
		place: from.Place, inForce: model.InForce{Version: from.Version, Pending: edits}, holding: map[*model.Port]int{},
	}
	c.hold(t.PortsAt(from.Place), 1)
	for _, connection := range def.GetConnections() {
		c.use(connection.GetPort()).kept = connection.GetProviders()
	}
	return c
}

func (c *component) hold(ports []*model.Port, tokens int) {
	for _, p := range ports {
		c.holding[p] += tokens
	}
}

// move takes and puts the tokens of one of its events.
func (c *component) move(n *node) {
	run := n.run.Run
	for _, token := range run.Events[n.event].Takes {
		c.hold(run.Tokens[token].Ports, -1)
	}
	for _, token := range run.Events[n.event].Puts {
		c.hold(run.Tokens[token].Ports, 1)
	}
	switch n.event {
	case 0:
		c.hold(c.typ.PortsAt(run.Start), -1)
	case len(run.Events) - 1:
		c.hold(c.typ.PortsAt(run.End), 1)
	}
	if n.id.Kind == model.Enter {
		c.place = n.id.Name
	}
}

func (c *component) use(port string) *use {
	i, found := slices.BinarySearchFunc(c.uses, port, func(u *use, port string) int { return cmp.Compare(u.port, port) })
	if !found {
		c.uses = slices.Insert(c.uses, i, &use{port: port})
	}
	return c.uses[i]
}

func (b *board) addEdit(edit *tuttiv1.Edit) error {
	switch c := b.components[edit.GetComponent()]; {
	case c == nil:
	case edit.GetKind() == tuttiv1.EditKind_EDIT_KIND_CONNECT:
		since, u, s := edit.GetSince(), c.use(edit.GetName()), spell{providers: edit.GetFrom().GetProviders()}
		if len(since) == 0 && edit.GetAt() != nil && !inPlace(edit) {
			since = []*tuttiv1.EventRef{edit.GetAt()}
		}
		for _, event := range since {
			at := model.EventOf(event)
			if s.until = append(s.until, b.byID[at]); b.byID[at] == nil {
				return fmt.Errorf("the plan connects %s.%s at %s, which none of its behaviors has", edit.GetComponent(), edit.GetName(), at)
			}
		}
		if len(since) > 0 {
			u.earlier = append(u.earlier, s)
		}
	}
	return nil
}

// inPlace reports whether a use port keeps one of its providers.
func inPlace(edit *tuttiv1.Edit) bool {
	return slices.ContainsFunc(edit.GetFrom().GetProviders(), func(old *tuttiv1.PortRef) bool {
		return slices.ContainsFunc(edit.GetTo().GetProviders(), func(p *tuttiv1.PortRef) bool { return proto.Equal(p, old) })
	})
}

// usedPorts returns every provider that a component has, before or after the change.
func usedPorts(components map[string]*component) map[model.PortRef]bool {
	used := map[model.PortRef]bool{}
	for _, c := range components {
		for _, u := range c.uses {
			for _, s := range append(slices.Clip(u.earlier), spell{providers: u.kept}) {
				for _, port := range s.providers {
					used[model.PortOf(port)] = true
				}
			}
		}
	}
	return used
}

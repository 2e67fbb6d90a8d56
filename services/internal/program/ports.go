package program

import (
	"slices"

	"github.com/tutti-mesh/tutti/services/internal/model"
)

// port is a port of one component, with all that the program does to it.
type port struct {
	*model.Port
	owner *component
	ref   model.PortRef
	// need is set for a use port.
	need *need

	// holds is in the order of the steps. The port is active while any of them is open.
	holds []hold
	// swaps lists the steps that change the version while the port stays active.
	swaps []*step
	// both is the bit that is set while it counts as two versions. spoilt is set for good once it
	// has lapsed or changed version, and lapsed once it has lapsed, where that ends an excuse. Each
	// is 0 where it isn't needed.
	both, spoilt, lapsed int
}

// hold is a line of tokens that keep a port active, from one event until another.
type hold struct {
	// from is nil at the beginning, and until at the end.
	from, until *node
}

// layHolds works out when each port is active, and sees to what needs all the instructions.
func (l *loader) layHolds() {
	l.bits = len(l.nodes) + 1
	for _, c := range l.components {
		for _, p := range c.ports {
			p.layHolds()
			if len(p.swaps) > 0 {
				p.both = l.newBit()
			}
		}
	}
	for _, n := range l.needs {
		l.awaitUsers(n)
	}
}

func (p *Program) newBit() int {
	p.bits++
	return p.bits - 1
}

// reserve gives a port's flag a bit, unless it has one.
func (p *Program) reserve(bit *int) {
	if *bit == 0 {
		*bit = p.newBit()
	}
}

// stint is a token that holds a port: it is put by one event, and taken by another.
type stint struct{ put, taken *node }

// stints lists a port's tokens in an order in which they can be put.
func (p *port) stints() (stints []stint) {
	var rested *node
	for _, s := range p.owner.steps {
		if p.ActiveIn(s.Run.Start) {
			stints = append(stints, stint{rested, s.events[0]})
		}
		for _, event := range s.Run.Events {
			for _, i := range event.Puts {
				if token := s.Run.Tokens[i]; slices.Contains(token.Ports, p.Port) {
					stints = append(stints, stint{s.events[token.From], s.events[token.To]})
				}
			}
		}
		rested = s.last()
	}
	if p.ActiveIn(p.owner.end().Place) {
		stints = append(stints, stint{rested, nil})
	}
	return stints
}

// layHolds follows each token back to where the port was taken up, and on to where it is let go.
func (p *port) layHolds() {
	stints := p.stints()
	// These have the events that pass the port on, or would if anything followed.
	origin, fate := map[*node]*node{}, map[*node]*node{}
	follow := func(links map[*node]*node, n *node) *node {
		if far, passes := links[n]; passes && n != nil {
			return far
		}
		return n
	}
	for _, s := range stints {
		origin[s.taken] = follow(origin, s.put)
	}
	for _, s := range slices.Backward(stints) {
		fate[s.put] = follow(fate, s.taken)
	}
	for _, s := range stints {
		if h := (hold{follow(origin, s.put), follow(fate, s.taken)}); !slices.Contains(p.holds, h) {
			p.holds = append(p.holds, h)
			p.heed(h.until)
		}
	}
	for _, s := range p.owner.steps {
		if _, passes := fate[s.events[0]]; passes && s.From != s.To {
			p.swaps = append(p.swaps, s)
			p.heed(s.events[0])
			p.heed(s.last())
		}
	}
}

func (p *port) heed(n *node) {
	if n != nil && !slices.Contains(n.ports, p) {
		n.ports = append(n.ports, p)
	}
}

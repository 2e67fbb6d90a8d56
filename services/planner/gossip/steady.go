package gossip

import (
	"context"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// beginSteady starts from the use ports that never let go. Their providers can't all be down at
// once, and so neither can the providers of those.
func (r *round) beginSteady(context.Context) error {
	for _, a := range r.awake() {
		a.steady = a.steady || r.stage.GetSteady().GetAll()
		for _, p := range a.ports {
			if p.Use != nil && (a.steady || a.graph.Keeps(a.start, a.word, p.Port)) {
				r.hold(p)
			}
		}
	}
	return nil
}

// hold tells a use port's providers that it counts on them all along.
func (r *round) hold(p *port) {
	if p.held {
		return
	}
	p.held = true
	for _, l := range p.links {
		if l.open && !r.steadied[l.neighbour] && !r.stage.GetSteady().GetAll() {
			r.steadied[l.neighbour] = true
			r.tell(l.neighbour, &tuttiv1.Note{Body: &tuttiv1.Note_Steady{Steady: l.Proto()}})
		}
	}
}

func (r *round) hearSteady(a *agent, l model.Link) error {
	if _, _, err := a.end(l, false); err != nil || a.steady {
		return err
	}
	a.steady = true
	for _, p := range a.ports {
		if p.Use != nil {
			r.hold(p)
		}
	}
	return nil
}

// travels reports whether a component changes version in hops. Any other lets go of its providers
// for as long as they take.
func (a *agent) travels() bool {
	return a.verdict == nil && (a.steady || slices.ContainsFunc(a.ports, func(p *port) bool { return p.held }))
}

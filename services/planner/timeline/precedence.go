package timeline

import (
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Precedence writes down the order among the events of a site's timelines, under the part's edges.
func Precedence(timelines []*Timeline, order []*tuttiv1.Edge) *tuttiv1.Precedence {
	type numbered struct {
		*Timeline
		base int
	}
	byName, events := make(map[string]numbered, len(timelines)), 0
	var activities, waits []uint32
	for _, t := range timelines {
		for i, e := range t.Events {
			arcs := &waits
			if e.ID.Kind == model.Start {
				arcs = &activities
			}
			for _, next := range e.Next {
				*arcs = append(*arcs, uint32(events+i), uint32(events+next))
			}
		}
		byName[t.component], events = numbered{t, events}, events+len(t.Events)
	}
	p := &tuttiv1.Precedence{}
	for _, edge := range order {
		own := make([]uint32, 0, 2)
		for _, end := range []*tuttiv1.EventRef{edge.GetBefore(), edge.GetAfter()} {
			if t, moves := byName[end.GetComponent()]; moves {
				i, _ := t.index(model.EventOf(end))
				own = append(own, uint32(t.base+i))
			}
		}
		if len(own) == 2 {
			waits = append(waits, own...)
		} else {
			p.Crossings = append(p.Crossings, own...)
		}
	}
	p.Arcs = slices.Concat(activities, waits)
	return p
}

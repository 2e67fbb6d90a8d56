package verify

import (
	"cmp"
	"slices"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// timing is an order that finishes, with each action lasting for a time in its range, and each event
// happening as soon as it may.
type timing struct {
	*order
	// lasts holds, for each end, how long after its start it can come.
	lasts []model.Range
	// earliest and latest hold each event's times, with all actions at their shortest and their longest.
	earliest, latest []time.Duration
	// fixed says that no action has a range of more than one time.
	fixed bool
	// separation is kept from one question to the next, for its memory.
	separation *separation
}

// newTiming can be hopeful: an action of whose time nothing tells then takes none.
func newTiming(o *order, hopeful bool) *timing {
	t := &timing{order: o, lasts: make([]model.Range, len(o.events)), fixed: true}
	for e, event := range o.events {
		if event.GetKind() == model.End && (!hopeful || event.GetBasis() != model.ByNothing) {
			t.lasts[e] = model.RangeOf(&tuttiv1.TimeRange{Least: event.GetLeast(), Most: event.GetMost()})
			t.fixed = t.fixed && t.lasts[e].Least == t.lasts[e].Most
		}
	}
	t.earliest, t.latest = t.times(func(int32) bool { return false }), t.times(func(int32) bool { return true })
	return t
}

// delay is how long an event waits after the i-th of those before it. An end's first is its start.
func (t *timing) delay(e int32, i int) model.Range {
	if i > 0 {
		return model.Range{}
	}
	return t.lasts[e]
}

// times gives each event its time, where the slow actions take their longest and the others their shortest.
func (t *timing) times(slow func(end int32) bool) []time.Duration {
	at := make([]time.Duration, len(t.events))
	for _, e := range t.sorted {
		for i, before := range t.events[e].before {
			delay := t.delay(e, i).Least
			if slow(e) {
				delay = t.delay(e, i).Most
			}
			at[e] = max(at[e], sum(at[before], delay))
		}
	}
	return at
}

// sum adds a length to a time, up to for ever.
func sum(at, length time.Duration) time.Duration {
	if length == model.Forever || at > model.Forever-length {
		return model.Forever
	}
	return at + length
}

// since is the time from one moment to another, which may be never.
func since(from, to time.Duration) time.Duration {
	if to == model.Forever {
		return to
	}
	return to - from
}

func (t *timing) total() model.Range {
	return model.Range{Least: slices.Max(t.earliest), Most: slices.Max(t.latest)}
}

// criticalPath lists the events that lead to one at its latest.
func (t *timing) criticalPath(e int32) (path []int32) {
	for e != 0 {
		path = append(path, e)
		next := int32(0)
		for i, before := range t.events[e].before {
			if next == 0 && sum(t.latest[before], t.delay(e, i).Most) == t.latest[e] {
				next = before
			}
		}
		e = next
	}
	return path
}

// slow lists the actions that end on a path, if they can take longer than their shortest.
func (t *timing) slow(path []int32) *tuttiv1.Trace {
	var starts []int32
	for _, e := range path {
		if t.lasts[e].Least < t.lasts[e].Most {
			starts = append(starts, t.events[e].before[0])
		}
	}
	if len(starts) == 0 {
		return nil
	}
	slices.SortFunc(starts, func(a, b int32) int { return cmp.Compare(t.events[a].rank, t.events[b].rank) })
	return &tuttiv1.Trace{Slow: t.steps(slices.Compact(starts))}
}

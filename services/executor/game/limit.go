package game

import (
	"cmp"
	"slices"
	"time"
)

// Limiter limits how many actions run at once. Advance asks it, and it must not block.
type Limiter interface {
	// Limits reports whether an action needs a slot.
	Limits(Action) bool
	// Admit is told how many slots the part holds, and for each action that waits for one, the
	// longest path from it to the end of the change, longest first. It says how many of them may start.
	Admit(held int, paths []time.Duration) int
}

// Limit has actions pass a limiter before their `start` happens. Call Advance again when it may admit more.
func (g *Game) Limit(limiter Limiter) { g.limiter = limiter }

// launch starts an action, or has it queue for a slot.
func (g *Game) launch(t *task) {
	if g.limiter != nil && g.limiter.Limits(t.Action) {
		g.queue = append(g.queue, t)
	} else {
		g.fire(t.start)
	}
}

// admit starts the actions for which there are slots, and reports whether there were any.
func (g *Game) admit() bool {
	if g.limiter == nil {
		return false
	}
	held := 0
	for t := range g.acting {
		if g.limiter.Limits(t.Action) {
			held++
		}
	}
	slices.SortStableFunc(g.queue, func(a, b *task) int { return cmp.Compare(b.start.path, a.start.path) })
	paths := make([]time.Duration, len(g.queue))
	for i, t := range g.queue {
		paths[i] = t.start.path
	}
	admitted := g.limiter.Admit(held, paths)
	for _, t := range g.queue[:admitted] {
		g.fire(t.start)
	}
	g.queue = g.queue[admitted:]
	return admitted > 0
}

// disband empties the queue. The next Advance forms it afresh, from what may start then.
func (g *Game) disband() {
	for _, t := range g.queue {
		if !t.start.happened {
			g.withheld = append(g.withheld, t.start)
		}
	}
	g.queue = nil
}

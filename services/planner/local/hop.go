package local

import (
	"cmp"
	"context"
	"slices"

	"github.com/tutti-mesh/tutti/services/internal/model"
)

// EndingAt returns the words that are left and end in a state.
func (o *Options) EndingAt(ctx context.Context, state int) *Options {
	return o.with(ctx, o.graph.endAt(state))
}

// AfterWord is After for several moves.
func (o *Options) AfterWord(ctx context.Context, word Word) *Options {
	for i := 0; i < len(word) && o != nil; i++ {
		o = o.After(ctx, word[i])
	}
	return o
}

// whole reports whether a component that began a hop in one state has all its ports back in another.
func (g *Graph) whole(from, to int) bool {
	before, after := g.States[from].Place, g.States[to].Place
	return before == after || !slices.ContainsFunc(g.Type.Ports, func(p *model.Port) bool { return p.ActiveIn(before) && !p.ActiveIn(after) })
}

// FirstHop cuts a word off where the ports that it starts with are all active again.
func (g *Graph) FirstHop(start int, word Word) Word {
	for i, m := range word {
		if g.whole(start, g.Moves[m].Target) {
			return word[: i+1 : i+1]
		}
	}
	return word
}

// Hops lists short words after which the ports that are active at the start are so again, such as a
// restart, or a stop and a start. It has the cheapest for each state and last behavior, the cheapest first.
func (o *Options) Hops(ctx context.Context) []Word {
	return o.hops.get(ctx, struct{}{}, func() []Word {
		type ending struct {
			state int
			run   *model.Run
		}
		g, usable, seen := o.graph, o.usableMoves(ctx), map[ending]bool{}
		var hops []Word
		midway := o.walks(nil, func(m int) bool { return usable.Has(m) && !g.whole(o.start, g.Moves[m].Target) })
		for _, way := range midway {
			for _, m := range g.out[g.End(o.start, way.word)] {
				if e := (ending{g.Moves[m].Target, g.Moves[m].Run}); usable.Has(m) && !seen[e] && g.whole(o.start, e.state) {
					seen[e], hops = true, append(hops, way.then(g, m).word)
				}
			}
		}
		slices.SortStableFunc(hops, func(a, b Word) int { return cmp.Compare(g.Work(a), g.Work(b)) })
		return hops
	})
}

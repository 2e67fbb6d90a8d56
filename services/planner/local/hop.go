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

// Serves reports whether all the ports that are active in one state are so in another.
func (g *Graph) Serves(state, like int) bool {
	place, other := g.States[state].Place, g.States[like].Place
	return place == other || !slices.ContainsFunc(g.Type.Ports, func(p *model.Port) bool { return p.ActiveIn(other) && !p.ActiveIn(place) })
}

// FirstHop cuts a word off where it first serves like some state.
func (g *Graph) FirstHop(word Word, like int) Word {
	for i, m := range word {
		if g.Serves(g.Moves[m].Target, like) {
			return word[: i+1 : i+1]
		}
	}
	return word
}

// Hops lists the words that end as soon as they serve like some state: a restart, say, or a stop and
// a start. It has the cheapest for each state and last behavior, the cheapest first.
func (o *Options) Hops(ctx context.Context, like int) []Word {
	return o.hops.get(ctx, like, func() []Word {
		type ending struct {
			state int
			run   *model.Run
		}
		g, usable, seen := o.graph, o.usableMoves(ctx), map[ending]bool{}
		var hops []Word
		midway := o.walks(nil, func(m int) bool { return usable.Has(m) && !g.Serves(g.Moves[m].Target, like) })
		for _, way := range midway {
			for _, m := range g.out[g.End(o.start, way.word)] {
				if e := (ending{g.Moves[m].Target, g.Moves[m].Run}); usable.Has(m) && !seen[e] && g.Serves(e.state, like) {
					seen[e], hops = true, append(hops, way.then(g, m).word)
				}
			}
		}
		slices.SortStableFunc(hops, func(a, b Word) int { return cmp.Compare(g.Work(a), g.Work(b)) })
		return hops
	})
}

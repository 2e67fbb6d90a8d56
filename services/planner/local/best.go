package local

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tutti-mesh/tutti/services/internal/queue"
)

// exactTakes is how many independent Take constraints the cheapest word is searched for exactly.
// Past it the search would be exponential, so the first are met nearest first.
const exactTakes = 10

// priced is a word and its work.
type priced struct {
	word Word
	work time.Duration
}

func (p priced) then(g *Graph, m int) priced {
	return priced{append(slices.Clip(p.word), m), p.work + g.Moves[m].Run.Work}
}

// Best returns the word that is left with the best score. Ties go to the least work, the fewest
// behaviors, and then to what is written first. There must be a word. Moved says that the component
// has run something on its way to the options' start.
func (o *Options) Best(ctx context.Context, tariff Tariff, moved bool) (best Word, least Score) {
	for i, p := range o.cheapest(ctx) {
		score := tariff.Effects(o.graph.End(o.start, p.word), moved || len(p.word) > 0)
		score.Work = p.work
		if i == 0 || score.Compare(least) < 0 {
			best, least = p.word, score
		}
	}
	return best, least
}

// cheapest lists the cheapest word to each state in which one can end, the cheapest first.
func (o *Options) cheapest(ctx context.Context) []priced {
	return o.words.get(ctx, struct{}{}, func() []priced {
		if len(o.takes) <= exactTakes {
			return slices.DeleteFunc(o.walks(o.takes), func(p priced) bool { return o.shunned.Has(o.graph.End(o.start, p.word)) })
		}
		first, rest := o.nearestTake(ctx)
		if rest == nil {
			return nil
		}
		var words []priced
		for _, p := range rest.cheapest(ctx) {
			words = append(words, priced{slices.Concat(first.word, p.word), first.work + p.work})
		}
		return words
	})
}

// nearestTake finds the cheapest way to meet one more Take that leaves the rest possible.
func (o *Options) nearestTake(ctx context.Context) (first priced, rest *Options) {
	for _, walk := range o.walks(nil) {
		for _, m := range o.graph.out[o.graph.End(o.start, walk.word)] {
			way := walk.then(o.graph, m)
			if !slices.ContainsFunc(o.takes, func(take Set) bool { return take.Has(m) }) || rest != nil && way.work >= first.work {
				continue
			}
			after := o
			for i := 0; i < len(way.word) && after != nil; i++ {
				after = after.After(ctx, way.word[i])
			}
			if after != nil {
				first, rest = way, after
			}
		}
	}
	return first, rest
}

// walks is Dijkstra's search for the cheapest word to each state that meets all of takes.
func (o *Options) walks(takes []Set) (found []priced) {
	type position struct{ state, taken int }
	type entry struct {
		priced
		position
		serial int
	}
	todo := queue.New(func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.work, b.work), cmp.Compare(len(a.word), len(b.word)), cmp.Compare(a.serial, b.serial))
	})
	todo.Push(entry{position: position{state: o.start}})
	settled := map[position]bool{}
	for serial := 1; todo.Len() > 0; {
		e := todo.Pop()
		if settled[e.position] {
			continue
		}
		settled[e.position] = true
		if e.taken == 1<<len(takes)-1 {
			found = append(found, e.priced)
		}
		for _, m := range o.graph.out[e.state] {
			next := position{o.graph.Moves[m].Target, e.taken}
			for i, take := range takes {
				if take.Has(m) {
					next.taken |= 1 << i
				}
			}
			if !o.avoided.Has(m) && !settled[next] {
				todo.Push(entry{e.then(o.graph, m), next, serial})
				serial++
			}
		}
	}
	return found
}

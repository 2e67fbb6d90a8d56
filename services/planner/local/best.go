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
		if o.Exact() {
			return slices.DeleteFunc(o.walks(o.takes, o.open), func(p priced) bool { return o.shunned.Has(o.graph.End(o.start, p.word)) })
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
	for _, walk := range o.walks(nil, o.open) {
		for _, m := range o.graph.out[o.graph.End(o.start, walk.word)] {
			way := walk.then(o.graph, m)
			if !slices.ContainsFunc(o.takes, func(take Set) bool { return take.Has(m) }) || rest != nil && way.work >= first.work {
				continue
			}
			if after := o.AfterWord(ctx, way.word); after != nil {
				first, rest = way, after
			}
		}
	}
	return first, rest
}

func (o *Options) open(move int) bool { return !o.avoided.Has(move) }

// walks is Dijkstra's search for the cheapest word of open moves to each state that meets all of takes.
func (o *Options) walks(takes []Set, open func(move int) bool) (found []priced) {
	type entry struct {
		priced
		position
		serial int
	}
	todo := queue.New(func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.work, b.work), cmp.Compare(len(a.word), len(b.word)), cmp.Compare(a.serial, b.serial))
	})
	todo.Push(entry{position: position{state: o.start}})
	// best holds the cheapest entry for each position.
	best := map[position]entry{{state: o.start}: {}}
	for serial := 1; todo.Len() > 0; {
		e := todo.Pop()
		if best[e.position].serial != e.serial {
			continue
		}
		if e.taken == 1<<len(takes)-1 {
			found = append(found, e.priced)
		}
		for _, m := range o.graph.out[e.state] {
			if !open(m) {
				continue
			}
			next, work := o.follow(e.position, m, takes), e.work+o.graph.Moves[m].Run.Work
			if known, seen := best[next]; !seen || work < known.work || work == known.work && len(e.word)+1 < len(known.word) {
				best[next] = entry{e.then(o.graph, m), next, serial}
				todo.Push(best[next])
				serial++
			}
		}
	}
	return found
}

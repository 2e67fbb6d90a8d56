package local

import (
	"context"
	"encoding/binary"
	"slices"
)

// Options is the set of words from one state that meet some constraints. Its answers are memoised.
type Options struct {
	graph       *Graph
	start       int
	constraints []Constraint
	// takes holds the Take constraints that no other implies.
	takes            []Set
	shunned, avoided Set

	possible memo[struct{}, bool]
	words    memo[struct{}, []priced]
	findings memo[int, []Finding]
}

// Options returns the words from a state that meet the constraints, in whatever order they come.
func (g *Graph) Options(ctx context.Context, start int, constraints []Constraint) *Options {
	constraints = slices.Compact(slices.SortedFunc(slices.Values(constraints), Constraint.compare))
	key := binary.AppendUvarint(nil, uint64(start))
	for _, c := range constraints {
		key = append(binary.AppendUvarint(append(key, byte(c.Kind)), uint64(len(c.Set))), c.Set...)
	}
	return g.options.get(ctx, string(key), func() *Options {
		o := &Options{graph: g, start: start, constraints: constraints}
		forbidden := func(kind Kind) func(int) bool {
			return func(i int) bool {
				return slices.ContainsFunc(constraints, func(c Constraint) bool { return c.Kind == kind && c.Set.Has(i) })
			}
		}
		o.shunned, o.avoided = SetOf(len(g.States), forbidden(Shun)), SetOf(len(g.Moves), forbidden(Avoid))
		for _, c := range constraints {
			implies := func(other Constraint) bool { return other.Kind == Take && other != c && other.Set.within(c.Set) }
			if c.Kind == Take && !slices.ContainsFunc(constraints, implies) {
				o.takes = append(o.takes, c.Set)
			}
		}
		return o
	})
}

// Possible reports whether any word is left.
func (o *Options) Possible(ctx context.Context) bool {
	return o.possible.get(ctx, struct{}{}, func() bool { return o.graph.solver.possible(ctx, o) })
}

// Allows reports whether some word that is left meets a further constraint. Mostly the cheapest
// words tell, since there is one for each state in which any can end.
func (o *Options) Allows(ctx context.Context, c Constraint) bool {
	meets := func(p priced) bool {
		if c.Kind == Shun {
			return !c.Set.Has(o.graph.End(o.start, p.word))
		}
		return slices.ContainsFunc(p.word, c.Set.Has) == (c.Kind == Take)
	}
	if met := slices.ContainsFunc(o.cheapest(ctx), meets); met || c.Kind == Shun && len(o.takes) <= exactTakes || c.Set.within(o.avoided) && c.Kind == Take {
		return met
	}
	return o.graph.Options(ctx, o.start, append(slices.Clip(o.constraints), c)).Possible(ctx)
}

// Done reports whether the empty word is left.
func (o *Options) Done() bool { return len(o.takes) == 0 && !o.shunned.Has(o.start) }

// After returns the words that can follow a move from the start, or nil where there are none.
func (o *Options) After(ctx context.Context, move int) *Options {
	if o.avoided.Has(move) {
		return nil
	}
	rest := slices.DeleteFunc(slices.Clone(o.constraints), func(c Constraint) bool { return c.Kind == Take && c.Set.Has(move) })
	if after := o.graph.Options(ctx, o.graph.Moves[move].Target, rest); after.Possible(ctx) {
		return after
	}
	return nil
}

// Start is the state from which the words start.
func (o *Options) Start() int { return o.start }

// Pending identifies what the words have yet to take, among options that follow from the same ones.
func (o *Options) Pending() string {
	var key []byte
	for _, take := range o.takes {
		key = append(binary.AppendUvarint(key, uint64(len(take))), take...)
	}
	return string(key)
}

// reachability returns a function that gives the states reachable from one, by moves not avoided.
func (o *Options) reachability() func(int) Set {
	g := o.graph
	known := make([]Set, len(g.States))
	return func(from int) Set {
		if known[from] == "" {
			seen := make([]bool, len(g.States))
			seen[from] = true
			for todo := []int{from}; len(todo) > 0; todo = todo[1:] {
				for _, m := range g.out[todo[0]] {
					if to := g.Moves[m].Target; !o.avoided.Has(m) && !seen[to] {
						seen[to] = true
						todo = append(todo, to)
					}
				}
			}
			known[from] = SetOf(len(seen), func(s int) bool { return seen[s] })
		}
		return known[from]
	}
}

package local

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-air/gini"
	"github.com/go-air/gini/z"
)

const (
	// selectorLimit is when a solver starts afresh, since each solve pays for all its variables.
	selectorLimit = 256
	// quickTakes is how many Take constraints are solved without watching for cancellation.
	quickTakes = 16
)

// solver decides with gini whether a graph has a word that meets some constraints.
//
// It has no bound on the length of words. gini picks stops: an end state, and one move for each
// Take. A word exists exactly when, of any two stops, one can be reached from the other. Where two
// can't, a clause is added that says so, and gini picks again. Every constraint hides behind a
// selector, so the clauses alone stay satisfiable, which gini needs in order to be used again.
type solver struct {
	mu        sync.Mutex
	sat       *gini.Gini
	selectors map[Constraint]z.Lit
	// starts and ends are by state. picked and open are by move; an open move may be walked.
	starts, ends, picked, open []z.Lit
}

// nowhere is what the start is entered from, and where the end leads.
const nowhere = -1

// stop is something that a word must pass: it is entered at one state, and left at another.
type stop struct {
	lit      z.Lit
	from, to int
}

func (s *solver) reset(g *Graph) {
	s.sat, s.selectors = gini.New(), map[Constraint]z.Lit{}
	fresh := func(n int) []z.Lit {
		lits := make([]z.Lit, n)
		for i := range lits {
			lits[i] = s.sat.Lit()
		}
		return lits
	}
	s.starts, s.ends, s.picked, s.open = fresh(len(g.States)), fresh(len(g.States)), fresh(len(g.Moves)), fresh(len(g.Moves))
	s.add(s.ends...)
	for m := range g.Moves {
		s.add(s.picked[m].Not(), s.open[m])
	}
}

func (s *solver) add(clause ...z.Lit) {
	for _, lit := range clause {
		s.sat.Add(lit)
	}
	s.sat.Add(z.LitNull)
}

func (s *solver) selector(c Constraint) z.Lit {
	if lit, known := s.selectors[c]; known {
		return lit
	}
	selector := s.sat.Lit()
	s.selectors[c] = selector
	members := func(all []z.Lit) (lits []z.Lit) {
		for i, lit := range all {
			if c.Set.Has(i) {
				lits = append(lits, lit)
			}
		}
		return lits
	}
	var forbidden []z.Lit
	switch c.Kind {
	case Take:
		s.add(append(members(s.picked), selector.Not())...)
	case Avoid:
		forbidden = members(s.open)
	case Shun:
		forbidden = members(s.ends)
	}
	for _, lit := range forbidden {
		s.add(selector.Not(), lit.Not())
	}
	return selector
}

// possible says true when it is cancelled.
func (s *solver) possible(ctx context.Context, o *Options) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sat == nil || len(s.selectors) > selectorLimit+len(o.constraints) {
		s.reset(o.graph)
	}
	assumptions := []z.Lit{s.starts[o.start]}
	for _, c := range o.constraints {
		assumptions = append(assumptions, s.selector(c))
	}
	reach := o.reachability()
	for ctx.Err() == nil {
		s.sat.Assume(assumptions...)
		switch s.solve(ctx, len(o.takes)) {
		case -1:
			return false
		case 1:
			if !s.cut(o, s.stops(o), reach) {
				return true
			}
		}
	}
	return true
}

// solve returns gini's 1 or -1, or 0 when it is cancelled.
func (s *solver) solve(ctx context.Context, takes int) int {
	if takes <= quickTakes {
		return s.sat.Solve()
	}
	running := s.sat.GoSolve()
	for pause := 10 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		select {
		case <-ctx.Done():
			running.Stop()
			return 0
		case <-time.After(pause):
			if result, done := running.Test(); done {
				return result
			}
		}
	}
}

// stops reads gini's picks.
func (s *solver) stops(o *Options) []stop {
	end := slices.IndexFunc(s.ends, s.sat.Value)
	stops := []stop{{s.starts[o.start], nowhere, o.start}, {s.ends[end], end, nowhere}}
	for _, take := range o.takes {
		for m, lit := range s.picked {
			if take.Has(m) && s.sat.Value(lit) {
				stops = append(stops, stop{lit, o.graph.Moves[m].Source, o.graph.Moves[m].Target})
				break
			}
		}
	}
	return stops
}

// cut forbids each pair of stops that no word can both pass, unless a move that is closed now
// were open. It reports whether there was such a pair.
func (s *solver) cut(o *Options, stops []stop, reach func(int) Set) (found bool) {
	leads := func(a, b stop) bool { return a.to != nowhere && b.from != nowhere && reach(a.to).Has(b.from) }
	for i, a := range stops {
		for _, b := range stops[:i] {
			if a == b || leads(a, b) || leads(b, a) {
				continue
			}
			clause := []z.Lit{a.lit.Not(), b.lit.Not()}
			for m, move := range o.graph.Moves {
				escapes := func(a, b stop) bool {
					return a.to != nowhere && b.from != nowhere && reach(a.to).Has(move.Source) && !reach(a.to).Has(move.Target)
				}
				if escapes(a, b) || escapes(b, a) {
					clause = append(clause, s.open[m])
				}
			}
			s.add(clause...)
			found = true
		}
	}
	return found
}

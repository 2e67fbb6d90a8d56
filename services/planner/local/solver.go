package local

import (
	"context"
	"slices"
	"time"

	"github.com/go-air/gini"
	"github.com/go-air/gini/z"
)

// quickTakes is how many Take constraints are solved without watching for cancellation.
const quickTakes = 16

// solver decides with gini whether any word is left.
//
// It has no bound on the length of words. gini picks stops: an end state, and one move for each
// Take. A word exists exactly when, of any two stops, one can be reached from the other. Where two
// can't, clauses are added that say so, and gini picks again.
type solver struct {
	*Options
	sat *gini.Gini
	// choices holds the stops of which one has to be picked: the ends, and then each Take's moves.
	choices [][]stop
	reached map[int]Set
}

// nowhere is where the end leads.
const nowhere = -1

// stop is something that a word must pass: it is entered at one state, and left at another.
type stop struct {
	lit            z.Lit
	move, from, to int
}

// solve says true when it is cancelled.
func (o *Options) solve(ctx context.Context) bool {
	s := &solver{Options: o, reached: map[int]Set{}}
	s.choices = s.stops()
	if slices.ContainsFunc(s.choices, func(stops []stop) bool { return len(stops) == 0 }) {
		return false
	}
	if len(o.takes) == 0 {
		return true
	}
	// The clauses alone have to stay satisfiable, or gini can't be asked again. So the choices hide behind a selector.
	s.sat = gini.NewVc(16, 16)
	selector := s.sat.Lit()
	for _, stops := range s.choices {
		for i := range stops {
			stops[i].lit = s.sat.Lit()
			s.sat.Add(stops[i].lit)
		}
		s.sat.Add(selector.Not())
		s.sat.Add(z.LitNull)
	}
	for ctx.Err() == nil {
		s.sat.Assume(selector)
		switch s.run(ctx) {
		case -1:
			return false
		case 1:
			if !s.cut() {
				return true
			}
		}
	}
	return true
}

// stops lists the choices, without the stops that can't be reached from the start.
func (s *solver) stops() [][]stop {
	g, choices := s.graph, make([][]stop, 1+len(s.takes))
	for state := range g.States {
		if !s.leads(s.start, state) {
			continue
		}
		if !s.shunned.Has(state) {
			choices[0] = append(choices[0], stop{move: nowhere, from: state, to: nowhere})
		}
		for i, take := range s.takes {
			for _, m := range g.out[state] {
				if take.Has(m) && !s.avoided.Has(m) {
					choices[1+i] = append(choices[1+i], stop{move: m, from: state, to: g.Moves[m].Target})
				}
			}
		}
	}
	return choices
}

func (s *solver) leads(from, to int) bool {
	if from != nowhere && s.reached[from] == "" {
		s.reached[from] = s.reach(from)
	}
	return s.reached[from].Has(to)
}

// run returns gini's 1 or -1, or 0 when it is cancelled.
func (s *solver) run(ctx context.Context) int {
	if len(s.takes) <= quickTakes {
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

// cut looks for two of gini's picks that no word can both pass, and reports whether there are such.
// It then keeps each of the two from every stop of the other's choice that it can't go with.
func (s *solver) cut() (found bool) {
	picks := make([]stop, len(s.choices))
	for i, stops := range s.choices {
		picks[i] = stops[slices.IndexFunc(stops, func(st stop) bool { return s.sat.Value(st.lit) })]
	}
	exclude := func(a, b stop) bool { return a.move != b.move && !s.leads(a.to, b.from) && !s.leads(b.to, a.from) }
	for i, a := range picks {
		for k, b := range picks {
			if i == k || !exclude(a, b) {
				continue
			}
			found = true
			for _, other := range s.choices[k] {
				if exclude(a, other) {
					s.sat.Add(a.lit.Not())
					s.sat.Add(other.lit.Not())
					s.sat.Add(z.LitNull)
				}
			}
		}
	}
	return found
}

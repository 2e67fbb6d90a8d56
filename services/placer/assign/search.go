package assign

import (
	"math"
	"slices"
)

// Solver searches one problem.
type Solver struct {
	board *board
	// hopes has how each service does with each option at best, and order its options from the best hope down.
	hopes [][]*rating
	order [][]int
}

// NewSolver works out what every search needs.
func NewSolver(p *Problem) *Solver {
	v := &Solver{board: newBoard(p)}
	v.board.foresee()
	for s, service := range p.Services {
		var (
			hopes []*rating
			order []int
		)
		for option, o := range service.Options {
			hopes, order = append(hopes, v.board.rate(s, o)), append(order, option)
		}
		slices.SortStableFunc(order, func(a, b int) int { return hopes[a].value.Compare(hopes[b].value) })
		v.hopes, v.order = append(v.hopes, hopes), append(v.order, order)
	}
	return v
}

// Greedy places one service after another, from the consumers up. Once stop says so, it takes what comes first.
func (v *Solver) Greedy(stop func() bool) Outcome { return v.board.greedy(stop) }

// Floor is a value that no assignment beats.
func (v *Solver) Floor() Value {
	s := v.newSearch(nil, nil)
	floor, _ := s.bound(Value{}, make([]Cases, len(s.Services)))
	return floor
}

// Result is what a search found.
type Result struct {
	// Best has the best assignments, each with other hosts, the best first. It has those that fit, or else
	// one that is the least overloaded.
	Best []Ranked
	// Exact says that the search ran to its end, so that there are no better ones.
	Exact bool
}

// Joint finds the best few assignments by branch and bound, from a first one, until stop says so.
// Of those that tie, the first found comes first.
func (v *Solver) Joint(first Outcome, keep int, stop func() bool) Result {
	s := v.newSearch(newRanking(v.board.Problem, keep), stop)
	s.best.add(v.board.polish(first, stop).Ranked())
	s.descend(Value{}, make([]Cases, len(s.Services)))
	return Result{s.best.sorted(), !s.stopped}
}

type search struct {
	*Solver
	*board
	best    *ranking
	fixed   settings
	stop    func() bool
	stopped bool
	// ratings has the exact ones of the services whose inputs are all placed, as far as they were needed.
	ratings [][]*rating
}

func (v *Solver) newSearch(best *ranking, stop func() bool) *search {
	s := &search{Solver: v, board: v.board, best: best, stop: stop, fixed: settings(slices.Clone(v.board.chosen))}
	for _, hopes := range v.hopes {
		s.ratings = append(s.ratings, make([]*rating, len(hopes)))
	}
	return s
}

func (s *search) ready(service int) bool {
	return !slices.ContainsFunc(s.Services[service].Inputs, func(input int) bool { return s.chosen[input] == unplaced })
}

// choice is an option with what it would add to the value at least.
type choice struct {
	option int
	rating *rating
	value  Value
}

// choices visits the options of a service that would add less than a limit, which each visit returns anew.
func (s *search) choices(service int, limit Value, visit func(choice) Value) {
	ready := s.ready(service)
	for _, option := range s.order[service] {
		o, r := s.Services[service].Options[option], s.hopes[service][option]
		if !r.value.less(limit) {
			return
		}
		if !s.fixed.allow(s.Services[service], o) {
			continue
		}
		excess := Value{overload: s.excess(o)}
		if ready && r.value.plus(excess).less(limit) {
			if s.ratings[service][option] == nil {
				s.ratings[service][option] = s.rate(service, o)
			}
			r = s.ratings[service][option]
		}
		if value := r.value.plus(excess); value.less(limit) {
			limit = visit(choice{option, r, value})
		}
	}
}

// bound is a value that no completion of the board beats: each service that is left gets its best
// option, as if the others didn't compete for it. It also returns what each of those adds.
//
// Spent is the overload and the costs so far, and failed the cases in which each service fails so far.
func (s *search) bound(spent Value, failed []Cases) (Value, []Value) {
	adds := make([]Value, len(s.Services))
	for service := range s.Services {
		if s.chosen[service] != unplaced {
			spent[failures] += failed[service].count()
			continue
		}
		s.choices(service, worst, func(c choice) Value {
			adds[service] = c.value
			return c.value
		})
		spent = spent.plus(adds[service])
	}
	return spent, adds
}

// descend places the service that has the fewest promising options, in each of them.
func (s *search) descend(spent Value, failed []Cases) {
	if s.stopped = s.stopped || s.stop(); s.stopped {
		return
	}
	floor, adds := s.bound(spent, failed)
	if !floor.less(s.best.cutoff()) {
		return
	}
	next, fewest, promising := unplaced, math.MaxInt, []choice(nil)
	for service := range s.Services {
		if s.chosen[service] != unplaced || !s.ready(service) {
			continue
		}
		var found []choice
		limit := s.best.cutoff().minus(floor).plus(adds[service])
		s.choices(service, limit, func(c choice) Value {
			if found = append(found, c); len(found) >= fewest {
				return Value{overload: -1}
			}
			return limit
		})
		if len(found) < fewest {
			next, fewest, promising = service, len(found), found
		}
	}
	if next == unplaced {
		s.best.add(Ranked{slices.Clone(s.chosen), floor})
		return
	}
	slices.SortStableFunc(promising, func(a, b choice) int { return a.value.Compare(b.value) })
	for _, c := range promising {
		if s.stopped || !floor.minus(adds[next]).plus(c.value).less(s.best.cutoff()) {
			return
		}
		s.try(next, c, spent, slices.Clone(failed))
	}
}

func (s *search) try(service int, c choice, spent Value, failed []Cases) {
	s.put(service, c.option)
	s.fixed.fix(s.Services[service], s.option(service))
	for later, other := range s.Services {
		if slices.Contains(other.Inputs, service) {
			clear(s.ratings[later])
		}
	}
	s.blame(failed, service, c.rating.bounds)
	c.value[failures] = 0
	s.descend(spent.plus(c.value), failed)
	s.fixed[service] = unplaced
	s.lift(service)
}

package assign

import (
	"context"
	"math"
	"slices"
)

// Solver searches one problem.
type Solver struct {
	board *board
	// hopes has each service's options, from the best total down.
	hopes     [][]hope
	followers [][]int
}

// hope is what an option adds at least, if all goes well upstream: itself, by its followers and theirs, and in total.
type hope struct {
	option             int
	own, beyond, total Value
}

// NewSolver works out what every search needs.
func NewSolver(ctx context.Context, p *Problem) (*Solver, error) {
	v := &Solver{newBoard(p), make([][]hope, len(p.Services)), make([][]int, len(p.Services))}
	v.board.foresee(ctx)
	for s, service := range slices.Backward(p.Services) {
		for option := range service.Options {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			v.hopes[s] = append(v.hopes[s], v.hope(s, option))
		}
		slices.SortStableFunc(v.hopes[s], func(a, b hope) int { return a.total.Compare(b.total) })
		if len(service.Inputs) == 1 {
			v.followers[service.Inputs[0]] = append(v.followers[service.Inputs[0]], s)
		}
	}
	return v, nil
}

// hope needs those of the service's followers.
func (v *Solver) hope(s, option int) hope {
	b, h := v.board, hope{option: option}
	h.own, _ = b.rate(s, b.Services[s].Options[option])
	fixed := settings(slices.Clone(b.chosen))
	b.put(s, option)
	defer b.lift(s)
	fixed.fix(b.Services[s], b.option(s))
	for _, follower := range v.followers[s] {
		best := worst
		for _, next := range v.hopes[follower] {
			if !next.total.less(best) {
				break
			}
			if o := b.Services[follower].Options[next.option]; fixed.allow(b.Services[follower], o) {
				if own, _ := b.rate(follower, o); own.plus(next.beyond).less(best) {
					best = own.plus(next.beyond)
				}
			}
		}
		h.beyond = h.beyond.plus(best)
	}
	h.total = h.own.plus(h.beyond)
	return h
}

// Greedy places one service after another, from the consumers up. Once stop says so, it takes what comes first.
func (v *Solver) Greedy(stop func() bool) Outcome { return v.board.greedy(stop) }

// Result is what a search found.
type Result struct {
	// Best has the best assignments, each with other hosts, the best first. It has those that fit, or else
	// one that is the least overloaded.
	Best []Ranked
	// Exact says that the search ran to its end, so that there are no better ones.
	Exact bool
	// Floor is a value that no assignment beats.
	Floor Value
}

// Joint finds the best few assignments by branch and bound, from a first one, until stop says so.
// Of those that tie, the first found comes first.
func (v *Solver) Joint(first Outcome, keep int, stop func() bool) Result {
	s := v.newSearch(newRanking(v.board.Problem, keep), stop)
	s.best.add(v.board.polish(first, stop).Ranked())
	failed := make([]Cases, len(s.Services))
	floor := s.bound(Value{}, failed).floor
	s.descend(Value{}, failed)
	best := s.best.sorted()
	if !s.stopped {
		floor = best[0].Value
	}
	return Result{best, !s.stopped, floor}
}

type search struct {
	*Solver
	*board
	best    *ranking
	fixed   settings
	stop    func() bool
	stopped bool
	// open has the fork of each service whose inputs are all placed.
	open []*fork
	// rated counts against the allowance.
	rated int
}

func (v *Solver) newSearch(best *ranking, stop func() bool) *search {
	s := &search{Solver: v, board: v.board, best: best, stop: stop, fixed: settings(slices.Clone(v.board.chosen))}
	for range v.hopes {
		s.open = append(s.open, &fork{})
	}
	return s
}

func (s *search) halted() bool {
	s.stopped = s.stopped || s.stop()
	return s.stopped
}

func (s *search) enter(service, option int) {
	s.put(service, option)
	s.fixed.fix(s.Services[service], s.option(service))
}

func (s *search) leave(service int) {
	s.fixed[service] = unplaced
	s.lift(service)
}

func (s *search) ready(service int) bool {
	return !slices.ContainsFunc(s.Services[service].Inputs, func(input int) bool { return s.chosen[input] == unplaced })
}

// choice is an option, with what the service and its followers would then add to the value at least.
type choice struct {
	option   int
	prospect *prospect
	value    Value
}

// choices visits those of a service that would add less than a limit, which each visit returns anew.
// Rest is what its followers add at least, whichever it takes.
func (s *search) choices(service int, rest, limit Value, visit func(choice) Value) {
	ready := s.ready(service)
	for rank, h := range s.hopes[service] {
		if !h.total.less(limit) {
			return
		}
		o, ahead := s.Services[service].Options[h.option], higher(rest, h.beyond)
		if !s.fixed.allow(s.Services[service], o) {
			continue
		}
		excess := Value{overload: s.excess(o)}
		c := choice{option: h.option, value: h.own.plus(excess).plus(ahead)}
		if ready && c.value.less(limit) {
			c.prospect = s.prospect(service, s.open[service], rank)
			own := c.prospect.own.plus(excess)
			if c.value = own.plus(ahead); c.value.less(limit) {
				seen, _ := s.lookAhead(service, h.option, c.prospect, limit.minus(own))
				c.value = own.plus(higher(ahead, seen))
			}
		}
		if c.value.less(limit) {
			limit = visit(c)
		}
	}
}

// estimate is a value that no completion of the board beats.
type estimate struct {
	floor Value
	// adds has what each service that is left adds with its followers, and rests what those add anyway.
	adds, rests []Value
}

// bound gives each service that is left its best option, as if the others didn't compete for it. Spent
// is the overload and the costs so far, and failed has the cases in which each service fails so far.
func (s *search) bound(spent Value, failed []Cases) estimate {
	e := estimate{spent, make([]Value, len(failed)), make([]Value, len(failed))}
	for service, definition := range slices.Backward(s.Services) {
		if s.chosen[service] != unplaced {
			e.floor[failures] += failed[service].count()
			continue
		}
		s.choices(service, e.rests[service], worst, func(c choice) Value {
			e.adds[service] = c.value
			return c.value
		})
		if inputs := definition.Inputs; len(inputs) == 1 && s.chosen[inputs[0]] == unplaced {
			e.rests[inputs[0]] = e.rests[inputs[0]].plus(e.adds[service])
		} else {
			e.floor = e.floor.plus(e.adds[service])
		}
	}
	return e
}

// descend places the service that has the fewest promising options, in each of them.
func (s *search) descend(spent Value, failed []Cases) {
	if s.halted() {
		return
	}
	e := s.bound(spent, failed)
	if !e.floor.less(s.best.cutoff()) {
		return
	}
	next, fewest, promising := unplaced, math.MaxInt, []choice(nil)
	for service := range s.Services {
		if s.chosen[service] != unplaced || !s.ready(service) {
			continue
		}
		var found []choice
		limit := s.best.cutoff().minus(e.floor).plus(e.adds[service])
		s.choices(service, e.rests[service], limit, func(c choice) Value {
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
		s.best.add(Ranked{slices.Clone(s.chosen), e.floor})
		return
	}
	slices.SortStableFunc(promising, func(a, b choice) int { return a.value.Compare(b.value) })
	for _, c := range promising {
		if s.stopped || !e.floor.minus(e.adds[next]).plus(c.value).less(s.best.cutoff()) {
			return
		}
		s.try(next, c, spent, slices.Clone(failed))
	}
}

func (s *search) try(service int, c choice, spent Value, failed []Cases) {
	o := s.Services[service].Options[c.option]
	own, bounds := s.rate(service, o)
	own[overload], own[failures] = s.excess(o), 0
	s.blame(failed, service, bounds)
	s.enter(service, c.option)
	for later, other := range s.Services {
		if i := slices.Index(s.followers[service], later); i >= 0 {
			s.open[later] = &s.forks(service, c.prospect)[i]
		} else if slices.Contains(other.Inputs, service) {
			s.open[later] = &fork{}
		}
	}
	s.descend(spent.plus(own), failed)
	s.leave(service)
	if s.rated > allowance {
		for i := range c.prospect.forks {
			c.prospect.forks[i].prospects = nil
		}
	}
}

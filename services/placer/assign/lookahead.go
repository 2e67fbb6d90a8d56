package assign

import "slices"

// allowance bounds the options that one search rates ahead of itself, and so its memory.
const allowance = 400_000

// The followers of a service are those that have it as their only input. Were it not for capacities
// and carried bounds, each follower could be placed with no thought of the others. Looking ahead
// solves that easier problem, at a cost that adds up over the branches where the search's multiplies.

// fork is the options of a service, for one way to place all that is upstream of it.
type fork struct {
	// prospects is in the order of the service's hopes, as far as they were needed. One is nil until it is rated.
	prospects []*prospect
	// least is what the service and its followers add at least, and settled says that no look can raise it.
	least   Value
	settled bool
}

// prospect is an option in a fork.
type prospect struct {
	own Value
	// forks has one for each follower, once there has been a look at them.
	forks []fork
}

// prospect rates a service's option of some rank. Its inputs must be placed.
func (s *search) prospect(service int, f *fork, rank int) *prospect {
	for len(f.prospects) <= rank {
		f.prospects = append(f.prospects, nil)
	}
	if f.prospects[rank] == nil {
		value, _ := s.rate(service, s.Services[service].Options[s.hopes[service][rank].option])
		f.prospects[rank] = &prospect{own: value}
	}
	return f.prospects[rank]
}

func (s *search) forks(service int, p *prospect) []fork {
	for _, follower := range s.followers[service][len(p.forks):] {
		p.forks = append(p.forks, fork{least: s.hopes[follower][0].total})
	}
	return p.forks
}

// lookAhead returns what the followers of a service at an option add at least. It looks until that is
// known to reach a limit, or can't be raised, and reports whether it got so far.
func (s *search) lookAhead(service, option int, p *prospect, limit Value) (least Value, done bool) {
	forks := s.forks(service, p)
	for i := range forks {
		least = least.plus(forks[i].least)
	}
	if !least.less(limit) || !slices.ContainsFunc(forks, func(f fork) bool { return !f.settled }) {
		return least, true
	}
	if s.rated > allowance || s.halted() {
		return least, false
	}
	s.enter(service, option)
	defer s.leave(service)
	for i, follower := range s.followers[service] {
		if f := &forks[i]; !f.settled && least.less(limit) {
			others := least.minus(f.least)
			if !s.raise(follower, f, limit.minus(others)) {
				return least, false
			}
			least = others.plus(f.least)
		}
	}
	return least, true
}

// raise settles a fork, or else raises its least to the limit. It reports false if it had to give up.
func (s *search) raise(service int, f *fork, limit Value) bool {
	best := limit
	for rank, h := range s.hopes[service] {
		if !h.total.less(best) {
			break
		}
		if !s.fixed.allow(s.Services[service], s.Services[service].Options[h.option]) {
			continue
		}
		if rank >= len(f.prospects) {
			s.rated++
		}
		p := s.prospect(service, f, rank)
		if !p.own.plus(h.beyond).less(best) {
			continue
		}
		rest, done := s.lookAhead(service, h.option, p, best.minus(p.own))
		if !done {
			return false
		}
		if total := p.own.plus(rest); total.less(best) {
			best = total
		}
	}
	f.least, f.settled = best, best.less(limit)
	return true
}

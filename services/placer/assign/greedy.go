package assign

import (
	"slices"
)

// greedy goes from the consumers up, after the services that have only one host. Each takes the option
// that is best for itself and those before it, hoping for the best from those that are left.
func (b *board) greedy(stop func() bool) Outcome {
	var pinned, free []int
	for s, service := range slices.Backward(b.Services) {
		if slices.ContainsFunc(service.Options, func(o *Option) bool { return o.Host != service.Options[0].Host }) {
			free = append(free, s)
		} else {
			pinned = append(pinned, s)
		}
	}
	a := slices.Repeat(Assignment{unplaced}, len(b.Services))
	fixed := settings(slices.Clone(a))
	for _, s := range slices.Concat(pinned, free) {
		service, least, best := b.Services[s], worst, unplaced
		for option, o := range service.Options {
			if !fixed.allow(service, o) || best != unplaced && stop() {
				continue
			}
			a[s] = option
			if value := b.evaluate(a).Value; value.less(least) {
				least, best = value, option
			}
		}
		a[s] = best
		fixed.fix(service, service.Options[best])
	}
	return b.evaluate(a)
}

// polish moves one service, or swaps two, for as long as that helps. A good start lets the joint
// search cut off more, and is worth most when its budget runs out.
func (b *board) polish(best Outcome, stop func() bool) Outcome {
	try := func(a Assignment, possible bool) bool {
		if !possible || stop() {
			return false
		}
		outcome := b.evaluate(a)
		better := outcome.Value.less(best.Value)
		if better {
			best = outcome
		}
		return better
	}
	hostOf := func(s int) int { return b.Services[s].Options[best.Assignment[s]].Host }
	for improved := true; improved; {
		improved = false
		for s := range b.Services {
			for host := range b.Delays {
				improved = try(b.Moved(best.Assignment, s, host)) || improved
			}
			for other := range s {
				if half, ok := b.Moved(best.Assignment, s, hostOf(other)); ok {
					improved = try(b.Moved(half, other, hostOf(s))) || improved
				}
			}
		}
	}
	return best
}

package assign

import (
	"context"
	"math"
	"slices"
)

// board is an assignment in the making. What it says of a service whose inputs are not all placed is
// optimistic: no way to place them does better.
type board struct {
	*Problem
	chosen Assignment
	// latencies has that of each placed service, if it is timed: if its own or a later one's matters.
	latencies []Draws
	timed     []bool
	// soonest has, for a service that feeds others and a host, the least latency with which its output can get there.
	soonest [][]Draws
	// loads has the shares that are taken, by host and resource.
	loads [][]float64
	// scratch has room for each service's latency, and for one start.
	scratch [][]float64
}

func newBoard(p *Problem) *board {
	services := len(p.Services)
	b := &board{
		Problem: p, chosen: slices.Repeat(Assignment{unplaced}, services), latencies: make([]Draws, services),
		timed: make([]bool, services), soonest: make([][]Draws, services),
	}
	for range p.Delays {
		b.loads = append(b.loads, make([]float64, p.Resources))
	}
	for range services + 1 {
		b.scratch = append(b.scratch, make([]float64, DrawCount))
	}
	for s, service := range slices.Backward(p.Services) {
		if b.timed[s] || len(service.Hurried) > 0 || slices.ContainsFunc(service.Bounds, func(b Bound) bool { return b.Variable == Latency }) {
			for _, input := range service.Inputs {
				b.timed[input] = true
			}
		}
	}
	return b
}

// foresee must come before any question about a service with an unplaced input. It is incomplete if ctx ends.
func (b *board) foresee(ctx context.Context) {
	for s, service := range b.Services {
		if !b.timed[s] || ctx.Err() != nil {
			continue
		}
		leaving := map[int][]float64{}
		for _, o := range service.Options {
			if leaving[o.Host] == nil {
				leaving[o.Host] = filled(math.Inf(1))
			}
			lower(leaving[o.Host], b.latency(s, o), 0)
		}
		for to := range b.Delays {
			arriving := filled(math.Inf(1))
			for from, values := range leaving {
				lower(arriving, Draws{values: values}, b.Delays[from][to])
			}
			b.soonest[s] = append(b.soonest[s], NewDraws(arriving))
		}
	}
}

func (b *board) option(s int) *Option { return b.Services[s].Options[b.chosen[s]] }

// arrival is when an input's output gets to a host, as draws and a shift.
func (b *board) arrival(input, host int) (Draws, float64) {
	if b.chosen[input] == unplaced {
		return b.soonest[input][host], 0
	}
	return b.latencies[input], b.Delays[b.option(input).Host][host]
}

// start is when all of a service's inputs have got to a host, as draws and a shift.
func (b *board) start(s, host int) (Draws, float64) {
	switch inputs := b.Services[s].Inputs; len(inputs) {
	case 0:
		return Draws{}, 0
	case 1:
		return b.arrival(inputs[0], host)
	}
	latest := b.scratch[len(b.Services)]
	for n, input := range b.Services[s].Inputs {
		d, delay := b.arrival(input, host)
		for i, value := range d.all() {
			if n == 0 || value+delay > latest[i] {
				latest[i] = value + delay
			}
		}
	}
	return NewDraws(latest), 0
}

// latency is good until the next one of that service.
func (b *board) latency(s int, o *Option) Draws {
	start, delay := b.start(s, o.Host)
	sums, first, second := (*[DrawCount]float64)(b.scratch[s]), start.all(), o.Time.all()
	for i := range sums {
		sums[i] = first[i] + delay + second[i]
	}
	return NewDraws(sums[:])
}

// failures returns the cases in which a service's bound fails if it takes an option.
func (b *board) failures(s int, o *Option, index int) Cases {
	bound, limit := &b.Services[s].Bounds[index], o.Limits[index]
	if bound.Variable == Latency {
		start, delay := b.start(s, o.Host)
		if failed, ok := bound.settled(start.least+delay+o.Time.least, start.most+delay+o.Time.most, limit); ok {
			return failed
		}
		return bound.late(start, delay, o.Time, limit)
	}
	optionOf := func(service int) *Option {
		if service == s {
			return o
		} else if b.chosen[service] == unplaced {
			return nil
		}
		return b.option(service)
	}
	origin, shift := optionOf(bound.Origin), bound.Rest
	if origin == nil {
		return Cases{}
	}
	for _, hop := range bound.Hops {
		from, to := optionOf(hop[0]), optionOf(hop[1])
		if from == nil || to == nil {
			return Cases{}
		}
		shift += b.Delays[from.Host][to.Host]
	}
	return bound.failures(origin.Variables[bound.Variable], shift, limit)
}

// rate says how a service does with an option, apart from the load, and in which cases each of its bounds fails.
func (b *board) rate(s int, o *Option) (value Value, bounds []Cases) {
	var failed Cases
	for i := range b.Services[s].Bounds {
		bounds = append(bounds, b.failures(s, o, i))
		failed = failed.Or(bounds[i])
	}
	value[failures] = failed.count()
	for i, cost := range o.Costs {
		value[firstCost+i] = grain(cost)
	}
	for _, i := range b.Services[s].Hurried {
		value[firstCost+i] += grain(b.latency(s, o).Mean())
	}
	return value, bounds
}

// excess is how much an option would add to the overload.
func (b *board) excess(o *Option) (excess float64) {
	for resource, load := range b.loads[o.Host] {
		if share := o.Shares[resource]; load+share > whole {
			excess += min(share, load+share-whole)
		}
	}
	return excess
}

// put places a service. Any of its inputs that will be placed must be so already.
func (b *board) put(s, option int) {
	b.chosen[s] = option
	o := b.option(s)
	for resource, share := range o.Shares {
		b.loads[o.Host][resource] += share
	}
	if b.timed[s] {
		b.latencies[s] = b.latency(s, o)
	}
}

func (b *board) lift(s int) {
	o := b.option(s)
	for resource, share := range o.Shares {
		b.loads[o.Host][resource] -= share
	}
	b.chosen[s] = unplaced
}

// Outcome is how an assignment does.
type Outcome struct {
	Assignment Assignment
	Value      Value
	// Bounds has the cases in which each bound of each service fails.
	Bounds [][]Cases
}

// Evaluate judges an assignment of every service.
func (p *Problem) Evaluate(a Assignment) Outcome { return newBoard(p).evaluate(a) }

// Evaluator is Evaluate, for many assignments in turn.
func (p *Problem) Evaluator() func(Assignment) Outcome { return newBoard(p).evaluate }

// evaluate judges the services that an assignment places. The board is empty before and after.
func (b *board) evaluate(a Assignment) Outcome {
	outcome := Outcome{Assignment: a, Bounds: make([][]Cases, len(a))}
	for s, option := range a {
		if option != unplaced {
			o := b.Services[s].Options[option]
			value, bounds := b.rate(s, o)
			value[overload], value[failures] = b.excess(o), 0
			outcome.Value, outcome.Bounds[s] = outcome.Value.plus(value), bounds
			b.put(s, option)
		}
	}
	for s, failed := range b.Failures(outcome.Bounds) {
		outcome.Value[failures] += failed.count()
		if a[s] != unplaced {
			b.lift(s)
		}
	}
	return outcome
}

// Failures returns the cases in which each service fails, given those of each bound.
func (p *Problem) Failures(bounds [][]Cases) []Cases {
	failed := make([]Cases, len(bounds))
	for s := range bounds {
		p.blame(failed, s, bounds[s])
	}
	return failed
}

// blame adds the failures of a service's bounds to it, and to the services to which they are carried.
func (p *Problem) blame(failed []Cases, s int, bounds []Cases) {
	for i, cases := range bounds {
		if cases == (Cases{}) {
			continue
		}
		failed[s] = failed[s].Or(cases)
		for _, upstream := range p.Services[s].Bounds[i].CarriedTo {
			failed[upstream] = failed[upstream].Or(cases)
		}
	}
}

// Short reports whether an assignment takes more of a host's resource than there is.
func (p *Problem) Short(a Assignment, host, resource int) bool {
	load := 0.0
	for s, option := range a {
		if o := p.Services[s].Options[option]; o.Host == host {
			load += o.Shares[resource]
		}
	}
	return load > whole
}

// settings has the number of each service's combination of settings, or unplaced while that is open.
type settings []int

func (fixed settings) allow(service *Service, o *Option) bool {
	for i, read := range service.Reads {
		if fixed[read] != unplaced && fixed[read] != o.Settings[i] {
			return false
		}
	}
	return true
}

func (fixed settings) fix(service *Service, o *Option) {
	for i, read := range service.Reads {
		fixed[read] = o.Settings[i]
	}
}

// Package assign searches for the hosts and settings under which most SLOs hold.
package assign

import (
	"math"
	"slices"
)

// MaxObjectives is how many objectives can break ties.
const MaxObjectives = 4

// Problem is a pipeline with everything estimated. Hosts, services and resources are numbers.
type Problem struct {
	Resources int
	// Delays has the delay from each host to each.
	Delays [][]float64
	// Services has each service after its inputs.
	Services []*Service
}

// Service is one stage.
type Service struct {
	Inputs []int
	// Reads lists the services whose settings matter to it, itself included.
	Reads  []int
	Bounds []Bound
	// Hurried lists the objectives to which its mean latency adds.
	Hurried []int
	// Options has each of its hosts with each combination of the settings that it reads.
	Options []*Option
}

// Option is one way to run a service.
type Option struct {
	Host int
	// Settings has, for each service that is read, the number of its combination of settings.
	Settings []int
	// Shares has the Share of each resource that it takes.
	Shares []float64
	Costs  [MaxObjectives]float64
	// Time is what it adds to the latency.
	Time Draws
	// Variables is what bounds can be about.
	Variables []Draws
	// Limits has the limit of each bound.
	Limits []float64
}

// Latency is the Variable of a bound on the time since the pipeline's start, by the slowest way.
// Such a bound is from above.
const Latency = -1

// Bound is an SLO that holds or fails.
type Bound struct {
	// Origin is the service that has the Variable: the bound's own, or one upstream.
	Origin, Variable int
	// Hops are the pairs of services between which the variable gains the delay, and Rest is what else it gains.
	Hops [][2]int
	Rest float64
	// Above says that the variable must be above the limit, and Strict that it may not equal it.
	Above, Strict bool
	// CarriedTo lists the services upstream that fail whenever it does.
	CarriedTo []int
}

// Holds compares a value with a limit.
func (b *Bound) Holds(value, limit float64) bool {
	if value == limit {
		return !b.Strict
	}
	return value > limit == b.Above
}

// whole is the Share that fills a host. Shares are whole numbers, so that their sums are exact.
const whole = 1e9

// Share is the part of a capacity, which may be infinite, that an amount takes.
func Share(amount, capacity float64) float64 {
	if amount <= 0 {
		return 0
	}
	return math.Floor(min(amount/capacity, 1000) * whole)
}

// Value ranks assignments, the lowest being the best: by how much they overload hosts, then by the
// draws in which services fail, and then by each objective.
type Value [2 + MaxObjectives]float64

const (
	overload = iota
	failures
	firstCost
)

var worst = Value{overload: math.Inf(1)}

// Fits reports whether no host is overloaded.
func (v Value) Fits() bool { return v[overload] == 0 }

// Shortfall is what the services' fulfilments lack of 1, added up.
func (v Value) Shortfall() float64 { return v[failures] / DrawCount }

// Cost is the total of an objective.
func (v Value) Cost(objective int) float64 { return v[firstCost+objective] }

// Compare is negative if v is the better one.
func (v Value) Compare(w Value) int {
	for i := range v {
		if v[i] < w[i] {
			return -1
		} else if v[i] > w[i] {
			return 1
		}
	}
	return 0
}

func (v Value) less(w Value) bool { return v.Compare(w) < 0 }

func higher(v, w Value) Value {
	if v.less(w) {
		return w
	}
	return v
}

func (v Value) plus(w Value) Value {
	for i := range v {
		v[i] += w[i]
	}
	return v
}

func (v Value) minus(w Value) Value {
	for i := range v {
		v[i] -= w[i]
	}
	return v
}

// grain rounds a cost so that sums are exact in any order, and equal totals tie.
func grain(cost float64) float64 { return math.Round(cost*(1<<24)) / (1 << 24) }

// Assignment has the number of each service's option.
type Assignment []int

// unplaced stands for the option of a service that has none yet.
const unplaced = -1

// Moved returns an assignment with a service on another host at the same settings, if it may run there.
func (p *Problem) Moved(a Assignment, service, host int) (Assignment, bool) {
	options := p.Services[service].Options
	moved := slices.Clone(a)
	moved[service] = slices.IndexFunc(options, func(o *Option) bool {
		return o.Host == host && slices.Equal(o.Settings, options[a[service]].Settings)
	})
	return moved, moved[service] >= 0
}

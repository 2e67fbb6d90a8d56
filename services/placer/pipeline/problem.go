package pipeline

import (
	"context"
	"math"
	"slices"

	"github.com/tutti-mesh/tutti/services/placer/assign"
)

// maxOptions bounds the hosts × combinations of settings of all services.
const maxOptions = 50_000

// problem lists every way to run each service.
func (m *Model) problem(ctx context.Context) (*assign.Problem, error) {
	p, left := m.outline(), maxOptions
	for _, s := range m.stages {
		var lists [][]int
		for _, read := range s.reads {
			lists = append(lists, make([]int, len(read.combinations)))
			for i := range read.combinations {
				lists[len(lists)-1][i] = i
			}
		}
		combinations, ok := combine(lists, left/len(s.hosts))
		if left -= len(combinations) * len(s.hosts); !ok {
			return nil, s.mistake("with it, the services have more than the limit of %d combinations of a host and settings", maxOptions)
		}
		for _, settings := range combinations {
			for _, host := range s.hosts {
				o, err := m.option(s, host, settings, expected)
				if err != nil {
					return nil, err
				}
				p.Services[s.number].Options = append(p.Services[s.number].Options, o)
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
		}
	}
	return p, nil
}

// outline is the problem with no options yet.
func (m *Model) outline() *assign.Problem {
	p := &assign.Problem{Resources: len(m.resources), Delays: m.delays}
	for _, s := range m.stages {
		service := &assign.Service{Inputs: numbers(s.inputs), Reads: numbers(s.reads)}
		for i, b := range s.bounds {
			compiled, v := b.comparison(), b.variable
			compiled.Origin, compiled.CarriedTo = s.number, numbers(b.carriedTo)
			switch v.kind {
			case theLatency:
				compiled.Variable = assign.Latency
			case aSetting:
				compiled.Variable = len(s.drawn) + i
			case aQuantity:
				compiled.Origin, compiled.Variable = v.owner.number, slices.Index(v.owner.drawn, v.quantity)
				compiled.Hops, compiled.Rest = v.hops, v.rest
			}
			service.Bounds = append(service.Bounds, compiled)
		}
		for _, a := range s.aims {
			if a.variable.kind == theLatency {
				service.Hurried = append(service.Hurried, a.objective)
			}
		}
		p.Services = append(p.Services, service)
	}
	return p
}

func numbers(stages []*stage) []int {
	numbers := make([]int, len(stages))
	for i, s := range stages {
		numbers[i] = s.number
	}
	return numbers
}

func (s *stage) choice(settings []int) choice {
	c := choice{}
	for i, read := range s.reads {
		c[read] = settings[i]
	}
	return c
}

// option has as its variables the drawn quantities, and then one for each bound, which those on settings use.
func (m *Model) option(s *stage, host int, settings []int, view outlook) (*assign.Option, error) {
	c := s.choice(settings)
	p, err := m.profile(s, m.hosts[host].GetDevice(), c)
	if err != nil {
		return nil, err
	}
	o := &assign.Option{Host: host, Settings: settings, Shares: make([]float64, len(m.resources))}
	m.profiled[o] = p
	for _, f := range s.GetFootprints() {
		capacity, limited := m.hosts[host].GetCapacity()[f.GetResource()]
		if !limited {
			capacity = math.Inf(1)
		}
		o.Shares[slices.Index(m.resources, f.GetResource())] = assign.Share(p[quantityOf(f)].mean, capacity)
	}
	if s.GetTime() != "" {
		o.Time = p[quantity{column: s.GetTime()}].drawsAt(view)
	}
	for _, q := range s.drawn {
		o.Variables = append(o.Variables, p[q].drawsAt(view))
	}
	for _, b := range s.bounds {
		var setting assign.Draws
		if b.variable.kind == aSetting {
			setting = assign.Constant(c.number(b.variable))
		}
		limit, err := b.limitAt(c)
		if err != nil {
			return nil, err
		}
		o.Variables, o.Limits = append(o.Variables, setting), append(o.Limits, limit)
	}
	for _, a := range s.aims {
		switch a.variable.kind {
		case aSetting:
			o.Costs[a.objective] += sign(a.Slo) * c.number(a.variable)
		case aQuantity:
			o.Costs[a.objective] += sign(a.Slo) * p[a.variable.quantity].mean
		}
	}
	return o, nil
}

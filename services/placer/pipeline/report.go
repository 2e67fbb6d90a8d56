package pipeline

import (
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/placer/assign"
)

// reporter describes assignments. Every option has been built once, so building one again can't fail.
type reporter struct {
	*Model
	problem  *assign.Problem
	evaluate func(assign.Assignment) assign.Outcome
}

func (r *reporter) chosen(a assign.Assignment, s *stage) *assign.Option {
	return r.problem.Services[s.number].Options[a[s.number]]
}

func (r *reporter) hostName(a assign.Assignment, s *stage) string {
	return r.hosts[r.chosen(a, s).Host].GetName()
}

func (r *reporter) reading(a assign.Assignment, s *stage, q quantity) *reading {
	return r.profiled[r.chosen(a, s)][q]
}

// extrapolated reports whether a bound rests on a quantity that is.
func (r *reporter) extrapolated(a assign.Assignment, b *bound) bool {
	switch v := b.variable; v.kind {
	case theLatency:
		return slices.ContainsFunc(append([]*stage{v.owner}, v.owner.upstream...), func(s *stage) bool {
			return s.GetTime() != "" && r.reading(a, s, quantity{column: s.GetTime()}).extrapolated
		})
	case aQuantity:
		return r.reading(a, v.owner, v.quantity).extrapolated
	}
	return false
}

// doubtful says for each service whether its fulfilment is extrapolated.
func (r *reporter) doubtful(a assign.Assignment) []bool {
	doubtful := make([]bool, len(a))
	for _, s := range r.stages {
		for _, b := range s.bounds {
			if r.extrapolated(a, b) {
				for _, affected := range append(numbers(b.carriedTo), s.number) {
					doubtful[affected] = true
				}
			}
		}
	}
	return doubtful
}

func (r *reporter) totals(value assign.Value) (totals []*tuttiv1.ObjectiveTotal) {
	for i, objective := range r.objectives {
		totals = append(totals, &tuttiv1.ObjectiveTotal{Name: objective.GetName(), Total: sign(objective) * value.Cost(i)})
	}
	return totals
}

func (r *reporter) candidates(ranked []assign.Ranked) []*tuttiv1.PlacementCandidate {
	candidates := make([]*tuttiv1.PlacementCandidate, len(ranked))
	for i := range ranked {
		candidates[i] = r.candidate(ranked[i])
	}
	return candidates
}

func (r *reporter) candidate(ranked assign.Ranked) *tuttiv1.PlacementCandidate {
	a := ranked.Assignment
	c := &tuttiv1.PlacementCandidate{
		Hosts: map[string]string{}, Fulfilment: map[string]float64{}, Objectives: r.totals(ranked.Value), Fits: ranked.Value.Fits(),
	}
	failed, doubtful := r.problem.Failures(r.evaluate(a).Bounds), r.doubtful(a)
	for i, s := range r.stages {
		c.Hosts[s.GetName()], c.Fulfilment[s.GetName()] = r.hostName(a, s), failed[i].Fulfilment()
		if doubtful[i] {
			c.Extrapolated = append(c.Extrapolated, s.GetName())
		}
	}
	return c
}

// forecast has the cases in which each bound of each service fails: as expected, and at the ends of the range.
type forecast struct {
	assign.Outcome
	worst, best [][]assign.Cases
}

func (r *reporter) forecast(a assign.Assignment) forecast {
	under := func(view outlook) [][]assign.Cases {
		p := r.outline()
		for _, s := range r.stages {
			o, _ := r.option(s, r.chosen(a, s).Host, r.chosen(a, s).Settings, view)
			p.Services[s.number].Options = []*assign.Option{o}
		}
		return p.Evaluate(make(assign.Assignment, len(a))).Bounds
	}
	f := forecast{r.evaluate(a), under(smallest), under(largest)}
	for s := range a {
		for i, one := range f.worst[s] {
			f.worst[s][i], f.best[s][i] = one.Or(f.best[s][i]), one.And(f.best[s][i])
		}
	}
	return f
}

func chance(extrapolated bool, failed, worst, best assign.Cases) *tuttiv1.Estimate {
	value := failed.Fulfilment()
	return &tuttiv1.Estimate{Value: value, Extrapolated: extrapolated, Low: min(value, worst.Fulfilment()), High: max(value, best.Fulfilment())}
}

func (r *reporter) boundChance(f forecast, s *stage, i int) *tuttiv1.Estimate {
	return chance(r.extrapolated(f.Assignment, s.bounds[i]), f.Bounds[s.number][i], f.worst[s.number][i], f.best[s.number][i])
}

func (r *reporter) placement(a assign.Assignment) *tuttiv1.Placement {
	f, doubtful := r.forecast(a), r.doubtful(a)
	failed, worst, best := r.problem.Failures(f.Bounds), r.problem.Failures(f.worst), r.problem.Failures(f.best)
	placement := &tuttiv1.Placement{Objectives: r.totals(f.Value), Fits: f.Value.Fits()}
	for n, s := range r.stages {
		o := r.chosen(a, s)
		placed := &tuttiv1.PlacedService{
			Name: s.GetName(), Host: r.hostName(a, s), Fulfilment: chance(doubtful[n], failed[n], worst[n], best[n]),
			Settings: map[string]string{}, Footprint: map[string]*tuttiv1.Estimate{},
		}
		for i, value := range s.combinations[s.choice(o.Settings)[s]] {
			placed.Settings[s.GetSettings()[i].GetName()] = value
		}
		for _, footprint := range s.GetFootprints() {
			use := r.reading(a, s, quantityOf(footprint))
			placed.Footprint[footprint.GetResource()] = &tuttiv1.Estimate{
				Value: use.mean, Extrapolated: use.extrapolated, Low: use.meanAt(smallest), High: use.meanAt(largest),
			}
		}
		for i, b := range s.bounds {
			slo := &tuttiv1.SloForecast{Slo: b.Slo, Limit: o.Limits[i], Fulfilment: r.boundChance(f, s, i)}
			if slo.GetFulfilment().GetValue() < 1 {
				slo.Shares = r.shares(a, s, b)
				slo.Remedy = r.remedy(f.Outcome, s, i)
			}
			placed.Slos = append(placed.Slos, slo)
			for _, upstream := range b.carriedTo {
				to := placement.Services[upstream.number]
				to.Carried = append(to.Carried, s.GetName()+"."+b.GetName())
			}
		}
		placement.Services = append(placement.Services, placed)
	}
	placement.Loads = r.loads(a, placement.Services)
	return placement
}

func (r *reporter) loads(a assign.Assignment, services []*tuttiv1.PlacedService) (loads []*tuttiv1.HostLoad) {
	for h, host := range r.hosts {
		here := slices.DeleteFunc(slices.Clone(services), func(s *tuttiv1.PlacedService) bool { return s.GetHost() != host.GetName() })
		if len(here) == 0 {
			continue
		}
		for i, resource := range r.resources {
			used := &tuttiv1.Estimate{}
			for _, s := range here {
				use := s.GetFootprint()[resource]
				used.Value, used.Low, used.High = used.Value+use.GetValue(), used.Low+use.GetLow(), used.High+use.GetHigh()
				used.Extrapolated = used.Extrapolated || use.GetExtrapolated()
			}
			load := &tuttiv1.HostLoad{Host: host.GetName(), Resource: resource, Used: used, Short: r.problem.Short(a, h, i)}
			if capacity, ok := host.GetCapacity()[resource]; ok {
				load.Capacity = &capacity
			}
			loads = append(loads, load)
		}
	}
	return loads
}

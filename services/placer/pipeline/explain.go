package pipeline

import (
	"cmp"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/placer/assign"
)

// shares says what a bound's variable is made of, the largest part first.
func (r *reporter) shares(a assign.Assignment, s *stage, b *bound) (shares []*tuttiv1.SloShare) {
	switch v := b.variable; v.kind {
	case theLatency:
		shares = r.slowestWays(a)[s.number]
	case aSetting:
		shares = append(shares, &tuttiv1.SloShare{
			Service: v.owner.GetName(), Variable: v.owner.GetSettings()[v.setting].GetName(), Host: r.hostName(a, v.owner),
			Mean: s.choice(r.chosen(a, s).Settings).number(v),
		})
	case aQuantity:
		shares = append(shares, r.amount(a, v.owner, v.quantity))
		for _, hop := range v.hops {
			shares = append(shares, r.delay(a, r.stages[hop[0]], r.stages[hop[1]]))
		}
	}
	slices.SortStableFunc(shares, func(a, b *tuttiv1.SloShare) int { return cmp.Compare(b.GetMean(), a.GetMean()) })
	return shares
}

func (r *reporter) amount(a assign.Assignment, s *stage, q quantity) *tuttiv1.SloShare {
	return &tuttiv1.SloShare{Service: s.GetName(), Variable: q.name(), Host: r.hostName(a, s), Mean: r.reading(a, s, q).mean}
}

func (r *reporter) delay(a assign.Assignment, from, to *stage) *tuttiv1.SloShare {
	return &tuttiv1.SloShare{
		Service: to.GetName(), FromHost: r.hostName(a, from), Host: r.hostName(a, to),
		Mean: r.delays[r.chosen(a, from).Host][r.chosen(a, to).Host],
	}
}

// slowestWays has, for each service, the times and delays on the way to it that is slowest on average.
func (r *reporter) slowestWays(a assign.Assignment) [][]*tuttiv1.SloShare {
	ways, totals := make([][]*tuttiv1.SloShare, len(a)), make([]float64, len(a))
	for n, s := range r.stages {
		for i, input := range s.inputs {
			hop := r.delay(a, input, s)
			if total := totals[input.number] + hop.GetMean(); i == 0 || total > totals[n] {
				ways[n], totals[n] = append(slices.Clone(ways[input.number]), hop), total
			}
		}
		if s.GetTime() != "" {
			own := r.amount(a, s, quantity{column: s.GetTime()})
			ways[n], totals[n] = append(ways[n], own), totals[n]+own.GetMean()
		}
	}
	return ways
}

// leastRemedy is the least gain in fulfilment that is worth a mention.
const leastRemedy = 0.01

// remedy finds the move of one service that helps a bound most. Among equals, it takes the best in all.
func (r *reporter) remedy(now assign.Outcome, s *stage, i int) *tuttiv1.SloRemedy {
	var (
		best  = now
		moved *stage
	)
	fulfilment := func(o assign.Outcome) float64 { return o.Bounds[s.number][i].Fulfilment() }
	for _, mover := range append([]*stage{s}, s.bounds[i].carriedTo...) {
		for _, host := range mover.hosts {
			a, _ := r.problem.Moved(now.Assignment, mover.number, host)
			o := r.evaluate(a)
			if cmp.Or(cmp.Compare(fulfilment(best), fulfilment(o)), o.Value.Compare(best.Value)) < 0 {
				best, moved = o, mover
			}
		}
	}
	if fulfilment(best) < fulfilment(now)+leastRemedy {
		return nil
	}
	return &tuttiv1.SloRemedy{
		Service: moved.GetName(), Host: r.hostName(best.Assignment, moved), Fits: best.Value.Fits(),
		Fulfilment: r.boundChance(r.forecast(best.Assignment), s, i),
	}
}

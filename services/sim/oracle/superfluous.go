package oracle

import (
	"fmt"
	"math/rand/v2"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// CheckNothingSuperfluous fails if some behaviors of a safe plan could simply be left out: each of so many
// random executions is safe without them too, and still meets the goals without leaving anything stopped.
func (p *PlanChecker) CheckNothingSuperfluous(plan *tuttiv1.Plan, executions uint64) error {
	steps, o, err := p.read(plan)
	if err != nil {
		return err
	}
	var samples [][]event
	for seed := range executions {
		samples = append(samples, o.shuffle(rand.New(rand.NewPCG(seed, 0))))
	}
	for _, site := range plan.GetSites() {
		for _, part := range site.GetComponents() {
			for from := range part.GetSteps() {
				for to := from + 1; to <= len(part.GetSteps()); to++ {
					if !slices.ContainsFunc(samples, func(events []event) bool { return !p.worksWithout(part, from, to, steps, events) }) {
						return fmt.Errorf("%s could do without %v", part.GetComponent(), part.GetSteps()[from:to])
					}
				}
			}
		}
	}
	return nil
}

func (p *PlanChecker) worksWithout(part *tuttiv1.ComponentPlan, from, to int, steps [][]step, events []event) bool {
	c, _ := p.components.named(part.GetComponent())
	left, err := p.stepsOf(c, &tuttiv1.ComponentPlan{Steps: slices.Concat(part.GetSteps()[:from], part.GetSteps()[to:])})
	if err != nil {
		return false
	}
	m := newMonitor(p.components)
	for _, e := range events {
		own := steps[e.component.index]
		switch {
		case e.component != c:
		case e.step >= to:
			own, e.step = left, e.step-(to-from)
		case e.step >= from:
			continue
		}
		if m.take(e, own[e.step]) != nil {
			return false
		}
	}
	stops := p.request.sideEffects(c, m.states[c.index]).Stopped > 0
	return !stops && p.components.whole(m.views) && !slices.ContainsFunc(p.request.goals, func(g goal) bool { return m.Check(g.spec) != nil })
}

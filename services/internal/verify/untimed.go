package verify

import (
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

func limitsTime(p *tuttiv1.Property) bool { return p.GetMaxTime() != nil || p.GetMaxOutage() != nil }

// untimed lists the actions that have no `takes`.
func (p *plan) untimed() (all []*tuttiv1.Untimed) {
	for _, c := range p.named {
		for _, e := range c.GetEvents() {
			if e.GetBasis() != tuttiv1.TimeBasis_TIME_BASIS_UNSPECIFIED {
				start := model.EventID{Component: c.GetComponent(), Step: int(e.GetStep()), Kind: model.Start, Name: e.GetName()}
				all = append(all, &tuttiv1.Untimed{Action: &tuttiv1.TraceStep{Event: start.Proto(), Behavior: c.GetBehaviors()[e.GetStep()]}, Basis: e.GetBasis()})
			}
		}
	}
	return all
}

// allowForIgnorance makes a broken limit undecided if it is broken only by actions of whose time nothing tells.
func (p *plan) allowForIgnorance(broken *tuttiv1.Judgement, b *budget) *tuttiv1.Judgement {
	unknown := slices.DeleteFunc(p.untimed(), func(u *tuttiv1.Untimed) bool { return u.GetBasis() != model.ByNothing })
	if len(unknown) == 0 {
		return broken
	}
	hopeful := *p
	hopeful.timing = newTiming(p.order, true)
	if j := hopeful.judgeLimit(broken.GetProperty(), b); j.GetFinding() == Broken {
		return j
	}
	culprit := unknown[max(0, slices.IndexFunc(unknown, func(u *tuttiv1.Untimed) bool {
		return slices.ContainsFunc(broken.GetTrace().GetSlow(), func(s *tuttiv1.TraceStep) bool {
			return model.EventOf(s.GetEvent()) == model.EventOf(u.GetAction().GetEvent())
		})
	}))].GetAction()
	return &tuttiv1.Judgement{
		Question: Property, Property: broken.GetProperty(), Finding: Undecided,
		Reason: culprit.GetEvent().GetComponent() + " has no `takes`, no `timeout` and no past run for " + culprit.GetBehavior() + "." + culprit.GetEvent().GetName(),
	}
}

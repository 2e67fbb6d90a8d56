package pipeline

import (
	"fmt"
	"math"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/placer/assign"
)

// bound is an SLO that holds or fails.
type bound struct {
	*tuttiv1.Slo
	variable variable
	limit    formula
	// settings lists those that it mentions.
	settings []variable
	// carriedTo lists the services upstream on whose variables it depends.
	carriedTo []*stage
}

// aim is an SLO that breaks ties.
type aim struct {
	*tuttiv1.Slo
	variable  variable
	objective int
}

func sign(objective *tuttiv1.Slo) float64 {
	if objective.GetKind() == tuttiv1.SloKind_SLO_KIND_MAXIMIZE {
		return -1
	}
	return 1
}

func (b *bound) above() bool {
	return b.GetKind() == tuttiv1.SloKind_SLO_KIND_ABOVE || b.GetKind() == tuttiv1.SloKind_SLO_KIND_AT_LEAST
}

func (b *bound) strict() bool {
	return b.GetKind() == tuttiv1.SloKind_SLO_KIND_ABOVE || b.GetKind() == tuttiv1.SloKind_SLO_KIND_BELOW
}

func (m *Model) readSLOs(s *stage) error {
	for _, slo := range s.GetSlos() {
		v, ok := s.resolve(slo.GetVariable())
		var err error
		switch kind := slo.GetKind(); {
		case !ok:
			err = fmt.Errorf("there is no variable %q%s", slo.GetVariable(), choices(s.variableNames()))
		case v.kind == aSetting && !isNumeric(v.owner.GetSettings()[v.setting]):
			err = fmt.Errorf("the setting %s is not a number", slo.GetVariable())
		case kind == tuttiv1.SloKind_SLO_KIND_MINIMIZE || kind == tuttiv1.SloKind_SLO_KIND_MAXIMIZE:
			err = m.addAim(s, &aim{Slo: slo, variable: v})
		default:
			err = s.addBound(&bound{Slo: slo, variable: v})
		}
		if err != nil {
			return mistake(slo.GetSource(), "SLO %s of service %s: %v", slo.GetName(), s.GetName(), err)
		}
	}
	return nil
}

func (m *Model) addAim(s *stage, a *aim) error {
	a.objective = slices.IndexFunc(m.objectives, func(o *tuttiv1.Slo) bool { return o.GetName() == a.GetName() })
	if a.objective < 0 {
		a.objective, m.objectives = len(m.objectives), append(m.objectives, a.Slo)
	}
	switch v := a.variable; {
	case a.objective >= assign.MaxObjectives:
		return fmt.Errorf("objectives may have at most %d different names", assign.MaxObjectives)
	case m.objectives[a.objective].GetKind() != a.GetKind():
		return fmt.Errorf("another objective of that name goes the other way")
	case v.kind == theLatency && sign(a.Slo) < 0:
		return fmt.Errorf("the latency can only be minimized")
	case v.kind == aQuantity && v.owner != s:
		return fmt.Errorf("%s is linked to %s of %s, so state the objective there", a.GetVariable(), v.quantity.name(), v.owner.GetName())
	}
	s.aims = append(s.aims, a)
	return nil
}

// addBound also carries the bound upstream.
func (s *stage) addBound(b *bound) (err error) {
	if b.limit, b.settings, err = s.parseFormula(b.GetLimit()); err != nil {
		return err
	}
	switch v := b.variable; v.kind {
	case theLatency:
		if b.above() {
			return fmt.Errorf("the latency can only be bounded from above")
		}
		b.carriedTo = slices.DeleteFunc(slices.Clone(s.upstream), func(u *stage) bool { return u.GetTime() == "" })
	case aSetting:
		b.settings = append(b.settings, v)
	case aQuantity:
		v.owner.drawn, b.carriedTo = include(v.owner.drawn, v.quantity), []*stage{v.owner}
	}
	for _, setting := range b.settings {
		b.carriedTo = include(b.carriedTo, setting.owner)
	}
	b.carriedTo = slices.DeleteFunc(b.carriedTo, func(u *stage) bool { return u == s })
	s.bounds = append(s.bounds, b)
	return nil
}

func (b *bound) limitAt(c choice) (float64, error) {
	limit := b.limit(c)
	if math.IsNaN(limit) || math.IsInf(limit, 0) {
		return 0, mistake(b.GetSource(), "the limit of SLO %s is %v at some settings", b.GetName(), limit)
	}
	return limit, nil
}

func (b *bound) comparison() assign.Bound { return assign.Bound{Above: b.above(), Strict: b.strict()} }

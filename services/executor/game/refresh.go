package game

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Refresh gives the actions the commands, limits and probes that are declared now, and has them look
// at the params and hosts, so that a mended one can be retried. The life cycles stay as they were, since
// the plan is safe only for those. What is no longer declared, or has become another kind of gate or
// none, stays as it was.
func (g *Game) Refresh(declared *tuttiv1.Assembly) {
	for _, now := range declared.GetComponents() {
		if c := g.components[now.GetName()]; c != nil {
			c.declared = now
		}
	}
	types := g.declaredTypes(declared)
	for _, c := range g.components {
		c.declaredType = cmp.Or(named(types, c.def.GetType()), c.declaredType)
		for _, t := range c.tasks {
			t.Transition = mend(t.Transition, named(named(c.declaredType.GetBehaviors(), t.Behavior).GetTransitions(), t.Start.Name))
			// Its check has these too.
			c.equip(&t.Action, t.inForce)
		}
	}
}

// mend returns a copy, since a job that is under way still reads the old one.
func mend(planned, now *tuttiv1.Transition) *tuttiv1.Transition {
	if now == nil || model.KindOf(now.GetGate()) != model.KindOf(planned.GetGate()) {
		return planned
	}
	t := proto.CloneOf(planned)
	t.Action, t.Check, t.Idempotent = now.GetAction(), now.GetCheck(), now.GetIdempotent()
	t.Timeout, t.Retries, t.Backoff, t.Gate = now.GetTimeout(), now.GetRetries(), now.GetBackoff(), now.GetGate()
	t.Grace = now.GetGrace()
	return t
}

// mended is what the component is to have from an action on, or nil where that stays as it is. It takes
// only what this change brings into effect: any other edit needs a plan of its own, which runs its behavior.
func (c *component) mended(next *task) *tuttiv1.Setup {
	if c.restored {
		return nil
	}
	brings := func(kind tuttiv1.EditKind, name string) bool {
		return c.fresh || slices.ContainsFunc(c.edits, func(e *tuttiv1.Edit) bool { return e.GetKind() == kind && e.GetName() == name })
	}
	var taken []*tuttiv1.Edit
	declared := &tuttiv1.Setup{Host: c.declared.GetHost()}
	for _, s := range c.declared.GetParams() {
		planned := model.SettingOf(c.after, s.GetName())
		// A secret may have got other content for a person's retry, so its fingerprint is taken anew.
		differs := !proto.Equal(planned.GetValue(), s.GetValue()) || next.retry && len(planned.GetFingerprint()) > 0
		if differs && brings(model.Param, s.GetName()) {
			taken = append(taken, &tuttiv1.Edit{Kind: model.Param, Name: s.GetName()})
			declared.Params = append(declared.Params, &tuttiv1.Setting{Name: s.GetName(), Value: s.GetValue(), Boolean: s.GetBoolean(), Source: s.GetSource()})
		}
	}
	// Once there is something on the planned host, only another plan takes it away from there.
	arrived := slices.ContainsFunc(c.tasks, func(t *task) bool {
		return t.Transition.GetAction() != nil && (t.succeeded || t.end.happened) && model.SameMachine(t.Host, c.after.GetHost())
	})
	if !model.SameMachine(c.after.GetHost(), declared.GetHost()) && brings(model.Host, "") && !arrived {
		taken = append(taken, &tuttiv1.Edit{Kind: model.Host})
	}
	if len(taken) == 0 {
		return nil
	}
	return model.Edited(&tuttiv1.Setup{Params: c.after.GetParams(), Host: c.after.GetHost()}, declared, taken)
}

// equip gives an action, or a probe, the version, the params and the host that are in force for it.
func (c *component) equip(a *Action, inForce model.InForce) {
	setup := inForce.Setup(c.before, c.after)
	a.Version, a.Params, a.Host, a.Former = inForce.Version, setup.GetParams(), setup.GetHost(), nil
	a.Directory, a.Declared = c.declaredType.GetDirectory(), c.declared.GetParams()
	if applied := model.Applied(c.declared).GetHost(); model.SameMachine(a.Host, applied) {
		a.Host = applied
	} else if model.SameMachine(a.Host, c.declared.GetHost()) {
		a.Host = c.declared.GetHost()
	}
	for _, former := range c.before.GetParams() {
		if !proto.Equal(former.GetValue(), model.SettingOf(c.after, former.GetName()).GetValue()) {
			a.Former = append(a.Former, former)
		}
	}
}

func named[T interface{ GetName() string }](items []T, name string) (none T) {
	for _, item := range items {
		if item.GetName() == name {
			return item
		}
	}
	return none
}

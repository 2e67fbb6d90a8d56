package program

import (
	"fmt"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// shown leaves out the waits, whose passing changes nothing.
func shown(execution []*node) []*node {
	return slices.DeleteFunc(slices.Clone(execution), func(n *node) bool { return n.instruction != nil && n.waits })
}

func (n *node) traceStep() *tuttiv1.TraceStep {
	if n.event != nil {
		return &tuttiv1.TraceStep{Event: n.eventID().Proto(), Behavior: n.step.behavior()}
	}
	return &tuttiv1.TraceStep{Site: n.thread.site.Name, Instruction: n.String()}
}

// stall is a node that is next in its sequence, and never happens.
type stall struct {
	*node
	// awaits is what it has to have first, in words. That is the node lacks, unless nothing can give it.
	awaits string
	lacks  *node
}

// deadlock describes an execution after which nothing can happen, and says in a clause who waits for whom.
func (p *Program) deadlock(execution []*node) (trace *tuttiv1.Trace, reason string) {
	m, trace := p.start(), &tuttiv1.Trace{}
	for _, n := range execution {
		m.fire(n)
	}
	for _, n := range shown(execution) {
		trace.Steps = append(trace.Steps, n.traceStep())
	}
	stalls, byNode := m.stalls(), map[*node]*stall{}
	for _, s := range stalls {
		byNode[s.node] = s
	}
	var chain []*stall
	s := stalls[0]
	for ; s != nil && !slices.Contains(chain, s); s = m.cause(s, byNode) {
		chain = append(chain, s)
	}
	if s == nil {
		chain = chain[len(chain)-1:]
		reason = chain[0].who() + " waits for " + chain[0].awaits
	} else {
		chain = chain[slices.Index(chain, s):]
		reason = circle(chain)
	}
	for _, s := range append(chain, slices.DeleteFunc(stalls, func(s *stall) bool { return slices.Contains(chain, s) })...) {
		step := s.traceStep()
		if s.instruction != nil && s.thread.subject != nil {
			step.Instruction = model.ShortName(s.who()) + ": " + step.GetInstruction()
		}
		trace.Stalls = append(trace.Stalls, &tuttiv1.Stall{Step: step, WaitsFor: s.awaits})
	}
	return trace, reason
}

func circle(chain []*stall) string {
	var names []string
	for _, s := range chain {
		names = append(names, s.who())
	}
	if names = slices.Compact(append(names, names[0])); len(names) == 1 {
		return names[0] + " waits for itself"
	}
	return names[0] + " waits for " + strings.Join(names[1:], ", which waits for ")
}

func (s *stall) who() string {
	switch {
	case s.event != nil:
		return s.step.component.Name
	case s.thread.subject != nil:
		return s.thread.subject.Name
	}
	return "the program of site " + s.thread.site.Name
}

func (m *marking) stalls() (stalls []*stall) {
	for _, n := range m.nodes {
		switch {
		case m.done(n):
		case m.ready(n):
			awaits, lacks := m.objection(m.obstacle(n))
			stalls = append(stalls, &stall{n, awaits, lacks})
		case n.instruction != nil && (n.previous == nil || m.done(n.previous)):
			lacks := n.after[slices.IndexFunc(n.after, m.pending)]
			stalls = append(stalls, &stall{n, lacks.awaited(), lacks})
		}
	}
	return stalls
}

// cause returns the stall that keeps what another lacks from happening, if there is one.
func (m *marking) cause(s *stall, stalls map[*node]*stall) *stall {
	for n := s.lacks; n != nil; {
		if stalls[n] != nil {
			return stalls[n]
		}
		if n.instruction != nil {
			n = n.previous
		} else {
			n = n.after[slices.IndexFunc(n.after, m.pending)]
		}
	}
	return nil
}

// awaited words a node as something to wait for.
func (n *node) awaited() string {
	switch {
	case n.event == nil:
		return fmt.Sprintf("%s at site %s", n.Call, n.thread.site.Name)
	case n == n.step.last():
		return n.step.component.Name + " to finish " + n.step.behavior()
	}
	return fmt.Sprintf("%s to %s %s, in %s", n.step.component.Name, model.KindName(n.event.Kind), n.event.Name, n.step.behavior())
}

// objection words why a need holds a node back, with the next node that could change that.
func (m *marking) objection(r *role) (awaits string, lacks *node) {
	user, refusing, before := r.need.user, m.refusing(r), len(m.trail)
	next := func(fits func(*role) bool) *node {
		if i := slices.IndexFunc(r.need.roles, func(other *role) bool { return other != r && m.pending(other.node) && fits(other) }); i >= 0 {
			return r.need.roles[i].node
		}
		return nil
	}
	m.fire(r.node)
	w, serving := m.wiring(r.need), m.serving(r.need, refusing)
	absent := slices.DeleteFunc(slices.Clone(w.providers), func(p *port) bool { return slices.Contains(serving, p) })
	wants := make([]string, len(absent))
	for i, p := range absent {
		wants[i] = m.shortcoming(p, user, refusing)
	}
	intruder, mismatch := m.intruder(r.need), ""
	if intruder != nil && (len(serving) >= w.least || m.excused(r.need)) {
		mismatch = fmt.Sprintf("it doesn't accept %s at %s while it is at %s", intruder.ref, m.versionText(intruder), m.versionText(user))
	}
	m.rewind(before)

	switch {
	case mismatch != "" && !r.ofUser() && !r.rewires:
		awaits = fmt.Sprintf("%s to let go or change version, since %s", user.ref, mismatch)
		lacks = next(func(other *role) bool { return other.frees })
	case mismatch != "":
		awaits = fmt.Sprintf("a provider of %s to go down or change version, since %s", user.ref, mismatch)
		lacks = next(func(other *role) bool { return !r.precedes(other) && slices.Contains(other.providers, intruder) })
	case r.withdraws && !r.asks || r.rewires && r.joins == nil:
		awaits, lacks = fmt.Sprintf("%s to let go of %s", user.ref, r.used(m.wiring(r.need), w)), next(func(other *role) bool { return other.frees })
		if lacks == nil {
			awaits += ", which no program has it do from here on"
		}
		if r.withdraws && len(serving) > 0 && r.need.joint() {
			awaits += fmt.Sprintf("; it needs %d of its providers", w.least)
		}
	case len(w.providers) < w.least:
		awaits = fmt.Sprintf("%s to be connected", user.ref)
		if len(w.providers) > 0 {
			awaits += fmt.Sprintf(" to %d providers", w.least)
		}
	case len(w.providers) == w.least:
		awaits = wants[0]
	default:
		awaits = fmt.Sprintf("%d more of the providers of %s, such as %s", w.least-len(serving), user.ref, wants[0])
	}
	if lacks == nil {
		lacks = next(func(other *role) bool {
			return !r.precedes(other) && (other.rewires || other.offers && slices.ContainsFunc(other.providers, func(p *port) bool { return slices.Contains(absent, p) }))
		})
	}
	return awaits, lacks
}

// used names the provider that a node would take from its user.
func (r *role) used(before, after *wiring) model.PortRef {
	if r.withdraws {
		return r.providers[0].ref
	}
	return before.providers[slices.IndexFunc(before.providers, func(p *port) bool { return !slices.Contains(after.providers, p) })].ref
}

func (m *marking) versionText(p *port) string {
	return strings.Join(slices.Compact(new(m.versions(p))[:]), " and ")
}

func (m *marking) shortcoming(provider, user *port, refusing []*port) string {
	switch {
	case slices.Contains(refusing, provider):
		return fmt.Sprintf("%s, which is about to go down and so takes no new users", provider.ref)
	case m.active(provider):
		return fmt.Sprintf("%s to be at a version that %s accepts at %s, which it doesn't at %s", provider.ref, user.ref, m.versionText(user), m.versionText(provider))
	case slices.ContainsFunc(provider.holds, func(h hold) bool { return h.from != nil && m.pending(h.from) }):
		return fmt.Sprintf("%s to come up", provider.ref)
	}
	return fmt.Sprintf("%s to come up, which no program has it do from here on", provider.ref)
}

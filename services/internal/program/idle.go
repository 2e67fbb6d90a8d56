package program

import (
	"slices"
	"strconv"
)

// maxIdleWork bounds the states of one need, times its roles, that are tried to show that it is idle.
const maxIdleWork = 1 << 17

// idle reports whether it is sure that the rules at a need never hold anything back.
func (m *marking) idle(n *need) bool {
	if m.takesTurns(n) {
		return true
	}
	// Only the need's own nodes happen here, in every order that the program leaves them.
	roles := slices.DeleteFunc(slices.Clone(n.roles), func(r *role) bool { return !r.tightens() && !r.loosens() })
	ready := func(r *role) bool {
		return r != nil && !slices.ContainsFunc(roles, func(other *role) bool { return other.precedes(r) && m.pending(other.node) })
	}
	defer func(usual func(*node) bool) { m.ready = usual }(m.ready)
	m.ready = func(node *node) bool { return ready(n.roleOf(node)) }
	parties, seen := n.parties(), map[string]bool{}
	var safe func() bool
	safe = func() bool {
		var state []byte
		for _, r := range roles {
			state = strconv.AppendBool(state, m.done(r.node))
		}
		for _, p := range parties {
			for _, bit := range []int{p.both, p.spoilt, p.lapsed} {
				state = strconv.AppendBool(state, m.flagged(bit))
			}
		}
		if seen[string(state)] {
			return true
		}
		seen[string(state)] = true
		return len(seen)*len(roles) <= maxIdleWork && !slices.ContainsFunc(roles, func(r *role) bool {
			if m.done(r.node) || !ready(r) {
				return false
			}
			defer m.rewind(len(m.trail))
			if !m.permits(r) {
				return true
			}
			m.fire(r.node)
			return !safe()
		})
	}
	return safe()
}

// takesTurns is idle for a quorum of any size: whatever the user does, the program lines its
// providers' outages up in no more queues than it can spare providers.
func (m *marking) takesTurns(n *need) bool {
	w := n.wirings[0]
	if len(n.wirings) > 1 || n.mainstays != nil || w.least >= len(w.providers) {
		return false
	}
	// An outage is a hold turned inside out.
	var outages [][2]*role
	for _, p := range w.providers {
		if !acceptsAll(n.user, p) {
			return false
		}
		var down *role
		for i, h := range p.holds {
			up := n.roleOf(h.from)
			if i > 0 && (down == nil || up == nil || !down.precedes(up)) {
				return false
			}
			if h.from != nil {
				outages = append(outages, [2]*role{down, up})
			}
			down = n.roleOf(h.until)
		}
		if down != nil || len(p.holds) == 0 {
			outages = append(outages, [2]*role{down, nil})
		}
	}
	return fewestQueues(outages) <= len(w.providers)-w.least
}

// fewestQueues leave as many outages with none before them as a largest matching does (Dilworth).
func fewestQueues(outages [][2]*role) int {
	queues, follows := len(outages), slices.Repeat([]int{-1}, len(outages))
	var match func(i int, tried bitset) bool
	match = func(i int, tried bitset) bool {
		for j, later := range outages {
			if up, down := outages[i][1], later[0]; up == nil || down == nil || !up.precedes(down) || tried.has(j) {
				continue
			}
			if tried.flip(j); follows[j] < 0 || match(follows[j], tried) {
				follows[j] = i
				return true
			}
		}
		return false
	}
	for i := range outages {
		if match(i, newBitset(len(outages))) {
			queues--
		}
	}
	return queues
}

// acceptsAll reports whether a user accepts a provider at any versions that the two ever have.
func acceptsAll(user, provider *port) bool {
	versions := func(c *component) []string {
		all := []string{c.State.Version}
		for _, s := range c.steps {
			all = append(all, s.To)
		}
		return slices.Compact(all)
	}
	return provider.owner == nil || !slices.ContainsFunc(versions(user.owner), func(mine string) bool {
		return slices.ContainsFunc(versions(provider.owner), func(theirs string) bool { return !user.Accepts(mine, theirs) })
	})
}

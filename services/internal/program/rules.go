package program

import "slices"

type bitset []uint64

func newBitset(size int) bitset   { return make(bitset, (size+63)/64) }
func (b bitset) has(bit int) bool { return b[bit/64]>>(bit%64)&1 == 1 }
func (b bitset) flip(bit int)     { b[bit/64] ^= 1 << (bit % 64) }

// marking is a state of an execution, with the way back from it. Its methods are all of the rules.
type marking struct {
	*Program
	// set has a bit for each node that has happened, and the ports' bits. trail lists their flips.
	set   bitset
	trail []int
	// ready reports whether all that a node waits for in the program has happened.
	ready func(*node) bool
}

func (p *Program) start() *marking {
	m := &marking{Program: p, set: newBitset(p.bits)}
	m.ready = func(n *node) bool { return !slices.ContainsFunc(n.after, m.pending) }
	return m
}

func (m *marking) done(n *node) bool    { return m.set.has(n.id) }
func (m *marking) pending(n *node) bool { return !m.set.has(n.id) }

func (m *marking) flagged(bit int) bool { return bit != 0 && m.set.has(bit) }

func (m *marking) flag(bit int, on bool) {
	if bit != 0 && m.set.has(bit) != on {
		m.set.flip(bit)
		m.trail = append(m.trail, bit)
	}
}

// rewind goes back to when the trail had that length.
func (m *marking) rewind(length int) {
	for _, bit := range m.trail[length:] {
		m.set.flip(bit)
	}
	m.trail = m.trail[:length]
}

// execution lists the nodes that have happened, in order.
func (m *marking) execution() []*node {
	nodes := make([]*node, 0, len(m.trail))
	for _, bit := range m.trail {
		if bit < len(m.nodes) {
			nodes = append(nodes, m.nodes[bit])
		}
	}
	return nodes
}

// fire lets a node happen, whatever the rules say.
func (m *marking) fire(n *node) {
	m.set.flip(n.id)
	m.trail = append(m.trail, n.id)
	for _, p := range n.ports {
		lapses, swaps := !m.active(p), n == n.step.events[0] && slices.Contains(p.swaps, n.step)
		if lapses {
			m.flag(p.lapsed, true)
		}
		if lapses || swaps {
			m.flag(p.spoilt, true)
		}
		if lapses || swaps || n == n.step.last() {
			m.flag(p.both, swaps)
		}
	}
}

func (m *marking) open(h hold) bool {
	return (h.from == nil || m.done(h.from)) && (h.until == nil || m.pending(h.until))
}

func (m *marking) active(p *port) bool { return slices.ContainsFunc(p.holds, m.open) }

// firm reports whether a hold is open, and more has to happen before it can end.
func (m *marking) firm(h hold) bool { return m.open(h) && (h.until == nil || !m.ready(h.until)) }

// leaving reports whether nothing but its users keeps an active provide port from going down.
func (m *marking) leaving(p *port) bool { return m.active(p) && !slices.ContainsFunc(p.holds, m.firm) }

// swapped returns the last swap of a port that has begun, if any.
func (m *marking) swapped(p *port) *step {
	for _, s := range slices.Backward(p.swaps) {
		if m.done(s.events[0]) {
			return s
		}
	}
	return nil
}

// versions returns what an active port counts as. The two are the same unless it is being swapped.
func (m *marking) versions(p *port) [2]string {
	latest := m.swapped(p)
	if m.flagged(p.both) {
		return [2]string{latest.From, latest.To}
	}
	for _, h := range p.holds {
		if h.from != nil && m.done(h.from) && (latest == nil || h.from.step.index > latest.index) {
			latest = h.from.step
		}
	}
	if latest == nil {
		return [2]string{p.owner.State.Version, p.owner.State.Version}
	}
	return [2]string{latest.To, latest.To}
}

// serves reports whether a provider is active, at versions that an active user accepts.
func (m *marking) serves(provider, user *port) bool {
	if !m.active(provider) {
		return false
	}
	if user.Use.GetVersion() != nil {
		for _, mine := range m.versions(user) {
			for _, theirs := range m.versions(provider) {
				if !user.Accepts(mine, theirs) {
					return false
				}
			}
		}
	}
	return true
}

func (m *marking) wiring(n *need) *wiring {
	i := 0
	for i+1 < len(n.wirings) && m.done(n.wirings[i+1].by) {
		i++
	}
	return &n.wirings[i]
}

// serving lists the providers that serve a need, but for some.
func (m *marking) serving(n *need, but []*port) (providers []*port) {
	for _, p := range m.wiring(n).providers {
		if m.serves(p, n.user) && !slices.Contains(but, p) {
			providers = append(providers, p)
		}
	}
	return providers
}

// whole is the invariant at one use port.
func (m *marking) whole(n *need) bool { return m.enough(n, nil) && len(m.rejected(n)) == 0 }

// rejected lists the active providers that an active user doesn't accept, and doesn't pass over.
func (m *marking) rejected(n *need) (providers []*port) {
	if w := m.wiring(n); n.user.Use.GetVersion() != nil && !w.connection.GetPicks() && m.active(n.user) {
		for _, p := range w.providers {
			if m.active(p) && !m.serves(p, n.user) {
				providers = append(providers, p)
			}
		}
	}
	return providers
}

// tolerates reports whether a provider that was rejected at the start still has that excuse.
func (m *marking) tolerates(n *need, p *port) bool {
	return slices.Contains(n.tolerated, p) && !m.flagged(n.user.spoilt) && !m.flagged(p.lapsed)
}

// intruder returns a provider that is rejected and has no excuse, or nil.
func (m *marking) intruder(n *need) *port {
	if len(n.suspects) > 0 {
		for _, p := range m.rejected(n) {
			if !m.tolerates(n, p) {
				return p
			}
		}
	}
	return nil
}

// enough reports whether a use port has as many providers as it needs, without some.
func (m *marking) enough(n *need, but []*port) bool {
	return !m.active(n.user) || len(m.serving(n, but)) >= m.wiring(n).least
}

// excused reports whether a need that was unserved at the start has lost nothing more.
func (m *marking) excused(n *need) bool {
	return n.mainstays != nil && m.wiring(n).by == nil && !slices.ContainsFunc(n.mainstays, func(p *port) bool { return m.flagged(p.spoilt) })
}

// refusing lists the providers that don't count for a node that is about to happen: they are
// leaving, and it would make a new user of theirs.
func (m *marking) refusing(r *role) (providers []*port) {
	var asked []*port
	if r.acquires && !m.active(r.need.user) {
		asked = m.wiring(r.need).providers
	} else if r.joins != nil {
		asked = []*port{r.joins}
	}
	for _, p := range asked {
		if m.leaving(p) {
			providers = append(providers, p)
		}
	}
	return providers
}

// permits reports whether the rules at one need let a node happen now.
func (m *marking) permits(r *role) bool {
	if !r.tightens() {
		return true
	}
	refusing, before := m.refusing(r), len(m.trail)
	m.fire(r.node)
	defer m.rewind(before)
	return (m.enough(r.need, refusing) || m.excused(r.need)) && m.intruder(r.need) == nil
}

// obstacle returns the role in which a node that is ready is held back, or nil.
func (m *marking) obstacle(n *node) *role {
	for _, r := range n.roles {
		if !m.permits(r) {
			return r
		}
	}
	return nil
}

// advance fires a node, and returns those that it makes ready.
func (m *marking) advance(n *node) (ready []*node) {
	m.fire(n)
	for i, next := range n.next {
		if m.ready(next) && (len(next.after) == 1 || !slices.Contains(n.next[:i], next)) {
			ready = append(ready, next)
		}
	}
	return ready
}

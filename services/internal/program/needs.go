package program

import (
	"slices"
)

// need is the invariant at one use port.
type need struct {
	user    *port
	wirings []wiring
	// former is what the port had before a rewire.
	former *wiring
	// mainstays is set where it is unserved at the start: the port itself, and those that serve it then.
	mainstays []*port
	// suspects lists the providers that it may reject while it has enough others, and tolerated those
	// that it rejects at the start.
	suspects, tolerated []*port

	// roles lists the nodes that bear on it.
	roles []*role
}

func (n *need) final() wiring { return n.wirings[len(n.wirings)-1] }

// parties lists its use port, and then every provider that it has at some time.
func (n *need) parties() []*port {
	parties, wirings := []*port{n.user}, n.wirings
	if n.former != nil {
		wirings = append(slices.Clip(wirings), *n.former)
	}
	seen := map[*port]bool{}
	for _, w := range wirings {
		for _, p := range w.providers {
			if !seen[p] {
				seen[p], parties = true, append(parties, p)
			}
		}
	}
	return parties
}

// stirred reports whether the program does anything that the need could notice.
func (n *need) stirred() bool { return len(n.roles) > 0 || n.former != nil }

// joint reports whether its providers count together, where else each link stands alone.
func (n *need) joint() bool {
	return n.mainstays != nil || slices.ContainsFunc(n.wirings, func(w wiring) bool { return w.least < len(w.providers) })
}

// role is how a node bears on a need. It can make the invariant there harder to keep, or easier.
type role struct {
	node *node
	need *need
	// index is its place among the need's roles, and after has a bit for each that the program puts before it.
	index int
	after bitset

	// asks and frees are the user's, and acquires is the asking that takes the port up.
	asks, acquires, frees bool
	// withdraws and offers are of a provider's ports, and intrudes is an offer that the user may reject.
	withdraws, offers, intrudes bool
	providers                   []*port
	// cues says that a provider is leaving once this, among others, has happened.
	cues bool
	// rewires is a con or dcon, and joins a con's provider.
	rewires bool
	joins   *port
}

func (r *role) strains() bool    { return r.asks || r.withdraws || r.rewires }
func (r *role) tightens() bool   { return r.strains() || r.intrudes }
func (r *role) loosens() bool    { return r.frees || r.offers || r.rewires }
func (r *role) ofUser() bool     { return r.asks || r.frees }
func (r *role) ofProvider() bool { return r.withdraws || r.offers }

func (r *role) precedes(other *role) bool { return other.after.has(r.index) }
func (r *role) beside(other *role) bool {
	return r != other && !r.precedes(other) && !other.precedes(r)
}

// roleOf returns nil for a node that has none at the need.
func (n *need) roleOf(node *node) *role {
	if i := slices.IndexFunc(n.roles, func(r *role) bool { return r.node == node }); i >= 0 {
		return n.roles[i]
	}
	return nil
}

// assignRoles finds the needs at which the rules may hold something back. At the others, the
// program's own waits see to the invariant, as they do at all of a printed plan's.
func (p *Program) assignRoles() {
	order := p.sorted()
	possible := newBitset(len(p.nodes))
	for _, n := range order {
		possible.flip(n.id)
	}
	atStart := p.start()
	for _, n := range p.needs {
		atStart.findMainstays(n)
		atStart.findSuspects(n)
	}
	var roles []*role
	for _, n := range p.needs {
		if n.cast(possible); slices.ContainsFunc(n.roles, (*role).tightens) {
			roles = append(roles, n.roles...)
		}
	}
	p.compare(roles, order)
	m := p.start()
	for _, n := range p.needs {
		if slices.ContainsFunc(n.roles, (*role).tightens) && !m.idle(n) {
			for _, r := range n.roles {
				r.node.roles = append(r.node.roles, r)
			}
		}
	}
}

// sorted lists the nodes in an order that the program's arcs allow. It lacks those behind a cycle.
func (p *Program) sorted() []*node {
	m, order := p.start(), p.sources()
	for i := 0; i < len(order); i++ {
		order = append(order, m.advance(order[i])...)
	}
	return order
}

func (m *marking) findMainstays(n *need) {
	if m.enough(n, nil) {
		return
	}
	n.mainstays = slices.DeleteFunc(n.parties(), func(party *port) bool { return party != n.user && !m.serves(party, n.user) })
	for _, mainstay := range n.mainstays {
		m.reserve(&mainstay.spoilt)
	}
}

// findSuspects finds none for a port that needs all its providers: it has to accept each to have enough.
func (m *marking) findSuspects(n *need) {
	if n.user.Use.GetVersion() == nil || !n.joint() {
		return
	}
	for _, p := range n.parties()[1:] {
		if slices.ContainsFunc(n.wirings, func(w wiring) bool { return w.exposes(p) }) && !acceptsAll(n.user, p) {
			n.suspects = append(n.suspects, p)
		}
	}
	n.tolerated = m.rejected(n)
	for _, p := range n.tolerated {
		m.reserve(&n.user.spoilt)
		m.reserve(&p.lapsed)
	}
}

// cast gives a role to each node that bears on the need, and that can happen at all.
func (n *need) cast(possible bitset) {
	byNode := map[*node]*role{}
	of := func(node *node) *role {
		if node == nil || !possible.has(node.id) {
			return &role{}
		}
		if byNode[node] == nil {
			byNode[node] = &role{node: node, need: n, index: len(n.roles)}
			n.roles = append(n.roles, byNode[node])
		}
		return byNode[node]
	}
	for _, p := range n.parties() {
		up := func(node *node) *role {
			r := of(node)
			r.providers = append(r.providers, p)
			return r
		}
		for _, h := range p.holds {
			if p == n.user {
				of(h.from).asks, of(h.from).acquires, of(h.until).frees = true, true, true
				continue
			}
			up(h.from).offers, up(h.until).withdraws = true, true
			if slices.Contains(n.suspects, p) {
				of(h.from).intrudes = true
			}
			if h.until != nil {
				for _, cue := range h.until.after {
					of(cue).cues = true
				}
			}
		}
		for _, s := range p.swaps {
			switch {
			case n.user.Use.GetVersion() == nil && n.mainstays == nil:
			case p == n.user:
				of(s.events[0]).asks, of(s.last()).frees = true, true
			default:
				up(s.events[0]).withdraws, up(s.last()).offers = true, true
			}
		}
	}
	for _, w := range n.wirings[1:] {
		of(w.by).rewires, of(w.by).joins = true, w.joins
	}
}

// compare finds which roles of each need come before which, for 64 at a time.
func (p *Program) compare(roles []*role, order []*node) {
	for _, r := range roles {
		r.after = newBitset(len(r.need.roles))
	}
	own, earlier := make([]uint64, len(p.nodes)), make([]uint64, len(p.nodes))
	for chunk := range slices.Chunk(roles, 64) {
		clear(own)
		for i, r := range chunk {
			own[r.node.id] |= 1 << i
		}
		for _, n := range order {
			earlier[n.id] = 0
			for _, before := range n.after {
				earlier[n.id] |= earlier[before.id] | own[before.id]
			}
		}
		for i, r := range chunk {
			for _, other := range r.need.roles {
				if earlier[other.node.id]>>i&1 == 1 {
					other.after.flip(r.index)
				}
			}
		}
	}
}

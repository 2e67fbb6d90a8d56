package program

import "slices"

// affect reports whether it can matter, in this state, which of two nodes happens first.
func (m *marking) affect(a, b *node) bool {
	for _, r := range a.roles {
		for _, other := range b.roles {
			if r.need == other.need && m.interfere(r, other) {
				return true
			}
		}
	}
	return false
}

// interfere is affect at one need.
func (m *marking) interfere(a, b *role) bool {
	switch {
	case a.rewires || b.rewires, a.ofUser() && b.ofProvider(), a.ofProvider() && b.ofUser():
		return true
	case a.cues && b.mayAsk(), b.cues && a.mayAsk():
		return true
	case a.ofProvider() && b.ofProvider() && (a.need.joint() || shareProvider(a, b)):
		return true
	}
	return a.ofUser() && b.ofUser() && m.delicate(a.need)
}

func shareProvider(a, b *role) bool {
	return slices.ContainsFunc(a.providers, func(p *port) bool { return slices.Contains(b.providers, p) })
}

// mayAsk reports whether the user could become a new one with it, or on a parallel branch because of it.
func (r *role) mayAsk() bool {
	return r.acquires || r.frees && slices.ContainsFunc(r.need.roles, func(other *role) bool { return other.acquires && other.beside(r) })
}

// delicate reports whether it matters now that a user stays active between two of its branches.
func (m *marking) delicate(n *need) bool {
	return n.mainstays != nil || n.tolerated != nil || m.flagged(n.user.both) || slices.ContainsFunc(m.wiring(n).providers, m.leaving)
}

// rivals lists the nodes that could come before one that is ready, and affect it.
func (s *search) rivals(n *node) (rivals []*node) {
	for _, r := range n.roles {
		s.spend(len(r.need.roles))
		// What only helps can come first on any way to a state, unless it is at odds with its own port.
		helps := s.seen != nil && !r.tightens() && !r.cues
		for _, other := range r.need.roles {
			if s.pending(other.node) && r.beside(other) && s.interfere(r, other) &&
				(!helps || r.frees && other.acquires || shareProvider(r, other) || other.cues && r.mayAsk()) {
				rivals = append(rivals, other.node)
			}
		}
	}
	return rivals
}

// stubborn returns the fewest nodes that it can find of which all can happen now, and none can be
// affected by what happens without them. It returns none only if nothing can happen.
func (s *search) stubborn(ready []*node) (fewest []*node) {
	var contested []*node
	for _, n := range slices.Backward(ready) {
		switch s.spend(1 + len(n.roles)); {
		case s.obstacle(n) != nil:
		case len(s.rivals(n)) == 0:
			return []*node{n}
		default:
			contested = append(contested, n)
		}
	}
	for _, n := range contested {
		if set := s.close(n); fewest == nil || len(set) < len(fewest) {
			fewest = set
		}
		if len(fewest) == 1 || s.left < 0 {
			break
		}
	}
	return fewest
}

// close adds to a node what its rivals begin with, until none of them can happen without the set.
func (s *search) close(first *node) []*node {
	set := []*node{first}
	for i := 0; i < len(set); i++ {
		for _, rival := range s.rivals(set[i]) {
			for way := s.wayTo(rival, set); way != nil; way = s.wayTo(rival, set) {
				set = append(set, way)
			}
		}
	}
	return set
}

// prospect finds what might happen while some nodes don't. It errs only by saying that it might.
type prospect struct {
	*search
	without []*node
	// begins has, for each node that might, one that it takes and that can happen now.
	begins map[*node]*node
	tried  map[*node]bool
}

// wayTo returns a node that can happen now on some way to another, or nil if each way passes one of some.
func (s *search) wayTo(goal *node, without []*node) *node {
	p := prospect{search: s, without: without, begins: map[*node]*node{}}
	// A node that failed for lack of one that was still being tried gets another chance.
	for known := -1; known < len(p.begins) && p.begins[goal] == nil; {
		known, p.tried = len(p.begins), map[*node]bool{}
		p.one(goal)
	}
	return p.begins[goal]
}

func (p *prospect) one(n *node) *node {
	if p.tried[n] || p.begins[n] != nil || slices.Contains(p.without, n) {
		return p.begins[n]
	}
	p.spend(8)
	p.tried[n] = true
	ready := p.ready(n)
	if ready && p.obstacle(n) == nil {
		p.begins[n] = n
		return n
	}
	var way *node
	for _, r := range n.roles {
		if remedies, held := p.remedies(r, ready); held {
			if way = p.any(remedies); way == nil {
				return nil
			}
		}
	}
	if !ready {
		way = p.all(n.after)
	}
	if way != nil {
		p.begins[n] = way
	}
	return way
}

// all is one for all of some nodes that have yet to happen, of which there must be any.
func (p *prospect) all(nodes []*node) (way *node) {
	for _, n := range nodes {
		if p.pending(n) {
			if way = p.one(n); way == nil {
				return nil
			}
		}
	}
	return way
}

func (p *prospect) any(choices [][]*node) *node {
	for _, nodes := range choices {
		if way := p.all(nodes); way != nil {
			return way
		}
	}
	return nil
}

// remedies reports whether a need is sure to hold a node back as things stand, even once that is
// ready. Then all of one of the remedies has to happen first.
func (m *marking) remedies(r *role, ready bool) (remedies [][]*node, held bool) {
	n, w := r.need, m.wiring(r.need)
	available := func(is func(*port) bool) bool {
		return n.mainstays != nil || len(slices.DeleteFunc(slices.Clone(w.providers), func(p *port) bool { return !is(p) })) >= w.least
	}
	inUse := m.active(n.user)
	starved := r.acquires && !available(func(p *port) bool { return m.active(p) && (inUse || !m.leaving(p)) })
	pinned := inUse && r.lapses() && !available(func(p *port) bool { return m.active(p) && p != r.providers[0] })
	if !starved && !pinned && (!ready || m.permits(r)) {
		return nil, false
	}
	for _, other := range n.roles {
		offersTheSame := other.offers && pinned && other.providers[0] == r.providers[0] && len(other.providers) == 1
		makesWay := other.frees || other.withdraws && n.suspects != nil
		helps := other.rewires || other.offers && !offersTheSame || makesWay && !pinned && !starved
		if helps && other != r && m.pending(other.node) {
			remedies = append(remedies, []*node{other.node})
		}
	}
	var release []*node
	for _, h := range n.user.holds {
		if m.open(h) {
			release = append(release, h.until)
		}
	}
	if pinned && !slices.Contains(release, nil) {
		remedies = append(remedies, release)
	}
	return remedies, true
}

// lapses reports whether it is sure to leave one provider inactive, and does nothing else at the need.
func (r *role) lapses() bool {
	if !r.withdraws || r.offers || r.ofUser() || slices.ContainsFunc(r.providers, func(p *port) bool { return p != r.providers[0] }) {
		return false
	}
	return !slices.ContainsFunc(r.providers[0].holds, func(h hold) bool {
		from, until := r.need.roleOf(h.from), r.need.roleOf(h.until)
		over, toCome := until != nil && (until == r || until.precedes(r)), from != nil && r.precedes(from)
		return !over && !toCome
	})
}

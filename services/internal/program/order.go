package program

import (
	"cmp"
	"math/bits"
	"slices"
)

// order is a partial order that one execution suggests: the program's own arcs, and one from each
// node that let another pass the rules. Every way to put it in a row is an execution too.
//
// Take any such row, cut it anywhere, and look at a need. Of the nodes before the cut that make it
// harder to keep, one came last in the execution. What let that one pass is before the cut too, and
// what took that away again came later still, and so is not.
type order struct {
	*marking
	// row is the execution, and position each node's place in it.
	row      []*node
	position []int
	// added has, by id, the nodes that each waits for besides the program's.
	added [][]*node
	// lapses has, for a port that has gone down during a swap, the events that had let go of it by then.
	lapses map[*port][]*node
}

func (p *Program) newOrder(execution []*node) *order {
	o := &order{
		marking: p.start(), row: execution, position: make([]int, len(p.nodes)), added: make([][]*node, len(p.nodes)), lapses: map[*port][]*node{},
	}
	for i, n := range execution {
		o.position[n.id] = i
	}
	for _, n := range execution {
		for _, r := range n.roles {
			o.justify(r)
		}
		o.play(n)
	}
	return o
}

// before lists all that a node waits for.
func (o *order) before(n *node) []*node {
	if len(o.added[n.id]) == 0 {
		return n.after
	}
	return slices.Concat(n.after, o.added[n.id])
}

func (o *order) link(earlier, later *node) {
	if earlier != nil && later != nil && earlier != later && !slices.Contains(o.added[later.id], earlier) {
		o.added[later.id] = append(o.added[later.id], earlier)
	}
}

// justify adds the arcs that let a node, which happens next, pass the rules at one need.
func (o *order) justify(r *role) {
	n, user := r.node, r.need.user
	o.keepLapses(r)
	if r.tightens() {
		o.keepApart(r)
	}
	if !r.strains() {
		return
	}
	// Which holds are firm has to be seen before it happens, and who serves after.
	refusing, before := o.refusing(r), len(o.trail)
	o.fire(n)
	inUse, w, serving := o.active(user), o.wiring(r.need), o.serving(r.need, refusing)
	o.rewind(before)

	ofProviderOnly := !r.ofUser() && !r.rewires
	listed := slices.ContainsFunc(r.providers, func(p *port) bool { return slices.Contains(w.providers, p) })
	if ofProviderOnly && !listed && r.need.mainstays == nil {
		o.link(leftBy(r, w), n)
		return
	}
	if !inUse {
		o.linkReleases(user, n)
		return
	}
	o.link(w.by, n)
	if !r.ofUser() {
		o.linkVersion(r, user)
	}
	o.lean(r, serving, w.least)
}

// keepApart has a node that brings a user or a suspect to some version wait until the other is done
// with those that don't go with it.
func (o *order) keepApart(r *role) {
	n, user := r.need, r.need.user
	for _, p := range n.suspects {
		if o.tolerates(n, p) {
			o.keepActive(r.node, user)
			o.keepActive(r.node, p)
		}
		before := len(o.trail)
		o.fire(r.node)
		w, own := o.wiring(n), slices.Contains(r.providers, p) && o.active(p)
		if w.exposes(p) && (r.asks || r.rewires) && o.active(user) {
			mine := o.versions(user)
			o.linkEnds(p, r.node, func(theirs string) bool { return !user.Accepts(mine[0], theirs) || !user.Accepts(mine[1], theirs) })
		}
		if w.exposes(p) && own {
			theirs := o.versions(p)
			o.linkEnds(user, r.node, func(mine string) bool { return !user.Accepts(mine, theirs[0]) || !user.Accepts(mine, theirs[1]) })
		} else if own {
			o.link(leftBy(r, w), r.node)
		}
		o.rewind(before)
	}
}

// keepActive has a node that takes up a port, which is active already, do so before that could lapse.
func (o *order) keepActive(n *node, p *port) {
	if slices.ContainsFunc(p.holds, func(h hold) bool { return h.from == n }) {
		own := o.oldest(p, o.open)
		o.link(own.from, n)
		o.link(n, own.until)
	}
}

// linkEnds has a node wait for the events by which a port has ceased to count as some versions.
func (o *order) linkEnds(p *port, n *node, fits func(version string) bool) {
	for _, release := range o.releases(p) {
		s := release.step
		if first := release == s.events[0]; (first || slices.Contains(p.swaps, s)) && fits(s.From) || !first && fits(s.To) {
			o.link(release, n)
		}
	}
	for _, s := range p.swaps {
		if o.done(s.last()) && fits(s.From) {
			o.link(s.last(), n)
		}
	}
}

// leftBy returns the wiring's dcon or con, if a node's providers are among those that the port had before it.
func leftBy(r *role, now *wiring) *node {
	for _, w := range r.need.wirings {
		if w.by == now.by {
			break
		}
		if slices.ContainsFunc(r.providers, func(p *port) bool { return slices.Contains(w.providers, p) }) {
			return now.by
		}
	}
	return nil
}

// support is a provider, and the hold by which it serves.
type support struct {
	*port
	hold
}

// lean has a node wait for enough providers: those that have served the longest.
func (o *order) lean(r *role, serving []*port, least int) {
	asks := func(p *port) bool { return r.acquires || r.joins == p }
	var firm, all []support
	for _, p := range serving {
		lasting := func(h hold) bool { return h.from == r.node || o.open(h) && h.until != r.node }
		all = append(all, support{p, o.oldest(p, lasting)})
		if stays := func(h hold) bool { return lasting(h) && (h.from == r.node || o.firm(h)) }; !asks(p) {
			firm = append(firm, all[len(all)-1])
		} else if slices.ContainsFunc(p.holds, stays) {
			firm = append(firm, support{p, o.oldest(p, stays)})
		}
	}
	supports, fresh := firm, len(firm) >= least
	if !fresh {
		// It passes as a user already, or as one that is excused.
		if supports = all; r.acquires {
			o.keepActive(r.node, r.need.user)
		}
		if len(all) < least {
			return
		}
	}
	slices.SortStableFunc(supports, func(a, b support) int { return o.compareHolds(a.hold, b.hold) })
	for _, s := range supports[:least] {
		if r.need.joint() || r.ofUser() || r.rewires || slices.Contains(r.providers, s.port) {
			o.link(s.from, r.node)
			o.linkVersion(r, s.port)
		}
		if fresh && asks(s.port) {
			o.delayLeaving(r, s.hold)
		}
	}
}

func (o *order) oldest(p *port, fits func(hold) bool) hold {
	return slices.MinFunc(slices.DeleteFunc(slices.Clone(p.holds), func(h hold) bool { return !fits(h) }), o.compareHolds)
}

func (o *order) compareHolds(a, b hold) int {
	since := func(h hold) int {
		if h.from == nil {
			return -1
		}
		return o.position[h.from.id]
	}
	return cmp.Compare(since(a), since(b))
}

// delayLeaving keeps a hold firm until a new user has come. It holds back an event rather than a
// pushB, which would hold back all that follows it in its thread.
func (o *order) delayLeaving(r *role, h hold) {
	if h.until == nil || r.precedes(r.need.roleOf(h.until)) {
		return
	}
	cues := slices.DeleteFunc(slices.Clone(h.until.after), o.done)
	o.link(r.node, cues[max(0, slices.IndexFunc(cues, func(n *node) bool { return n.event != nil }))])
}

// releases lists the events that have let go of a port so far.
func (m *marking) releases(p *port) (events []*node) {
	for _, h := range p.holds {
		if h.until != nil && m.done(h.until) {
			events = append(events, h.until)
		}
	}
	return events
}

func (o *order) linkReleases(p *port, n *node) {
	for _, release := range o.releases(p) {
		o.link(release, n)
	}
}

// linkVersion has a node wait until a port is done with its earlier versions, where those matter.
func (o *order) linkVersion(r *role, p *port) {
	if r.need.user.Use.GetVersion() == nil {
		return
	}
	for _, s := range p.swaps {
		if o.done(s.last()) {
			o.link(s.last(), r.node)
		}
	}
	if p == r.need.user && slices.ContainsFunc(p.owner.steps, func(s *step) bool { return s.From != s.To }) {
		o.linkReleases(p, r.node)
	}
}

// keepLapses has a port that lapses during a swap come back only after that, and so at one version.
func (o *order) keepLapses(r *role) {
	ports := r.providers
	if r.acquires {
		ports = append(slices.Clip(ports), r.need.user)
	}
	for _, p := range ports {
		takesUp := slices.ContainsFunc(p.holds, func(h hold) bool { return h.from == r.node })
		for _, release := range o.lapses[p] {
			if takesUp && release.step == r.node.step && r.need.user.Use.GetVersion() != nil {
				o.link(release, r.node)
			}
		}
	}
}

// play fires a node, and notes the swaps that it ends early.
func (o *order) play(n *node) {
	swapping := slices.DeleteFunc(slices.Clone(n.ports), func(p *port) bool { return !o.flagged(p.both) })
	o.fire(n)
	for _, p := range swapping {
		if !o.active(p) {
			o.lapses[p] = o.releases(p)
		}
	}
}

// edge makes one event wait for another.
type edge struct{ before, after *node }

// edges is the order among the events alone, without what follows from the rest or from a life cycle.
func (o *order) edges() (edges []edge) {
	inLifeCycle := func(a, b *node) bool {
		return b.step != nil && a.step.component == b.step.component && slices.Contains(b.after, a)
	}
	awaited := newBitset(len(o.nodes))
	var sources []*node
	for _, n := range o.row {
		for _, before := range o.before(n) {
			if before.event != nil && !awaited.has(before.id) && !inLifeCycle(before, n) {
				awaited.flip(before.id)
				sources = append(sources, before)
			}
		}
	}
	// For 64 sources at a time: those that lead to a node through instructions only, and through an event.
	own, direct, indirect := make([]uint64, len(o.nodes)), make([]uint64, len(o.nodes)), make([]uint64, len(o.nodes))
	for chunk := range slices.Chunk(sources, 64) {
		clear(own)
		for i, n := range chunk {
			own[n.id] = 1 << i
		}
		for _, n := range o.row {
			var near, far uint64
			for _, before := range o.before(n) {
				if far |= indirect[before.id]; before.event != nil {
					near, far = near|own[before.id], far|direct[before.id]
				} else {
					near |= direct[before.id]
				}
			}
			direct[n.id], indirect[n.id] = near, far
			for left := near &^ far; left != 0 && n.event != nil; left &= left - 1 {
				if source := chunk[bits.TrailingZeros64(left)]; !inLifeCycle(source, n) {
					edges = append(edges, edge{source, n})
				}
			}
		}
	}
	return edges
}

// following returns the nodes that wait for one, however far off.
func (o *order) following(first *node) bitset {
	later := newBitset(len(o.nodes))
	for _, n := range o.row[o.position[first.id]+1:] {
		if slices.ContainsFunc(o.before(n), func(before *node) bool { return before == first || later.has(before.id) }) {
			later.flip(n.id)
		}
	}
	return later
}

package knot

import (
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// need is the invariant for one connection, as far as it lies within the knot.
type need struct {
	user      end
	providers []end
	// atLeast counts every provider outside the knot as serving.
	atLeast int
	term    term
	// mainstays is set where the need isn't met at the start. It lists the user's port and those
	// that serve it then. The need is excused until one of them is touched.
	mainstays []end
}

// term is when a connection is the one that its port has.
type term int

const (
	always term = iota
	untilRelease
	afterRelease
)

// end is a port of a member.
type end struct {
	actor int
	port  *model.Port
}

// connect makes the actors watch a dependency of one of them.
func (s *search) connect(user int, d *tuttiv1.Dependency, starts []*pose) {
	use := end{user, s.actors[user].graph.Type.Port(d.GetConnection().GetPort())}
	switch {
	case use.port == nil:
	case model.Moves(d):
		s.actors[user].track(use.port)
		s.watch(s.newNeed(use, d.GetFormer(), untilRelease), nil, starts)
		s.watch(s.newNeed(use, d.GetConnection(), afterRelease), nil, starts)
	default:
		s.watch(s.newNeed(use, d.GetConnection(), always), s.newNeed(use, d.GetFormer(), always).providers, starts)
	}
}

func (s *search) newNeed(user end, c *tuttiv1.Connection, term term) *need {
	n := &need{user: user, atLeast: int(c.GetAtLeast()), term: term}
	for _, provider := range c.GetProviders() {
		i, inside := s.index[provider.GetComponent()]
		if !inside {
			n.atLeast--
		} else if p := s.actors[i].graph.Type.Port(provider.GetPort()); p != nil {
			n.providers = append(n.providers, end{i, p})
		}
	}
	return n
}

// watch has a need checked at every event of those that it concerns. Former lists the providers
// that its port had before it was changed in place.
func (s *search) watch(n *need, former []end, starts []*pose) {
	if n.atLeast <= 0 {
		return
	}
	views := make([]*view, len(starts))
	for i, p := range starts {
		views[i] = &p.view
	}
	if !n.whole(views) {
		n.mainstays = append(slices.DeleteFunc(slices.Concat(n.providers, former), func(p end) bool { return !n.servedBy(p, views) }), n.user)
		s.broken = append(s.broken, n)
	}
	for _, e := range n.mainstays {
		s.actors[e.actor].track(e.port)
	}
	for _, e := range slices.Concat(n.providers, n.mainstays, []end{n.user}) {
		a := s.actors[e.actor]
		a.watched[e.port.Index] = true
		if !slices.Contains(a.needs, n) {
			a.needs = append(a.needs, n)
		}
	}
}

// shortfall is how many more ports must come up, its own too, for the user to go its cheapest way.
func (n *need) shortfall(poses []*pose) int {
	version, wanted := poses[n.user.actor].wants[n.user.port]
	if !wanted || n.term == untilRelease {
		return 0
	}
	missing := n.atLeast
	for _, p := range n.providers {
		if theirs := &poses[p.actor].view; theirs.active.Has(p.port.Index) && n.user.port.Accepts(version, theirs.version) {
			missing--
		}
	}
	if poses[n.user.actor].view.active.Has(n.user.port.Index) {
		return max(0, missing)
	}
	return max(0, missing) + 1
}

func (n *need) met(views []*view) bool {
	touched := func(e end) bool { return views[e.actor].touched.Has(e.port.Index) }
	return n.whole(views) || n.mainstays != nil && !slices.ContainsFunc(n.mainstays, touched)
}

func (n *need) whole(views []*view) bool {
	mine, port := views[n.user.actor], n.user.port.Index
	if !mine.active.Has(port) || n.term != always && mine.lapsed.Has(port) != (n.term == afterRelease) {
		return true
	}
	serving := 0
	for _, p := range n.providers {
		if n.servedBy(p, views) {
			serving++
		}
	}
	return serving >= n.atLeast
}

func (n *need) servedBy(p end, views []*view) bool {
	mine, theirs, port := views[n.user.actor], views[p.actor], n.user.port
	accepted := func(version string) bool {
		return port.Accepts(mine.version, version) && (!mine.mixed.Has(port.Index) || port.Accepts(mine.old, version))
	}
	return theirs.active.Has(p.port.Index) && accepted(theirs.version) && (!theirs.mixed.Has(p.port.Index) || accepted(theirs.old))
}

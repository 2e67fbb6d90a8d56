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
}

// end is a port of a member.
type end struct {
	actor int
	port  *model.Port
}

// connect makes the actors watch a connection of one of them.
func connect(actors []*actor, index map[string]int, user int, c *tuttiv1.Connection) {
	n := &need{user: end{user, actors[user].graph.Type.Port(c.GetPort())}, atLeast: int(c.GetAtLeast())}
	for _, provider := range c.GetProviders() {
		i, inside := index[provider.GetComponent()]
		if !inside {
			n.atLeast--
		} else if p := actors[i].graph.Type.Port(provider.GetPort()); p != nil {
			n.providers = append(n.providers, end{i, p})
		}
	}
	if n.atLeast <= 0 || n.user.port == nil {
		return
	}
	for _, e := range append(slices.Clip(n.providers), n.user) {
		a := actors[e.actor]
		a.watched[e.port.Index] = true
		if !slices.Contains(a.needs, n) {
			a.needs = append(a.needs, n)
		}
	}
}

// shortfall is how many more ports must come up, its own too, for the user to go its cheapest way.
func (n *need) shortfall(poses []*pose) int {
	version, wanted := poses[n.user.actor].wants[n.user.port]
	if !wanted {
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
	mine, port := views[n.user.actor], n.user.port
	if !mine.active.Has(port.Index) {
		return true
	}
	accepted := func(theirs string) bool {
		return port.Accepts(mine.version, theirs) && (!mine.mixed.Has(port.Index) || port.Accepts(mine.old, theirs))
	}
	serving := 0
	for _, p := range n.providers {
		theirs := views[p.actor]
		if theirs.active.Has(p.port.Index) && accepted(theirs.version) && (!theirs.mixed.Has(p.port.Index) || accepted(theirs.old)) {
			serving++
		}
	}
	return serving >= n.atLeast
}

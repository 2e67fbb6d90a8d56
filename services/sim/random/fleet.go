package random

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/tutti-mesh/tutti/services/sim/oracle"
)

// Fleet draws layers of replicated services over several sites, too many for the oracle to search.
// The request is to restart all, to take all up one or two versions, or to take one service there.
//
// It has a plan: start the replicas that are down, and then, for one version after the other, update
// one replica at a time, from the first service, s0, to the last. That works because each quorum has
// a spare, and each rule accepts a provider at the user's version and at the next.
func Fleet(seed uint64, services int) oracle.System {
	d := dice{rand.New(rand.NewPCG(seed, math.MaxUint64))}
	versions, teams := []string{"v1", "v2", "v3"}, d.between(3, 6)
	all, r := make([]*service, services), request{}
	var members []*member
	for i := range all {
		site, name, size := fmt.Sprintf("team%d", d.IntN(teams)), fmt.Sprintf("s%d", i), pick(d, 2, 3, 3, 3, 4, 5)
		s := d.service(site, name, size, versions)
		s.spare = min(pick(d, 1, 1, 2), size-1)
		for _, provider := range several(d, d.between(1, 4), all[:i]) {
			d.connect(s, provider, pick[skew](d, providerFirst, providerFirst, withinOne, withinOne, nil))
		}
		if d.percent(15) {
			d.connect(s, s, withinOne)
		}
		d.vary(s, 10)
		all[i], members = s, append(members, s.replicas...)
		if d.percent(80) {
			front := d.balancer(site, name+"-front", s)
			members = append(members, front)
			r.ask(front, portGoal("front", uninterrupted))
		}
	}
	want, asked := versionGoal(pick(d, "v2", "v3")), all
	switch d.IntN(5) {
	case 0:
		want = updateGoal()
	case 1: // One near the top pulls its providers along.
		asked = all[services-1-d.IntN(1+services/4):][:1]
	case 2: // One near the bottom pushes its users ahead of it.
		want, asked = versionGoal("v3"), all[d.IntN(1+services/4):][:1]
	}
	for _, s := range asked {
		for _, m := range s.replicas {
			r.ask(m, want)
		}
	}
	r.keepRunning(members)
	return oracle.System{Assemblies: assemble(members), Goals: r}
}

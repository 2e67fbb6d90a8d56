package random

import (
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

const paused = "paused"

func (d dice) ladders() []*member {
	return d.stack(d.members(d.between(2, 5), d.ladderType))
}

// stack makes each member depend on one or two of those before it.
func (d dice) stack(members []*member) []*member {
	for i, m := range members {
		for _, provider := range several(d, pick(d, 1, 1, 2), members[:i]) {
			d.depend(m, 1, pick(d, providePorts(provider)...))
		}
	}
	return members
}

func (d dice) quorums() []*member {
	members := d.members(d.between(3, 5), d.ladderType)
	replicas := d.between(2, min(len(members)-1, pick(d, 3, 3, 4)))
	for i := replicas; i < len(members); i++ {
		if i == replicas || d.percent(50) {
			var providers []*tuttiv1.PortRef
			for _, replica := range several(d, d.between(2, replicas+1), members[:replicas]) {
				providers = append(providers, pick(d, providePorts(replica)...))
			}
			d.depend(members[i], d.between(1, len(providers)-pick(d, 0, 1, 1, 1)), providers...)
		} else {
			d.depend(members[i], 1, pick(d, providePorts(members[:i]...)...))
		}
	}
	if d.percent(25) {
		d.depend(members[1], 1, pick(d, providePorts(members[0])...))
	}
	if d.percent(50) {
		d.addVersions(members, 2)
	}
	return members
}

func (d dice) ladderType() *tuttiv1.Type {
	rungs := pick(d, []string{absent, up}, []string{absent, "installed", up}, []string{absent, "installed", up}, []string{absent, "installed", "configured", up})
	t := &tuttiv1.Type{Places: rungs, Initial: absent, Running: up}
	deploy, remove := [][]string{rungs}, [][]string{{up, absent}}
	update := []string{up, up}
	if between := rungs[1 : len(rungs)-1]; len(between) > 0 {
		update[1] = pick(d, between...)
		if d.percent(25) {
			deploy = append(deploy, []string{rungs[len(rungs)-3], up})
		}
		if d.percent(60) {
			remove = append(remove, []string{update[1], absent})
		}
	}
	t.Behaviors = []*tuttiv1.Behavior{d.behavior("deploy", deploy...), d.behavior("update", update), d.behavior("remove", remove...)}
	if d.percent(25) {
		t.Places = append(t.Places, paused)
		t.Behaviors = append(t.Behaviors, d.behavior("pause", []string{up, paused}), d.behavior("resume", []string{paused, pick(d, up, update[1])}))
	}
	for _, name := range []string{"service", "config"}[:pick(d, 1, 1, 2)] {
		t.Provides = append(t.Provides, &tuttiv1.ProvidePort{Name: name, Places: d.topRungs(t)})
	}
	if d.percent(55) {
		protect(t)
	}
	return t
}

// topRungs draws the places of a ladder's port: from some rung upwards.
func (d dice) topRungs(t *tuttiv1.Type) []string {
	top := slices.Index(t.GetPlaces(), up)
	lowest := pick(d, top, d.between(1, top))
	return slices.Clone(t.GetPlaces()[lowest:d.between(top+1, len(t.GetPlaces()))])
}

func (d dice) depend(m *member, atLeast int, providers ...*tuttiv1.PortRef) {
	places := d.topRungs(m.lifecycle)
	touching := slices.DeleteFunc(m.transitions(), func(t *tuttiv1.Transition) bool {
		return !slices.Contains(places, t.GetFrom()) && !slices.Contains(places, t.GetTo())
	})
	m.use(places, some(d, 25, touching), atLeast, providers...)
}

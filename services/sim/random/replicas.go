package random

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/sim/oracle"
)

const stopped = "stopped"

// skew says whether a user accepts a provider that is so many versions ahead of it. Nil accepts any.
type skew func(ahead int) bool

func providerFirst(ahead int) bool { return ahead == 0 || ahead == 1 }
func userFirst(ahead int) bool     { return ahead == 0 || ahead == -1 }
func withinOne(ahead int) bool     { return -1 <= ahead && ahead <= 1 }
func inStep(ahead int) bool        { return ahead == 0 }

// service is replicas of one type, all running at its first version until they are made to differ.
type service struct {
	replicas  []*member
	lifecycle *tuttiv1.Type
	// spare is how many of them their users can do without.
	spare int
	// needs says that the transitions into and out of the running place need the use ports.
	needs bool
	// mayLead says that a replica accepts providers that are a version behind it.
	mayLead bool
}

// replicas draws a service or two, of which the second uses the first, with peers or a balancer.
func (d dice) replicas() []*member {
	sizes := pick(d, []int{2}, []int{3}, []int{3}, []int{3}, []int{2, 2}, []int{2, 2}, []int{2, 3}, []int{3, 2})
	versions := []string{"v1", "v2", "v3"}
	if len(sizes) > 1 && sizes[0]+sizes[1] > 4 || d.percent(30) {
		versions = versions[:2]
	}
	rule := func() skew {
		return pick[skew](d, providerFirst, providerFirst, providerFirst, withinOne, withinOne, userFirst, inStep, nil)
	}
	var services []*service
	var members []*member
	for i, size := range sizes {
		s := d.service(pick(d, siteNames...), fmt.Sprintf("s%d", i), size, versions)
		s.spare = pick(d, 1, 1, 1, 1, size-1, 0)
		if i > 0 {
			d.connect(s, services[0], rule())
		}
		services, members = append(services, s), append(members, s.replicas...)
	}
	last := services[len(services)-1]
	peers := d.percent(45 / len(services))
	if peers {
		s := pick(d, services...)
		d.connect(s, s, pick[skew](d, withinOne, withinOne, withinOne, rule()))
	}
	if len(members) < 5 && (!peers || d.percent(40)) {
		members = append(members, d.balancer(pick(d, siteNames...), "front", last))
	}
	for _, s := range services {
		d.vary(s, 18)
	}
	return members
}

func (d dice) service(site, name string, size int, versions []string) *service {
	s := &service{lifecycle: d.replicaType(name, versions), needs: d.percent(50), mayLead: true}
	for i := range size {
		m := newMember(site, fmt.Sprintf("%s-%d", name, i+1), s.lifecycle)
		m.spec.State.Version = versions[0]
		s.replicas = append(s.replicas, m)
	}
	return s
}

func newMember(site, name string, t *tuttiv1.Type) *member {
	spec := &tuttiv1.Component{Name: site + "/" + name, Type: t.GetName(), State: &tuttiv1.State{Place: up}}
	resting, _ := oracle.RestingPlaces(t)
	return &member{site: site, shortName: name, spec: spec, lifecycle: t, resting: resting}
}

// replicaType has an update that is a whole restart, a stop that deploy follows, or a swap in place.
func (d dice) replicaType(name string, versions []string) *tuttiv1.Type {
	t := &tuttiv1.Type{
		Name: name, Places: []string{absent, stopped, up}, Initial: absent, Running: up,
		Versions: slices.Clone(versions), Upgrade: &tuttiv1.Upgrade{By: []string{"update"}},
		Provides: []*tuttiv1.ProvidePort{{Name: "service", Places: []string{up}}},
		Behaviors: []*tuttiv1.Behavior{
			d.behavior("deploy", []string{absent, stopped, up}),
			d.behavior("update", pick(d, []string{up, stopped, up}, []string{up, stopped, up}, []string{up, stopped}, []string{up, stopped}, []string{up, up})),
		},
	}
	if d.percent(50) {
		t.Upgrade.Paths = versionMap(versions, func(from, to int) bool { return to == from+1 })
	}
	if d.percent(30) {
		t.Behaviors = append(t.Behaviors, d.behavior("remove", []string{up, absent}))
	}
	protect(t)
	return t
}

// connect has each of a service's replicas use those of another, or of the same.
func (d dice) connect(s, provider *service, rule skew) {
	port := &tuttiv1.UsePort{Name: fmt.Sprintf("need%d", len(s.lifecycle.GetUses())), Places: []string{up}}
	if rule != nil {
		accepts := versionMap(s.lifecycle.GetVersions(), func(mine, theirs int) bool { return rule(theirs - mine) })
		port.Version, s.mayLead = &tuttiv1.UsePort_Accepts{Accepts: accepts}, s.mayLead && rule(-1)
	}
	s.lifecycle.Uses = append(s.lifecycle.Uses, port)
	for _, t := range s.replicas[0].transitions() {
		if s.needs && (t.GetFrom() == up || t.GetTo() == up) {
			t.Needs = append(t.Needs, port.GetName())
		}
	}
	connection := d.quorumOf(provider, port.GetName())
	connection.Picks = d.percent(15)
	for _, m := range s.replicas {
		m.spec.Connections = append(m.spec.Connections, proto.CloneOf(connection))
	}
}

// quorumOf mostly has all of a service's replicas, and else leaves one out.
func (d dice) quorumOf(s *service, port string) *tuttiv1.Connection {
	providers := providePorts(s.replicas...)
	if i := d.IntN(len(providers)); len(providers) > 2 && d.percent(12) {
		providers = slices.Delete(providers, i, i+1)
	}
	return &tuttiv1.Connection{Port: port, Providers: providers, AtLeast: uint32(max(1, len(providers)-s.spare))}
}

func (d dice) balancer(site, name string, s *service) *member {
	t := &tuttiv1.Type{
		Name: name, Places: []string{absent, up}, Initial: absent, Running: up,
		Provides:  []*tuttiv1.ProvidePort{{Name: "front", Places: []string{up}}},
		Uses:      []*tuttiv1.UsePort{{Name: "pool", Places: []string{up}}},
		Behaviors: []*tuttiv1.Behavior{d.behavior("deploy", []string{absent, up}), d.behavior("remove", []string{up, absent})},
	}
	if d.percent(50) {
		protect(t)
	}
	m := newMember(site, name, t)
	m.spec.Connections = []*tuttiv1.Connection{d.quorumOf(s, "pool")}
	return m
}

// vary has, each with some chance, one replica down, one a version ahead, and one with times of its own.
func (d dice) vary(s *service, chance int) {
	if m := pick(d, s.replicas...); d.percent(chance) {
		m.spec.State.Place = pick(d, slices.DeleteFunc(slices.Clone(m.resting), func(place string) bool { return place == up })...)
	}
	if m := pick(d, s.replicas...); s.mayLead && d.percent(chance) {
		m.spec.State.Version = s.lifecycle.GetVersions()[1]
	}
	if m := pick(d, s.replicas...); d.percent(chance) {
		m.lifecycle = proto.CloneOf(s.lifecycle)
		m.lifecycle.Name += "-odd"
		m.spec.Type = m.lifecycle.GetName()
		for _, t := range m.transitions() {
			t.Takes = d.takes()
		}
	}
}

// rollout draws what teams ask of replicas: mostly the same of all those of a service.
func (d dice) rollout(members []*member) map[string][]*tuttiv1.GoalDocument {
	if d.percent(15) {
		return d.goals(members)
	}
	r := request{}
	var want *tuttiv1.Goal
	for _, m := range members {
		versions := m.lifecycle.GetVersions()
		if len(versions) == 0 {
			if d.percent(75) {
				r.ask(m, portGoal("front", uninterrupted))
			}
			continue
		}
		// A service's replicas come one after the other.
		if strings.HasSuffix(m.shortName, "-1") || d.percent(10) {
			newest := versionGoal(versions[len(versions)-1])
			want = pick(d, newest, newest, newest, versionGoal(pick(d, versions...)), updateGoal(), updateGoal(), nil)
		}
		if want != nil {
			r.ask(m, want)
		}
		if d.percent(6) {
			r.ask(m, portGoal("service", uninterrupted))
		}
	}
	if d.percent(75) {
		r.keepRunning(members)
	}
	return r
}

// request has one document for each site that asks.
type request map[string][]*tuttiv1.GoalDocument

func (r request) of(site string) *tuttiv1.GoalDocument {
	if r[site] == nil {
		r[site] = []*tuttiv1.GoalDocument{{}}
	}
	return r[site][0]
}

func (r request) ask(m *member, want *tuttiv1.Goal) {
	document := r.of(m.site)
	document.Goals = append(document.Goals, &tuttiv1.Goal{Component: m.shortName, Want: want.GetWant()})
}

func (r request) keepRunning(members []*member) {
	for _, m := range members {
		r.of(m.site)
	}
	for _, documents := range r {
		documents[0].Goals = append(documents[0].Goals, &tuttiv1.Goal{Component: model.Forall, Want: &tuttiv1.Goal_Status{Status: "running"}})
	}
}

func versionGoal(version string) *tuttiv1.Goal {
	return &tuttiv1.Goal{Want: &tuttiv1.Goal_Version{Version: version}}
}

func updateGoal() *tuttiv1.Goal {
	return &tuttiv1.Goal{Want: &tuttiv1.Goal_Behavior{Behavior: "update"}}
}

// Package random draws valid systems for property tests. The same seed gives the same system.
package random

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/sim/oracle"
)

// Family is a kind of system.
type Family int

const (
	// Ladder has life cycles as people write them, and no cycle between components.
	Ladder Family = iota
	// Versions adds version rules, upgrade paths and in-place swaps to ladders.
	Versions
	// Quorum has ladders whose use ports need only some of their providers.
	Quorum
	// Replicas has services whose replicas share a type, and are alike or nearly so.
	Replicas
	// Wild has anything that the model allows.
	Wild
	families = iota
)

func (f Family) String() string {
	return [families]string{"ladder", "versions", "quorum", "replicas", "wild"}[f]
}

// FamilyOf returns the family that System picks for a seed.
func FamilyOf(seed uint64) Family {
	return Family(seed % families)
}

// System draws 2 to 5 components over 1 to 3 sites, and goals for them. The families take turns.
func System(seed uint64) oracle.System {
	return Of(FamilyOf(seed), seed)
}

// Of draws a system of one family. Three in five have a plan, and the oracle can judge them all.
func Of(family Family, seed uint64) oracle.System {
	d := dice{rand.New(rand.NewPCG(seed, uint64(family)))}
	// Left to chance, most wild systems would be impossible, so the verdict is drawn first.
	wantPlan := d.percent(60)
	for {
		members := d.draw(family)
		system := oracle.System{Assemblies: assemble(members), Goals: d.request(family, members)}
		judge, err := oracle.New(system)
		if errors.Is(err, oracle.ErrTooLarge) {
			continue
		}
		if err != nil {
			panic(fmt.Sprintf("random: %s system %d is invalid: %v", family, seed, err))
		}
		if _, hasPlan := judge.Best(); hasPlan == wantPlan {
			return system
		}
	}
}

// draw returns members in states that keep the invariant.
func (d dice) draw(family Family) []*member {
	for {
		members := [families]func() []*member{d.ladders, d.versionedLadders, d.quorums, d.replicas, d.wilds}[family]()
		// Replicas come with their states.
		if family == Replicas && whole(members) || family != Replicas && d.settle(members) {
			return members
		}
	}
}

func (d dice) request(family Family, members []*member) map[string][]*tuttiv1.GoalDocument {
	if family == Replicas {
		return d.rollout(members)
	}
	return d.goals(members)
}

func whole(members []*member) bool {
	_, err := oracle.NewPlanChecker(oracle.System{Assemblies: assemble(members)})
	return err == nil
}

// member is a component, with a type that only its fellow replicas share.
type member struct {
	site, shortName string
	spec            *tuttiv1.Component
	lifecycle       *tuttiv1.Type
	resting         []string
}

var siteNames = []string{"east", "north", "west"}

// members draws components that use no port yet.
func (d dice) members(count int, drawType func() *tuttiv1.Type) []*member {
	sites := siteNames[:pick(d, 1, 2, 2, 3, 3, 3)]
	members := make([]*member, count)
	for i := range members {
		m := &member{site: pick(d, sites...), shortName: fmt.Sprintf("c%d", i)}
		for !slices.Contains(m.resting, up) {
			m.lifecycle = drawType()
			// An invalid type has no resting places, and is drawn again.
			m.resting, _ = oracle.RestingPlaces(m.lifecycle)
		}
		m.lifecycle.Name = fmt.Sprintf("t%d", i)
		m.spec = &tuttiv1.Component{Name: m.site + "/" + m.shortName, Type: m.lifecycle.GetName()}
		members[i] = m
	}
	return members
}

// settle draws states until they keep the invariant, and gives up if that seems unlikely.
func (d dice) settle(members []*member) bool {
	// Most systems are up already, some are half built, and some are yet to be deployed.
	runningPercent := pick(d, 100, 100, 100, 70, 70, 40, 0)
	for attempt := range 40 {
		for _, m := range members {
			m.spec.State = d.state(m, runningPercent-2*attempt)
		}
		if whole(members) {
			return true
		}
	}
	return false
}

func (d dice) state(m *member, runningPercent int) *tuttiv1.State {
	state := &tuttiv1.State{Place: pick(d, absent, pick(d, m.resting...))}
	if d.percent(runningPercent) {
		state.Place = up
	}
	if versions := m.lifecycle.GetVersions(); len(versions) > 0 {
		state.Version = pick(d, versions[0], versions[0], versions[0], pick(d, versions...))
	}
	return state
}

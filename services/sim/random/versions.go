package random

import (
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

func (d dice) versionedLadders() []*member {
	members := d.members(pick(d, 2, 3, 3, 3, 4, 4, 5), d.ladderType)
	for _, m := range some(d, 40, members) {
		m.lifecycle.Behaviors = append(m.lifecycle.Behaviors, d.behavior("swap", []string{up, up}))
	}
	d.addVersions(d.stack(members), versionsFor(members))
	return members
}

// versionsFor gives more components fewer versions, so that exhaustive search stays quick.
func versionsFor(members []*member) int {
	return min(4, max(2, 6-len(members)))
}

// addVersions gives versions to most members, and rules to use ports that have them on both sides.
// Some of those ports pick their providers.
func (d dice) addVersions(members []*member, count int) {
	versions := []string{"v1", "v2", "v3", "v4"}[:count]
	versioned := some(d, 90, members)
	hasVersions := map[string]bool{}
	for _, m := range versioned {
		m.lifecycle.Versions = slices.Clone(versions)
		m.lifecycle.Upgrade = d.upgrade(m)
		hasVersions[m.spec.GetName()] = true
	}
	for _, m := range versioned {
		for _, connection := range m.spec.GetConnections() {
			if slices.ContainsFunc(connection.GetProviders(), func(p *tuttiv1.PortRef) bool { return !hasVersions[p.GetComponent()] }) {
				continue
			}
			uses := m.lifecycle.GetUses()
			d.restrict(uses[slices.IndexFunc(uses, func(p *tuttiv1.UsePort) bool { return p.GetName() == connection.GetPort() })], versions)
			connection.Picks = d.percent(30)
		}
	}
}

func (d dice) upgrade(m *member) *tuttiv1.Upgrade {
	if d.percent(8) {
		return nil
	}
	candidates := slices.DeleteFunc(m.behaviors(), func(name string) bool { return name != "update" && name != "swap" })
	if len(candidates) == 0 {
		candidates = m.behaviors()
	}
	upgrade := &tuttiv1.Upgrade{By: several(d, d.between(1, 3), candidates)}
	versions := m.lifecycle.GetVersions()
	switch d.IntN(5) {
	case 0, 1:
		upgrade.Paths = versionMap(versions, func(from, to int) bool { return to == from+1 })
	case 2:
		upgrade.Paths = versionMap(versions, func(from, to int) bool { return to != from && d.percent(60) })
	}
	return upgrade
}

func (d dice) restrict(port *tuttiv1.UsePort, versions []string) {
	accept := func(related func(user, provider int) bool) {
		if accepts := versionMap(versions, related); accepts != nil {
			port.Version = &tuttiv1.UsePort_Accepts{Accepts: accepts}
		}
	}
	switch d.IntN(8) {
	case 0, 1:
		port.Version = &tuttiv1.UsePort_SameVersion{SameVersion: true}
	case 2, 3:
		accept(func(user, provider int) bool { return provider == user || provider == user+1 })
	case 4:
		accept(func(user, provider int) bool { return provider == user || provider == user-1 })
	case 5, 6:
		accept(func(int, int) bool { return d.percent(65) })
	}
}

// versionMap leaves out empty rows, and is nil if all are.
func versionMap(versions []string, related func(from, to int) bool) *tuttiv1.VersionMap {
	var entries []*tuttiv1.VersionMap_Entry
	for from, version := range versions {
		entry := &tuttiv1.VersionMap_Entry{Version: version}
		for to, target := range versions {
			if related(from, to) {
				entry.To = append(entry.To, target)
			}
		}
		if len(entry.GetTo()) > 0 {
			entries = append(entries, entry)
		}
	}
	if len(entries) == 0 {
		return nil
	}
	return &tuttiv1.VersionMap{Entries: entries}
}

package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-mesh/tutti/services/internal/model"
)

// clash is a span of a use port and one of a provider that it doesn't accept, which must not meet.
type clash struct {
	provider             model.PortRef
	mine, theirs, during span
	// unless lists what ends the pair's excuse, where it has one.
	unless []*condition
}

func (c clash) conditions() []condition {
	return []condition{{spans: []span{c.mine}}, {spans: []span{c.theirs}}, {spans: []span{c.during}}}
}

// findClash is findShortage for an active provider that the port doesn't accept.
func (u use) findClash(b *budget) (trail []int32, reason string) {
	p := u.plan
	clashes := slices.DeleteFunc(u.clashes(p.order), p.plainlyApart)
	if len(clashes) == 0 {
		return nil, ""
	}
	trail, found := p.find(u.parties(), u.clashing, b)
	if !found && u.mustEndWhole() {
		trail, found = p.sorted, true
	}
	if !found {
		return nil, ""
	}
	p.after(trail, func() {
		clashes = slices.DeleteFunc(clashes, func(c clash) bool { return p.cut.count(c.conditions()) < len(c.conditions()) })
	})
	if len(clashes) == 0 {
		return nil, ""
	}
	// One that has an excuse may just happen to be there.
	c := slices.MinFunc(clashes, func(a, b clash) int { return len(a.unless) - len(b.unless) })
	return trail, fmt.Sprintf("%s can be active%s beside %s%s, which it doesn't accept", u.ref(), at(c.mine), c.provider, at(c.theirs))
}

func at(s span) string {
	if text := strings.Join(s.versions, " and "); text != "" {
		return " at " + text
	}
	return ""
}

func (u use) clashes(o *order) (clashes []clash) {
	if u.GetPort().GetVersion() == nil {
		return nil
	}
	own, first := o.versioned(u.user, u.port.Name), func(s span) bool { return s.opens == 0 }
	for i, w := range u.wirings(o) {
		if w.GetPicks() {
			continue
		}
		for _, provider := range w.GetProviders() {
			spans := o.versioned(u.plan.components[provider.GetComponent()], provider.GetPort())
			var unless []*condition
			if i == 0 && len(own) > 0 && len(spans) > 0 && first(own[0]) && first(spans[0]) && u.refuses(own[0].versions, spans[0].versions) {
				unless = []*condition{touched(own), {spans, true}}
			}
			for _, mine := range own {
				for _, theirs := range spans {
					if u.refuses(mine.versions, theirs.versions) {
						clashes = append(clashes, clash{model.PortOf(provider), mine, theirs, w.during, unless})
					}
				}
			}
		}
	}
	return clashes
}

// plainlyApart reports whether an edge leads right from the end of one of the spans to the beginning of the other.
func (p *plan) plainlyApart(c clash) bool {
	return p.edges[[2]int32{c.mine.closes, c.theirs.opens}] || p.edges[[2]int32{c.theirs.closes, c.mine.opens}]
}

// clashing lists the states in which a clash has come about, with no excuse.
func (u use) clashing(o *order) (states []sought) {
	for _, c := range u.clashes(o) {
		if c.unless == nil {
			states = append(states, sought{required: c.conditions()})
		}
		for _, once := range c.unless {
			states = append(states, sought{once: once, required: c.conditions()})
		}
	}
	return states
}

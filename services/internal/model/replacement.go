package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

const formerTypeMark = " (as "

// FormerType names the type that a departed component had, where the files have edited that since.
func FormerType(name, component string) string {
	return name + formerTypeMark + ShortName(component) + " had it)"
}

// TypeName is that of a component's type as its files wrote it.
func TypeName(c *tuttiv1.Component) string {
	name, _, _ := strings.Cut(c.GetType(), formerTypeMark)
	return name
}

// AwaitsRemoval reports whether a component has left the files, and something of it is there to be removed.
func AwaitsRemoval(c *tuttiv1.Component, initial string) bool {
	return c.GetCondition().GetDeparted() && c.GetCondition().GetMovesTo() == "" && !IsAbsent(c, initial)
}

// Whatever is the `replaces` of a component that is another real thing than any that has left the files, and names none.
const Whatever = "*"

// Replaces reports whether a component's files name another as the one that it replaces.
func Replaces(c, old *tuttiv1.Component) bool {
	return c.GetReplaces() != "" && (c.GetReplaces() == old.GetName() || c.GetReplaces() == old.GetGroup())
}

// Replacement is some components that await their removal, and the new ones that may take their place.
type Replacement struct {
	Old, New []*Component
	// Stated says that the files say so. Otherwise they only have one type.
	Stated bool
}

// Replacements lists the site's. An instance's components replace only each other.
func (s *Site) Replacements() (all []*Replacement) {
	type kind struct{ instance, typeName, stated string }
	byKind := map[kind]*Replacement{}
	for _, c := range s.Components {
		if !c.Def.GetCondition().GetSuccessor() || c.Def.GetCondition().GetDeparted() {
			continue
		}
		k := kind{instance: c.Def.GetInstance(), typeName: TypeName(c.Def)}
		if cmp.Or(c.Def.GetReplaces(), Whatever) != Whatever {
			k = kind{stated: c.Def.GetReplaces()}
		}
		if byKind[k] == nil {
			byKind[k] = &Replacement{Stated: k.stated != ""}
			all = append(all, byKind[k])
		}
		byKind[k].New = append(byKind[k].New, c)
	}
	for _, c := range s.Components {
		if len(all) == 0 || !AwaitsRemoval(c.Def, c.Type.Def.GetInitial()) {
			continue
		}
		r := cmp.Or(byKind[kind{stated: c.Name}], byKind[kind{stated: c.Def.GetGroup()}], byKind[kind{instance: c.Def.GetInstance(), typeName: TypeName(c.Def)}])
		if r != nil {
			r.Old = append(r.Old, c)
		}
	}
	return slices.DeleteFunc(all, func(r *Replacement) bool { return len(r.Old) == 0 })
}

// PredecessorOf describes a component that awaits its removal. `running` means the same to another type.
func PredecessorOf(c *Component, standing []*tuttiv1.Goal) *tuttiv1.Predecessor {
	p, place := &tuttiv1.Predecessor{Name: c.Name}, c.intendedPlace()
	if place == c.Type.Def.GetRunning() {
		p.Status = "running"
	} else if c.Type.Serves(place) {
		p.Status = place
	}
	p.Standing = slices.ContainsFunc(standing, func(g *tuttiv1.Goal) bool { return c.Type.Place(g.GetStatus()) == place })
	return p
}

// heir is a component that no goal places, and what it may replace.
type heir struct {
	of []*tuttiv1.Predecessor
	// doubtful says that there are more new ones than old, so that any may be only an addition.
	doubtful bool
}

// heirs finds them, by name.
func (s *Site) heirs(binding, standing map[string][]*tuttiv1.Goal) map[string]heir {
	heirs := map[string]heir{}
	placed := func(c *Component) bool {
		return placesIt(binding[c.Name]) || c.Def.GetCondition().GetJoining() || c.Type.Serves(c.intendedPlace())
	}
	for _, r := range s.Replacements() {
		var h heir
		var units []string
		for _, old := range r.Old {
			h.of = append(h.of, PredecessorOf(old, standing[old.Name]))
		}
		for _, c := range r.New {
			units = append(units, cmp.Or(c.Def.GetGroup(), c.Name))
		}
		h.doubtful = !r.Stated && len(Distinct(units)) > 1 && len(r.New) > len(r.Old)
		if h.doubtful && slices.ContainsFunc(r.New, func(c *Component) bool { return placed(c) || len(c.Users) > 0 }) {
			continue
		}
		for _, c := range slices.DeleteFunc(r.New, placed) {
			heirs[c.Name] = h
		}
	}
	for _, c := range s.Components {
		if len(c.Predecessors) > 0 && !placed(c) {
			heirs[c.Name] = heir{of: c.Predecessors}
		}
	}
	return heirs
}

// goals has the component go where its predecessors serve. Where they have a standing goal to be there, so does it.
func (h heir) goals(c *Component) ([]*tuttiv1.Goal, error) {
	first := find(h.of, func(p *tuttiv1.Predecessor) bool { return p.GetStatus() != "" })
	if first == nil {
		return nil, nil
	}
	goal := passingGoal(c, first.GetStatus())
	differs := func(p *tuttiv1.Predecessor) bool { return p.GetStatus() != "" && p.GetStatus() != first.GetStatus() }
	if h.doubtful || slices.ContainsFunc(h.of, differs) || check(goal, c.Type) != nil {
		return nil, fmt.Errorf("%s%s may replace %s, which is to be removed, and nothing tells where it belongs: give it a status goal",
			position(goal), c.Name, first.GetName())
	}
	goal.Passing, goal.ForCopies = !first.GetStanding(), c.Def.GetGroup() != ""
	return []*tuttiv1.Goal{goal}, nil
}

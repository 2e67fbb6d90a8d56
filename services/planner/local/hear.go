package local

import (
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// heard turns neighbours' claims about one port into constraints.
func (g *Graph) heard(start model.State, heard *tuttiv1.Heard) []Constraint {
	p := g.Type.Port(heard.GetPort())
	if p == nil {
		return nil
	}
	if statements := heard.GetStatements(); len(statements) == 1 && AboutEdits(statements[0].GetClaim()) {
		return []Constraint{g.hearEdit(start, p, statements[0], heard.GetDependency())}
	}
	hear := g.hearUser
	if p.Use != nil {
		hear = g.hearProvider
	}
	var constraints []Constraint
	for _, statement := range heard.GetStatements() {
		constraints = append(constraints, hear(start, p, statement.GetClaim()))
	}
	if spare := model.Spare(heard.GetDependency().GetConnection()); spare > 0 {
		return []Constraint{outvote(constraints, Shun, len(g.States), spare), outvote(constraints, Avoid, len(g.Moves), spare)}
	}
	return constraints
}

// outvote forbids what more members of a quorum rule out than it can spare.
func outvote(votes []Constraint, kind Kind, size, spare int) Constraint {
	return Constraint{kind, SetOf(size, func(i int) bool {
		against := 0
		for _, vote := range votes {
			if vote.Kind == kind && vote.Set.Has(i) {
				against++
			}
		}
		return against > spare
	})}
}

// hearProvider is what a provider's claim demands of a user that can't do without it.
func (g *Graph) hearProvider(start model.State, p *model.Port, claim *tuttiv1.Claim) Constraint {
	suits := func(mine, alsoMine string) bool {
		return slices.ContainsFunc(claim.GetVersions(), func(v string) bool { return p.Accepts(mine, v) && p.Accepts(alsoMine, v) })
	}
	bears := func(s model.State) bool { return !p.ActiveIn(s.Place) || suits(s.Version, s.Version) }
	switch claim.GetKind() {
	case Ends:
		return g.endIn(bears)
	case GoesOff, Shows:
		if !bears(start) {
			return g.moves(Take, func(m *Move) bool { return m.Hold(p).MayLapse || suits(m.To, m.To) })
		}
	case Only:
		return g.moves(Avoid, func(m *Move) bool {
			return m.Hold(p).Held && !suits(m.To, m.To) || m.Hold(p).Across && !suits(m.From, m.To)
		})
	}
	return Constraint{}
}

// hearUser is what a user's claim demands of a provider.
func (g *Graph) hearUser(start model.State, p *model.Port, claim *tuttiv1.Claim) Constraint {
	suits := func(version string) bool {
		return claim.GetAnyVersion() || slices.Contains(claim.GetVersions(), version)
	}
	serves := func(s model.State) bool { return p.ActiveIn(s.Place) && suits(s.Version) }
	switch claim.GetKind() {
	case NeedsAtEnd:
		return g.endIn(serves)
	case NeedsOnce:
		if !serves(start) {
			return g.moves(Take, func(m *Move) bool { return m.Hold(p).Held && suits(m.To) })
		}
	case Holds:
		return g.moves(Avoid, func(m *Move) bool { return m.Hold(p).MustLapse || !suits(m.To) })
	}
	return Constraint{}
}

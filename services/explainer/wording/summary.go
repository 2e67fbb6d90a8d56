package wording

import (
	"fmt"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// bind is the premises of one component, sorted by how a sentence uses them.
type bind struct {
	// duties follow "must", circumstances follow "while", and forbidden lists protected behaviors.
	duties, circumstances, forbidden []string
	// endings holds, for each duty that is about the final version, the versions that it leaves.
	endings [][]string
}

func bindOf(premises []*tuttiv1.Premise) (b bind) {
	for _, p := range premises {
		switch kind := p.GetKind().(type) {
		case *tuttiv1.Premise_Goal:
			b.duties = append(b.duties, wish(kind.Goal))
			if version := kind.Goal.GetVersion(); version != "" {
				b.endings = append(b.endings, []string{version})
			}
		case *tuttiv1.Premise_KeepsRunning:
			b.duties = append(b.duties, "keep running")
		case *tuttiv1.Premise_ProtectedBehavior:
			b.forbidden = append(b.forbidden, kind.ProtectedBehavior.GetName())
		case *tuttiv1.Premise_UnconnectedPort:
			b.circumstances = append(b.circumstances, "its port "+kind.UnconnectedPort.GetName()+" is not connected")
		case *tuttiv1.Premise_Heard:
			b.hear(kind.Heard)
		}
	}
	return b
}

func (b *bind) hear(heard *tuttiv1.Heard) {
	if connection := heard.GetDependency().GetConnection(); isQuorum(heard.GetDependency()) {
		b.circumstances = append(b.circumstances, fmt.Sprintf("fewer than %d of the %d providers of its port %s can serve it",
			connection.GetAtLeast(), len(connection.GetProviders()), heard.GetPort()))
		return
	}
	for _, s := range heard.GetStatements() {
		claim := s.GetClaim()
		if model.FromProvider(claim) {
			b.circumstances = append(b.circumstances, model.PortOf(s.GetLink().GetProvider()).String()+" "+fate(claim))
			continue
		}
		b.duties = append(b.duties, service(s))
		if claim.GetKind() == tuttiv1.ClaimKind_CLAIM_KIND_NEEDS_AT_END && len(claim.GetVersions()) > 0 && at(claim) != "" {
			b.endings = append(b.endings, claim.GetVersions())
		}
	}
}

// impossibility says what a component can't do, to follow "which".
func impossibility(premises []*tuttiv1.Premise) string {
	b := bindOf(premises)
	if len(b.endings) == 2 && !slices.ContainsFunc(b.endings[0], func(v string) bool { return slices.Contains(b.endings[1], v) }) {
		return "cannot be at both " + list(b.endings[0], "or") + " and " + list(b.endings[1], "or")
	}
	text := "cannot " + list(b.duties, "and")
	switch len(b.duties) {
	case 0:
		text = "cannot step aside"
	case 1:
	case 2:
		text = "cannot both " + list(b.duties, "and")
	default:
		text = "cannot at once " + list(b.duties, "and")
	}
	if len(b.circumstances) > 0 {
		text += " while " + list(b.circumstances, "and")
	}
	switch {
	case len(b.forbidden) > 0:
		text += ", short of the destructive " + list(b.forbidden, "or")
	case slices.ContainsFunc(premises, func(p *tuttiv1.Premise) bool { return p.GetUpgrade() != nil }):
		text += ", as no upgrade path leads there"
	case len(b.duties) == 1 && len(b.circumstances) == 0:
		text += ", as none of its behaviors leads there"
	}
	return text
}

// motive says why a component can't stay still, to follow "because".
func motive(component string, premises []*tuttiv1.Premise) string {
	for _, p := range premises {
		if m := p.GetMediated(); m != nil {
			return "that is the cheapest way found to meet these goals, planning it together with " + others(m, component)
		}
	}
	b := bindOf(premises)
	if len(b.duties) > 0 {
		return list(append([]string{"it must " + list(b.duties, "and")}, b.circumstances...), "and")
	}
	return list(b.circumstances, "and")
}

// knotSummary says what kind of knot a mediator found no way through, and where.
func knotSummary(refusal *tuttiv1.Refusal) (component, summary string) {
	var dependencies []*tuttiv1.Premise
	for _, p := range refusal.GetBecause() {
		component = p.GetComponent()
		if p.GetDependency() != nil {
			dependencies = append(dependencies, p)
		}
	}
	sentences := func(premises []*tuttiv1.Premise) string {
		var texts []string
		for _, p := range premises {
			texts = append(texts, p.GetComponent()+" "+reliance(p.GetDependency(), nil))
		}
		return list(texts, "and")
	}
	if cycle := onCycles(dependencies); len(cycle) > 0 {
		return cycle[0].GetComponent(), "A cycle leaves no order in which to move: " + sentences(cycle)
	}
	if len(dependencies) == 0 {
		return component, "In whatever order its branches run, " + component + " " + impossibility(refusal.GetBecause())
	}
	return dependencies[0].GetComponent(), "In every order of steps there comes a moment that breaks a rule: " + sentences(dependencies)
}

// onCycles keeps the dependencies whose providers lead back to their users.
func onCycles(dependencies []*tuttiv1.Premise) []*tuttiv1.Premise {
	providers := func(p *tuttiv1.Premise) (names []string) {
		for _, ref := range p.GetDependency().GetConnection().GetProviders() {
			names = append(names, ref.GetComponent())
		}
		return names
	}
	return slices.DeleteFunc(slices.Clone(dependencies), func(start *tuttiv1.Premise) bool {
		reached := providers(start)
		for i := 0; i < len(reached); i++ {
			for _, p := range dependencies {
				if p.GetComponent() == reached[i] {
					reached = append(reached, slices.DeleteFunc(providers(p), func(c string) bool { return slices.Contains(reached, c) })...)
				}
			}
		}
		return !slices.Contains(reached, start.GetComponent())
	})
}

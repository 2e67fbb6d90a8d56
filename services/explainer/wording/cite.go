package wording

import (
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// cite returns the rule of the files behind a premise, or nil where there is none.
func cite(p *tuttiv1.Premise) *tuttiv1.Citation {
	component := p.GetComponent()
	switch kind := p.GetKind().(type) {
	case *tuttiv1.Premise_ProtectedBehavior:
		rule := kind.ProtectedBehavior
		return &tuttiv1.Citation{Text: rule.GetName() + " is destructive, and is not allowed on " + component, Source: rule.GetSource()}
	case *tuttiv1.Premise_UnconnectedPort:
		rule := kind.UnconnectedPort
		return &tuttiv1.Citation{Text: component + " uses the port " + rule.GetName() + ", which is not connected", Source: rule.GetSource()}
	case *tuttiv1.Premise_Upgrade:
		return &tuttiv1.Citation{Text: component + " " + upgrading(kind.Upgrade), Source: kind.Upgrade.GetSource()}
	case *tuttiv1.Premise_Dependency:
		return citeDependency(component, kind.Dependency)
	case *tuttiv1.Premise_Heard:
		return citeDependency(component, kind.Heard.GetDependency())
	}
	return nil
}

// citeDependency points at the version rule where there is one and no quorum, else at the connection.
func citeDependency(component string, d *tuttiv1.Dependency) *tuttiv1.Citation {
	if d == nil {
		return nil
	}
	citation := &tuttiv1.Citation{Text: component + " " + reliance(d, nil), Source: d.GetConnection().GetSource()}
	if accepts := d.GetPort().GetAccepts(); accepts != nil {
		citation.Text += " (" + rows(accepts, " accepts ") + ")"
	}
	if d.GetPort().GetVersion() != nil && !isQuorum(d) {
		citation.Source = d.GetPort().GetSource()
	}
	return citation
}

func isQuorum(d *tuttiv1.Dependency) bool {
	return int(d.GetConnection().GetAtLeast()) < len(d.GetConnection().GetProviders())
}

func upgrading(u *tuttiv1.Upgrade) string {
	if len(u.GetBy()) == 0 {
		return "has no upgrade: it changes version only by starting again from its initial place"
	}
	text := "upgrades only by " + list(u.GetBy(), "or")
	if u.GetPaths() == nil {
		return text + ", and only to a later version"
	}
	return text + ", and only along its paths (" + rows(u.GetPaths(), " to ") + ")"
}

func rows(m *tuttiv1.VersionMap, verb string) string {
	var rows []string
	for _, entry := range m.GetEntries() {
		if len(entry.GetTo()) > 0 {
			rows = append(rows, entry.GetVersion()+verb+list(entry.GetTo(), "or"))
		}
	}
	switch {
	case len(rows) == 0:
		return "none"
	case len(rows) > maxListed:
		rows = append(rows[:maxListed], "…")
	}
	return strings.Join(rows, "; ")
}

package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Explanation shows every conflict of a request, then the ways out.
func (t Text) Explanation(e *tuttiv1.Explanation) string {
	var parts []string
	families := alike(e.GetConflicts())
	for i, family := range families {
		heading := ""
		if len(families) > 1 {
			heading = fmt.Sprintf("Conflict %d of %d. ", i+1, len(families))
		}
		parts = append(parts, heading+t.conflict(family))
	}
	if e.GetMore() {
		parts = append(parts, "There may be more conflicts than these.\n")
	}
	return paragraphs(append(parts, t.repairs(e.GetRepairs()))...)
}

// alike puts each conflict with those that have the same explanation, but for other replicas.
func alike(conflicts []*tuttiv1.Conflict) (families [][]*tuttiv1.Conflict) {
	familyOf := map[uint32]int{}
	for i, c := range conflicts {
		if at, known := familyOf[c.GetLike()]; known {
			families[at] = append(families[at], c)
		} else {
			familyOf[uint32(i+1)], families = len(families), append(families, []*tuttiv1.Conflict{c})
		}
	}
	return families
}

// conflict explains the first of some that are alike, and names the goals of the others.
func (t Text) conflict(family []*tuttiv1.Conflict) string {
	c := family[0]
	var text string
	switch n := len(c.GetGoals()); n {
	case 0:
		text = "No plan exists, whatever the goals.\n"
	case 1:
		text = "This goal cannot hold:\n"
	case 2:
		text = "These two goals cannot both hold:\n"
	default:
		text = fmt.Sprintf("These %d goals cannot all hold:\n", n)
	}
	text += t.goals(c.GetGoals()) + t.tree(c.GetSummary(), c.GetBranches()) + t.rules(c.GetRules())
	var others []*tuttiv1.Goal
	allow := slices.Clone(c.GetAllow())
	for _, other := range family[1:] {
		others = append(others, other.GetGoals()...)
		for _, p := range other.GetAllow() {
			if !slices.ContainsFunc(allow, func(listed *tuttiv1.Permission) bool { return proto.Equal(listed, p) }) {
				allow = append(allow, p)
			}
		}
	}
	if len(others) > 0 {
		text += "The same goes for " + Count(len(family)-1, "more conflict") + ", with these goals:\n" + t.goals(others)
	}
	return text + renameHint(slices.Concat(c.GetGoals(), others)) + t.permissions(allow)
}

// Reason says why a plan moves a component, or that it doesn't.
func (t Text) Reason(r *tuttiv1.Reason) string {
	text := t.tree(r.GetSummary(), r.GetBranches())
	switch len(r.GetGoals()) {
	case 0:
		return text
	case 1:
		return text + "It goes back to this goal:\n" + t.goals(r.GetGoals())
	}
	return text + "It goes back to these goals:\n" + t.goals(r.GetGoals())
}

// tree shows a sentence, and under it each team's chain of consequences.
func (t Text) tree(summary string, branches []*tuttiv1.Branch) string {
	if len(branches) == 0 {
		return sentence(summary, ".")
	}
	width := 0
	for _, b := range branches {
		width = max(width, len(t.team(b.GetSite())))
	}
	chains := convert(branches, func(b *tuttiv1.Branch) string {
		steps := convert(b.GetSteps(), (*tuttiv1.Consequence).GetText)
		team := fmt.Sprintf("%-*s  ", width, t.team(b.GetSite()))
		if line := team + strings.Join(steps, " → "); utf8.RuneCountInString(line) <= lineWidth {
			return line
		}
		return team + strings.Join(steps, "\n  "+strings.Repeat(" ", len(team))+"→ ")
	})
	return sentence(summary, ":") + table("  ", t.fold(chains, "chain"))
}

// team marks the reader's own site.
func (t Text) team(site string) string {
	if t.Site != "" && site == t.Site {
		return site + " (you)"
	}
	return site
}

func (t Text) rules(rules []*tuttiv1.Citation) string {
	if len(rules) == 0 {
		return ""
	}
	rows := convert(rules, func(r *tuttiv1.Citation) string { return strings.TrimSpace(r.GetText() + "  " + cite(r.GetSource())) })
	return "What stands in the way:\n" + table("  ", t.fold(rows, "rule"))
}

// permissions writes what to allow, unindented so that it can be pasted into a goals file.
func (t Text) permissions(allow []*tuttiv1.Permission) string {
	if len(allow) == 0 {
		return ""
	}
	if t.Managed {
		missing := convert(allow, func(p *tuttiv1.Permission) string { return p.GetBehavior() + " for " + p.GetComponent() })
		return "Only a permission is missing, which the service doesn't give: " + strings.Join(missing, ", ") + ".\n"
	}
	bySite := map[string]string{}
	var flags, others []string
	for _, p := range allow {
		if site := model.SiteOf(p.GetComponent()); t.Site != "" && site != t.Site {
			others = append(others, site)
		}
		flags = append(flags, "--allow "+p.GetComponent()+":"+p.GetBehavior())
		bySite[model.SiteOf(p.GetComponent())] += fmt.Sprintf("  - {component: %s, behavior: %s}\n", model.ShortName(p.GetComponent()), p.GetBehavior())
	}
	var b strings.Builder
	b.WriteString("Only a permission is missing")
	if others = model.Distinct(others); len(others) > 0 {
		b.WriteString(", which " + t.names(others) + " must give")
	}
	b.WriteString(". To give it, pass " + strings.Join(flags, " "))
	if t.Rollback != nil || t.Service != "" {
		return b.String() + "\n"
	}
	b.WriteString("\nor add this to the goals:\n\n")
	for _, site := range slices.Sorted(maps.Keys(bySite)) {
		fmt.Fprintf(&b, "---\nsite: %s\nallow:\n%s", site, bySite[site])
	}
	return b.String()
}

func (t Text) repairs(repairs []*tuttiv1.Repair) string {
	if t.Managed {
		return ""
	}
	if len(repairs) == 0 {
		return "No repair was found. Give up a goal of each conflict, and plan again.\n"
	}
	var b strings.Builder
	if slices.ContainsFunc(repairs, (*tuttiv1.Repair).GetSmallest) {
		b.WriteString("Repairs, the smallest first:\n")
	} else {
		b.WriteString("Repairs (not proven smallest):\n")
	}
	for i, r := range repairs {
		verb := "give"
		if len(r.GetSites()) == 1 {
			verb = "gives"
		}
		fmt.Fprintf(&b, "  %d. %s %s way on %s:\n", i+1, t.names(r.GetSites()), verb, Count(len(r.GetDrop()), "goal"))
		b.WriteString(table("       ", t.fold(concessions(r), "goal")))
	}
	command := "'tutti apply --repair N'"
	if t.Rollback != nil {
		command = "'tutti rollback --change " + t.Rollback.Change + " --repair N'"
	}
	switch {
	case t.Service != "":
		b.WriteString("A team gives up a standing goal of its own with 'tutti goals drop'.\n")
	case t.Site == "":
		b.WriteString("To take one, run " + command + " with the same files.\n")
	default:
		b.WriteString("A team gives up only its own goals: with " + command + " if it is the one that asks, or with 'tutti goals drop'.\n")
	}
	return b.String()
}

func concessions(r *tuttiv1.Repair) []string {
	nearest := map[string]string{}
	for _, g := range r.GetInstead() {
		nearest[g.GetComponent()] = g.GetVersion()
	}
	return convert(r.GetDrop(), func(g *tuttiv1.Goal) string {
		row := goalRow(g)
		if version := nearest[g.GetComponent()]; version != "" && g.GetVersion() != "" {
			row += "\tthe nearest version that works is " + version
		}
		return row
	})
}

package wording

import (
	"regexp"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// fullName matches a component's, and captures its site.
var fullName = regexp.MustCompile(`([A-Za-z0-9_-]+/)[A-Za-z0-9_-]+`)

// shape is what some sentences say, whichever components of each site they say it of.
func shape(sentences []string) string {
	return fullName.ReplaceAllString(strings.Join(sentences, "\n"), "$1")
}

func sentences(b *tuttiv1.Branch) (texts []string) {
	for _, step := range b.GetSteps() {
		texts = append(texts, step.GetText())
	}
	return texts
}

// MarkAlike points each conflict to the first that has the same explanation, but for other replicas.
func MarkAlike(conflicts []*tuttiv1.Conflict) {
	first := map[string]uint32{}
	for i, c := range conflicts {
		said := []string{c.GetSummary()}
		for _, g := range c.GetGoals() {
			said = append(said, g.GetId())
		}
		for _, b := range c.GetBranches() {
			said = append(said, sentences(b)...)
		}
		for _, rule := range c.GetRules() {
			said = append(said, rule.GetText())
		}
		if c.Like = first[shape(said)]; c.GetLike() == 0 {
			first[shape(said)] = uint32(i + 1)
		}
	}
}

// abridge cuts each branch short that goes on as an earlier one does, but from another replica.
func abridge(branches []*tuttiv1.Branch) {
	first := map[string]string{}
	for _, b := range branches {
		key := shape(sentences(b))
		switch steps := b.GetSteps(); {
		case len(steps) <= 2:
		case first[key] == "":
			first[key] = steps[0].GetComponent()
		default:
			b.Steps = []*tuttiv1.Consequence{steps[0], {Text: "and so on, as for " + first[key]}}
		}
	}
}

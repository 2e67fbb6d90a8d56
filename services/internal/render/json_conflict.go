package render

import (
	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

type conflictKeys struct {
	// Conflict is the first of Conflicts.
	Conflict  conflict   `json:"conflict"`
	Conflicts []conflict `json:"conflicts"`
	// More says that there may be further ones.
	More    bool     `json:"more_conflicts,omitzero"`
	Repairs []repair `json:"repairs"`
	// Goals describes each goal that the other keys name by its id.
	Goals map[string]goal `json:"goals"`
	// Explanation is the whole text output.
	Explanation string `json:"explanation"`
}

type conflict struct {
	Goals     []string     `json:"goals"`
	Component string       `json:"component"`
	Summary   string       `json:"summary"`
	Branches  []branch     `json:"branches"`
	Rules     []rule       `json:"rules"`
	Allow     []permission `json:"allow"`
	Gossip    []remark     `json:"gossip"`
	// Like is the number, from 1, of an earlier conflict that is the same but for other replicas.
	Like uint32 `json:"like,omitzero"`
}

type remark struct {
	Round   uint32 `json:"round"`
	From    string `json:"from,omitzero"`
	To      string `json:"to,omitzero"`
	Text    string `json:"text"`
	Refusal bool   `json:"refusal,omitzero"`
}

type branch struct {
	Site  string        `json:"site"`
	Goal  string        `json:"goal,omitzero"`
	Steps []consequence `json:"steps"`
	// Own marks the branches of the reader's site.
	Own bool `json:"own,omitzero"`
}

type consequence struct {
	Component string `json:"component,omitzero"`
	Text      string `json:"text"`
}

type source struct {
	File string `json:"file,omitzero"`
	Line uint32 `json:"line,omitzero"`
}

type rule struct {
	Text string `json:"text"`
	source
}

type permission struct {
	Component string `json:"component"`
	Behavior  string `json:"behavior"`
}

type goal struct {
	Site     string `json:"site"`
	Text     string `json:"text"`
	Standing bool   `json:"standing"`
	Priority int32  `json:"priority"`
	source
}

type repair struct {
	Drop     []string `json:"drop"`
	Sites    []string `json:"sites"`
	Smallest bool     `json:"smallest"`
	Instead  []string `json:"instead"`
}

// Reason is the document of `why`.
type Reason struct {
	Outcome   Outcome `json:"outcome"`
	Component string  `json:"component"`
	// Behaviors is empty for a component that stays still.
	Behaviors []step   `json:"behaviors"`
	Summary   string   `json:"summary"`
	Goals     []string `json:"goals"`
	Branches  []branch `json:"branches"`
}

// NewReason converts the reason for a component's part in a plan.
func (t Text) NewReason(r *tuttiv1.Reason, plan *tuttiv1.Plan) Reason {
	reason := Reason{OutcomePlan, r.GetComponent(), []step{}, r.GetSummary(), GoalIDs(r.GetGoals()), convert(r.GetBranches(), t.newBranch)}
	for _, site := range plan.GetSites() {
		for _, c := range site.GetComponents() {
			if c.GetComponent() == r.GetComponent() {
				reason.Behaviors = newSteps(c)
			}
		}
	}
	return reason
}

func (t Text) newConflictKeys(e *tuttiv1.Explanation) *conflictKeys {
	keys := &conflictKeys{
		Conflicts:   convert(e.GetConflicts(), t.newConflict),
		More:        e.GetMore(),
		Repairs:     convert(e.GetRepairs(), newRepair),
		Goals:       map[string]goal{},
		Explanation: t.Explanation(e),
	}
	if len(keys.Conflicts) > 0 {
		keys.Conflict = keys.Conflicts[0]
	}
	describe := func(goals []*tuttiv1.Goal) {
		for _, g := range goals {
			keys.Goals[g.GetId()] = goal{model.SiteOf(g.GetComponent()), Wish(g), g.GetStanding(), g.GetPriority(), newSource(g.GetSource())}
		}
	}
	for _, c := range e.GetConflicts() {
		describe(c.GetGoals())
	}
	for _, r := range e.GetRepairs() {
		describe(r.GetDrop())
	}
	return keys
}

func (t Text) newConflict(c *tuttiv1.Conflict) conflict {
	return conflict{
		Goals: GoalIDs(c.GetGoals()), Component: c.GetComponent(), Summary: c.GetSummary(), Like: c.GetLike(),
		Branches: convert(c.GetBranches(), t.newBranch),
		Rules:    convert(c.GetRules(), func(r *tuttiv1.Citation) rule { return rule{r.GetText(), newSource(r.GetSource())} }),
		Allow:    convert(c.GetAllow(), func(p *tuttiv1.Permission) permission { return permission{p.GetComponent(), p.GetBehavior()} }),
		Gossip: convert(c.GetGossip(), func(r *tuttiv1.Remark) remark {
			return remark{r.GetRound(), r.GetFrom(), r.GetTo(), r.GetText(), r.GetRefusal()}
		}),
	}
}

func (t Text) newBranch(b *tuttiv1.Branch) branch {
	steps := convert(b.GetSteps(), func(s *tuttiv1.Consequence) consequence { return consequence{s.GetComponent(), s.GetText()} })
	return branch{b.GetSite(), b.GetGoal(), steps, t.Site != "" && b.GetSite() == t.Site}
}

func newRepair(r *tuttiv1.Repair) repair {
	return repair{GoalIDs(r.GetDrop()), append([]string{}, r.GetSites()...), r.GetSmallest(), convert(r.GetInstead(), model.GoalID)}
}

func newSource(s *tuttiv1.Source) source { return source{s.GetFile(), s.GetLine()} }

package render

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// stepID names one behavior of a plan.
type stepID struct {
	component string
	step      int
}

func stepOf(e model.EventID) stepID { return stepID{e.Component, e.Step} }

type edge struct{ before, after model.EventID }

type program struct {
	strings.Builder
	runs map[stepID]*model.Run
	// into holds the edges that end in each behavior.
	into map[stepID][]edge
}

// Program writes a plan as each site's Concerto-D program, in the grammar of docs/commands.md.
// It has all of the plan's order and no more: each component has its own list of instructions, and
// a wait for the middle of a behavior guards just one event.
func Program(plan *tuttiv1.Plan, assemblies []*tuttiv1.Assembly) (string, error) {
	runs, err := runsOf(plan, assemblies)
	if err != nil {
		return "", err
	}
	p := &program{runs: runs, into: map[stepID][]edge{}}
	for _, e := range order(plan) {
		p.into[stepOf(e.after)] = append(p.into[stepOf(e.after)], e)
	}
	for _, site := range plan.GetSites() {
		if len(site.GetComponents()) > 0 {
			fmt.Fprintf(p, "site %s\n", site.GetSite())
		}
		for _, c := range site.GetComponents() {
			p.component(c)
		}
	}
	return p.String(), nil
}

// order lists each edge once, sorted, though an edge between two sites is in both their parts.
func order(plan *tuttiv1.Plan) []edge {
	var edges []edge
	for _, site := range plan.GetSites() {
		for _, e := range site.GetOrder() {
			edges = append(edges, edge{model.EventOf(e.GetBefore()), model.EventOf(e.GetAfter())})
		}
	}
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Or(a.before.Compare(b.before), a.after.Compare(b.after)) })
	return slices.Compact(edges)
}

func runsOf(plan *tuttiv1.Plan, assemblies []*tuttiv1.Assembly) (map[stepID]*model.Run, error) {
	bySite := map[string]*tuttiv1.Assembly{}
	for _, assembly := range assemblies {
		bySite[assembly.GetSite()] = assembly
	}
	runs := map[stepID]*model.Run{}
	for _, part := range plan.GetSites() {
		if len(part.GetComponents()) == 0 {
			continue
		}
		site, err := model.NewSite(bySite[part.GetSite()])
		if err != nil {
			return nil, err
		}
		for _, c := range part.GetComponents() {
			declared := site.Component(c.GetComponent())
			if declared == nil {
				return nil, fmt.Errorf("the plan moves %s, which is not in the files", c.GetComponent())
			}
			moves, err := declared.Type.Follow(model.StateOf(c.GetFrom()), c.GetSteps())
			if err != nil {
				return nil, err
			}
			for i, move := range moves {
				runs[stepID{c.GetComponent(), i}] = move.Run
			}
		}
	}
	return runs, nil
}

func (p *program) component(c *tuttiv1.ComponentPlan) {
	name := model.ShortName(c.GetComponent())
	fmt.Fprintf(p, "  component %s from(%s%s)\n", name, c.GetFrom().GetPlace(), versionArgument(c.GetFrom().GetVersion()))
	for i, step := range c.GetSteps() {
		id := stepID{c.GetComponent(), i}
		var guards []string
		for _, e := range p.into[id] {
			if e.after.Kind == model.Leave && e.after.Name == p.runs[id].Start {
				fmt.Fprintf(p, "    %s\n", p.wait(e.before))
			} else {
				guards = append(guards, fmt.Sprintf("      before %s:%s %s\n", model.KindName(e.after.Kind), e.after.Name, p.wait(e.before)))
			}
		}
		fmt.Fprintf(p, "    pushB(%s#%d, %s%s)\n%s", name, i, step.GetBehavior(), versionArgument(step.GetVersion()), strings.Join(guards, ""))
	}
}

func (p *program) wait(e model.EventID) string {
	if run := p.runs[stepOf(e)]; run != nil && e.Kind == model.Enter && e.Name == run.End {
		return fmt.Sprintf("wait(%s#%d)", e.Component, e.Step)
	}
	return fmt.Sprintf("wait(%s)", e)
}

var bareVersion = regexp.MustCompile(`^[A-Za-z0-9_.+-]+$`)

func versionArgument(version string) string {
	switch {
	case version == "":
		return ""
	case bareVersion.MatchString(version):
		return ", " + version
	}
	return ", " + strconv.Quote(version)
}

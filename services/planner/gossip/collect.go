package gossip

import (
	"context"
	"maps"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/planner/local"
	"github.com/tutti-mesh/tutti/services/planner/timeline"
)

// collect writes down the site's part of the plan that has just been rehearsed.
func (r *round) collect(context.Context) error {
	part := &tuttiv1.SitePlan{Site: r.site, Revision: r.snapshot.Revision}
	order := map[timeline.Edge][]string{}
	var total local.Score
	r.values = Values{}
	for _, a := range r.awake() {
		if a.clock == nil {
			return invalid(a.Name + " was asked for a plan that it hasn't rehearsed")
		}
		if err := r.checkStrangers(a); err != nil {
			return err
		}
		if len(a.word) > 0 {
			part.Components = append(part.Components, a.plan())
		} else if len(a.neighbours()) > 0 || len(r.binding[a.Name]) > 0 {
			part.ReliesOn = append(part.ReliesOn, a.Name)
		}
		maps.Copy(order, a.waits)
		r.values.gather(a)
		score := a.tariff.Score(a.word)
		total = total.Plus(score)
		if r.stage.GetCollect().GetDoubts() && score.Compare(a.floor) > 0 {
			r.report.Doubts = append(r.report.Doubts, &tuttiv1.Group{Components: append(a.neighbours(), a.Name)})
		}
	}
	for _, edge := range slices.SortedFunc(maps.Keys(order), timeline.Edge.Compare) {
		for _, user := range slices.Sorted(slices.Values(order[edge])) {
			wire := edge.Proto()
			wire.User = user
			part.Order = append(part.Order, wire)
		}
	}
	r.recordGoals(part)
	r.recordEdits(part)
	r.part = part
	r.report.Parts, r.report.Score = []*tuttiv1.SitePlan{part}, total.Proto()
	return nil
}

// recordGoals lists the goals that the plan meets, and the standing ones that it was let off. A
// standing goal that a dropped goal would have replaced is among those.
func (r *round) recordGoals(part *tuttiv1.SitePlan) {
	part.Goals = slices.DeleteFunc(slices.Clone(r.request.Goals), func(g *tuttiv1.Goal) bool { return !r.binds(g) || g.GetEdit() != nil })
	for _, g := range r.snapshot.Site.Binding(r.snapshot.Standing, part.GetGoals()) {
		if !r.binds(g) || !slices.Contains(r.binding[g.GetComponent()], g) {
			part.DroppedGoals = append(part.DroppedGoals, g.GetId())
		}
	}
}

func (a *agent) plan() *tuttiv1.ComponentPlan {
	plan := &tuttiv1.ComponentPlan{
		Component: a.Name, From: a.State.Proto(), To: a.graph.States[a.graph.End(a.start, a.word)].Proto(),
		Steps: a.graph.Steps(a.word), Activities: a.clock.Activities(),
	}
	for _, p := range a.ports {
		if p.Use == nil {
			plan.Outages = append(plan.Outages, a.clock.Outages(p.Port)...)
		}
	}
	return plan
}

// checkStrangers keeps a port from being disturbed while a site that may be using it has yet to say.
func (r *round) checkStrangers(a *agent) error {
	for _, stranger := range r.snapshot.Strangers {
		for _, p := range a.ports {
			link := model.Link{User: model.PortRef{Component: stranger + "/"}, Provider: model.PortRef{Component: a.Name, Port: p.Name}}
			if p.Use == nil && a.graph.Disturbs(a.start, a.word, p.Port) && r.snapshot.Site.Admits(link) == nil {
				return model.Blocked(model.SiteDown(stranger, "it has never said whether it uses "+link.Provider.String()))
			}
		}
	}
	return nil
}

package gossip

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/planner/local"
	"github.com/tutti-mesh/tutti/services/planner/timeline"
)

// collect writes down the site's part of the plan that has just been rehearsed.
func (r *round) collect(context.Context) error {
	part := &tuttiv1.SitePlan{Site: r.site, Revision: r.snapshot.Revision}
	order := map[timeline.Edge]string{}
	var total local.Score
	for _, a := range r.awake() {
		if a.clock == nil {
			return invalid(a.Name + " was asked for a plan that it hasn't rehearsed")
		}
		if len(a.word) > 0 {
			part.Components = append(part.Components, a.plan())
		} else if len(a.neighbours()) > 0 || len(r.binding[a.Name]) > 0 {
			part.ReliesOn = append(part.ReliesOn, a.Name)
		}
		maps.Copy(order, a.waits)
		score := a.tariff.Score(a.word)
		total = total.Plus(score)
		if r.stage.GetCollect().GetDoubts() && score.Compare(a.floor) > 0 {
			r.report.Doubts = append(r.report.Doubts, &tuttiv1.Group{Components: append(a.neighbours(), a.Name)})
		}
	}
	for _, edge := range slices.SortedFunc(maps.Keys(order), timeline.Edge.Compare) {
		part.Order = append(part.Order, edge.Proto())
	}
	r.recordGoals(part)
	r.part = part
	r.report.Parts, r.report.Score = []*tuttiv1.SitePlan{part}, total.Proto()
	return nil
}

// recordGoals lists the goals that the plan meets, and the standing ones that it was let off. A
// standing goal that a dropped goal would have replaced is among those.
func (r *round) recordGoals(part *tuttiv1.SitePlan) {
	part.Goals = slices.DeleteFunc(slices.Clone(r.request.Goals), func(g *tuttiv1.Goal) bool { return !r.binds(g) })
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

// prepare stores the part that this site wrote itself. No other site can hand it one.
func (r *round) prepare(ctx context.Context) error {
	if r.part == nil {
		return status.Error(codes.Aborted, "the site no longer has its part of the plan; plan again")
	}
	return r.host.Prepare(ctx, r.stage.GetPrepare().GetOrigin(), r.part)
}

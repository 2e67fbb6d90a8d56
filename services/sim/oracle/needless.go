package oracle

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// Edges sorts the edges of a safe plan by what would happen without each, the others staying.
type Edges struct {
	// Without a Needed edge some execution is unsafe. Without an Implied one the executions are the
	// same, and without a Needless one there are more, and all safe.
	Needed, Implied, Needless []*tuttiv1.Edge
}

// SortEdges tries a plan, which CheckPlan has passed, without each of its edges.
func (p *PlanChecker) SortEdges(plan *tuttiv1.Plan) (Edges, error) {
	steps, err := p.readSteps(plan)
	if err != nil {
		return Edges{}, err
	}
	var sorted Edges
	edges := distinctEdges(plan)
	for i, edge := range edges {
		rest := &tuttiv1.Plan{Sites: []*tuttiv1.SitePlan{{Order: slices.Concat(edges[:i], edges[i+1:])}}}
		o, err := newOrder(p.components, steps, rest)
		if err != nil {
			return Edges{}, err
		}
		// An edge is implied exactly when its reverse would close a cycle.
		reversed, _ := newOrder(p.components, steps, rest)
		if err := reversed.addEdge(p.components, &tuttiv1.Edge{Before: edge.GetAfter(), After: edge.GetBefore()}); err != nil {
			return Edges{}, err
		}
		if _, cycle := reversed.criticalPath(); cycle != nil {
			sorted.Implied = append(sorted.Implied, edge)
			continue
		}
		switch _, err := p.checkExecutions(steps, o); {
		case errors.Is(err, ErrTooLarge):
			return Edges{}, err
		case err != nil:
			sorted.Needed = append(sorted.Needed, edge)
		default:
			sorted.Needless = append(sorted.Needless, edge)
		}
	}
	return sorted, nil
}

// distinctEdges lists an edge between two sites once.
func distinctEdges(plan *tuttiv1.Plan) []*tuttiv1.Edge {
	var edges []*tuttiv1.Edge
	for _, site := range plan.GetSites() {
		for _, edge := range site.GetOrder() {
			same := func(e *tuttiv1.Edge) bool {
				return proto.Equal(e.GetBefore(), edge.GetBefore()) && proto.Equal(e.GetAfter(), edge.GetAfter())
			}
			if !slices.ContainsFunc(edges, same) {
				edges = append(edges, edge)
			}
		}
	}
	return edges
}

package pipeline

import (
	"context"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/placer/assign"
)

const (
	runnersUp = 2
	// maxCandidates bounds the list of all assignments that fit.
	maxCandidates = 100_000
)

// Place answers a question. Each search goes on until the function that it gets from budget says to stop.
func (m *Model) Place(ctx context.Context, question *tuttiv1.PlaceQuestion, budget func() (stop func() bool)) (*tuttiv1.PlaceResponse, error) {
	problem, err := m.problem(ctx)
	if err != nil {
		return nil, err
	}
	solver, err := assign.NewSolver(ctx, problem)
	if err != nil {
		return nil, err
	}
	r := &reporter{m, problem, problem.Evaluator()}
	greedy, stop := solver.Greedy(budget()), budget()
	if question.GetGreedy() {
		stop = func() bool { return true }
	}
	result := solver.Joint(greedy, 1+runnersUp, stop)
	best := result.Best[0]
	response := &tuttiv1.PlaceResponse{
		Placement: r.placement(best.Assignment), RunnersUp: r.candidates(result.Best[1:]), Greedy: r.candidate(greedy.Ranked()),
		Exact: result.Exact, Ceiling: float64(len(m.stages)) - result.Floor.Shortfall(), Impossible: !result.Floor.Fits(),
	}
	if question.GetAll() && best.Value.Fits() {
		all := solver.Joint(problem.Evaluate(best.Assignment), maxCandidates+1, budget())
		if len(all.Best) > maxCandidates {
			return nil, mistake(nil, "more than %d assignments fit, which is too many to list", maxCandidates)
		}
		response.Candidates, response.Exact = r.candidates(all.Best), result.Exact && all.Exact
	}
	for _, s := range m.stages {
		if response.Links = append(response.Links, s.describeLinks()...); s.network != nil {
			response.Networks = append(response.Networks, m.describeNetwork(s))
		}
	}
	return response, ctx.Err()
}

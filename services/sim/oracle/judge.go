// Package oracle judges a planner's answers on small systems, by exhaustive search.
//
// It shares no code with the planner or its model, so that a misreading of the rules in one of
// them shows up as a disagreement.
package oracle

import (
	"errors"
	"fmt"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// ErrTooLarge means that there is no verdict, because a search outgrew its cap.
var ErrTooLarge = errors.New("too large to search exhaustively")

const maxStates = 2_000_000

// System is a planner's whole input.
type System struct {
	Assemblies []*tuttiv1.Assembly
	// Goals holds the documents of each site as written: `forall` is not expanded, and component
	// names may be short. Those under the empty name speak for all sites.
	Goals map[string][]*tuttiv1.GoalDocument
}

// Judge knows every way in which a system can end.
type Judge struct {
	*PlanChecker
	outcomes outcomes
}

// New searches the system. It fails if that is invalid, or with ErrTooLarge.
func New(system System) (*Judge, error) {
	checker, err := NewPlanChecker(system)
	if err != nil {
		return nil, err
	}
	found, err := search(checker.components, checker.request)
	if err != nil {
		return nil, err
	}
	return &Judge{checker, found}, nil
}

// Goals returns the ids of the expanded goals, sorted.
func (j *Judge) Goals() []string {
	return j.idsOf(j.allGoals())
}

// Possible reports whether some plan meets these goals. It panics on an id that is not among
// Goals, since either answer would hide the caller's mistake.
func (j *Judge) Possible(goalIDs []string) bool {
	goals, err := setOf("goal", goalIDs, j.Goals())
	if err != nil {
		panic(fmt.Sprintf("oracle: %v", err))
	}
	return j.outcomes.meet(goals)
}

// Best returns the best score of any plan for the whole request, if there is a plan.
func (j *Judge) Best() (Score, bool) {
	score, ok := j.outcomes[j.allGoals()]
	return score, ok
}

func (j *Judge) allGoals() set {
	return below(len(j.request.goals))
}

func (j *Judge) goalsOf(goals set) []goal {
	var chosen []goal
	for i := range goals.members() {
		chosen = append(chosen, j.request.goals[i])
	}
	return chosen
}

func (j *Judge) idsOf(goals set) []string {
	var ids []string
	for _, goal := range j.goalsOf(goals) {
		ids = append(ids, goal.id())
	}
	return ids
}

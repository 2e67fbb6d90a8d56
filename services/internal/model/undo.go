package model

import (
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// Undo is what a rollback asks of one site. The methods take nil for a request that is none.
type Undo struct {
	Goals   []*tuttiv1.Goal
	Targets []*tuttiv1.Target
	// Retired lists the ids of the standing goals that it gives up.
	Retired []string
	// Made has, for each component with a target, the edits of the change that is undone.
	Made map[string][]*tuttiv1.Edit
}

// Undoes is the id of the change that some documents ask to roll back, if any.
func Undoes(documents []*tuttiv1.GoalDocument) string {
	return find(documents, func(d *tuttiv1.GoalDocument) bool { return d.GetUndo() != "" }).GetUndo()
}

// AddTo makes a request a rollback. A goal that it has already replaces the rollback's for the same thing.
func (u *Undo) AddTo(request *Request) {
	if request.Undo = u; u == nil {
		return
	}
	asked := map[string]bool{}
	for _, g := range request.Goals {
		asked[subject(g)] = true
	}
	for _, g := range u.Goals {
		if !asked[subject(g)] {
			request.Goals = append(request.Goals, g)
		}
	}
	slices.SortFunc(request.Goals, CompareGoals)
}

// Spare returns the standing goals that the rollback doesn't give up.
func (u *Undo) Spare(standing []*tuttiv1.Goal) []*tuttiv1.Goal {
	if u == nil {
		return standing
	}
	return slices.DeleteFunc(slices.Clone(standing), func(g *tuttiv1.Goal) bool { return slices.Contains(u.Retired, g.GetId()) })
}

func (u *Undo) restores(component string) bool {
	if u == nil {
		return false
	}
	_, restored := u.Made[component]
	return restored
}

// leavesPending reports whether an edit is a new value in the files, which a rollback mustn't bring in.
func (u *Undo) leavesPending(c *Component, e *tuttiv1.Edit) bool {
	switch e.GetKind() {
	case Param, Host:
		return u != nil && !u.restores(c.Name)
	case Version:
		return u != nil && c.statedVersion() != ""
	}
	return false
}

// reverses reports whether the change that is undone edited the same param with no behavior. Earlier releases
// did so where a type said nothing, and the way back then needs none either.
func (u *Undo) reverses(e *tuttiv1.Edit) bool {
	return u != nil && e.GetKind() == Param && slices.ContainsFunc(u.Made[e.GetComponent()], func(made *tuttiv1.Edit) bool {
		return CompareEdits(made, e) == 0
	})
}

package timeline

import (
	"slices"

	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Intake is the last time that a use port takes in its providers' values.
type Intake struct {
	// Begins holds the events with which it begins. It is empty where the port doesn't take them in.
	Begins []model.EventID
	// Frees holds the events after which the values that it had before are no longer used.
	Frees []model.EventID
}

// Intake finds it for a port with these stretches: it comes back, or runs its behavior for that.
func (t *Timeline) Intake(p *model.Port, stretches []Stretch) (intake Intake) {
	var opens []int
	if len(stretches) > 0 {
		opens = stretches[0].Opens
	}
	for _, gap := range Gaps(stretches) {
		opens, intake.Frees = gap[1].Opens, t.ids(gap[0].Closes)
	}
	intake.Begins = t.ids(opens)
	for i, s := range slices.Backward(t.steps) {
		refreshes := s.Run.Behavior.GetName() == p.Use.GetOnChange() && !s.Hold(p).MustLapse
		if refreshes && p.ActiveIn(t.steps[len(t.steps)-1].Run.End) && (len(opens) == 0 || opens[0] < s.base) {
			return Intake{t.ids([]int{s.base}), []model.EventID{t.EndOf(i)}}
		}
	}
	return intake
}

// EndOf returns the last event of a step.
func (t *Timeline) EndOf(step int) model.EventID {
	return t.Events[t.steps[step].base+len(t.steps[step].Run.Events)-1].ID
}

// Publishes lists the ends of the actions that publish on a port, in the last step that has any.
func (t *Timeline) Publishes(p *model.Port) (ends []model.EventID) {
	for _, s := range slices.Backward(t.steps) {
		for _, e := range s.Hold(p).Publishes {
			ends = append(ends, t.Events[s.base+e].ID)
		}
		if len(ends) > 0 {
			break
		}
	}
	return ends
}

// Release returns the event with which a port first lets go, and how many stretches lie before it.
func (t *Timeline) Release(stretches []Stretch) (event model.EventID, before int, released bool) {
	for i, s := range stretches {
		if len(s.Closes) > 0 && (i+1 == len(stretches) || !slices.Equal(s.Closes, stretches[i+1].Opens)) {
			return t.Events[s.Closes[len(s.Closes)-1]].ID, i + 1, true
		}
	}
	return event, len(stretches), false
}

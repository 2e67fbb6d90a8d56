package model

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// Rest puts a component in a state. In its initial place it has no values, and no past.
func Rest(c *tuttiv1.Component, t *Type, state State) {
	c.State = state.Proto()
	condition, initial := c.GetCondition(), state.Place == t.Def.GetInitial()
	condition.Fresh, condition.Joining = condition.GetFresh() && initial, condition.GetJoining() && initial
	switch {
	case initial:
		condition.Stop, condition.Published, condition.Received, condition.Unannounced = "", nil, nil, nil
		condition.Redo, condition.StrayedFrom = "", ""
	case !slices.Contains(t.Resting, state.Place) || slices.Contains(t.Def.GetStops(), state.Place):
		condition.Stop = state.Place
	case state.Place == t.Def.GetRunning():
		condition.Stop = ""
	}
}

// Interpret turns a result that doesn't fit a component at rest into one that can't tell.
func Interpret(result *tuttiv1.ProbeResult, c *tuttiv1.Component, t *tuttiv1.Type) {
	place, version := ProbedPlace(c, t), result.GetVersion()
	switch outcome := result.GetOutcome(); {
	case outcome == ProbePassed && len(t.GetVersions()) == 0:
		result.Version = ""
	case outcome == ProbePassed && version != "" && !slices.Contains(t.GetVersions(), version):
		result.Outcome, result.Reason = ProbeUnknown, fmt.Sprintf("it reports the version %.200q, which the type %s doesn't have", version, t.GetName())
	// The probe may have been written for the running place alone, and nothing may be repaired for that.
	case outcome == ProbeFailed && place != t.GetRunning() && c.GetCondition().GetHealth().GetPlace() != place:
		result.Outcome = ProbeUnknown
		result.Reason += "; it has never passed in " + place + ", so if it doesn't apply there, leave that out of its `places`"
	}
}

// HeedHealth notes a result in a component's health, and leaves it where it is. `place` is where it was probed.
func HeedHealth(c *tuttiv1.Component, result *tuttiv1.ProbeResult, place string, now time.Time) {
	was := c.GetCondition().GetHealth()
	health := &tuttiv1.Health{Status: was.GetStatus(), Since: was.GetSince(), Error: was.GetError(), Output: was.GetOutput(), Place: was.GetPlace()}
	switch outcome := result.GetOutcome(); {
	case Inconclusive(outcome) && was.GetStatus() == Healthy:
		health.Status, health.Since, health.Trouble = Unprobed, timestamppb.New(now), result.GetReason()
	case Inconclusive(outcome):
		health.Trouble = result.GetReason()
	case outcome == ProbeFailed && was.GetStatus() != Failing:
		health = &tuttiv1.Health{Status: Failing, Since: timestamppb.New(now), Error: result.GetReason(), Output: result.GetOutput(), Place: place}
	case outcome == ProbePassed && was.GetStatus() != Healthy:
		health = &tuttiv1.Health{Status: Healthy, Since: timestamppb.New(now), Place: place}
	case outcome == ProbePassed:
		health.Place = place
	}
	c.Condition.Health = health
}

// Heed brings a component at rest in line with what its probe has found. It reports whether that has
// given it another place, version or values, and notes the first two in the result.
func Heed(c *tuttiv1.Component, t *Type, result *tuttiv1.ProbeResult, now time.Time) (changed bool) {
	condition, before := c.GetCondition(), StateOf(c.GetState())
	place, failing, neverSeen := ProbedPlace(c, t.Def), IsFailing(c), condition.GetHealth().GetPlace() == ""
	if failing && result.GetOutcome() == ProbePassed && !slices.Contains(t.Resting, place) {
		return false
	}
	switch HeedHealth(c, result, place, now); {
	case IsFailing(c) && !failing:
		// It keeps its values also in its initial place, since it may recover.
		c.State, condition.Stop = State{t.Def.GetProbe().GetFailed(), before.Version}.Proto(), t.Def.GetProbe().GetFailed()
		condition.WasWhole, condition.Shaken, condition.Drifted = !condition.GetShaken(), true, true
	case failing && !IsFailing(c):
		Rest(c, t, State{place, before.Version})
		condition.Shaken, condition.Drifted, condition.WasWhole = !condition.GetWasWhole(), !condition.GetWasWhole(), false
		for _, published := range condition.GetPublished() {
			// A user that a plan has moved meanwhile has gone without its values.
			if condition.GetShaken() && len(published.GetValues()) > 0 {
				Unannounce(c, published.GetPort().GetPort())
			}
		}
	}
	if result.GetOutcome() == ProbePassed {
		// Where nobody has stated a version, the first one that a probe reports is no drift.
		heedVersion(c, result.GetVersion(), neverSeen && c.GetVersion() == "")
		changed = heedValues(c, t, result.GetValues(), now)
	}
	result.Place, result.Moved = c.GetState().GetPlace(), StateOf(c.GetState()) != before
	return changed || result.GetMoved()
}

func heedVersion(c *tuttiv1.Component, version string, discovered bool) {
	condition, had := c.GetCondition(), c.GetState().GetVersion()
	switch {
	case version == "" || version == had:
		return
	case version == condition.GetStrayedFrom():
		condition.StrayedFrom = ""
	case condition.GetStrayedFrom() == "" && !discovered:
		condition.StrayedFrom = had
	}
	c.State = State{c.GetState().GetPlace(), version}.Proto()
	condition.Shaken, condition.Drifted, condition.WasWhole = true, true, false
}

func heedValues(c *tuttiv1.Component, t *Type, found []*tuttiv1.PortValues, now time.Time) (changed bool) {
	for _, p := range t.Def.GetProvides() {
		port := PortRef{c.GetName(), p.GetName()}
		old := PublicationOf(c.GetCondition().GetPublished(), port)
		fresh := t.Republish(old, port, ByProbe, ValuesOn(found, port.Port), true)
		if !maps.Equal(old.GetValues(), fresh.GetValues()) {
			// The later of two publications wins, whatever the clock has done.
			fresh.Time = timestamppb.New(slices.MaxFunc([]time.Time{now, old.GetTime().AsTime().Add(time.Nanosecond)}, time.Time.Compare))
			Publish(c, fresh)
			changed = true
		}
	}
	return changed
}

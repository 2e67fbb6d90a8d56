package game

import (
	"fmt"
	"slices"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

const (
	// soonest is the shortest pause between two probes of what is waited for.
	soonest = 10 * time.Millisecond
	// usualPatience is that of a component with no probe of its own.
	usualPatience = 30 * time.Second
)

// arrival is a component's wait for the probe of a place that it is about to enter. Where it can, it
// holds back the end of the last action too, so that this is the action that fails if the probe does.
// Nothing of it is stored but a failure, so after a restart the wait begins again.
type arrival struct {
	enter *node
	// held is the enter, or the end of its action.
	held   *node
	action *task

	// since is when the first probe began, and next when another is due.
	since, next time.Time
	probing     bool
	// result is the last, until an Advance takes it, and passes counts those in a row.
	result *tuttiv1.ProbeResult
	passes uint32
	// overdue says that its time is up, and that the probe still can't tell.
	overdue, passed bool
}

// Blind has the game run no probe, for an executor that runs no commands.
func (g *Game) Blind() { g.blind = true }

func (g *Game) hasProbe(enter *node) bool {
	return !g.blind && model.ProbedIn(enter.run.component.declaredType, enter.id.Name)
}

// patience is how long it takes for a failure of the component to count.
func (c *component) patience() time.Duration {
	if probe := c.declaredType.GetProbe(); probe != nil {
		return time.Duration(probe.GetFailures()) * probe.GetInterval().AsDuration()
	}
	return usualPatience
}

// pauseAfter keeps the delay that asking adds within a tenth of the wait.
func pauseAfter(waited, longest time.Duration) time.Duration {
	return min(max(waited/10, soonest), longest)
}

// awaitsProbe holds an end or an enter back, if a probe has to pass first.
func (g *Game) awaitsProbe(n *node) bool {
	enter := n
	if n.id.Kind == model.End {
		enter = n.task.arrives()
	}
	if enter.id.Kind != model.Enter || !g.hasProbe(enter) {
		return false
	}
	if i := slices.IndexFunc(g.arrivals, func(a *arrival) bool { return a.enter == enter }); i >= 0 {
		return !g.arrivals[i].passed
	}
	last := enter.follows[len(enter.follows)-1].task
	if n != enter {
		// What the enter waits for may be waiting for this very end.
		awaited := len(n.next)+len(n.listeners) > 1 && slices.ContainsFunc(enter.awaits, pending)
		if last = n.task; awaited || slices.ContainsFunc(enter.follows, func(end *node) bool { return end != n && !end.happened }) {
			return false
		}
	}
	g.arrivals = append(g.arrivals, &arrival{enter: enter, held: n, action: last})
	return true
}

// probed takes the end of a probe's job.
func (g *Game) probed(enter *node, result *tuttiv1.ProbeResult) {
	for _, a := range g.arrivals {
		if a.enter == enter {
			a.probing, a.result = false, result
		}
	}
}

// passArrivals acts on what their probes have found.
func (g *Game) passArrivals(now time.Time) {
	for _, a := range g.arrivals {
		result := a.result
		switch a.result = nil; {
		case g.stopped:
			a.since, a.next, a.passes, a.overdue = time.Time{}, time.Time{}, 0, false
		case result != nil:
			g.judge(a, result, now)
		case !a.passed && !a.probing && !g.hasProbe(a.enter):
			// The files have been mended.
			g.admitArrival(a, nil)
		}
	}
}

func (g *Game) judge(a *arrival, result *tuttiv1.ProbeResult, now time.Time) {
	c, r := a.enter.run.component, a.enter.run
	probe, outcome, reason := c.declaredType.GetProbe(), result.GetOutcome(), result.GetReason()
	if version := result.GetVersion(); outcome == model.ProbePassed && a.enter.ends != nil && r.settles && r.To != "" && version != "" && version != r.To {
		outcome, reason = model.ProbeFailed, fmt.Sprintf("it reports the version %.200q", version)
	}
	allowed := probe.GetGrace().AsDuration() + c.patience()
	waited := now.Sub(a.since)
	a.next = now.Add(pauseAfter(waited, probe.GetInterval().AsDuration()))
	if a.passes++; outcome != model.ProbePassed {
		a.passes = 0
	}
	switch {
	case a.passes >= max(probe.GetSuccesses(), 1):
		g.admitArrival(a, result.GetValues())
	case a.passes > 0:
	case waited < allowed:
		a.next = earlier(a.next, a.since.Add(allowed))
	// Nothing is run again on a guess, and neither is a step that has been aborted.
	case outcome != model.ProbeFailed || g.skips(a.action):
		a.overdue = true
	default:
		why := fmt.Sprintf("its probe hasn't passed within %v: %s", allowed, reason)
		if a.enter.id.Name != c.typ.Def.GetRunning() {
			why += "; if it doesn't apply in " + a.enter.id.Name + ", leave that out of its `places`"
		}
		g.fail(a.action, Outcome{Kind: model.Failed, Error: why, Output: []byte(result.GetOutput())})
		g.decide(a.action)
		a.since, a.next, a.overdue = time.Time{}, time.Time{}, false
	}
}

func (g *Game) admitArrival(a *arrival, found []*tuttiv1.PortValues) {
	if a.action.failure != nil {
		return
	}
	if values := g.values.publishProbed(a.enter.run.component, found); len(values) > 0 {
		g.record(model.Succeeded, a.action.start).Values = values
	}
	a.passed, a.overdue, g.ready = true, false, append(g.ready, a.held)
}

// probeArrivals hands out the probes that are due. One may need the providers that its enter waits for.
func (g *Game) probeArrivals(now time.Time) {
	g.arrivals = slices.DeleteFunc(g.arrivals, func(a *arrival) bool { return a.enter.happened || a.held.missing > 0 })
	for _, a := range g.arrivals {
		switch left := a.next.Sub(now); {
		case g.stopped || a.probing || a.passed || a.action.failure != nil || slices.ContainsFunc(a.enter.awaits, pending):
		// A longer pause means that the clock has been set back.
		case left > 0 && left <= a.enter.run.component.patience():
			g.wakeIn(left)
		default:
			if a.probing = true; a.since.IsZero() {
				a.since = now
			}
			probe := g.probeOf(a.enter.run.component, a.enter.id.Name)
			probe.Start, probe.Behavior = a.enter.id, a.enter.behavior
			g.effects.Jobs = append(g.effects.Jobs, Job{Probe, probe})
		}
	}
}

func (g *Game) probeOf(c *component, place string) Action {
	probe := NewProbe(c.def.GetName(), c.declaredType, place)
	c.equip(&probe, c.inForce)
	probe.Former, probe.Inputs = nil, g.values.inputs(c)
	return probe
}

// NewProbe is a run of a type's probe, which has yet to get its component's version, setup and inputs.
func NewProbe(component string, t *tuttiv1.Type, place string) Action {
	work := &tuttiv1.Transition{Action: t.GetProbe().GetAction(), Timeout: t.GetProbe().GetTimeout()}
	for _, port := range t.GetProvides() {
		work.Publishes = append(work.Publishes, port.GetName())
	}
	// No change has this id, so no action has the same files.
	return Action{Change: model.ByProbe, Start: model.EventID{Component: component, Kind: model.Start}, Transition: work, Place: place, Directory: t.GetDirectory()}
}

// Probing is how to probe a component where its journal ends, or nil if it has yet to move. It is `busy`
// while a token is on its way, unless that only waits to go on to another place with a probe.
func (g *Game) Probing(component string) (probe *Action, busy bool) {
	c := g.components[component]
	if c == nil || !slices.ContainsFunc(c.tasks, func(t *task) bool { return t.start.happened }) {
		return nil, false
	}
	return new(g.probeOf(c, c.place)), slices.ContainsFunc(c.tasks, func(t *task) bool {
		return t.start.happened && !t.arrives().happened && (t.Transition.GetAction() != nil || !g.hasProbe(t.arrives()))
	})
}

package world

import (
	"context"
	"maps"
	"slices"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

const (
	// longestProbe is for one that gets an answer.
	longestProbe = 20 * time.Millisecond
	// longestWarmUp is how long a component may fail after a start that is sound.
	longestWarmUp = 300 * time.Millisecond
)

type ailment string

const (
	dead        ailment = "dead"
	hung        ailment = "hung"
	unreachable ailment = "unreachable"
)

// body is how a component with a probe really is. The world's lock guards it.
type body struct {
	def *tuttiv1.Type
	// started says that nobody has stopped it since it was started. It works from the time `warm`.
	started bool
	warm    time.Time
	// ailments has the time at which each passes by itself.
	ailments map[ailment]time.Time
}

func typeOf(assembly *tuttiv1.Assembly, c *tuttiv1.Component) *tuttiv1.Type {
	return assembly.GetTypes()[slices.IndexFunc(assembly.GetTypes(), func(t *tuttiv1.Type) bool { return t.GetName() == c.GetType() })]
}

func probedIn(t *tuttiv1.Type, place string) bool {
	return t.GetProbe() != nil && (place == t.GetRunning() || slices.Contains(t.GetProbe().GetPlaces(), place))
}

func newBodies(assemblies []*tuttiv1.Assembly) map[string]*body {
	bodies := map[string]*body{}
	for _, assembly := range assemblies {
		for _, c := range assembly.GetComponents() {
			if t := typeOf(assembly, c); t.GetProbe() != nil {
				bodies[c.GetName()] = &body{def: t, started: probedIn(t, c.GetState().GetPlace()), ailments: map[ailment]time.Time{}}
			}
		}
	}
	return bodies
}

func (b *body) is(a ailment) bool { return time.Now().Before(b.ailments[a]) }

// ail strikes a component, for a moment, for a while, or until a person heals it.
func (w *world) ail() {
	if !w.stormy() {
		return
	}
	d := w.dice("ailment")
	name, a := pick(d, slices.Sorted(maps.Keys(w.bodies))...), pick(d, dead, hung, unreachable)
	w.strike(name, a, pick(d, d.upTo(time.Second), d.upTo(longestOutage), 2*patience))
}

func (w *world) strike(name string, a ailment, length time.Duration) {
	w.Logger.Info("ailment", "component", name, "is", a, "for", length)
	w.count("component " + string(a))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bodies[name].ailments[a] = time.Now().Add(length)
}

// setToWork reports whether an action reaches its component. One that takes it out of service does so at once.
func (w *world) setToWork(action game.Action) (reached bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	b := w.bodies[action.Start.Component]
	if b == nil || b.is(unreachable) {
		return b == nil
	}
	b.started = b.started && probedIn(b.def, action.Transition.GetTo())
	return true
}

// takeEffect is for an action that has done its work. A start replaces a process that is dead or hung.
func (w *world) takeEffect(action game.Action) {
	b := w.bodies[action.Start.Component]
	if b == nil || !probedIn(b.def, action.Transition.GetTo()) {
		return
	}
	d := w.dice("start", action.Start.Component)
	w.mu.Lock()
	defer w.mu.Unlock()
	if b.started = true; probedIn(b.def, action.Transition.GetFrom()) {
		return
	}
	delete(b.ailments, dead)
	delete(b.ailments, hung)
	if b.warm = time.Now().Add(pick(d, 0, 0, d.upTo(longestWarmUp))); w.stormy() && d.chance(w.Dud) {
		w.tally["dud"]++
		b.ailments[pick(d, dead, hung)] = time.Now().Add(2 * patience)
	}
}

// heal is a person's work on all of a site's components.
func (w *world) heal(site string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, b := range w.bodies {
		if model.SiteOf(name) == site {
			clear(b.ailments)
		}
	}
}

// settleByHand is a person's work on a component that is adrift, and returns the place that it is in then.
// It is never stopped, since a word that is late could then have a stopped one count as running for good.
func (w *world) settleByHand(name string) (place string) {
	d := w.dice("settle", name)
	w.mu.Lock()
	defer w.mu.Unlock()
	b := w.bodies[name]
	if b == nil {
		return "running"
	}
	b.started = true
	return pick(d, b.def.GetRunning(), b.def.GetProbe().GetFailed())
}

// Probe finds the component as it is when the run begins.
func (r runner) Probe(ctx context.Context, probe game.Action) *tuttiv1.ProbeResult {
	name, timeout := probe.Start.Component, probe.Transition.GetTimeout().AsDuration()
	d, result := r.dice("probe", name), &tuttiv1.ProbeResult{Component: name, Outcome: model.ProbePassed, Place: probe.Place}
	began, length := time.Now(), d.upTo(longestProbe)
	r.mu.Lock()
	switch b := r.bodies[name]; {
	case b.is(unreachable):
		result.Outcome, result.Reason, length = model.ProbeUnknown, "its host can't be reached", pick(d, length, timeout)
	case b.is(dead) || !b.started || began.Before(b.warm):
		result.Outcome, result.Reason = model.ProbeFailed, "exit status 1"
	case b.is(hung):
		result.Outcome, result.Reason, length = model.ProbeFailed, "it timed out", timeout
	}
	r.mu.Unlock()
	r.auditor.probeBegins(name, result.GetOutcome(), length)
	if !r.sleep(ctx, length) || r.executor.dead() {
		// An executor that has crashed is about to be closed, and must learn nothing more.
		<-ctx.Done()
		return nil
	}
	r.count(result.GetOutcome().String())
	r.auditor.probeEnds(name, probeRun{began: began, ended: time.Now(), outcome: result.GetOutcome()})
	return result
}

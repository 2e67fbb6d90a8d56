package oracle

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// Monitor follows one execution, event by event, through any number of changes.
type Monitor struct {
	components components
	states     []state
	views      []view
	// standing is the views, with each component that has failed as it was before.
	standing []view
}

// NewMonitor starts from the states that the assemblies have.
func NewMonitor(assemblies []*tuttiv1.Assembly) (*Monitor, error) {
	all, err := newComponents(assemblies)
	if err != nil {
		return nil, err
	}
	return newMonitor(all), nil
}

func newMonitor(all components) *Monitor {
	m := &Monitor{components: all, views: all.startViews(), standing: all.startViews()}
	for _, c := range all {
		m.states = append(m.states, c.start)
	}
	return m
}

// Observe takes an event of a step. It fails if the event can't happen now, or breaks the invariant
// at a port where that held.
func (m *Monitor) Observe(ref *tuttiv1.EventRef, written *tuttiv1.Step) error {
	c, err := m.components.named(ref.GetComponent())
	if err != nil {
		return err
	}
	s, behavior := m.states[c.index], slices.Index(c.behaviors, written.GetBehavior())
	var next step
	if s.atRest() {
		i := slices.IndexFunc(c.runs[s.place()], func(r *run) bool { return r.behavior == behavior })
		next.version = slices.Index(c.versions, cmp.Or(written.GetVersion(), c.versions[s.version]))
		if i < 0 || next.version < 0 || !c.versionsFor(c.runs[s.place()][i], s.version).has(next.version) {
			return fmt.Errorf("%s can't begin %v in %s", c.name, written, c.places[s.place()])
		}
		next.run = c.runs[s.place()][i]
	} else if s.run.behavior != behavior {
		return fmt.Errorf("%s runs %v in the midst of %s", c.name, written, c.behaviors[s.run.behavior])
	}
	return m.take(event{c, int(ref.GetStep()), ref.GetKind(), ref.GetName()}, next)
}

// take needs the step only where the event begins it.
func (m *Monitor) take(e event, next step) error {
	c := e.component
	var changes []change
	if s := m.states[c.index]; s.atRest() {
		changes = []change{c.begin(s, next.run, next.version)}
	} else {
		changes = c.proceed(s)
	}
	i := slices.IndexFunc(changes, func(ch change) bool { return ch.kind == e.kind && ch.name == e.name })
	if i < 0 {
		return fmt.Errorf("%s can't happen now", e)
	}
	held := slices.DeleteFunc(slices.Clone(c.involved), func(d *dependency) bool { return !d.served(m.views) })
	m.states[c.index], m.views[c.index], m.standing[c.index] = changes[i].to, changes[i].to.view, changes[i].to.view
	for _, d := range held {
		if !d.served(m.views) {
			return d.unserved(e)
		}
	}
	return nil
}

// State returns where a component rests, or nil while it runs a behavior.
func (m *Monitor) State(name string) *tuttiv1.State {
	c, err := m.components.named(name)
	if err != nil || !m.states[c.index].atRest() {
		return nil
	}
	return &tuttiv1.State{Place: c.places[m.states[c.index].place()], Version: c.versions[m.states[c.index].version]}
}

// Forget wipes what goals ask about a component's past, as a change takes it up.
func (m *Monitor) Forget(name string) {
	if c, err := m.components.named(name); err == nil {
		s := &m.states[c.index]
		s.moved, s.ran, s.interrupted = false, 0, 0
	}
}

// Check fails unless a goal, which names its component in full, holds now.
func (m *Monitor) Check(spec *tuttiv1.Goal) error {
	c, err := m.components.named(spec.GetComponent())
	if err != nil {
		return err
	}
	g, err := newGoal(c, spec)
	if err == nil && (!m.states[c.index].atRest() || !g.metBy(m.states[c.index])) {
		return fmt.Errorf("%s doesn't hold", g.id())
	}
	return err
}

// SamplePlan checks some random executions of a plan that is too large for CheckPlan.
func (p *PlanChecker) SamplePlan(plan *tuttiv1.Plan, executions uint64) error {
	steps, o, err := p.read(plan)
	if err != nil {
		return err
	}
	if _, err := o.criticalPath(); err != nil {
		return err
	}
	for seed := range executions {
		m := newMonitor(p.components)
		for _, e := range o.shuffle(rand.New(rand.NewPCG(seed, 0))) {
			if err := m.take(e, steps[e.component.index][e.step]); err != nil {
				return err
			}
		}
		for _, g := range p.request.goals {
			if err := m.Check(g.spec); err != nil {
				return err
			}
		}
	}
	return nil
}

// shuffle lists the events in an order that respects the waits. It brings each forward as far as
// they allow, where a missing edge would show, instead of keeping all components abreast.
func (o *order) shuffle(random *rand.Rand) []event {
	var events []event
	listed := make([]bool, len(o.events.values))
	var list func(e int)
	list = func(e int) {
		if listed[e] {
			return
		}
		listed[e] = true
		for _, i := range random.Perm(len(o.waits[e])) {
			list(o.waits[e][i].event)
		}
		events = append(events, o.events.values[e])
	}
	for _, e := range random.Perm(len(listed)) {
		list(e)
	}
	return events
}

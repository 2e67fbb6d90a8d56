package servicing

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Behavior is the name of the one that runs a list of steps.
const Behavior = "service"

// LifeCycle is a type for one service alone. From its running place it has only a chain of the
// steps, so the component is never redeployed, and no other change can pick them. The ports that any
// step interrupts are down from the first to the last, so no user sees it half serviced.
func LifeCycle(t *tuttiv1.Type, service *tuttiv1.Servicing) (*tuttiv1.Type, error) {
	steps, problems := resolve(t, service.GetSteps())
	if len(problems) > 0 {
		return nil, Refusal(problems)
	}
	running, chain := t.GetRunning(), &tuttiv1.Behavior{Name: Behavior}
	var interrupted, between []string
	for i, step := range steps {
		step.Work.Name = fmt.Sprintf("%d-%s", i+1, step.GetName())
		chain.Transitions, interrupted = append(chain.Transitions, step.GetWork()), append(interrupted, step.GetInterrupts()...)
	}
	if len(steps) == 1 && len(interrupted) > 0 {
		// A port stays active on a transition from one of its places to the same.
		chain.Transitions = append(chain.Transitions, &tuttiv1.Transition{Name: "return", Takes: new(durationpb.Duration)})
	}
	for i, transition := range chain.GetTransitions() {
		transition.From, transition.To = running, running
		if i > 0 {
			// No type's own place has a dot.
			transition.From = fmt.Sprintf("%s.%d", Behavior, i)
			chain.Transitions[i-1].To, between = transition.GetFrom(), append(between, transition.GetFrom())
		}
	}
	def := reshaped(t, func(port string, places []string) []string {
		switch {
		case !slices.Contains(places, running) || slices.Contains(service.GetDown(), port):
			return nil
		case slices.Contains(interrupted, port):
			return []string{running}
		}
		return append([]string{running}, between...)
	})
	def.Name, def.Places, def.Behaviors = t.GetName()+" in service", slices.Concat(t.GetPlaces(), between), []*tuttiv1.Behavior{chain}
	// Its users come back only once it passes its probe. Under an outer service, that one sees to it.
	if probe := t.GetProbe(); probe != nil && len(service.GetWithin()) == 0 {
		def.Probe = proto.CloneOf(probe)
		def.Probe.Places = nil
	}
	if running != t.GetInitial() {
		// This only makes the running place a resting one.
		def.Behaviors = append(def.Behaviors, &tuttiv1.Behavior{Name: "deploy", Transitions: []*tuttiv1.Transition{{Name: "deploy", From: t.GetInitial(), To: running}}})
	}
	return def, nil
}

// reshaped is a type with no behaviors, whose ports are active in other places.
func reshaped(t *tuttiv1.Type, placesOf func(port string, places []string) []string) *tuttiv1.Type {
	def := &tuttiv1.Type{
		Name: t.GetName(), Places: t.GetPlaces(), Initial: t.GetInitial(), Running: t.GetRunning(), Versions: t.GetVersions(),
		Directory: t.GetDirectory(), Source: t.GetSource(), Params: t.GetParams(),
	}
	for _, p := range t.GetProvides() {
		p = proto.CloneOf(p)
		p.Places, def.Provides = placesOf(p.GetName(), p.GetPlaces()), append(def.Provides, p)
	}
	for _, p := range t.GetUses() {
		p = proto.CloneOf(p)
		p.Places, def.Uses = placesOf(p.GetName(), p.GetPlaces()), append(def.Uses, p)
	}
	return def
}

// Install gives a site's running component the life cycle of a service.
func Install(site *model.Site, service *tuttiv1.Servicing) error {
	c := site.Component(service.GetComponent())
	if c == nil {
		return fmt.Errorf("site %s has no component %s", site.Name, service.GetComponent())
	}
	if err := CheckRunning(c); err != nil {
		return err
	}
	def, err := LifeCycle(c.Type.Def, service)
	if err != nil {
		return err
	}
	return retype(c, def)
}

// CheckRunning refuses a component that is anywhere else.
func CheckRunning(c *model.Component) error {
	if c.State.Place != c.Type.Def.GetRunning() {
		return fmt.Errorf("%s is in %s, and only a component that is running can be serviced", c.Name, c.State.Place)
	}
	return nil
}

// retype leaves a component only its own version, which a run from an initial place could change.
func retype(c *model.Component, def *tuttiv1.Type) (err error) {
	if len(def.GetVersions()) > 0 {
		def.Versions = []string{c.State.Version}
	}
	c.Def, c.Declared = proto.CloneOf(c.Def), cmp.Or(c.Declared, c.Type)
	c.Def.Type = def.GetName()
	c.Type, err = model.Compile(def)
	return err
}

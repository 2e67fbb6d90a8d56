package spec

import (
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// readBehaviors reports whether every transition joins two places, so that runs can be worked out.
func (t *lifeCycle) readBehaviors(n node) (joined bool) {
	joined = n.empty() || n.is(yaml.MappingNode)
	for _, e := range n.definitions("behavior") {
		t.behaviors.define(e.name, e.key)
		behavior := &tuttiv1.Behavior{Name: e.name, Source: e.key.source()}
		joined = joined && (e.value.empty() || e.value.is(yaml.MappingNode))
		for _, written := range e.value.definitions("transition") {
			transition := t.readTransition(written)
			joined = joined && transition.GetFrom() != "" && transition.GetTo() != ""
			behavior.Transitions = append(behavior.Transitions, transition)
		}
		t.def.Behaviors = append(t.def.Behaviors, behavior)
	}
	return joined
}

func (t *lifeCycle) readTransition(e entry) *tuttiv1.Transition {
	f := e.value.fields("transition "+e.name, slices.Concat([]string{"from", "to", "needs", "publishes", "takes_down"}, workKeys, gateKeys)...)
	transition := readWork(f)
	if !f.get("publishes").empty() && f.get("run").empty() {
		f.get("publishes").report("transition %s has nothing to run, so it cannot publish", e.name)
	}
	transition.Name, transition.From, transition.To = e.name, t.places.one(f.need("from")), t.places.one(f.need("to"))
	transition.Needs, transition.Publishes = t.uses.some(f.get("needs")), t.provides.some(f.get("publishes"))
	if !f.get("needs").present() && transition.GetAction() != nil {
		// A command that starts or stops a user probably talks to the provider.
		for _, p := range t.def.GetUses() {
			if slices.Contains(p.GetPlaces(), transition.GetFrom()) || slices.Contains(p.GetPlaces(), transition.GetTo()) {
				transition.Needs = append(transition.Needs, p.GetName())
			}
		}
	}
	if down, said := f.get("takes_down").flag(); said {
		transition.TakesDown = &down
	}
	return transition
}

// workKeys, with gateKeys, say what a transition does.
var workKeys = []string{"run", "takes", "check", "idempotent", "timeout", "grace", "retries", "backoff"}

// readWork returns a transition that has only what those keys say.
func readWork(f fields) *tuttiv1.Transition {
	retries, _ := f.get("retries").integer(0, maxRetries)
	if f.has("backoff") && !f.has("retries") {
		f.get("backoff").report("backoff is the pause before a retry, so %s needs retries too", f.what)
	}
	work := &tuttiv1.Transition{
		Action:     readAction(f.get("run")),
		Check:      readCheck(f.get("check")),
		Idempotent: f.get("idempotent").boolean(),
		Retries:    uint32(retries),
		Backoff:    f.get("backoff").duration(0),
		Grace:      f.get("grace").duration(0),
	}
	work.Takes, work.TakesRange = readTakes(f.get("takes"))
	if work.Gate = readGate(f); work.GetGate() == nil {
		work.Timeout = f.get("timeout").duration(time.Millisecond)
	} else if pause := work.GetGate().GetPause(); pause != nil {
		work.Takes = pause
	}
	return work
}

// readTakes reads a duration, or a range as `10s..30s` or `[10s, 30s]`, whose middle is then the estimate.
func readTakes(n node) (*durationpb.Duration, *tuttiv1.TimeRange) {
	var ends []node
	switch {
	case n.is(yaml.SequenceNode):
		ends = n.items()
	case n.is(yaml.ScalarNode) && strings.Contains(n.yaml.Value, ".."):
		for text := range strings.SplitSeq(n.yaml.Value, "..") {
			end := *n.yaml
			end.Value = strings.TrimSpace(text)
			ends = append(ends, n.file.node(&end, "each end of takes"))
		}
	default:
		return n.duration(0), nil
	}
	if len(ends) != 2 || strings.Contains(n.yaml.Value, "...") {
		n.report("takes must be a duration, or a range such as 10s..30s or [10s, 30s]")
		return nil, nil
	}
	least, most := ends[0].duration(0), ends[1].duration(0)
	if least != nil && most != nil && least.AsDuration() > most.AsDuration() {
		n.report("takes must go from the shorter time to the longer, not from %v to %v", least.AsDuration(), most.AsDuration())
	}
	return durationpb.New((least.AsDuration() + most.AsDuration()) / 2), &tuttiv1.TimeRange{Least: least, Most: most}
}

func (n node) duration(least time.Duration) *durationpb.Duration {
	text, ok := n.text()
	if !ok {
		return nil
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < least || duration > maxDuration {
		n.report("%s must be a duration of %v to %.0fh, such as 500ms, 20s or 1m30s, not %s", n.label, least, maxDuration.Hours(), quote(text))
		return nil
	}
	return durationpb.New(duration)
}

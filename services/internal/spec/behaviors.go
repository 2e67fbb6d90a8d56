package spec

import (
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
	f := e.value.fields("transition "+e.name, "from", "to", "run", "takes", "needs", "check", "idempotent")
	return &tuttiv1.Transition{
		Name:       e.name,
		From:       t.places.one(f.need("from")),
		To:         t.places.one(f.need("to")),
		Needs:      t.uses.some(f.get("needs")),
		Takes:      readTakes(f.get("takes")),
		Action:     readAction(f.get("run")),
		Check:      readAction(f.get("check")),
		Idempotent: f.get("idempotent").boolean(),
	}
}

func readTakes(n node) *durationpb.Duration {
	text, ok := n.text()
	if !ok {
		return nil
	}
	takes, err := time.ParseDuration(text)
	if err != nil || takes < 0 || takes > maxTakes {
		n.report("takes must be a duration of 0s to %.0fh, such as 500ms, 20s or 1m30s, not %s", maxTakes.Hours(), quote(text))
		return nil
	}
	return durationpb.New(takes)
}

func readAction(n node) *tuttiv1.Action {
	switch {
	case n.empty():
		return nil
	case n.is(yaml.ScalarNode):
		return &tuttiv1.Action{Kind: &tuttiv1.Action_Shell{Shell: n.yaml.Value}}
	case n.is(yaml.MappingNode):
		n.report("%s must be a command or a list of arguments, not a mapping", n.label)
		return nil
	}
	var arguments []string
	for _, item := range n.items() {
		if !item.is(yaml.ScalarNode) {
			item.report("an argument must be a single value, not %s", item.shape())
			return nil
		}
		arguments = append(arguments, item.yaml.Value)
	}
	if len(arguments) == 0 || arguments[0] == "" {
		n.report("%s needs a program as its first item", n.label)
	}
	return &tuttiv1.Action{Kind: &tuttiv1.Action_Exec{Exec: &tuttiv1.Action_Arguments{Values: arguments}}}
}

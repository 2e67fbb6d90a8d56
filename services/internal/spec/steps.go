package spec

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/servicing"
)

// readServicing reads a type's steps, and the runbooks that are made of them.
func (t *lifeCycle) readServicing(steps, runbooks node) {
	problems := len(t.key.file.problems)
	written := steps.entries()
	if t.key.checkCount(t.places.owner, len(written), "steps", maxServiceSteps); len(written) > maxServiceSteps {
		return
	}
	for _, e := range written {
		t.def.Steps = append(t.def.Steps, t.readStep(e))
	}
	// A runbook may only look wrong because a step is.
	clean := len(t.key.file.problems) == problems
	for _, e := range runbooks.definitions("runbook") {
		problems = len(t.key.file.problems)
		runbook := &tuttiv1.Runbook{Name: e.name, Steps: readCalls(e.value)}
		if t.def.Runbooks = append(t.def.Runbooks, runbook); !clean || len(t.key.file.problems) > problems {
			continue
		}
		for _, p := range append(servicing.Check(t.def, runbook.GetSteps()), servicing.OpenSecrets(t.def, runbook.GetSteps())...) {
			e.key.file.report(cmp.Or(p.Source, e.key.source()), "runbook %s, %s", e.name, p.Message)
			e.key.file.suggest(p.Written, slices.Values(p.Choices))
		}
	}
}

func (t *lifeCycle) readStep(e entry) *tuttiv1.ServiceStep {
	switch parts := strings.SplitN(e.name, ".", 2); {
	case slices.ContainsFunc(parts, func(part string) bool { return !isName(part) }):
		e.key.report("%s is not a valid name for a step: use NAME or INTERFACE.NAME, of ASCII letters, digits, _ and -", quote(e.name))
	case slices.Contains(servicing.BuiltIn, strings.ToLower(parts[len(parts)-1])):
		e.key.report("%s is built in, so a step needs another name", e.name)
	}
	e.value.label = "step " + e.name
	f := e.value.fields(e.value.label, slices.Concat([]string{"args", "interrupts", "abortable", "publishes"}, workKeys, gateKeys)...)
	step := &tuttiv1.ServiceStep{Name: e.name, Work: readWork(f), Interrupts: t.provides.some(f.get("interrupts"))}
	step.Work.Publishes, step.Work.Unabortable = t.provides.some(f.get("publishes")), f.has("abortable") && !f.get("abortable").boolean()
	switch gate := step.GetWork().GetGate(); {
	case gate == nil && f.get("run").empty():
		f.reportMissing(`"run", or one of "hold", "pause" and "wait"`)
	case gate != nil && (step.GetWork().GetUnabortable() || f.has("publishes")):
		e.key.report("step %s only waits, so it is abortable, and cannot publish", e.name)
	}
	written := f.get("args").definitions("argument")
	if e.key.checkCount("step "+e.name, len(written), "arguments", maxParams); len(written) > maxParams {
		return step
	}
	checkVariables(written, "argument", "TUTTI_ARG_")
	for _, parameter := range written {
		step.Parameters = append(step.Parameters, readParameter(parameter))
	}
	return step
}

// readParameter takes a type's name, a mapping, or nothing for a string that is required.
func readParameter(e entry) *tuttiv1.StepParameter {
	p := &tuttiv1.StepParameter{Name: e.name, Type: tuttiv1.ArgumentType_ARGUMENT_TYPE_STRING, Required: true}
	if !e.value.is(yaml.MappingNode) {
		if !e.value.blank() {
			readArgumentType(p, e.value)
		}
		return p
	}
	f := e.value.fields("argument "+e.name, "type", "required", "default", "enum", "secret")
	if !readArgumentType(p, f.get("type")) && f.has("type") {
		return p
	}
	if p.Secret = f.get("secret").boolean(); p.GetSecret() && (f.has("default") || f.has("enum")) {
		f.get("secret").report("argument %s is a secret, so it takes no default and no enum, which the files would give away", e.name)
		return p
	}
	value := func(n node, what string) string {
		text, err := servicing.Value(p, readArgument(e.name, n))
		if err != nil {
			n.report("%s of the argument %s %v", what, e.name, err)
		}
		return text
	}
	var choices []string
	for _, item := range f.get("enum").items() {
		choices = append(choices, value(item, "a choice"))
	}
	if p.Choices = choices; f.has("enum") && len(choices) == 0 {
		f.get("enum").report("enum needs at least one choice")
	}
	if f.has("default") {
		p.Default = new(value(f.get("default"), "the default"))
	}
	required, said := f.get("required").flag()
	if p.Required = (required || !said) && !f.has("default"); required && f.has("default") {
		f.get("required").report("argument %s has a default, so it cannot be required", e.name)
	}
	return p
}

func readArgumentType(p *tuttiv1.StepParameter, n node) bool {
	var names []string
	for t := tuttiv1.ArgumentType_ARGUMENT_TYPE_STRING; t <= tuttiv1.ArgumentType_ARGUMENT_TYPE_OBJECT; t++ {
		names = append(names, servicing.TypeName(t))
	}
	n.label = "the type of the argument " + p.GetName()
	name, ok := n.keyword(names...)
	if ok {
		p.Type += tuttiv1.ArgumentType(slices.Index(names, name))
	}
	return ok
}

package spec

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/servicing"
)

// heartbeatTimeout is for a `wait` with no arguments, which in Ironic ends with an agent's next call.
const heartbeatTimeout = 30 * time.Minute

// LoadSteps reads a list of service steps, in this format or in Ironic's. Whether a type has them
// is for its site to say. On bad input its error is an *Error.
func LoadSteps(name string) ([]*tuttiv1.StepCall, error) {
	l := newLoader()
	var calls []*tuttiv1.StepCall
	documents, _ := l.parse(name)
	for _, document := range documents {
		document.label = "a list of steps"
		calls = append(calls, readCalls(unwrap(document))...)
	}
	if len(l.problems) == 0 && len(calls) == 0 {
		l.report(&tuttiv1.Source{File: name}, "the file has no steps")
	}
	if len(l.problems) > 0 {
		return nil, l.newError()
	}
	return calls, nil
}

// isSteps is for a file in a system's folder. A system with a stray dash before it is none.
func isSteps(document node) bool {
	if document.is(yaml.SequenceNode) {
		return !slices.ContainsFunc(document.items(), isSystem)
	}
	return !isSystem(document) && (document.peek("steps").present() || document.peek("service_steps").present())
}

// unwrap finds the list in a document, which may be the body of a request to Ironic.
func unwrap(document node) node {
	if !document.is(yaml.MappingNode) {
		return document
	}
	f := document.topFields("a file of steps", "steps", "service_steps", "target")
	f.get("target").keyword("service")
	if f.has("steps") == f.has("service_steps") {
		f.reportMissing(`either "steps" or "service_steps"`)
	}
	if f.has("steps") {
		return f.get("steps")
	}
	return f.get("service_steps")
}

func readCalls(n node) (calls []*tuttiv1.StepCall) {
	items := n.items()
	if n.checkCount(n.label, len(items), "steps", servicing.MaxSteps); len(items) > servicing.MaxSteps {
		return nil
	}
	for _, item := range inOrder(items) {
		item.label = "a step"
		calls = append(calls, readCall(item))
	}
	return calls
}

// inOrder sorts steps that have an `order`, as those of Ironic's runbooks do.
func inOrder(steps []node) []node {
	isOrdered := func(step node) bool { return isLongCall(step) && !step.peek("order").empty() }
	if !slices.ContainsFunc(steps, isOrdered) {
		return steps
	}
	orders, taken := map[*yaml.Node]int{}, map[int]node{}
	for _, step := range steps {
		if !isOrdered(step) {
			step.report(`this step needs "order", since others in its list have one`)
		} else if order, ok := step.peek("order").integer(0, math.MaxInt32); ok && taken[order].present() {
			step.peek("order").reportTwice("the order "+strconv.Itoa(order), taken[order])
		} else if ok {
			orders[step.yaml], taken[order] = order, step.peek("order")
		}
	}
	slices.SortStableFunc(steps, func(a, b node) int { return orders[a.yaml] - orders[b.yaml] })
	return steps
}

func isLongCall(n node) bool {
	return slices.ContainsFunc([]string{"step", "interface", "args"}, func(key string) bool { return n.peek(key).present() })
}

// readCall takes `NAME`, `NAME: ARGS`, or Ironic's `{interface, step, args}`.
func readCall(n node) *tuttiv1.StepCall {
	call, name, args := &tuttiv1.StepCall{Source: n.source()}, n, node{}
	if isLongCall(n) {
		// Ironic takes a priority, and ignores it too.
		f := n.fields("a step", "interface", "step", "args", "priority", "order", "execute_on_child_nodes", "limit_child_node_execution")
		// The limit on child nodes counts only where this is true.
		if children := f.get("execute_on_child_nodes"); !children.empty() && children.boolean() {
			children.report("a component has no child nodes to execute a step on; service each of them by itself")
		}
		call.Interface, _ = f.get("interface").text()
		name, args = f.need("step"), f.get("args")
	} else if n.is(yaml.MappingNode) {
		entries := n.entries()
		if len(entries) != 1 {
			n.report("a step is NAME, NAME: {ARGUMENT: VALUE} or {step: NAME, args: {ARGUMENT: VALUE}}")
			return call
		}
		name, args = entries[0].key, entries[0].value
	}
	step, _ := name.text()
	if builtIn := strings.ToLower(step); slices.Contains(servicing.BuiltIn, builtIn) {
		call.What = &tuttiv1.StepCall_Gate{Gate: readBuiltIn(builtIn, name, args)}
		return call
	}
	call.What, args.label = &tuttiv1.StepCall_Step{Step: step}, "the arguments of "+step
	for _, e := range args.entries() {
		call.Args = append(call.Args, readArgument(e.name, e.value))
	}
	return call
}

// readBuiltIn takes what a transition does for its gate, and Ironic's `seconds`.
func readBuiltIn(kind string, name, args node) *tuttiv1.Gate {
	bare := args.empty() || args.is(yaml.MappingNode) && len(args.yaml.Content) == 0
	switch {
	case kind == "hold" && (bare || args.is(yaml.MappingNode)):
		return readHold(args.fields("hold", "note").get("note"))
	case kind == "hold":
		return readHold(args)
	case args.peek("seconds").present():
		return &tuttiv1.Gate{Kind: &tuttiv1.Gate_Pause{Pause: readSeconds(args.fields(kind+" for some seconds", "seconds").get("seconds"))}}
	case kind == "pause" && bare:
		name.report("a pause needs a time, as in pause: 10m")
		return nil
	case kind == "pause" && args.is(yaml.MappingNode):
		return readPause(args.fields("pause", "duration", "seconds").need("duration"))
	case kind == "pause":
		return readPause(args)
	case bare:
		wait := &tuttiv1.WaitGate{Until: &tuttiv1.WaitGate_Callback{Callback: true}, Timeout: durationpb.New(heartbeatTimeout)}
		return &tuttiv1.Gate{Kind: &tuttiv1.Gate_Wait{Wait: wait}}
	}
	return readWait(args, node{})
}

func readSeconds(n node) *durationpb.Duration {
	text, ok := n.text()
	seconds, err := strconv.ParseFloat(text, 64)
	if within := 0 <= seconds && seconds <= maxDuration.Seconds(); ok && (err != nil || !within) {
		n.report("seconds must be a number from 0 to %.0f, not %s", maxDuration.Seconds(), quote(text))
	}
	return durationpb.New(time.Duration(seconds * float64(time.Second)))
}

// readArgument gives a null no value.
func readArgument(name string, n node) *tuttiv1.Argument {
	argument := &tuttiv1.Argument{Name: name, Source: n.source()}
	switch {
	case n.empty():
	case isSecret(n.peek("secret")) && len(n.yaml.Content) == 2:
		written := n.peek("secret")
		written.label = "the argument " + name
		argument.Value = &tuttiv1.Argument_Secret{Secret: readSecret(written)}
	case n.is(yaml.ScalarNode):
		argument.Value = &tuttiv1.Argument_Text{Text: n.yaml.Value}
	default:
		argument.Value = &tuttiv1.Argument_Json{Json: n.json()}
	}
	return argument
}

// json keeps a mapping's order and a number's digits. What JSON has no word for is text.
func (n node) json() string {
	var parts []string
	switch tag := n.yaml.ShortTag(); {
	case n.is(yaml.MappingNode):
		for _, e := range n.entries() {
			parts = append(parts, jsonString(e.name)+":"+e.value.json())
		}
		return "{" + strings.Join(parts, ",") + "}"
	case n.is(yaml.SequenceNode):
		for _, item := range n.items() {
			parts = append(parts, item.json())
		}
		return "[" + strings.Join(parts, ",") + "]"
	case n.empty():
		return "null"
	case tag == "!!bool":
		return strings.ToLower(n.yaml.Value)
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(n.yaml.Value)):
		return n.yaml.Value
	}
	return jsonString(n.yaml.Value)
}

func jsonString(text string) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string always has an encoding.
	return strings.TrimSpace(b.String())
}

package spec

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

var variablePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (t *lifeCycle) readParams(n node, usual reaction) {
	written := n.definitions("param")
	if t.params.unknown = len(written) > maxParams || !n.empty() && !n.is(yaml.MappingNode); t.params.unknown {
		t.key.checkCount(t.params.owner, len(written), "params", maxParams)
		return
	}
	checkVariables(written, "param", "TUTTI_PARAM_")
	for _, e := range written {
		t.params.define(e.name, e.key)
		t.def.Params = append(t.def.Params, t.readParam(e, usual))
	}
	slices.SortFunc(t.def.Params, func(a, b *tuttiv1.Param) int { return cmp.Compare(a.GetName(), b.GetName()) })
}

// checkVariables reports names that an action couldn't tell apart.
func checkVariables(written []entry, kind, prefix string) {
	byVariable := map[string]entry{}
	for _, e := range written {
		variable := prefix + strings.ToUpper(strings.ReplaceAll(e.name, "-", "_"))
		if first, taken := byVariable[variable]; taken {
			e.key.report("the %ss %s and %s, at %s, would both be the variable %s", kind, e.name, first.name, position(first.key.source()), variable)
		}
		byVariable[variable] = e
	}
}

func (t *lifeCycle) readParam(e entry, usual reaction) *tuttiv1.Param {
	param := &tuttiv1.Param{Name: e.name, OnChange: usual.behavior, Harmless: usual.harmless, Source: e.key.source()}
	switch {
	case e.value.blank():
	case !e.value.is(yaml.MappingNode) || isSecret(e.value):
		param.Default, param.Boolean = readValue(e.value), isBoolean(e.value)
	default:
		f := e.value.fields("param "+e.name, "default", "required", "on_change")
		own := t.readReaction(f.get("on_change"), usual)
		param.OnChange, param.Harmless = own.behavior, own.harmless
		if f.has("default") {
			param.Default, param.Boolean = readValue(f.get("default")), isBoolean(f.get("default"))
		}
		switch required, said := f.get("required").flag(); {
		case required && f.has("default"):
			f.get("required").report("param %s has a default, so it cannot be required", e.name)
		case said && !required && !f.has("default"):
			f.get("required").report(`param %s is not required, so it needs a default, which may be ""`, e.name)
		}
	}
	return param
}

// readSettings gives a component a value for each of its type's params.
func (c *component) readSettings(n node) {
	problems := len(c.key.file.problems)
	set := map[string]*tuttiv1.Setting{}
	for _, e := range n.entries() {
		if c.typ.params.check(e.name, e.key) {
			e.value.label = "param " + e.name
			set[e.name] = &tuttiv1.Setting{Name: e.name, Value: n.file.template.readValue(c, e), Boolean: isBoolean(e.value), Source: e.key.source()}
		}
	}
	// A param may only look unset because it is misspelt.
	clean := len(c.key.file.problems) == problems
	for _, param := range c.typ.def.GetParams() {
		setting := set[param.GetName()]
		if setting == nil {
			setting = &tuttiv1.Setting{Name: param.GetName(), Value: param.GetDefault(), Boolean: param.GetBoolean(), Source: param.GetSource()}
		}
		if setting.GetValue() == nil && clean {
			c.key.report("%s must set the param %s, which has no default at %s", c.def.GetName(), param.GetName(), position(param.GetSource()))
		}
		c.def.Params = append(c.def.Params, setting)
	}
}

// readValue never returns nil, so that a bad value isn't reported as a missing one too. Its messages
// don't quote text, which may be a password in the wrong place.
func readValue(n node) *tuttiv1.Value {
	switch {
	case n.is(yaml.MappingNode):
		return readSecret(n)
	case n.is(yaml.SequenceNode):
		n.report("%s must be text, {env: NAME}, {file: PATH} or {run: COMMAND}, not a list", n.label)
	case n.blank():
		n.report(`%s has no value: write "" for an empty one`, n.label)
	case strings.ContainsRune(n.yaml.Value, 0):
		n.report("%s has a NUL character, which no variable can hold", n.label)
	case len(n.yaml.Value) > maxValueSize:
		n.report("%s is longer than the limit of %d KiB", n.label, maxValueSize>>10)
	}
	return &tuttiv1.Value{Kind: &tuttiv1.Value_Text{Text: n.yaml.Value}}
}

// isBoolean reports whether a value is `true` or `false` with no quotes.
func isBoolean(n node) bool { return n.is(yaml.ScalarNode) && n.yaml.ShortTag() == "!!bool" }

var secretKeys = []string{"env", "file", "run"}

func isSecret(n node) bool {
	return slices.ContainsFunc(secretKeys, func(key string) bool { return n.peek(key).present() })
}

func readSecret(n node) *tuttiv1.Value {
	problems := len(n.file.problems)
	f := n.fields("the secret in "+n.label, secretKeys...)
	given := slices.DeleteFunc(slices.Clone(secretKeys), func(key string) bool { return !f.has(key) })
	if len(given) != 1 && len(n.file.problems) == problems {
		f.reportMissing(`one of "env", "file" and "run"`)
	}
	if command := readCommand(f.get("run")); command != nil {
		arguments := command.GetExec().GetValues()
		if arguments == nil {
			arguments = []string{"sh", "-ec", command.GetShell()}
		}
		return &tuttiv1.Value{Kind: &tuttiv1.Value_Command{Command: &tuttiv1.SecretCommand{Arguments: arguments, Directory: n.file.directory}}}
	}
	if name, ok := f.get("env").text(); ok {
		if len(name) > maxNameLength || !variablePattern.MatchString(name) {
			f.get("env").report("env must be the name of a variable, with no $: ASCII letters, digits and _, and no digit first")
		}
		return &tuttiv1.Value{Kind: &tuttiv1.Value_Env{Env: name}}
	}
	path, _ := f.get("file").text()
	if strings.ContainsRune(path, 0) {
		f.get("file").report("file has a NUL character, which no path can hold")
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(n.file.directory, path)
	}
	return &tuttiv1.Value{Kind: &tuttiv1.Value_File{File: path}}
}

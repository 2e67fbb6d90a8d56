package spec

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// lifeCycle is a type, with the names that others may refer to.
type lifeCycle struct {
	key node
	def *tuttiv1.Type
	// compiled is nil where the type is too broken to have runs.
	compiled *model.Type

	places, versions, behaviors *names
	ports, provides, uses       *names
	params                      *names
	// reactions is the `on_change` of each use port. Behaviors name ports, so it is read after both.
	reactions []node
}

func (l *loader) defineType(e entry) {
	t := readType(e)
	if first := l.types[e.name]; first != nil {
		e.key.reportTwice("the type "+e.name, first.key)
		return
	}
	l.types[e.name] = t
}

func readType(e entry) *lifeCycle {
	owner := "type " + e.name
	t := &lifeCycle{
		key:    e.key,
		def:    &tuttiv1.Type{Name: e.name, Directory: e.key.file.directory, Source: e.key.source()},
		places: newNames(owner, "place"), versions: newNames(owner, "version"), behaviors: newNames(owner, "behavior"),
		ports: newNames(owner, "port"), provides: newNames(owner, "provide port"), uses: newNames(owner, "use port"),
		params: newNames(owner, "param"),
	}
	f := e.value.fields(owner, "places", "initial", "running", "versions", "upgrade", "destructive", "provides", "uses", "behaviors",
		"params", "on_change", "steps", "runbooks", "probe", "coexist")
	t.def.Exclusive = f.has("coexist") && !f.get("coexist").boolean()
	t.readPlaces(f)
	for _, item := range f.get("versions").items() {
		if version, ok := item.version(); ok {
			t.versions.define(version, item)
		}
	}
	t.def.Versions = t.versions.list
	t.readPorts(f)
	joined := t.readBehaviors(f.get("behaviors"))
	t.readDestructive(f.get("destructive"))
	usual := t.readReaction(f.get("on_change"), reaction{})
	for i, port := range t.def.GetUses() {
		own := t.readReaction(t.reactions[i], usual)
		port.OnChange, port.Harmless = own.behavior, own.harmless
	}
	t.readParams(f.get("params"), usual)
	t.readServicing(f.get("steps"), f.get("runbooks"))
	if !f.get("upgrade").empty() {
		t.readUpgrade(f.byKey["upgrade"])
	}
	if t.checkSize() && joined && t.def.GetInitial() != "" {
		t.compile()
	}
	t.readProbe(f.get("probe"))
	t.checkGraphSize()
	return t
}

func (t *lifeCycle) readPlaces(f fields) {
	for _, item := range f.need("places").items() {
		if place, ok := item.name(); ok {
			t.places.define(place, item)
		}
	}
	t.places.unknown = !f.has("places") || f.get("places").is(yaml.MappingNode)
	t.def.Places = t.places.list
	t.def.Initial = t.places.one(f.need("initial"))
	t.def.Running = t.places.one(f.need("running"))
}

func (t *lifeCycle) readPorts(f fields) {
	for _, e := range f.get("provides").definitions("port") {
		t.ports.define(e.name, e.key)
		t.provides.define(e.name, e.key)
		t.def.Provides = append(t.def.Provides, &tuttiv1.ProvidePort{Name: e.name, Places: t.places.some(e.value), Source: e.key.source()})
	}
	uses := f.get("uses").definitions("port")
	checkVariables(uses, "use port", "TUTTI_USE_")
	for _, e := range uses {
		t.ports.define(e.name, e.key)
		t.uses.define(e.name, e.key)
		port, onChange := t.readUsePort(e)
		t.def.Uses, t.reactions = append(t.def.Uses, port), append(t.reactions, onChange)
	}
}

func (t *lifeCycle) readUsePort(e entry) (port *tuttiv1.UsePort, onChange node) {
	port = &tuttiv1.UsePort{Name: e.name, Source: e.key.source()}
	if !e.value.is(yaml.MappingNode) {
		port.Places = t.places.some(e.value)
		return port, node{}
	}
	f := e.value.fields("port "+e.name, "places", "version", "on_change", "values")
	port.Places = t.places.some(f.get("places"))
	if rule := f.get("version"); rule.is(yaml.MappingNode) {
		port.Version = &tuttiv1.UsePort_Accepts{Accepts: t.readVersionMap(rule, readForeignVersions)}
	} else if _, ok := rule.keyword("same"); ok {
		port.Version = &tuttiv1.UsePort_SameVersion{SameVersion: true}
	}
	if f.get("values").present() {
		port.Values = &tuttiv1.ValueKeys{}
	}
	for _, item := range f.get("values").items() {
		if key, ok := item.name(); ok {
			port.Values.Keys = append(port.Values.Keys, key)
		}
	}
	return port, f.get("on_change")
}

// reaction is what an `on_change` says. The zero value is that there is none.
type reaction struct {
	behavior string
	harmless bool
}

// readReaction reads an `on_change`. One with nothing after it says that nothing is needed.
func (t *lifeCycle) readReaction(n node, usual reaction) reaction {
	switch {
	case !n.present():
		return usual
	case n.empty():
		return reaction{harmless: true}
	}
	return reaction{behavior: t.behaviors.one(n)}
}

// readForeignVersions reads versions of providers, whose types may be unknown at this site.
func readForeignVersions(n node) []string {
	var versions []string
	for _, item := range n.items() {
		if version, ok := item.version(); ok {
			versions = append(versions, version)
		}
	}
	return versions
}

func (t *lifeCycle) readVersionMap(n node, readRow func(node) []string) *tuttiv1.VersionMap {
	m := &tuttiv1.VersionMap{}
	for _, e := range n.entries() {
		m.Entries = append(m.Entries, &tuttiv1.VersionMap_Entry{Version: t.versions.one(e.key), To: readRow(e.value)})
	}
	return m
}

func (t *lifeCycle) readUpgrade(e entry) {
	f := e.value.fields("upgrade", "by", "paths")
	t.def.Upgrade = &tuttiv1.Upgrade{Source: e.key.source()}
	if paths := f.get("paths"); !paths.empty() {
		f.need("by")
		t.def.Upgrade.Paths = t.readVersionMap(paths, t.versions.some)
	}
	t.def.Upgrade.By = t.behaviors.some(f.get("by"))
}

func (t *lifeCycle) readDestructive(n node) {
	listed := t.behaviors.some(n)
	undoes := func(tr *tuttiv1.Transition) bool { return tr.GetTo() == t.def.GetInitial() }
	for _, b := range t.def.GetBehaviors() {
		b.Destructive = slices.Contains(listed, b.GetName()) || n.empty() && slices.ContainsFunc(b.GetTransitions(), undoes)
	}
}

func (t *lifeCycle) compile() {
	var err error
	if t.compiled, err = model.Compile(t.def); err == nil {
		return
	}
	causes := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		causes = joined.Unwrap()
	}
	for _, cause := range causes {
		at := t.def.GetSource()
		if invalid, ok := errors.AsType[*model.RunError](cause); ok {
			at = invalid.Behavior.GetSource()
		}
		t.key.file.report(at, "%v", cause)
	}
}

// status resolves the word for a state or a status goal. It returns the word as an id spells it,
// and the place that it means: "" if the type has none such.
func (t *lifeCycle) status(text string) (word, place string) {
	word = text
	if !t.places.has(text) {
		word = strings.ToLower(text)
	}
	switch {
	case t.places.unseen && slices.Contains(statusWords, word):
		return word, word
	case t.places.unseen:
		return text, text
	case word == "running":
		return word, t.def.GetRunning()
	case word == "initial":
		return word, t.def.GetInitial()
	case t.places.has(text):
		return text, text
	}
	return text, ""
}

// readStatus is status for a value that must mean a place.
func (t *lifeCycle) readStatus(n node) (word, place string) {
	text, ok := n.text()
	if !ok {
		return "", ""
	}
	word, place = t.status(text)
	if place == "" && !t.places.unknown && !slices.Contains(statusWords, word) {
		n.report("%s has no place %s", t.places.owner, quote(text))
		n.file.suggest(text, slices.Values(slices.Concat(t.places.list, statusWords)))
	}
	return word, place
}

var statusWords = []string{"initial", "running"}

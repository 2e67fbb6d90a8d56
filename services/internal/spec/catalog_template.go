package spec

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// template reads a service's components and goals as those of a site are read. Its methods do
// nothing on a nil one, which is what the loader has at any other time.
type template struct {
	service    *tuttiv1.ManagedService
	attributes *names
	// own has its components, by the full names that they have while it is read.
	own map[string]*component
}

func (t *template) read(l *loader, s *site, f fields) {
	def := &tuttiv1.Template{AtomicActions: f.get("atomic_actions").boolean()}
	t.service.Template, t.own = def, map[string]*component{}
	scope, leave := l.enter(t, s)
	defer leave()
	for _, e := range f.need("components").definitions("component") {
		if c := t.readComponent(l, s, e); c != nil {
			scope.components = append(scope.components, c)
		}
	}
	if f.has("components") && f.get("components").empty() {
		f.reportMissing("a component")
	}
	for _, c := range scope.components {
		l.connect(c)
	}
	def.Goals = &tuttiv1.GoalDocument{Goals: []*tuttiv1.Goal{{Component: model.Forall, Want: &tuttiv1.Goal_Status{Status: "running"}}}}
	if f.has("goals") {
		def.Goals = t.readGoals(l, scope, f.get("goals").fields("goals", goalSections...))
	}
	problems := len(l.problems)
	def.PurgeAllow = t.readGoals(l, scope, f.get("purge").fields("purge", "allow")).GetAllow()
	purges := len(l.problems) == problems && slices.ContainsFunc(t.service.GetLifecycle().GetStates(), (*tuttiv1.InstanceState).GetPurgeResources)
	for _, c := range scope.components {
		t.shorten(c.def)
		def.Components = append(def.Components, c.def)
		if c.typ == nil {
			continue
		}
		s.catalog.components = append(s.catalog.components, c)
		c.closePorts()
		if purges && c.typ.compiled != nil {
			t.checkPurge(c)
		}
	}
}

// enter has the loader take a template's components for some of the site's, and forget them on leaving.
func (l *loader) enter(t *template, s *site) (scope *site, leave func()) {
	sites, components, byShortName := l.sites, l.components, l.byShortName
	l.template, l.sites, l.components, l.byShortName = t, map[string]*site{}, maps.Clone(components), maps.Clone(byShortName)
	for name, other := range sites {
		l.sites[name] = &site{name: name, renames: other.renames}
	}
	return l.sites[s.name], func() { l.template, l.sites, l.components, l.byShortName = nil, sites, components, byShortName }
}

func (t *template) readComponent(l *loader, s *site, e entry) *component {
	name := s.name + "/" + e.name
	if isName(e.name) && !model.IsNamePart(e.name) {
		e.key.report("%s is not a valid name in a template: use up to %d ASCII letters, digits and -", quote(e.name), model.MaxNamePart)
	}
	if namesake := l.components[name]; namesake != nil && !namesake.departed {
		e.key.report("site %s has a component %s too, at %s, so a connection couldn't tell them apart", s.name, e.name, position(namesake.key.source()))
		return nil
	}
	for _, key := range []string{"state", "version", "renamed_from", "replaces"} {
		if written := e.value.peek(key); written.present() {
			written.report("a template's component takes no %s: it is new with each instance, and its goals say where it goes", key)
			return nil
		}
	}
	if isRepeated(e.value) {
		e.key.report("a template's component can't be repeated: write each, or order several instances")
		return nil
	}
	t.own[name] = l.readComponent(name, e)
	l.index(t.own[name])
	return t.own[name]
}

func (t *template) readGoals(l *loader, scope *site, f fields) *tuttiv1.GoalDocument {
	document := &tuttiv1.GoalDocument{}
	r := &request{loader: l, site: scope.name, scope: []*site{scope}, claims: map[subject]claim{}, parts: map[string]*tuttiv1.GoalDocument{scope.name: document}}
	r.readSections(f)
	for _, goal := range document.GetGoals() {
		goal.Component = model.ShortName(goal.GetComponent())
	}
	for _, permission := range document.GetAllow() {
		permission.Component = model.ShortName(permission.GetComponent())
	}
	return document
}

// admits reports a goal or a permission for a component that isn't the template's.
func (t *template) admits(c *component, at node) bool {
	if t != nil && t.own[c.def.GetName()] == nil {
		at.report("%s is not a component of service %s, which may state goals for its own only", c.def.GetName(), t.service.GetName())
		return false
	}
	return true
}

func (t *template) shorten(def *tuttiv1.Component) {
	def.Name = model.ShortName(def.GetName())
	for _, connection := range def.GetConnections() {
		for _, provider := range connection.GetProviders() {
			if t.own[provider.GetComponent()] != nil {
				provider.Component = model.ShortName(provider.GetComponent())
			}
		}
	}
}

// closePorts keeps an instance's ports from other customers. Rendering opens them to its own team.
func (c *component) closePorts() {
	for _, port := range c.typ.provides.list {
		if !slices.ContainsFunc(c.def.GetAccess(), func(a *tuttiv1.Access) bool { return a.GetPort() == port }) {
			c.def.Access = append(c.def.Access, &tuttiv1.Access{Port: port})
		}
	}
}

// readBlank returns nil for a value that is none.
func (t *template) readBlank(c *component, n node) *tuttiv1.Blank {
	if t == nil || !n.peek("attribute").present() && !n.peek("instance").present() {
		return nil
	}
	f := n.fields("the value of "+n.label, "attribute", "instance")
	blank := &tuttiv1.Blank{Component: model.ShortName(c.def.GetName())}
	if f.has("attribute") && f.has("instance") {
		f.reportMissing(`either "attribute" or "instance"`)
	}
	if word, ok := f.get("instance").keyword("name", "team", "state"); ok {
		blank.Value = &tuttiv1.Blank_Instance{Instance: word}
	} else if name := t.attributes.one(f.get("attribute")); name != "" {
		blank.Value = &tuttiv1.Blank_Attribute{Attribute: name}
	}
	t.service.Template.Blanks = append(t.service.Template.Blanks, blank)
	return blank
}

// readValue is the function of that name for a param that may be a blank.
func (t *template) readValue(c *component, e entry) *tuttiv1.Value {
	if blank := t.readBlank(c, e.value); blank != nil {
		blank.Place = &tuttiv1.Blank_Param{Param: e.name}
		return &tuttiv1.Value{}
	}
	return readValue(e.value)
}

// readGoalValue returns the `status` or the `version` of a goal, or nothing where that is a blank. Only a
// choice can fill one, so that the publisher says which values there are.
func (r *request) readGoalValue(it item, key string) node {
	n, typ := it.get(key), it.component.typ
	blank := r.template.readBlank(it.component, n)
	if blank == nil {
		return n
	}
	r.claim(it, key, "a blank", node{n.file, &yaml.Node{Value: "that of an attribute", Line: n.yaml.Line, Column: n.yaml.Column}, key})
	has := typ.versions.has
	if blank.Place = (&tuttiv1.Blank_Version{Version: true}); key == "status" {
		blank.Place, has = &tuttiv1.Blank_Status{Status: true}, func(word string) bool { return typ.places.has(word) || slices.Contains(statusWords, word) }
	}
	attribute := model.AttributeOf(r.template.service, blank.GetAttribute())
	if blank.GetValue() != nil && attribute.GetType() != tuttiv1.AttributeType_ATTRIBUTE_TYPE_CHOICE {
		n.report("a goal's %s can come only from an attribute with choices", key)
	}
	for _, choice := range attribute.GetChoices() {
		if !has(choice) {
			n.report("the attribute %s may be %s, which is no %s of %s", attribute.GetName(), quote(choice), key, typ.places.owner)
		}
	}
	return node{}
}

// checkPurge reports a running component that purging couldn't bring to its initial place.
func (t *template) checkPurge(c *component) {
	typ, def := c.typ.compiled, t.service.GetTemplate()
	allowed := slices.Concat(def.GetPurgeAllow(), def.GetGoals().GetAllow())
	var closed []string
	reached := []string{typ.Def.GetRunning()}
	for i := 0; i < len(reached); i++ {
		for _, run := range typ.RunsFrom(reached[i]) {
			if name := run.Behavior.GetName(); run.Behavior.GetDestructive() && !slices.ContainsFunc(allowed, func(p *tuttiv1.Permission) bool {
				return p.GetBehavior() == name && (p.GetComponent() == model.Forall || p.GetComponent() == c.def.GetName())
			}) {
				closed = append(closed, name)
			} else if !slices.Contains(reached, run.End) {
				reached = append(reached, run.End)
			}
		}
	}
	switch {
	case slices.Contains(reached, typ.Def.GetInitial()):
	case len(closed) == 0:
		c.key.report("%s can't be purged: no behaviors lead from %s to %s", c.def.GetName(), typ.Def.GetRunning(), typ.Def.GetInitial())
	default:
		c.key.report("%s can't be purged without a destructive behavior (%s): give the service `purge: {allow: [{component: %[1]s, behavior: %[3]s}]}`",
			c.def.GetName(), strings.Join(model.Distinct(closed), " or "), closed[0])
	}
}

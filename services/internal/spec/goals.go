package spec

import (
	"maps"
	"math"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

var goalSections = []string{"behaviors", "ports", "components", "allow"}

// aPermission is the one kind of item that may name a component that has left the files.
const aPermission = "a permission"

// request reads one document of goals.
type request struct {
	*loader
	// site is who asks, or "" for a document that speaks for all sites.
	site string
	// scope is the sites that `forall` is about.
	scope  []*site
	parts  map[string]*tuttiv1.GoalDocument
	claims map[subject]claim
}

// subject is what a goal is about, such as the status of one component.
type subject struct{ component, aspect string }

// claim is what a document has asked of a subject.
type claim struct {
	value string
	at    node
}

// item is one element of a section.
type item struct {
	fields
	// component is nil in a `forall` item.
	component *component
	priority  int32
}

// readGoals returns each site's part of a document.
func (l *loader) readGoals(document node) map[string]*tuttiv1.GoalDocument {
	if isSystem(document) {
		document.report("this describes a system, so name its file without --goals")
		return nil
	}
	f := document.topFields("a goals file", slices.Concat([]string{"site"}, goalSections)...)
	r := &request{loader: l, parts: map[string]*tuttiv1.GoalDocument{}, claims: map[subject]claim{}}
	if !r.readScope(f.get("site")) {
		return nil
	}
	if f.has("site") && r.site != "" {
		// A team that asks for nothing still takes part, and so needs no asking for its consent.
		r.parts[r.site] = &tuttiv1.GoalDocument{}
	}
	r.readSections(f)
	return r.parts
}

func (r *request) readSections(f fields) {
	for _, it := range r.items(f.get("behaviors"), "a behavior goal", "behavior", "priority") {
		r.add(it, &tuttiv1.Goal{Want: &tuttiv1.Goal_Behavior{Behavior: r.readBehavior(it)}})
	}
	for _, it := range r.items(f.get("ports"), "a port goal", "port", "status", "priority") {
		r.readPortGoal(it)
	}
	for _, it := range r.items(f.get("components"), "a component goal", "status", "version", "priority") {
		r.readComponentGoal(it)
	}
	r.checkForallStatus()
	for _, it := range r.items(f.get("allow"), aPermission, "behavior") {
		permission := &tuttiv1.Permission{Component: it.name(), Behavior: r.readBehavior(it)}
		for _, part := range r.partsOf(it) {
			part.Allow = append(part.Allow, permission)
		}
	}
}

// readScope reports whether the rest of the document is worth reading.
func (r *request) readScope(n node) bool {
	name, ok := n.text()
	switch {
	case r.served != nil:
		r.site, r.scope = r.served.name, []*site{r.served}
		if ok && name != r.site {
			n.report("these are goals of site %s, and the server is site %s", quote(name), r.site)
			return false
		}
	case !n.present():
		for _, name := range slices.Sorted(maps.Keys(r.sites)) {
			if !r.sites[name].departed {
				r.scope = append(r.scope, r.sites[name])
			}
		}
	case r.sites[name] != nil:
		r.site, r.scope = name, []*site{r.sites[name]}
	case ok && !r.incomplete:
		r.storeMayHelp = true
		n.report("there is no site %s", quote(name))
		r.suggest(name, maps.Keys(r.sites))
	}
	return true
}

// items returns the elements of a section that are `forall`, or name a usable component.
func (r *request) items(section node, what string, keys ...string) []item {
	var items []item
	for _, n := range section.items() {
		it := item{fields: n.fields(what, slices.Concat([]string{"component", "forall"}, keys)...)}
		priority, _ := it.get("priority").integer(math.MinInt32, math.MaxInt32)
		it.priority = int32(priority)
		switch {
		case it.has("forall"):
			for _, key := range slices.Concat([]string{"component"}, keys) {
				if key != "priority" && it.has(key) {
					it.byKey[key].key.report("%s with forall takes no %s", what, quote(key))
				}
			}
			items = append(items, it)
		case it.has("component"):
			switch it.component = r.readOwnComponent(it.get("component")); {
			case it.component == nil:
			case it.component.departed && what != aPermission:
				it.get("component").report("%s has left the files, so it is being removed, and takes no goal", it.name())
			default:
				items = append(items, it)
			}
		default:
			it.reportMissing(`"component" or "forall"`)
		}
	}
	return items
}

func (r *request) readOwnComponent(n node) *component {
	name, ok := n.text()
	if !ok {
		return nil
	}
	var c *component
	if r.served != nil {
		c = unseenComponent(model.FullName(r.site, name), n)
	} else {
		c = r.findComponent(r.site, name, n)
	}
	if c == nil || c.typ == nil || !r.template.admits(c, n) {
		return nil
	}
	if owner := model.SiteOf(c.def.GetName()); r.site != "" && owner != r.site {
		n.report("%s belongs to %s, and %s may state goals for its own components only", name, owner, r.site)
		return nil
	}
	return c
}

func (it item) name() string {
	if it.component == nil {
		return model.Forall
	}
	return it.component.def.GetName()
}

func (r *request) readBehavior(it item) string {
	if it.component != nil {
		return it.component.typ.behaviors.one(it.need("behavior"))
	}
	// A site may well have no component with this behavior. If no type has it, it is a slip.
	name, ok := it.get("forall").text()
	if r.served != nil {
		return name
	}
	var known []string
	for _, t := range r.types {
		if t.behaviors.has(name) {
			return name
		}
		known = append(known, t.behaviors.list...)
	}
	for _, c := range r.components {
		if c.departed && c.typ != nil && c.typ.behaviors.has(name) {
			return name
		}
	}
	if ok && !r.incomplete {
		r.storeMayHelp = true
		it.get("forall").report("no type has a behavior %s", quote(name))
		r.suggest(name, slices.Values(known))
	}
	return ""
}

func (r *request) readPortGoal(it item) {
	port, status := "", it.get("forall")
	if it.component != nil {
		port, status = it.component.typ.ports.one(it.need("port")), it.need("status")
	}
	word, ok := status.keyword("active", "inactive", "uninterrupted")
	if !ok || it.component != nil && port == "" {
		return
	}
	// An uninterrupted port is an active one, so those two agree.
	r.claim(it, strings.TrimSpace("port "+port), strings.Replace(word, "uninterrupted", "active", 1), status)
	wanted := tuttiv1.PortStatus(tuttiv1.PortStatus_value["PORT_STATUS_"+strings.ToUpper(word)])
	r.add(it, &tuttiv1.Goal{Want: &tuttiv1.Goal_Port{Port: &tuttiv1.PortGoal{Name: port, Status: wanted}}})
}

func (r *request) readComponentGoal(it item) {
	if it.component == nil {
		r.readForallStatus(it)
		return
	}
	if !it.has("status") && !it.has("version") {
		it.reportMissing(`"status" or "version"`)
	}
	if word, place := it.component.typ.readStatus(r.readGoalValue(it, "status")); word != "" {
		r.claim(it, "status", place, it.get("status"))
		r.add(it, &tuttiv1.Goal{Want: &tuttiv1.Goal_Status{Status: word}})
	}
	if version := it.component.typ.versions.one(r.readGoalValue(it, "version")); version != "" {
		r.claim(it, "version", version, it.get("version"))
		r.add(it, &tuttiv1.Goal{Want: &tuttiv1.Goal_Version{Version: version}})
	}
}

func (r *request) readForallStatus(it item) {
	word, ok := it.get("forall").text()
	if !ok {
		return
	}
	if lower := strings.ToLower(word); lower != word && slices.Contains(statusWords, lower) && !r.anyTypeHasPlace(word) {
		word = lower
	}
	r.claim(it, "status", word, it.get("forall"))
	r.add(it, &tuttiv1.Goal{Want: &tuttiv1.Goal_Status{Status: word}})
}

func (l *loader) anyTypeHasPlace(place string) bool {
	for _, t := range l.types {
		if t.places.has(place) {
			return true
		}
	}
	return false
}

// checkForallStatus reports a `forall` place that a component lacks, unless another goal replaces it there.
func (r *request) checkForallStatus() {
	broad, asked := r.claims[subject{model.Forall, "status"}]
	if !asked || slices.Contains(statusWords, broad.value) {
		return
	}
	checked := map[*lifeCycle]bool{nil: true}
	for _, s := range r.scope {
		for _, c := range s.components {
			_, replaced := r.claims[subject{c.def.GetName(), "status"}]
			if _, grouped := r.claims[subject{c.def.GetGroup(), "status"}]; grouped && c.def.GetGroup() != "" {
				replaced = true
			}
			if !replaced && !checked[c.typ] {
				checked[c.typ] = true
				if _, place := c.typ.readStatus(broad.at); place != "" {
					c.typ.places.check(broad.value, broad.at)
				}
			}
		}
	}
}

// claim reports a goal that contradicts an earlier one of the document. An empty value is one
// that has been reported as unknown.
func (r *request) claim(it item, aspect, value string, at node) {
	about := subject{it.name(), aspect}
	if r.served != nil && aspect == "status" && slices.Contains(statusWords, value) {
		// Only the type knows which place the word means.
		about.aspect = "status word"
	}
	first, claimed := r.claims[about]
	if !claimed {
		r.claims[about] = claim{value, at}
	} else if first.value != value && first.value != "" && value != "" {
		whose := "every component"
		if it.component != nil {
			whose = it.name()
		}
		at.report("the %s of %s cannot be both %s, as here, and %s, as at %s",
			aspect, whose, at.yaml.Value, first.at.yaml.Value, position(first.at.source()))
	}
}

func (r *request) add(it item, goal *tuttiv1.Goal) {
	goal.Component, goal.Priority, goal.Source = it.name(), it.priority, it.owner.source()
	for _, part := range r.partsOf(it) {
		part.Goals = append(part.Goals, goal)
	}
}

// partsOf returns the part of the document of each site that an item is about.
func (r *request) partsOf(it item) []*tuttiv1.GoalDocument {
	sites := r.scope
	if it.component != nil {
		sites = []*site{r.sites[model.SiteOf(it.name())]}
	}
	parts := make([]*tuttiv1.GoalDocument, len(sites))
	for i, s := range sites {
		if r.parts[s.name] == nil {
			r.parts[s.name] = &tuttiv1.GoalDocument{}
		}
		parts[i] = r.parts[s.name]
	}
	return parts
}

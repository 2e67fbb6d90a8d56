package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// site is one team's components, from all the files that name it.
type site struct {
	name string
	// folder is that of the first file that names it.
	folder     string
	components []*component
	inbound    []inbound
	consent    *tuttiv1.Consent
	// consentKey is where the consent is written.
	consentKey node
	catalog    catalog
	// written holds the properties under it, and properties all that it keeps.
	written        []entry
	properties     []*tuttiv1.Property
	reconcile      *tuttiv1.ReconcilePolicy
	reconcileEntry entry
	// departed says that only the store has it.
	departed bool
	// renames has the old name of each renamed component that the site has or uses, by its new one.
	renames map[string]string
}

// component is an instance of a type.
type component struct {
	key         node
	def         *tuttiv1.Component
	connect     node
	renamedFrom node
	replaces    node
	// typ is nil where the type is unknown.
	typ *lifeCycle
	// atRest says that the type has runs and the state is valid, so that the ports' status is known.
	atRest bool
	// stored is where the store has it, if that was asked. departed says that the files don't have it.
	stored   *tuttiv1.State
	departed bool
	// copies is set for one that only stands in for a repeated component.
	copies []*component
}

// defineSite returns the components that this entry adds to the site.
func (l *loader) defineSite(e entry) []*component {
	s := l.sites[e.name]
	if s == nil {
		s = &site{name: e.name, folder: e.key.file.directory, renames: map[string]string{}}
		l.sites[e.name] = s
	}
	f := e.value.fields("site "+e.name, "components", "catalog", "consent", "properties", "reconcile")
	s.written = append(s.written, f.get("properties").definitions("property")...)
	if !f.get("consent").empty() {
		s.defineConsent(f.byKey["consent"])
	}
	if !f.get("catalog").empty() {
		s.catalog.written = append(s.catalog.written, f.get("catalog"))
	}
	if f.has("reconcile") {
		s.defineReconcile(f.byKey["reconcile"])
	}
	known := len(s.components)
	for _, written := range f.get("components").definitions("component") {
		if isRepeated(written.value) {
			l.defineCopies(s, written)
		} else {
			l.defineComponent(s, written)
		}
	}
	return s.components[known:]
}

// defineComponent returns nil for one that is refused.
func (l *loader) defineComponent(s *site, e entry) *component {
	c := l.readComponent(s.name+"/"+e.name, e)
	if !l.spend(&l.spent.components, 1, e.key) || !l.claimName(c) {
		return nil
	}
	s.components = append(s.components, c)
	return c
}

// claimName reports whether a component is the first with its name.
func (l *loader) claimName(c *component) bool {
	if first := l.components[c.def.GetName()]; first != nil {
		c.key.reportTwice("the component "+c.def.GetName(), first.key)
		return false
	}
	l.index(c)
	return true
}

func (l *loader) index(c *component) {
	name := c.def.GetName()
	l.components[name] = c
	l.byShortName[model.ShortName(name)] = append(l.byShortName[model.ShortName(name)], c)
}

func (l *loader) readComponent(name string, e entry) *component {
	f := e.value.fields("component "+name, "type", "state", "version", "connect", "open_to", "params", "host", "renamed_from", "replaces", "count", "for_each")
	c := &component{key: e.key, connect: f.get("connect"), renamedFrom: f.get("renamed_from"), def: &tuttiv1.Component{Name: name, Source: e.key.source()}}
	c.replaces = f.get("replaces")
	if host := f.get("host"); host.present() {
		c.def.Host = readHost(host)
	}
	typeName, ok := f.need("type").text()
	c.def.Type, c.typ = typeName, l.types[typeName]
	if c.typ != nil {
		c.readState(f.get("state"), f.get("version"))
		c.readAccess(f.get("open_to"))
		c.readSettings(f.get("params"))
		if onChange := f.get("host").peek("on_change"); onChange.present() {
			c.def.HostChange = &tuttiv1.HostChange{Behavior: c.typ.readReaction(onChange, reaction{}).behavior}
		}
	} else if ok && !l.incomplete {
		f.get("type").report("there is no type %s", quote(typeName))
		l.suggest(typeName, maps.Keys(l.types))
	}
	return c
}

func (c *component) readState(place, version node) {
	t := c.typ
	state := &tuttiv1.State{Place: t.def.GetInitial()}
	c.def.State = state
	if place.present() {
		_, state.Place = t.readStatus(place)
	}
	if version.present() {
		state.Version = t.versions.one(version)
		c.def.Version = state.GetVersion()
	} else if len(t.versions.list) > 0 {
		state.Version = t.versions.list[0]
	}
	if t.compiled == nil || state.Place == "" {
		return
	}
	if !slices.Contains(t.compiled.Resting, state.Place) {
		place.report("%s is not a resting place of type %s: no run from a resting place ends there (choose from %s)",
			state.Place, t.def.GetName(), strings.Join(t.compiled.Resting, ", "))
		return
	}
	c.atRest = !version.present() || state.Version != ""
}

func (c *component) readAccess(n node) {
	for _, e := range n.entries() {
		c.typ.provides.check(e.name, e.key)
		c.def.Access = append(c.def.Access, &tuttiv1.Access{Port: e.name, Sites: readSiteNames(e.value, aSite)})
	}
}

// findComponent resolves a name as it is written at a site. With no site, a short name is that of
// the only component that has it.
func (l *loader) findComponent(siteName, name string, at node) *component {
	if c := l.components[model.FullName(siteName, name)]; c != nil {
		return c
	}
	namesakes := l.byShortName[name]
	if declared := slices.DeleteFunc(slices.Clone(namesakes), func(c *component) bool { return c.departed }); len(declared) > 0 {
		namesakes = declared
	}
	switch renamed := l.byOldName[model.FullName(siteName, name)]; {
	case renamed != nil:
		at.report("%s has been renamed at %s: write %s", renamed.def.GetRenamedFrom(), position(renamed.renamedFrom.source()), renamed.def.GetName())
	case siteName == "" && len(namesakes) == 1:
		return namesakes[0]
	case siteName == "" && len(namesakes) > 1:
		at.report(ambiguous, quote(name), namesakes[0].def.GetName(), namesakes[1].def.GetName())
	case l.incomplete:
	case len(namesakes) > 0:
		at.report("site %s has no component %s (there is %s)", siteName, quote(name), namesakes[0].def.GetName())
	case strings.Contains(name, "/"):
		at.report("there is no component %s", quote(name))
		l.suggest(name, maps.Keys(l.components))
	default:
		at.report("there is no component %s", quote(name))
		l.suggest(name, func(yield func(string) bool) {
			for full := range l.components {
				if (siteName == "" || model.SiteOf(full) == siteName) && !yield(model.ShortName(full)) {
					return
				}
			}
		})
	}
	l.storeMayHelp = true
	return nil
}

// inbound is a link from another site, with its user and the connection that it is part of.
type inbound struct {
	model.Link
	user       *component
	connection *tuttiv1.Connection
}

func (l inbound) screens() bool {
	return model.Screens(l.user.typ.compiled.Port(l.User.Port).Use, l.connection)
}

func (s *site) assembly() *tuttiv1.Assembly {
	assembly := &tuttiv1.Assembly{Site: s.name, Catalog: s.catalog.def, Consent: s.consent, Properties: s.properties, Reconcile: s.reconcile}
	if s.folder != "" {
		assembly.Home = &tuttiv1.Home{Folder: s.folder}
	}
	types := map[string]*tuttiv1.Type{}
	for _, c := range s.catalog.components {
		types[c.def.GetType()] = c.typ.def
	}
	for _, c := range s.components {
		assembly.Components = append(assembly.Components, c.def)
		types[c.def.GetType()] = c.typ.def
	}
	slices.SortFunc(assembly.Components, func(a, b *tuttiv1.Component) int { return cmp.Compare(a.GetName(), b.GetName()) })
	for _, name := range slices.Sorted(maps.Keys(types)) {
		assembly.Types = append(assembly.Types, types[name])
	}
	slices.SortFunc(s.inbound, func(a, b inbound) int { return a.Compare(b.Link) })
	for _, link := range s.inbound {
		assembly.Inbound = append(assembly.Inbound, link.Inbound(link.screens()))
	}
	for _, to := range slices.Sorted(maps.Keys(s.renames)) {
		assembly.Renames = append(assembly.Renames, &tuttiv1.Rename{From: s.renames[to], To: to})
	}
	return assembly
}

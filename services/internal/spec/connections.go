package spec

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// connect reads a component's connections, and holds its declared state to the invariant.
func (l *loader) connect(c *component) {
	problems := len(l.problems)
	connected := map[string]bool{}
	for _, e := range c.connect.entries() {
		if l.spent.links.exceeded() {
			return
		}
		connection, whole := l.readConnection(c, e)
		c.def.Connections = append(c.def.Connections, connection)
		connected[e.name] = true
		if c.typ != nil && c.typ.uses.check(e.name, e.key) && whole && c.isAdopted() {
			l.checkServed(c, connection)
		}
	}
	// A port may only look unconnected because its connection is misspelt.
	if !c.isAdopted() || len(l.problems) > problems {
		return
	}
	for _, port := range c.typ.uses.list {
		if !connected[port] && c.active(port) {
			l.storeMayHelp = true
			c.key.report("%s is in %s, where it uses its port %s, but that port is not connected",
				c.def.GetName(), c.def.GetState().GetPlace(), port)
		}
	}
}

// readConnection also reports whether all of the connection is valid.
func (l *loader) readConnection(c *component, e entry) (_ *tuttiv1.Connection, whole bool) {
	problems := len(l.problems)
	to, atLeast, picks := e.value, node{}, node{}
	if e.value.is(yaml.MappingNode) {
		f := e.value.fields("the connection of "+e.name, "to", "at_least", "picks")
		to, atLeast, picks = f.need("to"), f.get("at_least"), f.get("picks")
	}
	items := l.withCopies(model.SiteOf(c.def.GetName()), to.items())
	if len(items) == 0 && len(l.problems) == problems && !l.spent.links.exceeded() {
		e.key.report("the connection of %s needs at least one provider", e.name)
	}
	connection := &tuttiv1.Connection{Port: e.name, AtLeast: uint32(len(items)), Picks: picks.boolean(), Source: e.key.source()}
	if count, ok := atLeast.quorum(max(1, len(items))); ok {
		connection.AtLeast = uint32(count)
	}
	user := model.PortRef{Component: c.def.GetName(), Port: e.name}
	listed := map[model.PortRef]node{}
	for _, item := range items {
		provider, ok := l.readProvider(user, item)
		if !ok {
			continue
		}
		if first := listed[provider]; first.present() {
			item.report("the provider %s is listed twice: here and at %s", provider, position(first.source()))
			continue
		}
		listed[provider] = item
		connection.Providers = append(connection.Providers, provider.Proto())
		if s := l.sites[model.SiteOf(provider.Component)]; s != nil && s.name != model.SiteOf(user.Component) {
			s.inbound = append(s.inbound, inbound{model.Link{User: user, Provider: provider}, c, connection})
		}
	}
	return connection, len(l.problems) == problems && len(listed) == len(items)
}

// quorum returns how many of so many providers a number, `majority` or a percentage asks for.
func (n node) quorum(providers int) (int, bool) {
	text, ok := n.text()
	if !ok {
		return 0, false
	}
	if strings.EqualFold(text, "majority") {
		return providers/2 + 1, true
	}
	digits, isShare := strings.CutSuffix(text, "%")
	number, err := strconv.Atoi(strings.TrimSpace(digits))
	switch {
	case isShare && (err != nil || number < 1 || number > 100):
		n.report("%s must be a whole percentage from 1%% to 100%%, not %s", n.label, quote(text))
	case isShare:
		return (providers*number + 99) / 100, true
	case err != nil:
		n.report("%s must be a whole number, majority, or a percentage such as 60%%, not %s", n.label, quote(text))
	default:
		return n.integer(1, providers)
	}
	return 0, false
}

func (l *loader) readProvider(user model.PortRef, n node) (model.PortRef, bool) {
	text, ok := n.text()
	if !ok {
		return model.PortRef{}, false
	}
	name, port, ok := strings.Cut(text, ".")
	if !ok {
		n.report("%s names no port: write component.port, or site/component.port", quote(text))
		return model.PortRef{}, false
	}
	siteName := model.SiteOf(user.Component)
	if other, short, full := strings.Cut(name, "/"); full && l.partial && l.sites[other] == nil {
		if !isName(other) || !isName(short) || !isName(port) {
			n.report("%s is not a valid port: write site/component.port", quote(text))
			return model.PortRef{}, false
		}
		return model.PortRef{Component: name, Port: port}, true
	}
	c := l.findRendered(model.FullName(siteName, name), port)
	if c == nil {
		c = l.findComponent(siteName, name, n)
	}
	if c == nil || c.typ == nil || !c.typ.provides.check(port, n) {
		return model.PortRef{}, false
	}
	if c.copies != nil {
		n.report("%s is repeated, and only its own site's files know how often: name each copy, as in %s.%s", c.def.GetName(), c.copies[0].def.GetName(), port)
		return model.PortRef{}, false
	}
	if !c.departed {
		l.sites[siteName].noteRename(c)
	}
	provider := model.PortRef{Component: c.def.GetName(), Port: port}
	if err := model.CheckAccess(c.def, model.Link{User: user, Provider: provider}); err != nil {
		n.report("%v", err)
	}
	return provider, true
}

// isAdopted reports whether the state in the files is valid, and is the one that counts.
func (c *component) isAdopted() bool { return c.atRest && c.stored == nil }

func (c *component) state() *tuttiv1.State { return cmp.Or(c.stored, c.def.GetState()) }

func (c *component) active(port string) bool {
	return c.typ.compiled.Port(port).ActiveIn(c.state().GetPlace())
}

// checkServed reports a use port that is declared active, and lacks providers or has one that it rejects.
func (l *loader) checkServed(c *component, connection *tuttiv1.Connection) {
	if !c.active(connection.GetPort()) {
		return
	}
	use, mine := c.typ.compiled.Port(connection.GetPort()), c.def.GetState()
	var failing, rejected []string
	for _, ref := range connection.GetProviders() {
		provider := l.components[ref.GetComponent()]
		if provider == nil {
			continue // Its site's files are elsewhere.
		}
		theirs := provider.state()
		switch {
		case !provider.atRest:
			return
		case !provider.active(ref.GetPort()):
			failing = append(failing, fmt.Sprintf("%s is inactive in %s", model.PortOf(ref), theirs.GetPlace()))
		case !use.Accepts(mine.GetVersion(), theirs.GetVersion()):
			why := fmt.Sprintf("%s has %s, which it doesn't accept with %s", ref.GetComponent(), versionName(theirs), versionName(mine))
			failing, rejected = append(failing, why), append(rejected, why)
		}
	}
	serving := len(connection.GetProviders()) - len(failing)
	switch {
	case serving < int(connection.GetAtLeast()):
		l.storeMayHelp = true
		l.report(connection.GetSource(), "%s is in %s, where its port %s has %d of the %d providers that it needs: %s",
			c.def.GetName(), mine.GetPlace(), connection.GetPort(), serving, connection.GetAtLeast(),
			strings.Join(failing[:min(3, len(failing))], "; "))
	case len(rejected) > 0 && !connection.GetPicks():
		l.storeMayHelp = true
		l.report(connection.GetSource(), "%s is in %s, where any active provider of its port %s may get its requests: %s; "+
			"if it passes over such providers, add `picks: true` to the connection",
			c.def.GetName(), mine.GetPlace(), connection.GetPort(), strings.Join(rejected[:min(3, len(rejected))], "; "))
	}
}

func versionName(state *tuttiv1.State) string {
	if state.GetVersion() == "" {
		return "no version"
	}
	return "version " + state.GetVersion()
}

package program

import (
	"cmp"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/program/syntax"
)

// wiring is the providers that a use port has for a time.
type wiring struct {
	providers []*port
	// least is how many must serve it. With too few providers, the port can't be active.
	least int
	// connection is nil where there are none.
	connection *tuttiv1.Connection
	// by is the con or dcon that brings it about, and nil for the first. joins is a con's provider.
	by    *node
	joins *port
}

// exposes reports whether a provider may get the user's requests, whatever its version.
func (w wiring) exposes(p *port) bool {
	return !w.connection.GetPicks() && slices.Contains(w.providers, p)
}

func (l *loader) wiringOf(connection *tuttiv1.Connection) wiring {
	w := wiring{connection: connection, least: max(1, int(connection.GetAtLeast()))}
	for _, ref := range connection.GetProviders() {
		w.providers = append(w.providers, l.provider(model.PortOf(ref)))
	}
	return w
}

// provider returns a port that is never active for one that a stored connection has outlived.
func (l *loader) provider(ref model.PortRef) *port {
	if c := l.byName[ref.Component]; c != nil && c.Provides(ref.Port) {
		return c.ports[c.Type.Port(ref.Port).Index]
	}
	if l.outlived[ref] == nil {
		l.outlived[ref] = &port{ref: ref}
	}
	return l.outlived[ref]
}

// readLink reads con and dcon. Either end may come first, and either site may say it.
func (l *loader) readLink(t *thread, call syntax.Call) {
	user, provider := l.readEnds(t, call)
	if user == nil || provider == nil {
		return
	}
	if user.Use == nil && provider.owner != nil {
		user, provider = provider, user
	}
	switch {
	case user.Use == nil || provider.owner != nil && provider.Use != nil:
		l.report(call.Verb, "%s takes a use port and a provide port, which %s and %s are not", call.Verb.Text, user.ref, provider.ref)
	case user.owner.site == t.site:
		if n := l.instruct(t, call); n != nil {
			l.relink(n, user.need, provider)
		}
	case provider.owner == nil || provider.owner.site != t.site:
		l.report(call.Verb, "neither %s nor %s is at site %s", user.ref, provider.ref, t.site.Name)
	default:
		if n := l.instruct(t, call); n != nil {
			l.echo(n, user.need, provider)
		}
	}
}

func (l *loader) readEnds(t *thread, call syntax.Call) (first, second *port) {
	count := 2
	if len(call.Args) > 2 {
		count = 4
	}
	args, ok := l.plain(call, count, count, call.Verb.Text+"(USER.PORT, PROVIDER.PORT) or "+call.Verb.Text+"(USER, PORT, PROVIDER, PORT)")
	switch {
	case !ok:
		return nil, nil
	case count == 4:
		return l.port(t, args[0], args[1]), l.port(t, args[2], args[3])
	}
	component, name, _ := strings.Cut(args[1].Text, ".")
	if gone := l.outlived[model.PortRef{Component: model.FullName(t.site.Name, component), Port: name}]; gone != nil && call.Verb.Is("dcon") {
		return l.readPort(t, args[0]), gone
	}
	return l.readPort(t, args[0]), l.readPort(t, args[1])
}

// relink gives a use port its next wiring. A con that changes nothing does nothing.
func (l *loader) relink(n *node, need *need, provider *port) {
	was, user := need.final(), need.user
	providers := slices.DeleteFunc(slices.Clone(was.providers), func(p *port) bool { return p == provider })
	listed, joins := len(providers) < len(was.providers), n.Verb.Is("con")
	switch {
	case was.by != nil && was.by.thread != n.thread:
		l.report(n.Verb, "another sequence of instructions rewires %s, at %s, so the order of its providers is left open", user.ref, was.by.Verb.Position())
		return
	case len(need.wirings) > maxEdits+len(need.wirings[0].providers)+len(user.wanted().GetProviders()):
		l.report(n.Verb, "%s is rewired more than the limit of %d times", user.ref, maxEdits)
		return
	case joins && listed:
		return
	case joins:
		if err := model.CheckAccess(provider.owner.Def, model.Link{User: user.ref, Provider: provider.ref}); err != nil {
			l.report(n.Verb, "%s", err)
		}
		providers = append(providers, provider)
		l.later = append(l.later, func() { provider.owner.added.precede(n) })
	case !listed:
		l.report(n.Verb, "%s isn't connected to %s by then", user.ref, provider.ref)
		return
	}
	next := l.wiringFor(need, providers, n.Verb)
	if next.by = n; joins {
		next.joins = provider
	}
	was.by.precede(n)
	need.wirings = append(need.wirings, next)
	l.later = append(l.later, func() { user.owner.added.precede(n) })
	if n.Event != nil {
		l.last = append(l.last, func() { holdReturn(user, n) })
	}
}

// holdReturn keeps a port that is rewired after an event from coming back before it is.
func holdReturn(user *port, rewiring *node) {
	later := around(rewiring.previous, func(n *node) []*node { return n.next })
	for _, h := range user.holds {
		if h.from != rewiring.previous && later[h.from] {
			rewiring.precede(h.from)
		}
	}
}

// wiringFor asks as much of some providers as the store or the files do, or else keeps their quorum, and `picks`.
func (l *loader) wiringFor(n *need, providers []*port, at syntax.Word) wiring {
	if len(providers) == 0 {
		return l.wiringOf(nil)
	}
	picks := cmp.Or(n.wirings[0].connection, n.user.wanted()).GetPicks()
	w := wiring{providers: providers, connection: &tuttiv1.Connection{Port: n.user.Name, Picks: picks, Source: sourceOf(at)}}
	for _, known := range []*tuttiv1.Connection{n.wirings[0].connection, n.user.wanted()} {
		unlisted := func(p *port) bool { return !model.Lists(known, p.ref) }
		if len(known.GetProviders()) == len(providers) && !slices.ContainsFunc(providers, unlisted) {
			return l.wiringOf(known)
		}
		if model.Spare(known) > 0 {
			w.least = cmp.Or(w.least, int(known.GetAtLeast()))
		}
	}
	w.least = cmp.Or(w.least, len(providers))
	w.connection.AtLeast = uint32(min(w.least, len(providers)))
	for _, p := range providers {
		w.connection.Providers = append(w.connection.Providers, p.ref.Proto())
	}
	return w
}

// echo is a con or dcon at the provider's site, where Concerto-D writes it too. It is the user's
// that counts: a con goes on at once, and the nth dcon waits for the user's nth.
func (l *loader) echo(n *node, need *need, provider *port) {
	n.waits = true
	l.later = append(l.later, func() {
		link, said, listed := model.Link{User: need.user.ref, Provider: provider.ref}, 0, false
		if n.Verb.Is("dcon") {
			l.echoes[link]++
		}
		for _, w := range need.wirings {
			was := listed
			if listed = slices.Contains(w.providers, provider); listed && n.Verb.Is("con") {
				return
			}
			if was && !listed {
				if said++; said == l.echoes[link] {
					w.by.precede(n)
					return
				}
			}
		}
		l.report(n.Verb, "only site %s can change the providers of %s, and its program has no such %s", need.user.owner.site.Name, need.user.ref, n.Verb.Text)
	})
}

// readRewire changes a port in place, as a plan does: it has its files' providers from the start.
func (l *loader) readRewire(t *thread, call syntax.Call) {
	args, ok := l.plain(call, 1, 1, "rewire(COMPONENT.PORT)")
	if !ok {
		return
	}
	user := l.readPort(t, args[0])
	if user == nil || !l.owns(t.site, user.owner, args[0]) {
		return
	}
	switch now, wanted := user.owner.Connections(user.Name); {
	case user.Use == nil:
		l.report(args[0], "%s is not a use port", user.ref)
	case len(user.need.wirings) > 1:
		l.report(call.Verb, "rewire counts from the start, so it can't follow the %s at %s", user.need.final().by.Verb.Text, user.need.final().by.Verb.Position())
	case user.ActiveIn(user.owner.State.Place) && model.Disjoint(now, wanted):
		l.report(args[0], "%s is in use, and the files keep none of its providers: have it let go, and use dcon and con", user.ref)
	case now != wanted:
		user.need.former, user.need.wirings[0] = new(l.wiringOf(now)), l.wiringOf(wanted)
	}
}

// wanted is the connection that the files ask for.
func (p *port) wanted() *tuttiv1.Connection {
	_, wanted := p.owner.Connections(p.Name)
	return wanted
}

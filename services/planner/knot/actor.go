package knot

import (
	"context"
	"slices"
	"time"

	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/planner/local"
)

const atRest = -1

// actor is the side of the search of one member, or of one class of them: its markings, found as they are needed.
type actor struct {
	graph  *local.Graph
	tariff local.Tariff
	// watched says, by port, whether another member, or the member itself, is connected to it.
	// Screened says that one of those may reject its version, so that coming up can do harm.
	watched, screened []bool
	uninterrupted     []*model.Port
	// tracked lists the ports whose past matters, and releases those of them that have to let go.
	tracked, releases []*model.Port
	// first is the version at which it starts.
	first string

	poses []*pose
	known map[poseKey]*pose
}

// pose is a marking of one member, with what it has yet to do.
type pose struct {
	poseKey
	id uint32
	// options is the words that can follow the current move.
	options *local.Options
	view    view
	// estimate is the least that finishing can cost, side effects included, if it waits for nobody.
	estimate local.Score
	// wants holds the use ports that its cheapest way to finish holds, each with its version then.
	wants    map[*model.Port]string
	strides  []stride
	expanded bool
}

type poseKey struct {
	state   int
	pending string
	moved   bool
	// move is the one under way, and fired holds those of its events that have happened.
	move  int
	fired local.Set
	mixed local.Set
	past
}

// past holds those of a member's tracked ports that have been inactive since the start, and those
// that have been either that or at another version.
type past struct {
	lapsed, touched local.Set
}

// view is what a member shows the others.
type view struct {
	// active holds the ports that are, and mixed those of them that count as the old version too.
	active, mixed local.Set
	version, old  string
	past
}

// stride is one event that matters to others, and all the harmless ones that can follow it at once.
type stride struct {
	// view is the one just after that first event. The harmless ones only improve on it.
	view   view
	next   *pose
	move   int
	events []int
	work   time.Duration
}

// marking is a pose in the making.
type marking struct {
	poseKey
	options *local.Options
	view    view
}

func (p *pose) marking() marking { return marking{p.poseKey, p.options, p.view} }

// done reports whether a member may end as it is.
func (a *actor) done(m marking) bool {
	holdsOn := func(port *model.Port) bool { return !m.lapsed.Has(port.Index) }
	return m.move == atRest && m.options.Done() && !slices.ContainsFunc(a.releases, holdsOn)
}

func (a *actor) rest(options *local.Options, moved bool, before past) marking {
	state, ports := a.graph.States[options.Start()], a.graph.Type.Ports
	return marking{
		poseKey: poseKey{state: options.Start(), pending: options.Pending(), moved: moved, move: atRest, past: before},
		options: options,
		view:    view{active: local.SetOf(len(ports), func(p int) bool { return ports[p].ActiveIn(state.Place) }), version: state.Version, past: before},
	}
}

func (a *actor) pose(ctx context.Context, m marking) *pose {
	if p, ok := a.known[m.poseKey]; ok {
		return p
	}
	word, estimate := m.options.Best(ctx, a.tariff, m.moved)
	estimate.Work += time.Duration(len(word)) * moveCost
	p := &pose{poseKey: m.poseKey, id: uint32(len(a.poses)), options: m.options, view: m.view, estimate: estimate}
	if m.move != atRest {
		word = slices.Concat(local.Word{m.move}, word)
	}
	p.wants = a.wants(word)
	a.poses, a.known[m.poseKey] = append(a.poses, p), p
	return p
}

func (a *actor) wants(word local.Word) map[*model.Port]string {
	wants := map[*model.Port]string{}
	for _, m := range slices.Backward(word) {
		for _, p := range a.graph.Type.Ports {
			if move := &a.graph.Moves[m]; p.Use != nil && move.Hold(p).Held {
				wants[p] = move.To
			}
		}
	}
	return wants
}

// moveCost keeps behaviors that take no time out of a plan that doesn't need them.
const moveCost = time.Nanosecond

func (a *actor) stridesFrom(ctx context.Context, p *pose) []stride {
	if p.expanded {
		return p.strides
	}
	p.expanded = true
	if p.move != atRest {
		for _, e := range a.enabled(p.poseKey) {
			a.addStride(ctx, p, p.marking(), e)
		}
		return p.strides
	}
	for _, m := range a.graph.MovesFrom(p.state) {
		if begun, possible := a.begin(ctx, p.marking(), m); possible {
			a.addStride(ctx, p, begun, 0)
		}
	}
	return p.strides
}

// begin readies a member at rest for the first event of a move.
func (a *actor) begin(ctx context.Context, from marking, m int) (begun marking, possible bool) {
	after := from.options.After(ctx, m)
	if after == nil {
		return begun, false
	}
	begun = marking{poseKey{state: after.Start(), pending: after.Pending(), moved: true, move: m, past: from.past}, after, from.view}
	if move := a.graph.Moves[m]; move.From != move.To {
		begun.view = view{active: from.view.active, mixed: from.view.active, version: move.To, old: move.From, past: from.past}
	}
	return begun, true
}

func (a *actor) interrupts(before, after view) bool {
	return slices.ContainsFunc(a.uninterrupted, func(p *model.Port) bool { return before.active.Has(p.Index) && !after.active.Has(p.Index) })
}

func (a *actor) addStride(ctx context.Context, from *pose, m marking, event int) {
	s := stride{move: m.move, events: []int{event}}
	if event == 0 {
		s.work = a.graph.Moves[m.move].Run.Work + moveCost
	}
	m = a.fire(m, event)
	s.view = m.view
	if a.interrupts(from.view, s.view) {
		return
	}
	for m.move != atRest {
		enabled := a.enabled(m.poseKey)
		i := slices.IndexFunc(enabled, func(e int) bool { return a.harmless(m, e) })
		if i < 0 {
			break
		}
		s.events = append(s.events, enabled[i])
		m = a.fire(m, enabled[i])
	}
	s.next = a.pose(ctx, m)
	from.strides = append(from.strides, s)
}

func (a *actor) enabled(key poseKey) (events []int) {
	run := a.graph.Moves[key.move].Run
	for e, event := range run.Events {
		waits := func(token int) bool { return !key.fired.Has(run.Tokens[token].From) }
		if !key.fired.Has(e) && !slices.ContainsFunc(event.Takes, waits) {
			events = append(events, e)
		}
	}
	return events
}

func (a *actor) fire(m marking, event int) marking {
	run := a.graph.Moves[m.move].Run
	if event == len(run.Events)-1 {
		return a.remember(a.rest(m.options, true, m.past))
	}
	m.fired = m.fired.With(event)
	active := make([]bool, len(a.watched))
	for _, token := range run.Tokens {
		if m.fired.Has(token.From) && !m.fired.Has(token.To) {
			for _, p := range token.Ports {
				active[p.Index] = true
			}
		}
	}
	m.view.active = local.SetOf(len(active), func(p int) bool { return active[p] })
	m.view.mixed = local.SetOf(len(active), func(p int) bool { return active[p] && a.watched[p] && m.view.mixed.Has(p) })
	m.mixed = m.view.mixed
	return a.remember(m)
}

func (a *actor) remember(m marking) marking {
	for _, p := range a.tracked {
		if !m.view.active.Has(p.Index) {
			m.lapsed = m.lapsed.With(p.Index)
		}
		if !m.view.active.Has(p.Index) || m.view.version != a.first {
			m.touched = m.touched.With(p.Index)
		}
	}
	m.view.past = m.past
	return m
}

func (a *actor) track(p *model.Port) {
	if !slices.Contains(a.tracked, p) {
		a.tracked = append(a.tracked, p)
	}
}

// harmless reports whether an event can't make anything impossible by happening early. It is
// judged by the event's own tokens, so it holds whatever the other branches do meanwhile. That is
// what keeps a run of many branches from being searched in every interleaving.
func (a *actor) harmless(m marking, event int) bool {
	run := a.graph.Moves[m.move].Run
	holds := func(tokens []int, p *model.Port) bool {
		return slices.ContainsFunc(tokens, func(t int) bool { return slices.Contains(run.Tokens[t].Ports, p) })
	}
	for _, p := range a.graph.Type.Ports {
		tracked := slices.Contains(a.tracked, p)
		watched, kept := tracked || a.watched[p.Index], tracked || slices.Contains(a.uninterrupted, p)
		if !watched && !kept {
			continue
		}
		before, after := holds(run.Events[event].Takes, p), holds(run.Events[event].Puts, p)
		if event == len(run.Events)-1 {
			after = p.ActiveIn(run.End)
		}
		lost := before && !after && (kept || p.Use == nil)
		// A provide port that counts as two versions stops doing so when it lapses.
		gained := !before && after && watched && (p.Use != nil || a.screened[p.Index] || m.mixed.Has(p.Index))
		if lost || gained {
			return false
		}
	}
	return true
}

// Package game plays one site's part of a plan as a token game. It does no I/O and reads no clock:
// Hear, Report and Stop put facts in, and Advance gives their effects out.
package game

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Effects is what the caller must do: store Entries and Result first, and only then send Messages
// and start Actions.
type Effects struct {
	Entries []*tuttiv1.JournalEntry
	// Result is set once nothing runs, and nothing more can happen.
	Result   *tuttiv1.PartResult
	Messages []Message
	Actions  []Action
}

// Message is progress for another site.
type Message struct {
	Site     string
	Progress *tuttiv1.Progress
}

// Report is how an action has ended.
type Report struct {
	Start model.EventID
	// Kind is Succeeded, Failed or CutOff.
	Kind   tuttiv1.EntryKind
	Error  string
	Output []byte
}

// Game is the state of one site's part of a change.
type Game struct {
	*board

	ready []*node
	// open counts the local events that have neither happened nor met an obstacle.
	open    int
	running int
	stopped bool
	// latest is the latest time of any event that this site knows of.
	latest time.Time

	effects Effects
	news    map[string]*tuttiv1.Progress
}

// New sets a part up where its journal ends. Actions that the journal leaves failed or cut off
// start again with retry, and are obstacles without. Other sites are told again all that they wait for.
func New(change *tuttiv1.ChangeRecord, journal []*tuttiv1.JournalEntry, retry bool) (*Game, error) {
	b, err := newBoard(change.GetAssembly(), change.GetPlan())
	if err != nil {
		return nil, err
	}
	g := &Game{board: b, open: len(b.local), news: map[string]*tuttiv1.Progress{}}
	for _, n := range b.local {
		if n.missing == 0 {
			g.ready = append(g.ready, n)
		}
	}
	if err := g.replay(journal); err != nil {
		return nil, err
	}
	g.takeUp(retry)
	return g, nil
}

// Hear takes another site's progress. A site speaks for its own events only.
func (g *Game) Hear(from string, progress *tuttiv1.Progress) {
	g.observe(progress.GetTime())
	awaited := func(event *tuttiv1.EventRef) *node {
		if n := g.byID[model.EventOf(event)]; n != nil && n.remote && model.SiteOf(n.id.Component) == from {
			return n
		}
		return nil
	}
	for _, event := range progress.GetHappened() {
		if n := awaited(event); n != nil {
			g.happen(n)
		}
	}
	for _, blocked := range progress.GetBlocked() {
		if n := awaited(blocked.GetEvent()); n != nil && blocked.GetObstacle() != nil {
			g.block(n, blocked.GetObstacle())
		}
	}
}

// Report takes the end of an action that Advance has started.
func (g *Game) Report(report Report) {
	t := g.byID[report.Start].task
	g.running--
	if report.Kind != model.Succeeded {
		g.fail(t, report)
		return
	}
	g.succeed(t)
	if t.end.missing > 0 || t.end.obstacle != nil {
		// Without this entry, a restart would take the action for cut off.
		g.record(model.Succeeded, t.start)
	}
}

// Stop lets no more tokens leave a place or start an action. Running actions must still be reported.
func (g *Game) Stop() { g.stopped = true }

// Advance lets every event happen that can. Its time must be read after the calls that came before.
func (g *Game) Advance(now time.Time) Effects {
	for ; len(g.ready) > 0; g.ready = g.ready[1:] {
		n := g.ready[0]
		begins := n.id.Kind == model.Leave || n.id.Kind == model.Start
		if !n.happened && n.obstacle == nil && (!g.stopped || !begins) {
			g.fire(n)
		}
	}
	if g.stopped && g.running == 0 {
		for _, n := range g.local {
			g.block(n, &tuttiv1.Obstacle{Event: n.id.Proto(), Behavior: n.behavior})
		}
	}
	if g.open == 0 && g.running == 0 {
		g.effects.Result = g.result()
	}
	return g.flush(now)
}

func (g *Game) fire(n *node) {
	g.record(model.Happened, n).Reached = n.reaches
	g.happen(n)
	if n.id.Kind == model.Start {
		g.launch(n.task)
	}
}

func (g *Game) launch(t *task) {
	t.failure = nil
	g.running++
	g.effects.Actions = append(g.effects.Actions, t.Action)
}

func (g *Game) happen(n *node) {
	if n.happened || n.obstacle != nil {
		return
	}
	n.happened = true
	if !n.remote {
		g.open--
	}
	for _, site := range n.listeners {
		news := g.newsFor(site)
		news.Happened = append(news.Happened, n.id.Proto())
	}
	for _, later := range n.next {
		g.supply(later)
	}
}

func (g *Game) succeed(t *task) {
	t.succeeded = true
	g.supply(t.end)
}

func (g *Game) supply(n *node) {
	if n.missing--; n.missing == 0 {
		g.ready = append(g.ready, n)
	}
}

func (g *Game) record(kind tuttiv1.EntryKind, n *node) *tuttiv1.JournalEntry {
	entry := &tuttiv1.JournalEntry{Kind: kind, Event: n.id.Proto(), Behavior: n.behavior}
	g.effects.Entries = append(g.effects.Entries, entry)
	return entry
}

func (g *Game) newsFor(site string) *tuttiv1.Progress {
	if g.news[site] == nil {
		g.news[site] = &tuttiv1.Progress{}
	}
	return g.news[site]
}

func (g *Game) observe(stamp *timestamppb.Timestamp) {
	if t := stamp.AsTime(); t.After(g.latest) {
		g.latest = t
	}
}

// flush gives each entry a time after all that this site knows of, whatever the clock says.
func (g *Game) flush(now time.Time) Effects {
	effects := g.effects
	for _, entry := range effects.Entries {
		g.latest = g.latest.Add(time.Nanosecond)
		g.observe(timestamppb.New(now))
		entry.Time = timestamppb.New(g.latest)
	}
	for _, site := range slices.Sorted(maps.Keys(g.news)) {
		g.news[site].Time = timestamppb.New(g.latest)
		effects.Messages = append(effects.Messages, Message{site, g.news[site]})
	}
	g.effects = Effects{}
	clear(g.news)
	return effects
}

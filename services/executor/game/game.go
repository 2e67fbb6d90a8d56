// Package game plays one site's part of a plan as a token game. It does no I/O and reads no clock:
// its other methods put facts in, and Advance gives their effects out.
package game

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Effects is what the caller must do: store Entries and Result first, and only then send Messages
// and begin Jobs.
type Effects struct {
	Entries  []*tuttiv1.JournalEntry
	Messages []Message
	Jobs     []Job
	// Result is set for as long as nothing runs and nothing can happen. Only a finished one is final.
	Result *tuttiv1.PartResult
	// Halted is set for as long as a halt keeps something from starting.
	Halted bool
}

// Game is the state of one site's part of a change.
type Game struct {
	*board

	// ready may happen now, and withheld once the part is neither stopped nor halted.
	ready, withheld []*node
	// open counts the local events that haven't happened, and running the jobs under way.
	open, running   int
	stopped, halted bool

	// troubled has the tasks with a failure, and blocked the events with an obstacle.
	troubled    []*task
	blocked     []*node
	blockedHere int

	// latest is the latest time that this site knows of.
	latest  time.Time
	effects Effects
}

// New sets a part up where its journal ends. It rejoins the actions that the journal leaves running,
// tells other sites again what they wait for, and asks them for what it waits for.
func New(change *tuttiv1.ChangeRecord, journal []*tuttiv1.JournalEntry, declared *tuttiv1.Assembly) (*Game, error) {
	b, err := newBoard(change)
	if err != nil {
		return nil, err
	}
	g := &Game{board: b, open: len(b.local)}
	g.Refresh(declared)
	for _, n := range b.local {
		if n.missing == 0 {
			g.ready = append(g.ready, n)
		}
	}
	if err := g.replay(journal); err != nil {
		return nil, err
	}
	for _, c := range b.channels {
		c.owing = len(journal) > 0 && len(c.told) > 0
	}
	g.Ask()
	return g, nil
}

// Stop lets no more tokens leave a place or start an action. Jobs under way must still be reported.
func (g *Game) Stop() {
	g.stopped = true
	for _, t := range g.tasks {
		t.due, t.retry = none, false
	}
}

// Resume undoes a Stop, and looks again at the actions that were cut off. With retry, those that
// have failed or stay unknown run once more.
func (g *Game) Resume(retry bool) {
	if !g.stopped && !retry {
		return
	}
	g.stopped = false
	for _, t := range g.tasks {
		t.retry = t.retry || retry && (t.failure != nil || t.doing == Rejoin)
		t.settle()
	}
}

// Halt holds back what Stop does, but is no obstacle: the part goes on once it is lifted.
func (g *Game) Halt(halted bool) { g.halted = halted }

// Advance lets every event happen that can. Its time must be read after the calls that came before.
func (g *Game) Advance(now time.Time) Effects {
	free := !g.stopped && !g.halted
	if free {
		g.takeUp()
		g.ready, g.withheld = append(g.withheld, g.ready...), nil
	}
	for ; len(g.ready) > 0; g.ready = g.ready[1:] {
		switch n := g.ready[0]; {
		case n.happened:
		case free || n.id.Kind == model.End || n.id.Kind == model.Enter:
			g.fire(n)
		default:
			g.withheld = append(g.withheld, n)
		}
	}
	g.findObstacles()
	effects := g.effects
	g.effects = Effects{}
	effects.Messages, effects.Result = g.messages(), g.result()
	effects.Halted = g.halted && !g.stopped && (len(g.withheld) > 0 || slices.ContainsFunc(g.troubled, (*task).isDue))
	for _, entry := range effects.Entries {
		entry.Time = g.tick(now)
	}
	for _, message := range effects.Messages {
		message.Progress.Time = g.tick(now)
	}
	return effects
}

func (g *Game) fire(n *node) {
	g.record(model.Happened, n).Reached = n.reaches
	g.happenHere(n)
	if n.id.Kind == model.Start {
		g.assign(n.task, Run)
	}
}

func (g *Game) happenHere(n *node) {
	if !n.happened {
		g.open--
	}
	if n.id.Kind == model.Start {
		g.begin(n.task)
	}
	g.happen(n)
}

func (g *Game) happen(n *node) {
	if n.happened {
		return
	}
	n.happened = true
	for _, c := range n.listeners {
		c.fresh = append(c.fresh, n.id.Proto())
	}
	for _, later := range n.next {
		g.supply(later)
	}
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

func (g *Game) observe(stamp *timestamppb.Timestamp) {
	if t := stamp.AsTime(); t.After(g.latest) {
		g.latest = t
	}
}

// tick returns a time after all that this site knows of, whatever the clock says.
func (g *Game) tick(now time.Time) *timestamppb.Timestamp {
	g.latest = g.latest.Add(time.Nanosecond)
	g.observe(timestamppb.New(now))
	return timestamppb.New(g.latest)
}

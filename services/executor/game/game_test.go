package game_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// server deploys by running `fetch` and `configure` side by side, and then `boot`.
var server = &tuttiv1.Type{
	Name: "server", Places: []string{"absent", "ready", "up"}, Initial: "absent", Running: "up", Versions: []string{"v1", "v2"},
	Behaviors: []*tuttiv1.Behavior{
		{Name: "deploy", Transitions: []*tuttiv1.Transition{
			{Name: "fetch", From: "absent", To: "ready"},
			{Name: "configure", From: "absent", To: "ready"},
			{Name: "boot", From: "ready", To: "up"},
		}},
		{Name: "reload", Transitions: []*tuttiv1.Transition{{Name: "signal", From: "up", To: "up"}}},
	},
}

// deployment is the events of `deploy`, in an order in which they can happen.
var deployment = []string{
	"leave:absent", "start:fetch", "start:configure", "end:fetch", "end:configure",
	"enter:ready", "leave:ready", "start:boot", "end:boot", "enter:up",
}

// event reads `COMPONENT KIND:NAME`, in the first step.
func event(text string) model.EventID {
	component, rest, _ := strings.Cut(text, " ")
	kind, name, _ := strings.Cut(rest, ":")
	return model.EventID{Component: component, Kind: tuttiv1.EventKind(tuttiv1.EventKind_value["EVENT_KIND_"+strings.ToUpper(kind)]), Name: name}
}

// partOf is a site's part of deploying servers at v2, under edges written `BEFORE < AFTER`.
func partOf(site string, components []string, order ...string) *tuttiv1.ChangeRecord {
	change := &tuttiv1.ChangeRecord{Assembly: &tuttiv1.Assembly{Types: []*tuttiv1.Type{server}}, Plan: &tuttiv1.SitePlan{Site: site}}
	for _, name := range components {
		if model.SiteOf(name) == site {
			change.Assembly.Components = append(change.Assembly.Components, &tuttiv1.Component{Name: name, Type: "server"})
			change.Plan.Components = append(change.Plan.Components, &tuttiv1.ComponentPlan{
				Component: name, From: &tuttiv1.State{Place: "absent", Version: "v1"}, Steps: []*tuttiv1.Step{{Behavior: "deploy", Version: "v2"}},
			})
		}
	}
	for _, edge := range order {
		before, after, _ := strings.Cut(edge, " < ")
		if model.SiteOf(before) == site || model.SiteOf(after) == site {
			change.Plan.Order = append(change.Plan.Order, &tuttiv1.Edge{Before: event(before).Proto(), After: event(after).Proto()})
		}
	}
	return change
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// player is a site's shell, with a clock that stands still.
type player struct {
	*game.Game
	t      failer
	change *tuttiv1.ChangeRecord
	clock  time.Time

	journal []*tuttiv1.JournalEntry
	running []game.Action
	unsent  []game.Message
	result  *tuttiv1.PartResult
}

func play(t failer, change *tuttiv1.ChangeRecord, clock time.Time) *player {
	p := &player{t: t, change: change, clock: clock}
	p.restart(false)
	return p
}

// restart loses all but the journal.
func (p *player) restart(retry bool) {
	g, err := game.New(p.change, p.journal, retry)
	if err != nil {
		p.t.Fatalf("%v", err)
	}
	p.Game, p.running, p.unsent, p.result = g, nil, nil, nil
	p.advance()
}

func (p *player) advance() {
	effects := p.Advance(p.clock)
	p.journal, p.result = append(p.journal, effects.Entries...), effects.Result
	p.running, p.unsent = append(p.running, effects.Actions...), append(p.unsent, effects.Messages...)
}

func label(a game.Action) string { return a.Start.Component + " " + a.Start.Name }

func (p *player) end(kind tuttiv1.EntryKind, actions ...string) {
	for _, action := range actions {
		i := slices.IndexFunc(p.running, func(a game.Action) bool { return label(a) == action })
		p.Report(game.Report{Start: p.running[i].Start, Kind: kind, Error: "boom"})
		p.running = slices.Delete(p.running, i, i+1)
		p.advance()
	}
}

func (p *player) tell(other *player) {
	for _, message := range p.unsent {
		other.Hear(p.change.GetPlan().GetSite(), message.Progress)
	}
	other.advance()
}

func (p *player) expectRunning(want ...string) {
	p.t.Helper()
	var got []string
	for _, a := range p.running {
		got = append(got, label(a))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		p.t.Fatalf("running %q, want %q", got, want)
	}
}

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestActionsStartAsEarlyAsThePlanAllows(t *testing.T) {
	a := play(t, partOf("a", []string{"a/db", "a/app"}, "a/db enter:up < a/app start:boot"), noon)
	a.expectRunning("a/app configure", "a/app fetch", "a/db configure", "a/db fetch")
	a.end(model.Succeeded, "a/app configure", "a/app fetch", "a/db fetch")
	a.expectRunning("a/db configure")
	a.end(model.Succeeded, "a/db configure", "a/db boot")
	a.expectRunning("a/app boot")
	if a.result != nil || a.running[0].Version != "v2" {
		t.Fatalf("it has the result %v, and runs %+v", a.result, a.running)
	}
	a.end(model.Succeeded, "a/app boot")
	if last := a.journal[len(a.journal)-1]; !a.result.GetFinished() || model.StateOf(last.GetReached()) != (model.State{Place: "up", Version: "v2"}) {
		t.Errorf("it ends with %v after %v", a.result, last)
	}
}

func TestBehaviorsRunOneAfterTheOther(t *testing.T) {
	change := partOf("a", []string{"a/db"})
	change.Plan.Components[0].Steps = append(change.Plan.Components[0].Steps, &tuttiv1.Step{Behavior: "reload"})
	a := play(t, change, noon)
	a.end(model.Succeeded, "a/db fetch", "a/db configure")
	a.expectRunning("a/db boot")
	a.end(model.Succeeded, "a/db boot")
	a.expectRunning("a/db signal")
}

func TestAFailureStopsOnlyWhatDependsOnIt(t *testing.T) {
	components, edge := []string{"a/db", "b/app", "b/other"}, "a/db enter:up < b/app start:boot"
	a, b := play(t, partOf("a", components, edge), noon), play(t, partOf("b", components, edge), noon)
	a.end(model.Failed, "a/db fetch")
	a.tell(b)
	if a.result != nil {
		t.Fatal("the part ended while an action ran")
	}
	a.end(model.Succeeded, "a/db configure")
	b.end(model.Succeeded, "b/app fetch", "b/app configure", "b/other fetch", "b/other configure", "b/other boot")
	b.expectRunning()

	if failures := a.result.GetFailures(); a.result.GetFinished() || len(failures) != 1 || failures[0].GetError() != "boom" {
		t.Errorf("site a ends with %v", a.result)
	}
	holdups := b.result.GetHoldups()
	if len(holdups) != 1 || model.EventOf(holdups[0].GetAwaited()) != event("a/db enter:up") ||
		model.EventOf(holdups[0].GetObstacle().GetEvent()) != event("a/db start:fetch") {
		t.Errorf("site b ends with %v", b.result)
	}
}

func TestACutOffActionRunsAgainOnlyWhenRetried(t *testing.T) {
	a := play(t, partOf("a", []string{"a/db"}), noon)
	a.end(model.Succeeded, "a/db fetch")
	a.restart(false)
	a.expectRunning()
	if failures := a.result.GetFailures(); len(failures) != 1 || failures[0].GetKind() != model.CutOff {
		t.Fatalf("it ends with %v", a.result)
	}
	a.restart(true)
	a.expectRunning("a/db configure")
}

func TestAStopStartsNothingAndRecordsWhatEnds(t *testing.T) {
	a := play(t, partOf("a", []string{"a/db"}, "a/db enter:up < b/app start:boot"), noon)
	a.Stop()
	a.end(model.Succeeded, "a/db fetch", "a/db configure")
	a.expectRunning()
	if a.result == nil || a.result.GetFinished() || len(a.unsent) != 1 || len(a.unsent[0].Progress.GetBlocked()) != 1 {
		t.Fatalf("it ends with %v, and says %v", a.result, a.unsent)
	}
	a.restart(false)
	a.expectRunning("a/db boot")
}

func TestASiteSpeaksForItsOwnEventsOnly(t *testing.T) {
	b := play(t, partOf("b", []string{"b/app"}, "a/db enter:up < b/app leave:absent"), noon)
	b.Hear("c", &tuttiv1.Progress{Happened: []*tuttiv1.EventRef{event("a/db enter:up").Proto()}})
	b.Hear("b", &tuttiv1.Progress{Happened: []*tuttiv1.EventRef{event("b/app leave:absent").Proto()}})
	b.advance()
	b.expectRunning()
}

func TestWhatDoesNotFitThePlanIsRefused(t *testing.T) {
	for _, edge := range []string{"a/db enter:nowhere < b/app start:boot", "b/app enter:up < a/still start:boot"} {
		if _, err := game.New(partOf("a", []string{"a/db"}, edge), nil, false); err == nil {
			t.Errorf("it took the edge %s", edge)
		}
	}
	journal := []*tuttiv1.JournalEntry{{Kind: model.Failed, Event: event("a/db enter:up").Proto()}}
	if _, err := game.New(partOf("a", []string{"a/db"}), journal, false); err == nil {
		t.Error("it took the failure of a place")
	}
}

// randomOrder draws edges that have no cycle, since they all agree with one interleaving.
func randomOrder(t *rapid.T, components []string) []string {
	var events, order []string
	done := map[string]int{}
	for _, c := range rapid.Permutation(slices.Repeat(components, len(deployment))).Draw(t, "interleaving") {
		events = append(events, c+" "+deployment[done[c]])
		done[c]++
	}
	for range rapid.IntRange(0, 12).Draw(t, "edges") {
		before := rapid.IntRange(0, len(events)-2).Draw(t, "before")
		order = append(order, events[before]+" < "+events[rapid.IntRange(before+1, len(events)-1).Draw(t, "after")])
	}
	return order
}

// ensemble is several sites, whose messages arrive in any order and may be repeated.
type ensemble struct {
	t         *rapid.T
	sites     map[string]*player
	successes map[string]int
}

var siteNames = []string{"a", "b", "c"}

// run plays for at most some steps, and reports whether it ran out of things to do.
func (e *ensemble) run(steps int, outcomes ...tuttiv1.EntryKind) bool {
	for range steps {
		var moves []func()
		for _, name := range siteNames {
			moves = append(moves, e.moves(name, outcomes)...)
		}
		if len(moves) == 0 {
			return true
		}
		moves[rapid.IntRange(0, len(moves)-1).Draw(e.t, "move")]()
	}
	return false
}

func (e *ensemble) moves(name string, outcomes []tuttiv1.EntryKind) (moves []func()) {
	p := e.sites[name]
	for _, action := range p.running {
		moves = append(moves, func() {
			outcome := rapid.SampledFrom(outcomes).Draw(e.t, "outcome")
			if p.end(outcome, label(action)); outcome == model.Succeeded {
				e.successes[label(action)]++
			}
		})
	}
	for i, message := range p.unsent {
		moves = append(moves, func() {
			p.unsent = slices.Delete(p.unsent, i, i+1)
			for range rapid.IntRange(1, 2).Draw(e.t, "copies") {
				e.sites[message.Site].Hear(name, message.Progress)
			}
			e.sites[message.Site].advance()
		})
	}
	return moves
}

// times returns when each event first happened.
func (e *ensemble) times() map[model.EventID]time.Time {
	times := map[model.EventID]time.Time{}
	for _, p := range e.sites {
		for _, entry := range slices.Backward(p.journal) {
			if entry.GetKind() == model.Happened {
				times[model.EventOf(entry.GetEvent())] = entry.GetTime().AsTime()
			}
		}
	}
	return times
}

func TestAnyRunKeepsTheOrderThroughFailuresCrashesAndSkewedClocks(t *testing.T) {
	components := []string{"a/x", "a/y", "b/x", "c/x"}
	rapid.Check(t, func(t *rapid.T) {
		order := randomOrder(t, components)
		e := &ensemble{t: t, sites: map[string]*player{}, successes: map[string]int{}}
		for i, site := range siteNames {
			e.sites[site] = play(t, partOf(site, components, order...), noon.Add(time.Duration(i)*time.Hour))
		}
		for range rapid.IntRange(0, 3).Draw(t, "crashes") {
			quiet := e.run(rapid.IntRange(0, 60).Draw(t, "steps"), model.Succeeded, model.Succeeded, model.Failed)
			for _, site := range siteNames {
				if quiet && e.sites[site].result == nil {
					t.Fatalf("site %s waits for ever", site)
				}
				e.sites[site].restart(true)
			}
		}
		e.run(1000, model.Succeeded)
		e.checkFinished(components, order)
	})
}

func (e *ensemble) checkFinished(components, order []string) {
	for _, site := range siteNames {
		if !e.sites[site].result.GetFinished() {
			e.t.Fatalf("site %s ends with %v", site, e.sites[site].result)
		}
	}
	for _, c := range components {
		for _, action := range []string{"fetch", "configure", "boot"} {
			if n := e.successes[c+" "+action]; n != 1 {
				e.t.Fatalf("%s %s succeeded %d times", c, action, n)
			}
		}
		order = append(order, fmt.Sprintf("%s end:fetch < %[1]s enter:ready", c), fmt.Sprintf("%s enter:ready < %[1]s start:boot", c))
	}
	times := e.times()
	for _, edge := range order {
		if before, after, _ := strings.Cut(edge, " < "); !times[event(before)].Before(times[event(after)]) {
			e.t.Fatalf("the times break %s", edge)
		}
	}
}

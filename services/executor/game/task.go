package game

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// task is an action and how it has fared.
type task struct {
	Action
	run        *run
	start, end *node
	inForce    model.InForce

	// doing is its job under way, and due the one that waits for that or for a halt to end.
	doing, due Duty
	succeeded  bool
	// took is set from its success until an entry has it.
	took    *durationpb.Duration
	failure *tuttiv1.JournalEntry
	// retry is a person's leave to run it once more.
	retry bool
	// done is a person's word that it has succeeded.
	done *Outcome
	// retried counts the retries that it has been given since a person last asked for one, and wake is
	// when the pause before the last of them ends.
	retried uint32
	wake    time.Time

	// gate is nil unless it is a hold, a pause or a wait.
	gate *gate
	// calls has the waits that its token may answer, and ticket is that token's hash.
	calls  []*task
	ticket []byte
}

// decide chooses what follows a failure. Nothing does, where that is for a person to say.
func (g *Game) decide(t *task) {
	cutOff := t.failure.GetKind() == model.CutOff
	switch {
	case t.done != nil && (t.failure != nil || t.waits()):
		g.conclude(t, *t.done, true)
	case t.failure == nil:
	case t.end.happened:
		// Only its probe has failed, and the plan no longer has room for the action itself.
		if t.retry {
			g.conclude(t, Outcome{}, true)
		}
	case cutOff && t.Transition.GetCheck() != nil:
		t.due = Check
	case t.retry, t.failure.GetRetry() != nil, cutOff && t.Transition.GetIdempotent():
		t.due = Run
	}
}

// Report takes the end of a job.
func (g *Game) Report(job Job, outcome Outcome) {
	if job.Duty == Probe {
		g.probed(g.byID[job.Start], outcome.Probe)
		return
	}
	t := g.byID[job.Start].task
	t.doing = none
	g.running--
	delete(g.acting, t)
	switch {
	case t.succeeded:
		// A person has forestalled its check, or its look.
	case outcome.Kind == model.Succeeded:
		outcome.complete = job.Duty != Check
		g.conclude(t, outcome, false)
	case job.Duty == Check:
		g.checked(t, outcome)
	case job.Duty == Look:
		t.looked(outcome)
	default:
		g.fail(t, outcome)
		g.decide(t)
	}
}

// conclude takes a success. Its `end` is the only entry, unless that leaves something unsaid: without
// one before an `end` that is held back, a restart would take the action for cut off.
func (g *Game) conclude(t *task, outcome Outcome, resolved bool) {
	troubled := t.failure != nil
	g.succeed(t)
	if outcome.Took > 0 {
		t.took = durationpb.New(outcome.Took)
	}
	held := t.end.missing > 0 || g.hasProbe(t.arrives())
	if values := g.values.publish(t, outcome); troubled || resolved || held || len(values) > 0 {
		entry := g.record(model.Succeeded, t.start)
		entry.Values, entry.Resolved = values, resolved
	}
}

// checked takes a check that hasn't found the work done.
func (g *Game) checked(t *task, outcome Outcome) {
	switch {
	case g.stopped || t.due == Check:
		// It may have been interrupted, and is made again.
	case outcome.Kind == model.Failed || t.retry:
		t.due = Run
	case outcome.Error != t.failure.GetError():
		g.fail(t, outcome)
	}
}

func (g *Game) fail(t *task, outcome Outcome) {
	entry := g.record(outcome.Kind, t.start)
	entry.Error, entry.Output = outcome.Error, outcome.Output
	if outcome.Kind == model.Failed {
		// Whoever has called an orphan done didn't know of this.
		if t.done = nil; !t.retry && !t.end.happened {
			entry.Retry = t.nextRetry()
		}
	}
	g.trouble(t, entry)
}

func (g *Game) trouble(t *task, failure *tuttiv1.JournalEntry) {
	if t.failure == nil {
		g.troubled = append(g.troubled, t)
	}
	if t.gate != nil {
		t.gate.signal = nil
	}
	if t.succeeded && !t.end.happened {
		t.succeeded = false
		t.end.missing++
	}
	t.failure, t.wake, t.retried = failure, time.Time{}, max(t.retried, failure.GetRetry().GetNumber())
}

func (g *Game) untrouble(t *task) {
	if t.failure != nil {
		g.troubled = slices.DeleteFunc(g.troubled, func(other *task) bool { return other == t })
	}
	t.failure, t.due, t.retry, t.done = nil, none, false, nil
}

func (g *Game) succeed(t *task) {
	g.untrouble(t)
	t.succeeded = true
	g.supply(t.end)
}

// begin notes that an action has started once more. Its check gets the same inputs.
func (g *Game) begin(t *task, start *tuttiv1.JournalEntry) {
	g.untrouble(t)
	c := t.run.component
	c.after = cmp.Or(start.GetMended(), c.after)
	c.equip(&t.Action, t.inForce)
	if t.Attempt, t.Inputs = t.Attempt+1, g.values.inputs(c); t.run.From != t.run.To {
		t.FormerVersion = t.run.From
	}
	for i, input := range t.Inputs {
		p := c.typ.Port(input.Port)
		if p != nil && p.ActiveIn(t.Transition.GetTo()) && slices.Contains(t.Transition.GetNeeds(), p.Name) {
			t.Inputs[i].Needy = cmp.Or(named(c.declaredType.GetUses(), p.Name), p.Use)
		}
	}
	if start.GetResolved() {
		t.retried = 0
	}
	if t.renew(start.GetTicket()); t.gate != nil {
		t.gate.begin(start)
	}
	if t.Transition.GetAction() != nil {
		t.run.last, c.inForce = t, t.inForce
	}
}

func (g *Game) assign(t *task, duty Duty) {
	t.doing, t.due = duty, none
	g.running++
	if duty == Run || duty == Rejoin {
		g.acting[t] = true
	}
	g.effects.Jobs = append(g.effects.Jobs, Job{duty, t.Action})
}

// arrives is the enter that follows its end.
func (t *task) arrives() *node { return t.end.next[0] }

func (t *task) isDue() bool { return t.due != none && t.doing == none }

// takeUp hands out the jobs that follow failures.
func (g *Game) takeUp(now time.Time) {
	for _, t := range slices.Clone(g.troubled) {
		switch {
		case !t.isDue():
		case t.due == Check:
			g.assign(t, Check)
		case !t.pausing(now):
			g.launch(t)
		default:
			g.wakeIn(t.wake.Sub(now))
		}
	}
}

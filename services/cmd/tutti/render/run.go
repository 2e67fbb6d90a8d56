package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// nanosecondTime is RFC 3339 with every digit, so that times sort as text.
const nanosecondTime = "2006-01-02T15:04:05.000000000Z07:00"

// Ending is how a run has ended.
type Ending string

// The endings. Waiting means that nothing new went wrong, and an earlier failure is still in the way.
const (
	Finished    Ending = "finished"
	Failed      Ending = "failed"
	Interrupted Ending = "interrupted"
	Waiting     Ending = "waiting"
)

// Applied is the document of `apply`.
type Applied struct {
	Answer
	Change string `json:"change"`
	Run
}

// Resumed is the document of `resume`.
type Resumed struct {
	Changes []string `json:"changes"`
	// Forgotten lists the changes that were never committed.
	Forgotten []string `json:"forgotten"`
	Run
}

// Opening says what is about to be resumed.
func (r Resumed) Opening(storedCommands bool) string {
	var text string
	if len(r.Forgotten) > 0 {
		text = "Forgot what was never committed: " + strings.Join(r.Forgotten, ", ") + ".\n"
	}
	switch {
	case len(r.Changes) == 0:
		return text + "No change is unfinished.\n"
	case storedCommands:
		return text + "Resuming " + strings.Join(r.Changes, ", ") + " with the stored commands. To use others, name their files.\n"
	}
	return text + "Resuming " + strings.Join(r.Changes, ", ") + ".\n"
}

// Run is what happened while one process ran changes.
type Run struct {
	Result    Ending     `json:"result"`
	Simulated bool       `json:"simulated,omitzero"`
	Events    []runEvent `json:"events"`
	trouble

	actions int
	took    time.Duration
}

type runEvent struct {
	Component string `json:"component"`
	Behavior  string `json:"behavior"`
	Event     string `json:"event"`
	Name      string `json:"name"`
	Time      string `json:"time"`
}

// NewRun converts the entries that a process has journalled, and how each part has ended.
func NewRun(entries []*tuttiv1.JournalEntry, results []*tuttiv1.PartResult, stopped bool) Run {
	run := Run{Result: Waiting, Events: []runEvent{}}
	entries = byTime(entries)
	for _, entry := range entries {
		event := entry.GetEvent()
		if entry.GetKind() == model.Failed {
			run.Result = Failed
		}
		if entry.GetKind() != model.Happened {
			continue
		}
		if event.GetKind() == model.End {
			run.actions++
		}
		run.took = entry.GetTime().AsTime().Sub(entries[0].GetTime().AsTime())
		run.Events = append(run.Events, runEvent{
			event.GetComponent(), entry.GetBehavior(), model.KindName(event.GetKind()), event.GetName(),
			entry.GetTime().AsTime().Format(nanosecondTime),
		})
	}
	for _, result := range results {
		run.add(result)
	}
	switch {
	case !slices.ContainsFunc(results, func(r *tuttiv1.PartResult) bool { return !r.GetFinished() }):
		run.Result = Finished
	case stopped:
		run.Result = Interrupted
	}
	return run
}

func byTime(entries []*tuttiv1.JournalEntry) []*tuttiv1.JournalEntry {
	return slices.SortedStableFunc(slices.Values(entries), func(a, b *tuttiv1.JournalEntry) int {
		return a.GetTime().AsTime().Compare(b.GetTime().AsTime())
	})
}

// Summary is the last line of a run that has finished. Trouble words any other.
func (r Run) Summary() string {
	switch {
	case r.Result != Finished || r.actions == 0:
		return ""
	case r.Simulated:
		return fmt.Sprintf("Simulated %s in %s. Nothing was changed.\n", Count(r.actions, "action"), elapsed(r.took))
	}
	return fmt.Sprintf("Done: %s in %s.\n", Count(r.actions, "action"), elapsed(r.took))
}

// Trouble says what kept a run from finishing and, unless it is empty, the command that carries on.
func (t Text) Trouble(r Run, resume string) string {
	if r.Result == Finished {
		return ""
	}
	closing := "The change is unfinished.\n"
	if r.Result == Interrupted {
		closing = "The change was interrupted.\n"
	}
	if resume != "" {
		closing += "To carry on, running again what failed or was cut off: " + resume + "\n"
	}
	return "\n" + paragraphs(t.trouble(r.trouble), closing)
}

// elapsed rounds a measured time to what a person cares about.
func elapsed(d time.Duration) string {
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(100 * time.Millisecond).String()
}

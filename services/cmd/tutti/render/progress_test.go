package render

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

func at(second int) time.Time { return time.Date(2026, 1, 1, 12, 0, second, 0, time.UTC) }

func entry(second int, kind tuttiv1.EntryKind, event tuttiv1.EventKind, name string) *tuttiv1.JournalEntry {
	id := model.EventID{Component: "data/db", Kind: event, Name: name}
	return &tuttiv1.JournalEntry{Kind: kind, Event: id.Proto(), Behavior: "deploy", Time: timestamppb.New(at(second))}
}

// showProgress plays two actions, of which one succeeds before its end may happen and one fails.
func showProgress(live bool) string {
	var out strings.Builder
	p := &Progress{Out: &out, Live: live, Actions: 3, Began: at(0)}
	p.Show([]*tuttiv1.JournalEntry{entry(1, model.Happened, model.Start, "mount"), entry(0, model.Happened, model.Start, "fetch")}, at(2))
	p.Show([]*tuttiv1.JournalEntry{
		entry(3, model.Succeeded, model.Start, "fetch"), entry(4, model.Happened, model.End, "fetch"), entry(5, model.Failed, model.Start, "mount"),
	}, at(5))
	p.Close()
	return strings.NewReplacer(wrapOff, "", wrapOn, "", "\x1b[", "<erase ", "A\x1b[J", ">\n").Replace(out.String())
}

func TestProgressInAPipeIsPlainLines(t *testing.T) {
	want := `    0.0s  start    data/db deploy: fetch
    1.0s  start    data/db deploy: mount
    3.0s  done     data/db deploy: fetch (3s)
    5.0s  FAILED   data/db deploy: mount (4s)
`
	if got := showProgress(false); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestProgressOnATerminalErasesWhatItRedraws(t *testing.T) {
	want := `          running  data/db deploy: fetch (2s)
          running  data/db deploy: mount (1s)
    2.0s  0 of 3 actions done, 2 running
<erase 3>
    3.0s  done     data/db deploy: fetch (3s)
    5.0s  FAILED   data/db deploy: mount (4s)
    5.0s  1 of 3 actions done, 0 running
<erase 1>
`
	if got := showProgress(true); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestProgressMentionsOnlyWhatAnEarlierCommandLeftRunning(t *testing.T) {
	var out strings.Builder
	p := &Progress{Out: &out, Began: at(10)}
	p.Recall([]*tuttiv1.JournalEntry{
		entry(0, model.Happened, model.Start, "fetch"), entry(1, model.Happened, model.Start, "mount"), entry(2, model.Happened, model.End, "fetch"),
	})
	p.Show([]*tuttiv1.JournalEntry{entry(12, model.Happened, model.End, "mount")}, at(12))
	want := `    0.0s  rejoin   data/db deploy: mount
    2.0s  done     data/db deploy: mount (11s)
`
	if got := out.String(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

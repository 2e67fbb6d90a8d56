package logs_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/logs"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

var small = logs.Limits{SegmentBytes: 4, TotalBytes: 20, Attempts: 3}

func record(book *logs.Book, component, output string) {
	log := book.Begin(&tuttiv1.Attempt{Component: component})
	fmt.Fprint(log, output)
	log.End(model.Succeeded, "")
}

// story writes a gap as its size in brackets.
func story(response *tuttiv1.ReadLogsResponse) string {
	if response.GetDroppedUntil() != nil {
		return "dropped"
	}
	text := response.GetAttempt().GetComponent() + ":"
	for _, excerpt := range response.GetExcerpts() {
		if excerpt.GetDropped() > 0 {
			text += fmt.Sprintf("[%d]", excerpt.GetDropped())
		}
		text += string(excerpt.GetText())
	}
	return text
}

func expect(t *testing.T, book *logs.Book, site, want string) {
	t.Helper()
	var got []string
	err := book.Read(t.Context(), site, &tuttiv1.ReadLogsRequest{}, func(response *tuttiv1.ReadLogsResponse) error {
		got = append(got, story(response))
		return nil
	})
	if err != nil || strings.Join(got, " ") != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestALogKeepsItsFirstSegmentAndItsLastThree(t *testing.T) {
	book := logs.NewBook(t.TempDir(), small)
	record(book, "s/a", "abcdefghijklmnopqrstuvwxyz")
	record(book, "t/a", "1")
	expect(t, book, "s", "s/a:abcd[12]qrstuvwxyz")
}

func TestTheOldestLogsMakeRoomAlsoAfterARestart(t *testing.T) {
	dir := t.TempDir()
	book := logs.NewBook(dir, small)
	record(book, "s/a", "0123456789")
	record(book, "s/b", "0123456789")
	expect(t, book, "", "s/a:0123456789 s/b:0123456789")

	book = logs.NewBook(dir, small)
	running := book.Begin(&tuttiv1.Attempt{Component: "s/running"})
	record(book, "s/c", "1")
	expect(t, book, "", "dropped s/b:0123456789 s/running: s/c:1")
	for _, name := range []string{"s/d", "s/e", "s/f"} {
		record(book, name, "")
	}
	expect(t, book, "", "dropped s/running: s/d: s/e: s/f:")
	running.End(model.Failed, "")
}

func TestAFollowerGetsWholeCharactersAndIsToldWhatItMissed(t *testing.T) {
	book := logs.NewBook(t.TempDir(), small)
	log := book.Begin(&tuttiv1.Attempt{Component: "s/a"})
	writes := []string{"a\xc3", "\xa9", "0123456789abcdefghij"}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var got []string
	err := book.Read(ctx, "", &tuttiv1.ReadLogsRequest{Follow: true}, func(response *tuttiv1.ReadLogsResponse) error {
		switch got = append(got, story(response)); {
		case len(got) <= len(writes):
			fmt.Fprint(log, writes[len(got)-1])
		case response.GetAttempt().GetEnded() == nil:
			log.End(model.Succeeded, "")
		default:
			stop()
		}
		return nil
	})
	if want := "s/a: s/a:a s/a:é s/a:0[8]9abcdefghij s/a:"; strings.Join(got, " ") != want || !errors.Is(err, context.Canceled) {
		t.Errorf("got %q, %v", got, err)
	}
}

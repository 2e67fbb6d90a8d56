package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/cmd/tutti/render"
)

// redrawEvery keeps the clocks of running actions moving on a terminal.
const redrawEvery = 250 * time.Millisecond

// part is one site's share of a change that this process runs.
type part struct {
	change, site string
	// earlier is the length of its journal before this process took it up.
	earlier int
	result  *tuttiv1.PartResult
}

// shielded returns a context that also ends when the terminal goes away. Until it is cancelled, no
// signal but SIGKILL ends the process: that would leave actions running with nobody to record them.
func shielded(ctx context.Context) (context.Context, context.CancelFunc) {
	ending := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		ending = append(ending, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(ctx, ending...)
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	return ctx, func() {
		signal.Stop(brokenPipes)
		stop()
	}
}

// follow shows started parts until all have ended, and releases the changes that have finished.
// When ctx ends, it stops them.
func (a *app) follow(ctx context.Context, m *mesh, parts []*part, progress *render.Progress) (render.Run, error) {
	calls := context.WithoutCancel(ctx)
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	news := make(chan []*tuttiv1.JournalEntry, len(parts))
	var failed error
	go func() {
		defer close(news)
		failed = forAll(parts, func(_ int, p *part) error {
			stop := func() { _, _ = m.executor(p.site).Stop(calls, &tuttiv1.StopRequest{ChangeId: p.change}) }
			defer context.AfterFunc(ctx, stop)()
			err := m.watch(calls, p, news)
			if err != nil {
				// The other sites would wait for this one for ever.
				giveUp()
			}
			return err
		})
	}()
	entries := show(news, ctx.Done(), progress)
	if failed != nil {
		return render.Run{}, fmt.Errorf("%w\nThe change is unfinished: 'tutti resume' carries it on", failed)
	}
	results := make([]*tuttiv1.PartResult, len(parts))
	for i, p := range parts {
		results[i] = p.result
	}
	return render.NewRun(entries, results, ctx.Err() != nil), m.release(calls, parts)
}

func (m *mesh) watch(ctx context.Context, p *part, news chan<- []*tuttiv1.JournalEntry) error {
	stream, err := m.executor(p.site).Watch(ctx, &tuttiv1.WatchRequest{ChangeId: p.change, Skip: uint32(p.earlier)})
	for err == nil {
		var response *tuttiv1.WatchResponse
		if response, err = stream.Recv(); err == nil {
			p.result = response.GetResult()
			news <- response.GetEntries()
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return err
	case p.result == nil:
		return fmt.Errorf("site %s isn't running the change %s", p.site, p.change)
	}
	return nil
}

// show passes entries on to the display until there are no more, and returns them all.
func show(news <-chan []*tuttiv1.JournalEntry, stopping <-chan struct{}, progress *render.Progress) []*tuttiv1.JournalEntry {
	defer progress.Close()
	var redraw <-chan time.Time
	if progress.Live {
		redraw = time.Tick(redrawEvery)
	}
	var all []*tuttiv1.JournalEntry
	for {
		select {
		case entries, more := <-news:
			if !more {
				return all
			}
			for range len(news) {
				entries = append(entries, <-news...)
			}
			all = append(all, entries...)
			progress.Show(entries, time.Now())
		case now := <-redraw:
			progress.Show(nil, now)
		case <-stopping:
			stopping = nil
			progress.Say(fmt.Sprintf("Stopping. Actions that are running have %s to end.", stopGrace))
		}
	}
}

// release frees the components of each change whose parts have all finished.
func (m *mesh) release(ctx context.Context, parts []*part) error {
	unfinished := map[string]bool{}
	for _, p := range parts {
		unfinished[p.change] = unfinished[p.change] || !p.result.GetFinished()
	}
	done := slices.DeleteFunc(slices.Clone(parts), func(p *part) bool { return unfinished[p.change] })
	return forAll(done, func(_ int, p *part) error {
		_, err := m.store(p.site).ReleaseChange(ctx, &tuttiv1.ReleaseChangeRequest{ChangeId: p.change})
		return err
	})
}

// printRun gives the result of apply or resume, with what went wrong on standard error.
func (a *app) printRun(document any, run render.Run, text render.Text, resume string) error {
	fmt.Fprint(a.stderr, text.Trouble(run, resume))
	if err := a.print(document, run.Summary); err != nil {
		return err
	}
	switch run.Result {
	case render.Finished:
		return nil
	case render.Waiting:
		return exitWaiting
	}
	return exitFailure
}

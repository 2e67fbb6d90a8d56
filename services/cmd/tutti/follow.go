package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/render"
)

// redrawEvery keeps the clocks of running actions moving on a terminal.
const redrawEvery = 250 * time.Millisecond

// gateWorthAWord keeps a command from saying how to end a gate that it is about to give in its result.
const gateWorthAWord = time.Second

// shielded is for sites that run here. Its context also ends when the terminal goes away. Until it
// is cancelled, no signal but SIGKILL ends the process: that would leave actions running with
// nobody to record them.
func (r *reach) shielded(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.here == nil {
		return context.WithCancel(ctx)
	}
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

// follow shows changes until all have settled. When ctx ends, it leaves those of a served site
// running, and stops those that run here.
func (r *reach) follow(ctx context.Context, progress *render.Progress, watches ...*watch) error {
	feed := make(chan news, 64)
	var group errgroup.Group
	for _, w := range watches {
		group.Go(func() error {
			return r.followOutward(ctx, w, func(w *watch) error {
				if r.here == nil {
					return followServed(ctx, w, feed)
				}
				return r.followHere(ctx, w, feed)
			})
		})
	}
	go func() {
		_ = group.Wait()
		close(feed)
	}()
	display(feed, progress)
	return group.Wait()
}

// followOutward follows a change and then, if it is a service, those that it is nested in, which bring
// the users back. The watch is left on the first of them that hasn't finished.
func (r *reach) followOutward(ctx context.Context, w *watch, follow func(*watch) error) error {
	err := follow(w)
	inner := w.change
	if err != nil || inner.GetService() == nil || inner.GetOrigin() != w.site.name {
		return err
	}
	w.aborted = slices.ContainsFunc(w.entries, func(e *tuttiv1.JournalEntry) bool { return e.GetKind() == model.Aborted })
	for _, id := range slices.Backward(inner.GetService().GetWithin()) {
		if !hasEnded(w.change) {
			break
		}
		outer := &watch{site: w.site, text: w.text, patient: w.patient, givenUp: w.givenUp, change: &tuttiv1.Change{Id: id}, since: inner.GetRequestedAt().AsTime()}
		if !isCommitted(inner) {
			// It stays as it was. This process only mustn't end before it has noticed.
			if r.here != nil {
				err = outer.stream(ctx, func(news) {})
			}
			break
		}
		if err := follow(outer); err != nil {
			return err
		}
		if w.entries = append(w.entries, outer.entries...); !hasEnded(outer.change) {
			w.change = outer.change
		}
	}
	if err != nil {
		return err
	}
	components, err := r.only([]string{w.site.name}).components(context.WithoutCancel(ctx))
	if i := slices.IndexFunc(components, func(c *tuttiv1.ComponentStatus) bool { return c.GetName() == inner.GetService().GetComponent() }); i >= 0 {
		w.serviced = components[i]
	}
	return err
}

func followServed(ctx context.Context, w *watch, feed chan<- news) error {
	err := w.reconnecting(ctx, func(n news) { feed <- n })
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w, and the change goes on: 'tutti changes watch %[2]s' follows it, and 'tutti changes cancel %[2]s' stops it", errInterrupted, w.change.GetId())
	}
	return err
}

func (r *reach) followHere(ctx context.Context, w *watch, feed chan<- news) error {
	calls, id := context.WithoutCancel(ctx), w.change.GetId()
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	stopping := fmt.Sprintf("Stopping. Actions that are running have %s to end, or their own grace.", executor.UsualGrace)
	if w.change.GetService() != nil {
		stopping += " A step that isn't abortable finishes first."
	}
	settled := make(chan struct{})
	var helpers errgroup.Group
	helpers.Go(func() error {
		select {
		case <-settled:
		case <-ctx.Done():
			feed <- news{lines: []string{stopping}}
			// It fails only for a change that has ended meanwhile, or with the watch.
			_, _ = w.site.CancelChange(calls, &tuttiv1.CancelChangeRequest{ChangeId: id})
		}
		return nil
	})
	err := w.stream(calls, func(n news) {
		if feed <- n; n.committed {
			helpers.Go(func() error { return r.adoptAssemblies(calls) })
		}
		// Nobody can lift a halt while this process holds the store.
		if slices.ContainsFunc(w.change.GetBlockers(), isHalt) {
			giveUp()
		}
	})
	close(settled)
	if err := helpers.Wait(); err != nil {
		return err
	}
	if err != nil {
		return fmt.Errorf("%w\nThe change is unfinished: 'tutti resume' carries it on", err)
	}
	return r.hearOtherSites(calls, w)
}

func isHalt(b *tuttiv1.Blocker) bool { return b.GetKind() == tuttiv1.BlockerKind_BLOCKER_KIND_HALT }

// hearOtherSites waits until they have recorded the end of a change, or else gets the output of
// their failed actions, which its origin is never told.
func (r *reach) hearOtherSites(ctx context.Context, w *watch) error {
	id := w.change.GetId()
	if hasEnded(w.change) {
		// A site of a change that died early may never have got into the store.
		return forAll(r.only(sitesOf(w.change.GetPlan())).clients, func(_ int, site *client) error { return awaitEnd(ctx, site, id) })
	}
	return forAll(w.change.GetParts(), func(_ int, part *tuttiv1.PartStatus) error {
		if len(part.GetResult().GetFailures()) == 0 || r.site(part.GetSite()) == nil {
			return nil
		}
		shown, err := r.site(part.GetSite()).ShowChange(ctx, &tuttiv1.ShowChangeRequest{ChangeId: id})
		for _, own := range shown.GetChange().GetParts() {
			if own.GetSite() == part.GetSite() && own.GetResult() != nil {
				part.Result = own.GetResult()
			}
		}
		return err
	})
}

// awaitEnd returns once a site has recorded the end of a change, or doesn't know it.
func awaitEnd(ctx context.Context, site *client, id string) error {
	stream, err := site.WatchChange(ctx, &tuttiv1.WatchChangeRequest{ChangeId: id})
	for err == nil {
		var response *tuttiv1.WatchChangeResponse
		if response, err = stream.Recv(); hasEnded(response.GetChange()) {
			return nil
		}
	}
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}

// display shows news until there is no more.
func display(feed <-chan news, progress *render.Progress) {
	defer progress.Close()
	gates, said := map[string][]string{}, map[string]bool{}
	var redraw, lasted <-chan time.Time
	if progress.Live {
		redraw = time.Tick(redrawEvery)
	}
	for {
		select {
		case n, more := <-feed:
			if !more {
				return
			}
			for _, line := range n.lines {
				progress.Say(line)
			}
			progress.Actions += n.actions
			progress.Foresee(n.plan)
			progress.Recall(n.earlier)
			progress.Show(n.entries, time.Now())
			if maps.Copy(gates, n.gates); lasted == nil && len(n.gates) > 0 {
				lasted = time.After(gateWorthAWord)
			}
		case <-lasted:
			for _, line := range slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(gates))...))) {
				if !said[line] {
					said[line] = true
					progress.Say(line)
				}
			}
			lasted = nil
		case now := <-redraw:
			progress.Show(nil, now)
		}
	}
}

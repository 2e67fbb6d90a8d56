package world

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// fairTurns is how often a greedy team may get ahead of another change. That queues for its
// components one by one, as it finds them busy, so some do pass it.
const fairTurns = 8

// client is a person's command line. It doesn't crash.
func (s *site) client() tuttiv1.ChangeServiceClient {
	return tuttiv1.NewChangeServiceClient(newProcess(s, "client").dial(plannerService))
}

// insist repeats a call until it is answered, and counts a refusal against the site.
func (s *site) insist(call func(context.Context) error) {
	for err := call(s.life); err != nil && s.life.Err() == nil; err = call(s.life) {
		if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded {
			s.auditor.fail("site %s refuses its own team: %v", s.name, err)
			return
		}
		s.sleep(s.life, glance)
	}
}

// ask makes a request at its time, and does what the team does next.
func (s *site) ask(r Request) {
	client := s.client()
	joins := ""
	apply := func(id string) {
		s.Logger.Info("apply", "site", s.name, "change", id, "goals", r.Goals)
		s.insist(func(ctx context.Context) error {
			_, err := client.Apply(ctx, &tuttiv1.ApplyRequest{ChangeId: id, Joins: joins, Documents: []*tuttiv1.GoalDocument{r.Goals}})
			return err
		})
	}
	if r.After != "" && !s.awaitEnd(r.After) || !s.sleep(s.life, r.At) {
		return
	}
	if r.Joins {
		if joins = r.After; !s.auditor.join(r.ID, joins) {
			return
		}
	}
	apply(r.ID)
	if r.CancelAfter > 0 && s.sleep(s.life, r.CancelAfter) {
		s.Logger.Info("cancel", "site", s.name, "change", r.ID)
		s.insist(func(ctx context.Context) error {
			_, err := client.CancelChange(ctx, &tuttiv1.CancelChangeRequest{ChangeId: r.ID})
			return err
		})
	}
	// A greedy team always has one change running and the next waiting, so it leaves few gaps.
	for n, previous, turns := 1, r.ID, 0; r.Greedy && s.othersWait(); n++ {
		if s.settled() {
			turns++
		}
		if turns > fairTurns {
			s.auditor.fail("a change starves: %s has had %d turns while it waited", r.ID, turns)
		}
		id := fmt.Sprintf("%s-%d", r.ID, n)
		s.auditor.expect(id, s.name, r.Goals)
		apply(id)
		s.awaitEnd(previous)
		previous = id
	}
}

// awaitEnd reports false if the run is over first.
func (w *world) awaitEnd(id string) bool {
	for !w.auditor.hasEnded(id) {
		if !w.sleep(w.life, glance/5) {
			return false
		}
	}
	return true
}

func (w *world) othersWait() bool {
	for _, r := range w.Requests {
		if !r.Greedy && !w.auditor.hasEnded(r.ID) {
			return w.life.Err() == nil
		}
	}
	return false
}

// attend is the person at a site, who retries what has stalled and approves what is asked.
func (s *site) attend() {
	client := s.client()
	for n := 0; s.sleep(s.life, s.dice("attend", s.name).upTo(4*glance)); n++ {
		for _, change := range s.auditor.changesAt(s.name) {
			id := change.GetId()
			switch {
			case change.GetState() == stalled:
				s.Logger.Info("retry", "site", s.name, "change", id)
				s.count("retry")
				s.auditor.allowRetry(s.name, id)
				s.insist(func(ctx context.Context) error {
					_, err := client.ResumeChange(ctx, &tuttiv1.ResumeChangeRequest{ChangeId: id, Retry: true, RequestId: fmt.Sprint(n)})
					return err
				})
			case change.GetState() == waiting && change.GetReview() == nil && awaitsApproval(change, s.name):
				s.count("approval")
				// It may have moved on meanwhile, and is looked at again if it hasn't.
				_, _ = client.ReviewChange(s.life, &tuttiv1.ReviewChangeRequest{ChangeId: id, Approve: true})
			}
		}
	}
}

func awaitsApproval(change *tuttiv1.Change, site string) bool {
	for _, b := range change.GetBlockers() {
		if b.GetKind() == tuttiv1.BlockerKind_BLOCKER_KIND_APPROVAL && b.GetSite() == site {
			return true
		}
	}
	return false
}

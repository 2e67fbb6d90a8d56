package executor

import (
	"context"
	"slices"

	"google.golang.org/grpc"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// pollKey names a poll that is being answered. Its site asks again until it has the answer.
type pollKey struct {
	change string
	from   game.Way
	id     uint64
}

// takePoll answers in the background, also for a part that has finished. One that fails is asked again.
func (s *Server) takePoll(ctx context.Context, change string, from game.Way, poll *tuttiv1.Poll) {
	key := pollKey{change, from, poll.GetId()}
	if _, busy := s.polls.LoadOrStore(key, true); busy {
		return
	}
	ctx = context.WithoutCancel(ctx)
	s.spawn(func() {
		defer s.polls.Delete(key)
		answer, err := s.answerPoll(s.closing, change, poll)
		switch progress := (&tuttiv1.Progress{PollAnswer: answer}); {
		case err != nil:
		case from.Site == s.config.Site:
			s.offer(change, input{apply: func(p *part) { p.game.Hear(from, progress) }})
		default:
			s.post(ctx, envelopeOf(ctx, change, game.Message{To: from, Progress: progress}, ""))
		}
	})
}

// answerPoll probes the members that the plan has serving now, of those that the change holds.
func (s *Server) answerPoll(ctx context.Context, change string, poll *tuttiv1.Poll) (*tuttiv1.PollAnswer, error) {
	stored, err := s.config.Store.GetChange(ctx, &tuttiv1.GetChangeRequest{ChangeId: change}, grpc.WaitForReady(false))
	if err != nil {
		return nil, err
	}
	held, happened := model.Claims(stored.GetChange().GetPlan()), map[model.EventID]bool{}
	if stored.GetChange().GetPhase() == tuttiv1.ChangePhase_CHANGE_PHASE_RELEASED {
		clear(held)
	}
	for _, entry := range stored.GetJournal() {
		happened[model.EventOf(entry.GetEvent())] = true
	}
	answer, readings := &tuttiv1.PollAnswer{Id: poll.GetId()}, map[string]*tuttiv1.PollAnswer_Reading{}
	var serving []string
	for _, m := range poll.GetMembers() {
		spell := game.Serving(m, func(event *tuttiv1.EventRef) bool { return happened[model.EventOf(event)] })
		if _, ours := held[m.GetComponent()]; ours && spell != nil && !slices.Contains(serving, m.GetComponent()) {
			readings[m.GetComponent()] = &tuttiv1.PollAnswer_Reading{Component: m.GetComponent(), Health: model.Healthy, Stays: spell.GetDown() == nil}
			answer.Readings, serving = append(answer.Readings, readings[m.GetComponent()]), append(serving, m.GetComponent())
		}
	}
	if len(serving) == 0 || s.config.Probes == nil {
		return answer, nil
	}
	results, err := s.config.Probes.Poll(ctx, serving)
	for _, result := range results {
		if reading := readings[result.GetComponent()]; result.GetOutcome() == model.ProbeFailed {
			reading.Health = model.Failing
		} else if model.Inconclusive(result.GetOutcome()) {
			reading.Health = model.Unprobed
		}
	}
	return answer, err
}

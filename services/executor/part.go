package executor

import (
	"context"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/telemetry"
)

// part is this site's share of one change, while it runs. Only play touches its game.
type part struct {
	Config
	change string
	// retelling is set when the part had already finished, and only has other sites to tell.
	retelling bool
	game      *game.Game
	inbox     *inbox
	feed      *feed

	actions  sync.WaitGroup
	stopping context.Context
	stop     context.CancelFunc
}

func newPart(config Config, stored *tuttiv1.GetChangeResponse, g *game.Game, in *inbox) *part {
	stopping, stop := context.WithCancel(context.Background())
	return &part{
		Config: config, change: stored.GetChange().GetId(), retelling: stored.GetChange().GetResult().GetFinished(),
		game: g, inbox: in, feed: newFeed(stored.GetJournal()), stopping: stopping, stop: stop,
	}
}

// play runs the part to its end. All that arrives during one write to the journal goes into the next.
func (p *part) play(ctx context.Context) (*tuttiv1.PartResult, error) {
	// After a breakdown nothing can be recorded, so nothing may go on running.
	defer p.actions.Wait()
	defer p.stop()
	stopped := p.stopping.Done()
	for {
		for _, input := range p.inbox.take() {
			input(p.game)
		}
		if p.stopping.Err() != nil {
			p.game.Stop()
			stopped = nil
		}
		effects := p.game.Advance(p.Now())
		if err := p.carryOut(ctx, effects); err != nil {
			return nil, err
		}
		if effects.Result != nil {
			return effects.Result, nil
		}
		select {
		case <-p.inbox.filled:
		case <-stopped:
		}
	}
}

func (p *part) carryOut(ctx context.Context, effects game.Effects) error {
	if err := p.journal(ctx, effects); err != nil {
		return err
	}
	for _, action := range effects.Actions {
		p.actions.Go(func() {
			report := p.perform(trace.ContextWithSpanContext(p.stopping, trace.SpanContextFromContext(ctx)), action)
			p.inbox.put(func(g *game.Game) { g.Report(report) })
		})
	}
	return p.tell(ctx, effects.Messages)
}

func (p *part) journal(ctx context.Context, effects game.Effects) error {
	if p.retelling || len(effects.Entries) == 0 && effects.Result == nil {
		return nil
	}
	_, err := p.Store.AppendJournal(ctx, &tuttiv1.AppendJournalRequest{
		ChangeId: p.change, Position: uint32(len(p.feed.now().journal)), Entries: effects.Entries, Result: effects.Result,
	})
	if err == nil {
		p.feed.append(effects.Entries)
	}
	return err
}

func (p *part) tell(ctx context.Context, messages []game.Message) error {
	if len(messages) == 0 {
		return nil
	}
	request := &tuttiv1.SendRequest{}
	for _, message := range messages {
		request.Envelopes = append(request.Envelopes, &tuttiv1.Envelope{
			To: message.Site, ChangeId: p.change, Trace: telemetry.Inject(ctx),
			Body: &tuttiv1.Envelope_Progress{Progress: message.Progress},
		})
	}
	_, err := p.Peer.Send(ctx, request)
	return err
}

func (p *part) perform(ctx context.Context, action game.Action) game.Report {
	ctx, span := p.Tracer.Start(ctx, "action", trace.WithAttributes(
		attribute.String("tutti.site", p.Site),
		attribute.String("tutti.change", p.change),
		attribute.String("tutti.component", action.Start.Component),
		attribute.String("tutti.behavior", action.Behavior),
		attribute.String("tutti.transition", action.Start.Name)))
	defer span.End()
	output, err := p.Run(ctx, action)
	if err == nil {
		return game.Report{Start: action.Start, Kind: model.Succeeded}
	}
	report := game.Report{Start: action.Start, Kind: model.Failed, Error: strings.ToValidUTF8(err.Error(), "?"), Output: output}
	if ctx.Err() != nil {
		report.Kind, report.Error = model.CutOff, "the change was stopped"
	}
	span.SetStatus(codes.Error, report.Error)
	return report
}

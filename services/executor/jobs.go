package executor

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// crew is a part's jobs under way.
type crew struct {
	sync.WaitGroup

	mu     sync.Mutex
	shift  context.Context
	cancel context.CancelFunc
}

// renew lets later jobs run, after a cutOff.
func (c *crew) renew() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shift == nil || c.shift.Err() != nil {
		c.shift, c.cancel = context.WithCancel(context.Background())
	}
}

// cutOff ends the jobs. No renew comes between the announcement and that.
func (c *crew) cutOff(announce func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	announce()
	c.cancel()
}

func (p *part) begin(ctx context.Context, job game.Job) {
	ctx = trace.ContextWithSpanContext(p.crew.shift, trace.SpanContextFromContext(ctx))
	if job.Transition.GetUnabortable() && job.Duty != game.Check {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	p.endJob[job.Start] = cancel
	p.crew.Go(func() {
		defer cancel(nil)
		outcome := p.server.perform(ctx, job)
		p.inbox.put(input{apply: func(p *part) {
			delete(p.endJob, job.Start)
			p.game.Report(job, outcome)
			if job.Duty != game.Probe {
				p.reported = append(p.reported, job.Action)
			}
		}})
	})
}

func (s *Server) perform(ctx context.Context, job game.Job) game.Outcome {
	name, do := "action", s.config.Run.Run
	switch job.Duty {
	case game.Probe:
		return game.Outcome{Probe: s.config.Probes.Try(ctx, job.Action)}
	case game.Look:
		// It is no action, and thousands would drown those in the trace and the metrics.
		return s.config.Run.Look(ctx, job.Action)
	case game.Check:
		name, do = "check", s.config.Run.Check
	case game.Rejoin:
		name, do = "rejoin", s.config.Run.Rejoin
	}
	ctx, span := s.config.Tracer.Start(ctx, name, trace.WithAttributes(
		attribute.String("tutti.site", s.config.Site),
		attribute.String("tutti.change", job.Change),
		attribute.String("tutti.component", job.Start.Component),
		attribute.String("tutti.behavior", job.Behavior),
		attribute.String("tutti.transition", job.Start.Name)))
	defer span.End()
	began := s.config.Now()
	outcome := do(ctx, job.Action)
	s.metrics.record(context.WithoutCancel(ctx), job.Duty, outcome, s.config.Now().Sub(began))
	if outcome.Kind != model.Succeeded && outcome.Error != "" {
		span.SetStatus(codes.Error, outcome.Error)
	}
	return outcome
}

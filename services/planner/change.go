package planner

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/telemetry"
	"github.com/tutti-mesh/tutti/services/planner/driver"
	"github.com/tutti-mesh/tutti/services/planner/gossip"
)

// change feeds one session its inputs, one at a time, and sends what comes out.
type change struct {
	id   string
	site *changes
	// used is guarded by the site's lock.
	used time.Time
	// session is touched by tasks only.
	session    *gossip.Session
	depth      atomic.Uint32
	originated atomic.Bool

	driving sync.Mutex
	driver  *driver.Driver

	mu      sync.Mutex
	tasks   []task
	working bool
}

// task is one input of a session, with its trace and its deadline.
type task struct {
	span     trace.SpanContext
	deadline time.Time
	run      func(context.Context)
}

func newChange(id string, site *changes) *change {
	config := site.config
	c := &change{id: id, site: site, session: gossip.NewSession(config.Site, host{id, config}, config.Cache, config.Tracer)}
	c.driver = driver.New(config.Site, c)
	return c
}

func (c *change) drive(step func(*driver.Driver)) {
	c.driving.Lock()
	defer c.driving.Unlock()
	step(c.driver)
}

// receive takes an envelope. Its budget is a length of time, so sites' clocks needn't agree.
func (c *change) receive(envelope *tuttiv1.Envelope) {
	c.submit(task{
		span:     trace.SpanContextFromContext(telemetry.Extract(context.Background(), envelope.GetTrace())),
		deadline: time.Now().Add(envelope.GetGossip().GetBudget().AsDuration()),
		run:      func(ctx context.Context) { c.session.Receive(ctx, envelope.GetFrom(), envelope.GetGossip()) },
	})
}

// Lead implements driver.Leader.
func (c *change) Lead(ctx context.Context, call *tuttiv1.Call) (*tuttiv1.Report, error) {
	return await(ctx, c, func(ctx context.Context, done func(*tuttiv1.Report)) { c.session.Lead(ctx, call, done) })
}

func (c *change) do(ctx context.Context, work func(context.Context) error) error {
	failed, err := await(ctx, c, func(ctx context.Context, done func(error)) { done(work(ctx)) })
	if err != nil {
		return err
	}
	return failed
}

// await starts work as a task, and waits for its result, which a later task may give.
func await[T any](ctx context.Context, c *change, work func(context.Context, func(T))) (result T, err error) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(defaultBudget)
	}
	done := make(chan T, 1)
	c.submit(task{trace.SpanContextFromContext(ctx), deadline, func(ctx context.Context) {
		work(ctx, func(result T) {
			c.depth.Store(c.session.Depth())
			done <- result
		})
	}})
	select {
	case result = <-done:
		return result, nil
	case <-ctx.Done():
		return result, status.FromContextError(ctx.Err()).Err()
	case <-c.site.ctx.Done():
		return result, status.Error(codes.Unavailable, "the planner is shutting down")
	}
}

func (c *change) submit(t task) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tasks = append(c.tasks, t)
	if !c.working {
		c.working = true
		c.site.spawn(c.work)
	}
}

// work runs tasks until there are none, and sends the messages of all that were waiting together.
func (c *change) work() {
	for {
		c.mu.Lock()
		tasks := c.tasks
		c.tasks, c.working = nil, len(tasks) > 0
		c.mu.Unlock()
		if len(tasks) == 0 {
			return
		}
		var envelopes []*tuttiv1.Envelope
		for _, t := range tasks {
			envelopes = append(envelopes, c.run(t)...)
		}
		c.send(envelopes)
	}
}

func (c *change) run(t task) []*tuttiv1.Envelope {
	ctx, cancel := context.WithDeadline(trace.ContextWithRemoteSpanContext(c.site.ctx, t.span), t.deadline)
	defer cancel()
	t.run(ctx)
	var envelopes []*tuttiv1.Envelope
	for _, out := range c.session.Drain() {
		out.Gossip.Budget = durationpb.New(time.Until(t.deadline))
		envelopes = append(envelopes, &tuttiv1.Envelope{
			To: out.To, ChangeId: c.id, Trace: telemetry.Inject(trace.ContextWithSpanContext(ctx, out.Span)),
			Body: &tuttiv1.Envelope_Gossip{Gossip: out.Gossip},
		})
	}
	return envelopes
}

func (c *change) send(envelopes []*tuttiv1.Envelope) {
	if len(envelopes) == 0 {
		return
	}
	_, err := c.site.config.Peer.Send(c.site.ctx, &tuttiv1.SendRequest{Envelopes: envelopes})
	switch {
	case err == nil:
	case len(envelopes) > 1:
		// The peer service refuses all for the sake of one.
		for i := range envelopes {
			c.send(envelopes[i : i+1])
		}
	default:
		lost, cause := envelopes[0], fmt.Errorf("can't be reached: %w", err)
		c.submit(task{
			deadline: time.Now().Add(lost.GetGossip().GetBudget().AsDuration()),
			run:      func(ctx context.Context) { c.session.Undeliverable(ctx, lost.GetTo(), lost.GetGossip(), cause) },
		})
	}
}

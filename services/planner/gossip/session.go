// Package gossip is one site's side of the planning protocol, as a state machine: a message goes
// in, and messages come out. docs/protocol.md explains it.
//
// Work happens in numbered rounds, and a site reads a round's mail only once all of it is there,
// sorted by sender. So nothing that a site finds depends on the timing of messages.
package gossip

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/planner/local"
)

// Snapshot is a site as a change finds it.
type Snapshot struct {
	Site     *model.Site
	Standing []*tuttiv1.Goal
	Revision uint64
	// Moving gives, for each component that an unfinished change moves, that change.
	Moving map[string]string
}

// Host is what a session needs from the rest of its site.
type Host interface {
	// Snapshot is called once, when the site first has to play.
	Snapshot(ctx context.Context) (*Snapshot, error)
	Prepare(ctx context.Context, origin string, part *tuttiv1.SitePlan) error
	Decide(ctx context.Context, commit bool) error
	Launch(ctx context.Context) error
}

// Outgoing is a message for a site that this one can address.
type Outgoing struct {
	To     string
	Gossip *tuttiv1.Gossip
	// Span is the one that caused it.
	Span trace.SpanContext
}

// Session is one site's part in planning one change. It is not safe for concurrent use.
type Session struct {
	site   string
	host   Host
	cache  *local.Cache
	tracer trace.Tracer

	router
	waves
	snapshot *Snapshot
	request  model.Request
	// binding holds the request's goals and the standing ones, by component.
	binding map[string][]*tuttiv1.Goal
	graphs  map[*model.Type]*local.Graph
	trial   *trial
	// part is the last one collected, which a commit stores.
	part *tuttiv1.SitePlan

	depth  uint32
	outbox []Outgoing
}

// NewSession returns a session that has heard nothing yet.
func NewSession(site string, host Host, cache *local.Cache, tracer trace.Tracer) *Session {
	return &Session{
		site: site, host: host, cache: cache, tracer: tracer, graphs: map[*model.Type]*local.Graph{},
		router: router{routes: map[string]string{site: site}},
		waves:  waves{mailbox: map[uint32][]*tuttiv1.Mail{}, calls: map[uint32]answer{}},
	}
}

// Propose sets the goals of this site's team, in place of any that it has proposed before.
func (s *Session) Propose(ctx context.Context, documents []*tuttiv1.GoalDocument) error {
	if err := s.load(ctx); err != nil {
		return err
	}
	request, err := s.snapshot.Site.Expand(documents)
	if err != nil {
		return invalid(err.Error())
	}
	s.bind(request)
	return nil
}

func (s *Session) load(ctx context.Context) error {
	if s.snapshot != nil {
		return nil
	}
	snapshot, err := s.host.Snapshot(ctx)
	if err != nil {
		return err
	}
	s.snapshot = snapshot
	s.bind(model.Request{})
	return nil
}

func (s *Session) bind(request model.Request) {
	s.request, s.binding = request, map[string][]*tuttiv1.Goal{}
	for _, g := range s.snapshot.Site.Binding(s.snapshot.Standing, request.Goals) {
		s.binding[g.GetComponent()] = append(s.binding[g.GetComponent()], g)
	}
}

// Receive takes a message that a neighbouring site has sent.
func (s *Session) Receive(ctx context.Context, from string, message *tuttiv1.Gossip) {
	s.heardFrom(from)
	s.depth = max(s.depth, message.GetDepth())
	switch body := message.GetBody().(type) {
	case *tuttiv1.Gossip_Mail:
		s.receiveMail(ctx, body.Mail)
	case *tuttiv1.Gossip_Call:
		s.receiveCall(ctx, from, body.Call)
	case *tuttiv1.Gossip_Ack:
		s.learn(from, body.Ack.GetReport().GetReached())
		s.answer(ctx, body.Ack.GetId(), body.Ack.GetReport())
	}
}

// Undeliverable takes back a message that can't be sent, so that nothing waits for its answer.
func (s *Session) Undeliverable(ctx context.Context, to string, message *tuttiv1.Gossip, cause error) {
	if call := message.GetCall(); call != nil {
		s.answer(ctx, call.GetId(), &tuttiv1.Report{Failures: []*tuttiv1.Failure{failure(to, cause)}})
	}
}

// Drain hands over the messages to send.
func (s *Session) Drain() []Outgoing {
	out := s.outbox
	s.outbox = nil
	return out
}

// Depth is the length of the longest chain of messages that has reached this site.
func (s *Session) Depth() uint32 { return s.depth }

func (s *Session) send(ctx context.Context, to string, message *tuttiv1.Gossip) {
	message.Depth = s.depth + 1
	s.outbox = append(s.outbox, Outgoing{to, message, trace.SpanContextFromContext(ctx)})
}

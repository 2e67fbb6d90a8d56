// Package planner serves PlannerService. It is a shell around the gossip and driver packages: it
// gives each change a goroutine, and carries its messages to and from the site's other services.
package planner

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/planner/driver"
	"github.com/tutti-mesh/tutti/services/planner/local"
)

// defaultBudget is the time for a request that names none.
const defaultBudget = time.Minute

// Cache memoises local solving. Planners in one process may share one.
type Cache = local.Cache

// NewCache returns an empty cache.
func NewCache() *Cache { return &Cache{} }

// Config is what a planner is made of. The clients are those of its own site.
type Config struct {
	Site      string
	Store     tuttiv1.StateStoreServiceClient
	Peer      tuttiv1.PeerServiceClient
	Executor  tuttiv1.ExecutorServiceClient
	Explainer tuttiv1.ExplainerServiceClient
	Cache     *Cache
	Tracer    trace.Tracer
	Now       func() time.Time
}

// Server is one site's planner.
type Server struct {
	tuttiv1.UnimplementedPlannerServiceServer
	config  Config
	changes *changes
}

// New returns a planner. Close it when done.
func New(config Config) *Server { return &Server{config: config, changes: newChanges(config)} }

// Close stops all planning, and waits until it has stopped.
func (s *Server) Close() { s.changes.close() }

// Propose implements tuttiv1.PlannerServiceServer.
func (s *Server) Propose(ctx context.Context, req *tuttiv1.ProposeRequest) (*tuttiv1.ProposeResponse, error) {
	c := s.changes.open(req.GetChangeId())
	err := c.do(ctx, func(ctx context.Context) error { return c.session.Propose(ctx, req.GetDocuments()) })
	return &tuttiv1.ProposeResponse{}, err
}

// Plan implements tuttiv1.PlannerServiceServer.
func (s *Server) Plan(ctx context.Context, req *tuttiv1.PlanRequest) (*tuttiv1.PlanResponse, error) {
	began := s.config.Now()
	c := s.changes.open(cmp.Or(req.GetChangeId(), rand.Text()))
	ctx, span := s.config.Tracer.Start(ctx, "plan", trace.WithAttributes(
		attribute.String("tutti.site", s.config.Site), attribute.String("tutti.change", c.id)))
	defer span.End()
	budget := cmp.Or(req.GetTimeout().AsDuration(), defaultBudget)
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()

	response := &tuttiv1.PlanResponse{ChangeId: c.id}
	switch err := s.answer(ctx, c, req, response); {
	case status.Code(err) == codes.DeadlineExceeded:
		response.Outcome = undecided("the time budget of " + budget.String() + " ran out")
	case driver.Undecided(err):
		response.Outcome = undecided(status.Convert(err).Message())
	case err != nil:
		return nil, err
	}
	c.drive(func(d *driver.Driver) { response.Stats = d.Stats() })
	response.Stats.Rounds, response.Stats.Planning = c.depth.Load(), durationpb.New(s.config.Now().Sub(began))
	return response, nil
}

func undecided(reason string) *tuttiv1.PlanResponse_Undecided {
	return &tuttiv1.PlanResponse_Undecided{Undecided: &tuttiv1.Undecided{Reason: reason}}
}

func (s *Server) answer(ctx context.Context, c *change, req *tuttiv1.PlanRequest, response *tuttiv1.PlanResponse) error {
	err := c.do(ctx, func(ctx context.Context) error {
		c.session.Originate(req.GetJoinedSites())
		c.originated.Store(true)
		return c.session.Propose(ctx, req.GetDocuments())
	})
	if err != nil {
		return err
	}
	var answer driver.Answer
	c.drive(func(d *driver.Driver) { answer, err = d.Plan(ctx, req.GetJoinedSites(), req.GetDrop()) })
	if err != nil {
		return err
	}
	if answer.Plan != nil {
		response.Outcome = &tuttiv1.PlanResponse_Plan{Plan: answer.Plan}
		return nil
	}
	explained, err := s.config.Explainer.ExplainConflict(ctx, &tuttiv1.ExplainConflictRequest{ChangeId: c.id, Proof: answer.Proof})
	response.Outcome = &tuttiv1.PlanResponse_Conflict{Conflict: explained.GetExplanation()}
	return err
}

// Probe implements tuttiv1.PlannerServiceServer.
func (s *Server) Probe(ctx context.Context, req *tuttiv1.ProbeRequest) (*tuttiv1.ProbeResponse, error) {
	response := &tuttiv1.ProbeResponse{}
	return response, s.follow(req.GetChangeId(), func(d *driver.Driver) (err error) {
		response.Proof, err = d.Probe(ctx, req.GetVariation())
		return err
	})
}

// Why implements tuttiv1.PlannerServiceServer.
func (s *Server) Why(ctx context.Context, req *tuttiv1.WhyRequest) (*tuttiv1.WhyResponse, error) {
	move := &tuttiv1.ExplainMoveRequest{Component: req.GetComponent()}
	err := s.follow(req.GetChangeId(), func(d *driver.Driver) (err error) {
		move.Proof, err = d.Why(ctx, req.GetComponent())
		return err
	})
	if err != nil {
		return nil, err
	}
	explained, err := s.config.Explainer.ExplainMove(ctx, move)
	return &tuttiv1.WhyResponse{Reason: explained.GetReason()}, err
}

// Commit implements tuttiv1.PlannerServiceServer. A caller that goes away doesn't stop it halfway.
func (s *Server) Commit(ctx context.Context, req *tuttiv1.CommitRequest) (*tuttiv1.CommitResponse, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), defaultBudget)
	defer cancel()
	return &tuttiv1.CommitResponse{}, s.follow(req.GetChangeId(), func(d *driver.Driver) error { return d.Commit(ctx) })
}

// follow goes on with a change that this site has planned.
func (s *Server) follow(id string, step func(*driver.Driver) error) (err error) {
	c := s.changes.find(id)
	if c == nil || !c.originated.Load() {
		return status.Errorf(codes.NotFound, "site %s isn't planning a change %s; plan again", s.config.Site, id)
	}
	c.drive(func(d *driver.Driver) { err = step(d) })
	return err
}

// ReceiveGossip implements tuttiv1.PlannerServiceServer.
func (s *Server) ReceiveGossip(_ context.Context, req *tuttiv1.ReceiveGossipRequest) (*tuttiv1.ReceiveGossipResponse, error) {
	for _, envelope := range req.GetEnvelopes() {
		s.changes.open(envelope.GetChangeId()).receive(envelope)
	}
	return &tuttiv1.ReceiveGossipResponse{}, nil
}

// Package explainer serves ExplainerService, as a shell around the blame and wording packages.
package explainer

import (
	"context"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/explainer/blame"
	"github.com/tutti-mesh/tutti/services/explainer/wording"
)

// Config is what an explainer is made of.
type Config struct {
	// Planner is that of its own site.
	Planner tuttiv1.PlannerServiceClient
}

// Server is one site's explainer. It keeps no state.
type Server struct {
	tuttiv1.UnimplementedExplainerServiceServer
	config Config
}

// New returns an explainer.
func New(config Config) *Server { return &Server{config: config} }

// ExplainConflict implements tuttiv1.ExplainerServiceServer.
func (s *Server) ExplainConflict(ctx context.Context, req *tuttiv1.ExplainConflictRequest) (*tuttiv1.ExplainConflictResponse, error) {
	explanation, err := blame.Explain(req.GetProof(), func(variation *tuttiv1.Variation) (*tuttiv1.Proof, error) {
		answer, err := s.config.Planner.Probe(ctx, &tuttiv1.ProbeRequest{ChangeId: req.GetChangeId(), Variation: variation})
		return answer.GetProof(), err
	})
	return &tuttiv1.ExplainConflictResponse{Explanation: explanation}, err
}

// ExplainMove implements tuttiv1.ExplainerServiceServer.
func (s *Server) ExplainMove(_ context.Context, req *tuttiv1.ExplainMoveRequest) (*tuttiv1.ExplainMoveResponse, error) {
	return &tuttiv1.ExplainMoveResponse{Reason: wording.Reason(req.GetComponent(), req.GetProof())}, nil
}

package planner

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/planner/gossip"
)

// host gives a session its site's state store and executor.
type host struct {
	change string
	Config
}

func (h host) Snapshot(ctx context.Context) (*gossip.Snapshot, error) {
	stored, err := h.Store.GetSite(ctx, &tuttiv1.GetSiteRequest{})
	if err != nil {
		return nil, err
	}
	site, err := model.NewSite(stored.GetAssembly())
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	snapshot := &gossip.Snapshot{Site: site, Standing: stored.GetStandingGoals(), Revision: stored.GetRevision(), Moving: map[string]string{}}
	for _, r := range stored.GetReservations() {
		if r.GetMoves() {
			snapshot.Moving[r.GetComponent()] = r.GetChangeId()
		}
	}
	return snapshot, nil
}

func (h host) Prepare(ctx context.Context, origin string, part *tuttiv1.SitePlan) error {
	_, err := h.Store.PrepareChange(ctx, &tuttiv1.PrepareChangeRequest{ChangeId: h.change, Origin: origin, Plan: part})
	return err
}

func (h host) Decide(ctx context.Context, commit bool) error {
	_, err := h.Store.DecideChange(ctx, &tuttiv1.DecideChangeRequest{ChangeId: h.change, Commit: commit})
	return err
}

func (h host) Launch(ctx context.Context) error {
	_, err := h.Executor.Start(ctx, &tuttiv1.StartRequest{ChangeId: h.change})
	return err
}

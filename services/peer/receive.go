package peer

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/peer/link"
)

// sender is what has arrived from one site. Its lock keeps a repeated batch behind the original.
type sender struct {
	mu    sync.Mutex
	inbox link.Inbox[*tuttiv1.Envelope]
}

// Deliver implements the RPC. An envelope counts as arrived once its service has taken it.
func (s *Server) Deliver(ctx context.Context, request *tuttiv1.DeliverRequest) (*tuttiv1.DeliverResponse, error) {
	for _, envelope := range request.GetEnvelopes() {
		if envelope.GetTo() != s.config.Site {
			return nil, status.Errorf(codes.InvalidArgument, "this is site %s, not %s", s.config.Site, envelope.GetTo())
		}
		envelope.From = request.GetFrom()
	}
	from := s.sender(request.GetFrom())
	from.mu.Lock()
	defer from.mu.Unlock()
	batch := link.Batch[*tuttiv1.Envelope]{Epoch: request.GetEpoch(), First: request.GetFirst(), Messages: request.GetEnvelopes()}
	for fresh := from.inbox.Fresh(batch); len(fresh) > 0; {
		// Were the sender's hanging up to cancel this, nobody would know whether they had been taken.
		taken, err := s.handOver(context.WithoutCancel(ctx), fresh)
		if err != nil {
			return nil, err
		}
		fresh = fresh[taken:]
		arrived := batch
		arrived.Messages = batch.Messages[:len(batch.Messages)-len(fresh)]
		from.inbox.Accept(arrived)
	}
	ack := from.inbox.Ack()
	return &tuttiv1.DeliverResponse{Epoch: ack.Epoch, Next: ack.Next}, nil
}

func (s *Server) sender(site string) *sender {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.senders[site] == nil {
		s.senders[site] = &sender{}
	}
	return s.senders[site]
}

// handOver passes on the first envelopes that are all for one service, and counts them.
func (s *Server) handOver(ctx context.Context, envelopes []*tuttiv1.Envelope) (int, error) {
	gossip := envelopes[0].GetGossip() != nil
	if other := slices.IndexFunc(envelopes, func(e *tuttiv1.Envelope) bool { return (e.GetGossip() != nil) != gossip }); other >= 0 {
		envelopes = envelopes[:other]
	}
	var err error
	if gossip {
		_, err = s.config.Planner.ReceiveGossip(ctx, &tuttiv1.ReceiveGossipRequest{Envelopes: envelopes})
	} else {
		_, err = s.config.Executor.ReceiveProgress(ctx, &tuttiv1.ReceiveProgressRequest{Envelopes: envelopes})
	}
	if status.Code(err) == codes.InvalidArgument {
		// They would never be taken, and would hold up all that follows them.
		s.config.Logger.Error("dropped messages", "site", s.config.Site, "from", envelopes[0].GetFrom(), "error", err)
		err = nil
	}
	return len(envelopes), err
}

package peer

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/peer/link"
)

const (
	batchLimit = 1024
	firstRetry = 10 * time.Millisecond
	lastRetry  = 5 * time.Second
)

// route is the way to one site. It has a courier exactly while its outbox isn't empty.
type route struct {
	site   string
	client tuttiv1.PeerServiceClient
	outbox *link.Outbox[*tuttiv1.Envelope]
}

// Send implements the RPC.
func (s *Server) Send(_ context.Context, request *tuttiv1.SendRequest) (*tuttiv1.SendResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return nil, status.Errorf(codes.Unavailable, "site %s is shutting down", s.config.Site)
	}
	for _, envelope := range request.GetEnvelopes() {
		if err := s.openRoute(envelope.GetTo()); err != nil {
			return nil, err
		}
	}
	for _, envelope := range request.GetEnvelopes() {
		r := s.routes[envelope.GetTo()]
		if r.outbox.Len() == 0 {
			s.couriers.Go(func() { s.carry(r) })
		}
		r.outbox.Push(envelope)
	}
	return &tuttiv1.SendResponse{}, nil
}

func (s *Server) openRoute(site string) error {
	if s.routes[site] != nil {
		return nil
	}
	client, known := s.config.Find(site)
	if !known {
		return status.Errorf(codes.NotFound, "site %s knows no site named %s", s.config.Site, site)
	}
	s.routes[site] = &route{site: site, client: client, outbox: link.NewOutbox[*tuttiv1.Envelope](s.config.Epoch)}
	return nil
}

// carry empties an outbox. What is queued while one batch is under way makes the next, so batching
// needs no timer.
func (s *Server) carry(r *route) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.life.Err() == nil {
		batch, pending := r.outbox.Pending(batchLimit)
		if !pending {
			return
		}
		s.mu.Unlock()
		ack := s.deliver(r, batch)
		s.mu.Lock()
		r.outbox.Acknowledge(ack)
	}
}

// deliver tries until some of the batch is acknowledged, or the server is closed.
func (s *Server) deliver(r *route, batch link.Batch[*tuttiv1.Envelope]) link.Ack {
	request := &tuttiv1.DeliverRequest{From: s.config.Site, Epoch: batch.Epoch, First: batch.First, Envelopes: batch.Messages}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = firstRetry, lastRetry
	for {
		response, err := r.client.Deliver(s.life, request)
		if err == nil && response.GetEpoch() == batch.Epoch && response.GetNext() > batch.First {
			return link.Ack{Epoch: response.GetEpoch(), Next: response.GetNext()}
		}
		select {
		case <-s.life.Done():
			return link.Ack{}
		case <-time.After(pauses.NextBackOff()):
			s.config.Logger.Warn("delivering again", "site", s.config.Site, "to", r.site, "error", err)
		}
	}
}

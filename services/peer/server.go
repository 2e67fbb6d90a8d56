// Package peer carries messages between sites: each once, and in order for each pair of sites.
package peer

import (
	"context"
	"log/slog"
	"sync"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// Config is what a site's peer service needs.
type Config struct {
	Site string
	// Epoch must be higher than in any earlier life of this site's peer service.
	Epoch uint64
	// Find returns the peer service of a site, and whether that site is known.
	Find     func(site string) (tuttiv1.PeerServiceClient, bool)
	Planner  tuttiv1.PlannerServiceClient
	Executor tuttiv1.ExecutorServiceClient
	Logger   *slog.Logger
}

// Server is the peer service of one site.
type Server struct {
	tuttiv1.UnimplementedPeerServiceServer

	config   Config
	life     context.Context
	end      context.CancelFunc
	couriers sync.WaitGroup

	mu      sync.Mutex
	routes  map[string]*route
	senders map[string]*sender
}

// New returns a peer service. It runs a goroutine only for a site that has messages waiting.
func New(config Config) *Server {
	life, end := context.WithCancel(context.Background())
	return &Server{config: config, life: life, end: end, routes: map[string]*route{}, senders: map[string]*sender{}}
}

// Close gives up the messages that haven't arrived.
func (s *Server) Close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.couriers.Wait()
}

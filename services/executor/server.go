// Package executor runs a site's part of committed plans. It is the shell around package game:
// it journals, tells other sites, and runs actions, in that order.
package executor

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/internal/telemetry"
)

// entriesPerResponse keeps the replay of a long journal within the message size of any client.
const entriesPerResponse = 1024

// Config is what a site's executor needs.
type Config struct {
	Site   string
	Store  tuttiv1.StateStoreServiceClient
	Peer   tuttiv1.PeerServiceClient
	Run    Runner
	Tracer trace.Tracer
	Now    func() time.Time
}

// Server is the executor of one site.
type Server struct {
	tuttiv1.UnimplementedExecutorServiceServer

	config  Config
	playing sync.WaitGroup

	mu     sync.Mutex
	closed bool
	// inboxes may be ahead of parts: other sites start on their own.
	inboxes map[string]*inbox
	// parts has those that run, and those that broke down, for Watch to say why.
	parts map[string]*part
}

// New returns an executor.
func New(config Config) *Server {
	return &Server{config: config, inboxes: map[string]*inbox{}, parts: map[string]*part{}}
}

// Start implements the RPC.
func (s *Server) Start(ctx context.Context, request *tuttiv1.StartRequest) (*tuttiv1.StartResponse, error) {
	id := request.GetChangeId()
	stored, err := s.load(ctx, id)
	if err != nil {
		return nil, err
	}
	change := stored.GetChange()
	g, err := game.New(change, stored.GetJournal(), request.GetRetry())
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "site %s can't run the change %s: %v", s.config.Site, id, err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, status.Errorf(codes.Unavailable, "site %s is shutting down", s.config.Site)
	}
	if p := s.parts[id]; p != nil && !p.feed.now().ended() {
		return &tuttiv1.StartResponse{}, nil
	}
	p := newPart(s.config, stored, g, s.inbox(id))
	s.parts[id] = p
	// The part outlives this call, and belongs to the change's trace even when it is resumed.
	life := telemetry.Extract(trace.ContextWithSpanContext(context.Background(), trace.SpanContextFromContext(ctx)), change.GetTrace())
	s.playing.Go(func() {
		result, err := p.play(life)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.inboxes, id)
		if err == nil {
			delete(s.parts, id)
		}
		p.feed.end(result, err)
	})
	return &tuttiv1.StartResponse{}, nil
}

// load returns a committed change, with the commands that the site declares now.
func (s *Server) load(ctx context.Context, id string) (*tuttiv1.GetChangeResponse, error) {
	stored, err := s.config.Store.GetChange(ctx, &tuttiv1.GetChangeRequest{ChangeId: id})
	if err != nil {
		return nil, err
	}
	if stored.GetChange().GetPhase() == tuttiv1.ChangePhase_CHANGE_PHASE_PREPARED {
		return nil, status.Errorf(codes.FailedPrecondition, "the change %s isn't committed at site %s", id, s.config.Site)
	}
	site, err := s.config.Store.GetSite(ctx, &tuttiv1.GetSiteRequest{})
	if err != nil {
		return nil, err
	}
	refreshCommands(stored.GetChange().GetAssembly(), site.GetAssembly())
	return stored, nil
}

func (s *Server) inbox(change string) *inbox {
	if s.inboxes[change] == nil {
		s.inboxes[change] = newInbox()
	}
	return s.inboxes[change]
}

// Stop implements the RPC.
func (s *Server) Stop(_ context.Context, request *tuttiv1.StopRequest) (*tuttiv1.StopResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.parts[request.GetChangeId()]; p != nil {
		p.stop()
	}
	return &tuttiv1.StopResponse{}, nil
}

// ReceiveProgress implements the RPC.
func (s *Server) ReceiveProgress(_ context.Context, request *tuttiv1.ReceiveProgressRequest) (*tuttiv1.ReceiveProgressResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, envelope := range request.GetEnvelopes() {
		s.inbox(envelope.GetChangeId()).put(func(g *game.Game) { g.Hear(envelope.GetFrom(), envelope.GetProgress()) })
	}
	return &tuttiv1.ReceiveProgressResponse{}, nil
}

// Watch implements the RPC.
func (s *Server) Watch(request *tuttiv1.WatchRequest, stream tuttiv1.ExecutorService_WatchServer) error {
	s.mu.Lock()
	p := s.parts[request.GetChangeId()]
	s.mu.Unlock()
	sent := int(request.GetSkip())
	if p == nil {
		stored, err := s.config.Store.GetChange(stream.Context(), &tuttiv1.GetChangeRequest{ChangeId: request.GetChangeId()})
		if err != nil {
			return err
		}
		return send(stream, stored.GetJournal(), sent, stored.GetChange().GetResult())
	}
	for {
		view := p.feed.now()
		if err := send(stream, view.journal, sent, view.result); err != nil {
			return err
		}
		if view.ended() {
			return view.err
		}
		sent = max(sent, len(view.journal))
		select {
		case <-view.outdated:
		case <-stream.Context().Done():
			return status.FromContextError(stream.Context().Err()).Err()
		}
	}
}

func send(stream tuttiv1.ExecutorService_WatchServer, journal []*tuttiv1.JournalEntry, skip int, result *tuttiv1.PartResult) error {
	for entries := range slices.Chunk(journal[min(skip, len(journal)):], entriesPerResponse) {
		if err := stream.Send(&tuttiv1.WatchResponse{Entries: entries}); err != nil {
			return err
		}
	}
	if result == nil {
		return nil
	}
	return stream.Send(&tuttiv1.WatchResponse{Result: result})
}

// Close stops every change, and waits until its actions are recorded as cut off. The site's store
// must still answer.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	for _, p := range s.parts {
		p.stop()
	}
	s.mu.Unlock()
	s.playing.Wait()
}

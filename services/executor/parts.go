package executor

import (
	"context"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/status"
)

// command gives an input to a part, which it begins to play if need be, and waits for the effects.
func (s *Server) command(ctx context.Context, change string, put func(*part, chan<- error)) error {
	select {
	case err := <-s.submit(trace.SpanContextFromContext(ctx), change, put):
		return err
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
}

// submit puts under the lock with which a part leaves, so that no input goes unanswered.
func (s *Server) submit(span trace.SpanContext, change string, put func(*part, chan<- error)) <-chan error {
	done := make(chan error, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch p := s.parts[change]; {
	case s.closing.Err() != nil:
		done <- s.errClosing()
	case p != nil && !p.broken:
		put(p, done)
	default:
		p = newPart(s, change)
		s.parts[change] = p
		put(p, done)
		s.playing.Go(func() { s.see(trace.ContextWithSpanContext(context.Background(), span), p) })
	}
	return done
}

// offer gives an input to a part, and reports whether that is being played.
func (s *Server) offer(change string, in input) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.parts[change]
	if p == nil || p.broken {
		return false
	}
	p.inbox.put(in)
	return true
}

// broadcast gives an input to every part being played. A later one reads the same from the store.
func (s *Server) broadcast(apply func(*part)) (heard []<-chan error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.parts {
		if !p.broken {
			done := make(chan error, 1)
			p.inbox.put(input{apply, done})
			heard = append(heard, done)
		}
	}
	return heard
}

// see takes a part from its loading to its end.
func (s *Server) see(ctx context.Context, p *part) {
	ctx, err := p.load(ctx)
	loaded := err == nil
	if loaded {
		if err = p.play(ctx); err == nil {
			return
		}
		s.show(p, view{err: err})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.broken = true; !loaded {
		delete(s.parts, p.change)
	}
	answer(p.inbox.take(), err)
}

func (s *Server) show(p *part, v view) {
	p.feed.show(v)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !p.shown {
		p.shown = true
		close(s.begun)
		s.begun = make(chan struct{})
	}
}

// retire lets go of a finished part, unless it still has something to take in.
func (s *Server) retire(p *part) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	idle := p.inbox.empty()
	if idle {
		delete(s.parts, p.change)
	}
	return idle
}

package values

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/secret"
)

// keepFetched is how long what a secret's command has printed is used again, so that each probe doesn't run it.
const keepFetched = time.Minute

// Reader reads the secrets of a process's sites. It remembers all of them, since any action may come across any.
type Reader struct {
	// Key is never nil.
	Key *secret.Key

	fetching singleflight.Group

	mu    sync.Mutex
	known Secrets
	// fetched is by command.
	fetched map[string]fetched
}

type fetched struct {
	text string
	at   time.Time
}

// NewReader returns one that knows no secret yet.
func NewReader(key *secret.Key) *Reader { return &Reader{Key: key, fetched: map[string]fetched{}} }

// Read returns a secret. Its command, if it has one, has begun no earlier than a time.
func (r *Reader) Read(ctx context.Context, value *tuttiv1.Value, since time.Time) (text string, err error) {
	if value.GetCommand() != nil {
		text, err = r.fetch(ctx, value, since)
	} else {
		text, err = r.Key.Read(ctx, value)
	}
	if err == nil {
		r.learn(text)
	}
	return text, err
}

func (r *Reader) fetch(ctx context.Context, value *tuttiv1.Value, since time.Time) (string, error) {
	name := fmt.Sprintf("%q %q", value.GetCommand().GetDirectory(), value.GetCommand().GetArguments())
	for {
		r.mu.Lock()
		last, known := r.fetched[name]
		r.mu.Unlock()
		if known && !last.at.Before(since) {
			return last.text, nil
		}
		// Replicas share one run, which must outlast the one that has begun it.
		ended := r.fetching.DoChan(name, func() (any, error) {
			began := time.Now()
			text, err := r.Key.Read(context.WithoutCancel(ctx), value)
			if err == nil {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.fetched[name] = fetched{text, began}
			}
			return nil, err
		})
		select {
		case result := <-ended:
			if result.Err != nil {
				return "", result.Err
			}
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
}

// learn leaves out a short one, which would be found everywhere.
func (r *Reader) learn(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(text) >= leastPart {
		r.known.Add("another component", text)
	}
}

// Known returns all that it has read so far.
func (r *Reader) Known() Secrets {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.known.frozen()
}

// Sealed is the value of a secret that a key has encrypted.
func Sealed(text string) *tuttiv1.Value {
	return &tuttiv1.Value{Kind: &tuttiv1.Value_Sealed{Sealed: text}}
}

package planner

import (
	"context"
	"maps"
	"sync"
	"time"
)

// idleLimit is how long a site remembers a change that nobody speaks of. It leaves a person time
// to read a plan before confirming it.
const idleLimit = time.Hour

// changes holds the changes that a site is planning. They live in memory only: after a crash,
// planning just starts again.
type changes struct {
	config  Config
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu   sync.Mutex
	byID map[string]*change
}

func newChanges(config Config) *changes {
	ctx, cancel := context.WithCancel(context.Background())
	return &changes{config: config, ctx: ctx, cancel: cancel, byID: map[string]*change{}}
}

func (cs *changes) find(id string) *change {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.byID[id]
}

// open finds a change, or starts on it.
func (cs *changes) open(id string) *change {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	now := cs.config.Now()
	c := cs.byID[id]
	if c == nil {
		maps.DeleteFunc(cs.byID, func(_ string, idle *change) bool { return now.Sub(idle.used) > idleLimit })
		c = newChange(id, cs)
		cs.byID[id] = c
	}
	c.used = now
	return c
}

// spawn runs work unless the site is closing.
func (cs *changes) spawn(work func()) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.ctx.Err() == nil {
		cs.workers.Go(work)
	}
}

func (cs *changes) close() {
	cs.mu.Lock()
	cs.cancel()
	cs.mu.Unlock()
	cs.workers.Wait()
}

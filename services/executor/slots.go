package executor

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/internal/lock"
)

// gathering is how long the last free slots wait before they are given out, where several sites share
// them. The end of an action frees its slot sooner than another site hears that it may go on.
const gathering = 25 * time.Millisecond

// Slots limits how many actions run at once. A free one goes to the action with the longest path to
// the end of its change, whichever part has that.
type Slots struct {
	limit int
	// ignoresOrphans is for a limit that only spares this process's files, of which an orphan takes none.
	ignoresOrphans bool
	// counting is held while orphans are counted.
	counting lock.Mutex

	mu sync.Mutex
	// sites has the executors that share them. The orphans of the first so many are counted.
	sites   []*Server
	counted int
	// claims is oldest first.
	claims []*claim
	// gather is set while the last free slots are wanted, and gathered once they may be given out.
	gather   *time.Timer
	gathered bool
}

// NewSlots returns that many slots, or nil for 0.
func NewSlots(limit uint) *Slots {
	if limit == 0 {
		return nil
	}
	return &Slots{limit: int(min(limit, math.MaxInt32))}
}

// claim is one part's limiter. A slot is the part's only once its game has taken it, so nothing has to
// be handed back when the part is stopped or halted in between.
type claim struct {
	slots *Slots
	owner owner
	// lapse is set where it only stands in for a part that hasn't been resumed yet.
	lapse     *time.Timer
	simulated bool
	// wake has the part ask again. It doesn't block.
	wake func()

	// These are guarded by the lock of the slots. share is how many more it would get now.
	held, share int
	paths       []time.Duration
}

// owner names a part.
type owner struct {
	site   *Server
	change string
}

func (s *Slots) addSite(site *Server) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sites = append(s.sites, site)
}

func (s *Slots) claim(ctx context.Context, o owner, wake func()) *claim {
	if !s.ignoresOrphans {
		s.countOrphans(ctx)
	}
	_, simulated := o.site.config.Run.(Simulation)
	c := &claim{slots: s, owner: o, simulated: simulated, wake: wake}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.claims, func(kept *claim) bool { return kept.owner == o && kept.lapse != nil }); i >= 0 {
		s.claims[i].lapse.Stop()
		c.held = s.claims[i].held
		s.claims = slices.Delete(s.claims, i, i+1)
	}
	s.claims = append(s.claims, c)
	return c
}

// Limits implements game.Limiter.
func (c *claim) Limits(action game.Action) bool {
	return c.simulated && action.Transition.GetGate() == nil || action.Transition.GetAction() != nil
}

// Admit implements game.Limiter.
func (c *claim) Admit(held int, paths []time.Duration) int {
	s := c.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	c.held, c.paths = held, paths
	s.divide(c)
	admitted := c.share
	c.held, c.paths = held+admitted, paths[admitted:]
	return admitted
}

// drop frees all that the part holds, once nothing of it runs.
func (c *claim) drop() {
	s := c.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claims = slices.DeleteFunc(s.claims, func(other *claim) bool { return other == c })
	s.divide(nil)
}

// divide works out each claim's share of the free slots, and wakes those that have one, except the one that asks.
func (s *Slots) divide(asker *claim) {
	type bid struct {
		*claim
		path time.Duration
	}
	var bids []bid
	free := s.limit
	for _, c := range s.claims {
		free, c.share = free-c.held, 0
		for _, path := range c.paths[:min(len(c.paths), s.limit)] {
			bids = append(bids, bid{c, path})
		}
	}
	if s.waits(len(s.sites) > 1 && free > 0 && len(bids) >= free) || free <= 0 {
		return
	}
	slices.SortStableFunc(bids, func(a, b bid) int { return cmp.Compare(b.path, a.path) })
	for _, b := range bids[:min(len(bids), free)] {
		if b.share++; b.share == 1 && b.claim != asker {
			b.wake()
		}
	}
}

// waits reports whether it is too early to give out slots that are scarce.
func (s *Slots) waits(scarce bool) bool {
	switch {
	case !scarce && s.gather != nil:
		s.gather.Stop()
		s.gather, s.gathered = nil, false
	case scarce && s.gather == nil:
		var timer *time.Timer
		timer = time.AfterFunc(gathering, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.gather == timer {
				s.gathered = true
				s.divide(nil)
			}
		})
		s.gather = timer
	}
	return scarce && !s.gathered
}

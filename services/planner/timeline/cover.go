package timeline

import (
	"cmp"
	"math"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// The ranks of the beginning and of the end of a change.
const (
	beginning = -1
	forever   = math.MaxInt
)

// Use is one stretch of a use port, and what its providers offer.
type Use struct {
	Port    *model.Port
	Stretch Stretch
	AtLeast int
	Offers  []*tuttiv1.Offer
	// Leaving holds the offers of the providers that the port had before it was changed in place.
	Leaving []*tuttiv1.Offer
}

// Cover is an order that keeps a use served in every execution.
type Cover struct {
	Edges []Edge
	// Failed says that no such order was found, and Lacking lists the offers that are to blame.
	Failed  bool
	Lacking []*tuttiv1.Offer
	// Ambiguous says that another matching would give other edges.
	Ambiguous bool
}

// window is a time during which one provider serves a use without a break.
type window struct {
	up, down *tuttiv1.Moment
	// from and to place it in an order that all the windows of a use share.
	from, to int
}

// chain is windows of which each comes up before the one before it goes down.
type chain []*window

// Cover serves a use by AtLeast chains of windows, no two of which share one. Each chain comes up
// before the use opens and goes down after it closes, so at any time each has a window that is up.
// MATCHING_MEDIATED needs the user's and all the offers' ranks to be from one mediator.
func (t *Timeline) Cover(use Use, matching tuttiv1.Matching) Cover {
	members := make([][]*window, len(use.Offers))
	for i, offer := range use.Offers {
		members[i] = use.windows(offer)
	}
	if use.broken(members) {
		return t.mend(use, members, matching)
	}
	var cover Cover
	var chains []chain
	if matching == tuttiv1.Matching_MATCHING_MEDIATED {
		from := beginning
		if opens := use.Stretch.Opens; len(opens) > 0 {
			from = int(t.Events[opens[0]].rank)
		}
		chains = relay(slices.Concat(members...), use.AtLeast, from, t.closingRank(use.Stretch))
		cover.Lacking = use.Offers
	} else {
		chains, cover = use.guess(members, matching)
	}
	if cover.Failed = len(chains) < use.AtLeast; cover.Failed {
		return cover
	}
	cover.Lacking = nil
	for _, c := range chains {
		cover.Edges = append(cover.Edges, t.edges(use.Stretch, c)...)
	}
	return cover
}

func (t *Timeline) closingRank(s Stretch) int {
	if len(s.Closes) == 0 {
		return forever
	}
	return int(t.Events[s.Closes[len(s.Closes)-1]].rank)
}

// windows joins the intervals of an offer that the use accepts, where they touch.
func (u Use) windows(offer *tuttiv1.Offer) []*window {
	var windows []*window
	for _, interval := range offer.GetIntervals() {
		if !u.accepts(interval) {
			continue
		}
		w := &window{up: interval.GetUp(), down: interval.GetDown(), from: beginning, to: forever}
		if w.up != nil {
			w.from = int(w.up.GetRank())
		}
		if w.down != nil {
			w.to = int(w.down.GetRank())
		}
		if n := len(windows); n > 0 && windows[n-1].to == w.from {
			windows[n-1].down, windows[n-1].to = w.down, w.to
		} else {
			windows = append(windows, w)
		}
	}
	return windows
}

func (u Use) accepts(interval *tuttiv1.Interval) bool {
	for _, mine := range u.Stretch.Versions {
		for _, theirs := range interval.GetVersions() {
			if !u.Port.Accepts(mine, theirs) {
				return false
			}
		}
	}
	return true
}

// guess covers a use with no shared order to go by: with single windows where it can, and else by
// having the other members take turns.
func (u Use) guess(members [][]*window, matching tuttiv1.Matching) (chains []chain, cover Cover) {
	var turns [][]*window
	for i, windows := range members {
		fitting := slices.DeleteFunc(slices.Clone(windows), func(w *window) bool {
			return len(u.Stretch.Opens) == 0 && w.up != nil || len(u.Stretch.Closes) == 0 && w.down != nil
		})
		if len(fitting) == 0 {
			turns = append(turns, windows)
			cover.Lacking = append(cover.Lacking, u.Offers[i])
			continue
		}
		cover.Ambiguous = cover.Ambiguous || len(fitting) > 1
		if matching != tuttiv1.Matching_MATCHING_EARLIEST {
			slices.Reverse(fitting)
		}
		chains = append(chains, fitting[:1])
	}
	if len(chains) >= u.AtLeast {
		slices.SortStableFunc(chains, func(a, b chain) int { return compareCost(a[0], b[0]) })
		return chains[:u.AtLeast], cover
	}
	if len(u.Stretch.Opens)+len(u.Stretch.Closes) == 0 {
		needed := u.AtLeast - len(chains)
		if roll(turns, needed) {
			chains = append(chains, relay(slices.Concat(turns...), needed, beginning, forever)...)
		}
	}
	return chains, cover
}

// compareCost prefers the window that is there soonest, and then the one that is there longest.
func compareCost(a, b *window) int {
	when := func(m *tuttiv1.Moment, absent int64) int64 {
		if m == nil {
			return absent
		}
		return int64(m.GetAt().AsDuration())
	}
	return cmp.Or(
		cmp.Compare(when(a.up, -1), when(b.up, -1)),
		cmp.Compare(when(b.down, math.MaxInt64), when(a.down, math.MaxInt64)))
}

// relay finds n chains from one rank to another. Whenever a chain's window ends it takes the free
// one that lasts longest, so it succeeds exactly when n windows are up at every rank between.
func relay(free []*window, n, from, to int) []chain {
	slices.SortStableFunc(free, func(a, b *window) int { return cmp.Compare(b.to, a.to) })
	chains := make([]chain, n)
	reach := slices.Repeat([]int{from}, n)
	for n > 0 {
		now := slices.Min(reach)
		if now >= to {
			break
		}
		next := slices.IndexFunc(free, func(w *window) bool { return w.from <= now && now < w.to })
		if next < 0 {
			return nil
		}
		shortest := slices.Index(reach, now)
		chains[shortest], reach[shortest] = append(chains[shortest], free[next]), free[next].to
		free = slices.Delete(free, next, next+1)
	}
	return chains
}

func (t *Timeline) edges(use Stretch, c chain) []Edge {
	var edges []Edge
	event := func(m *tuttiv1.Moment) model.EventID { return model.EventOf(m.GetEvent()) }
	if up := c[0].up; up != nil {
		for _, opens := range use.Opens {
			edges = append(edges, Edge{event(up), t.Events[opens].ID})
		}
	}
	for i := 1; i < len(c); i++ {
		if c[i].up != nil {
			edges = append(edges, Edge{event(c[i].up), event(c[i-1].down)})
		}
	}
	if down := c[len(c)-1].down; down != nil {
		for _, closes := range use.Closes {
			edges = append(edges, Edge{t.Events[closes].ID, event(down)})
		}
	}
	return edges
}

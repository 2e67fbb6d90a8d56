package timeline

import (
	"cmp"
	"time"

	"github.com/tutti-mesh/tutti/services/internal/queue"
)

// turn is a member of a quorum, with the windows that it has yet to leave.
type turn struct {
	member  int
	windows []*window
	// when is the time at which it is back while it is down, and its downtime to come while it is up.
	when time.Duration
}

// roll ranks the members' windows so that at least n are up at all times, and as many others as
// possible are down at once. It is list scheduling, with the longest downtime first. It reports
// whether there is such an order.
func roll(members [][]*window, n int) bool {
	up := queue.New(func(a, b turn) int { return cmp.Or(cmp.Compare(b.when, a.when), cmp.Compare(a.member, b.member)) })
	down := queue.New(func(a, b turn) int { return cmp.Or(cmp.Compare(a.when, b.when), cmp.Compare(a.member, b.member)) })
	var leaving []*window
	spare, rank := -n, 0
	arrive := func(t turn) {
		spare++
		if len(t.windows) > 1 {
			up.Push(turn{t.member, t.windows, downtime(t.windows)})
		} else if t.windows[0].down != nil {
			leaving = append(leaving, t.windows[0])
		}
	}
	for i, windows := range members {
		switch {
		case len(windows) == 0:
		case windows[0].up == nil:
			arrive(turn{i, windows, 0})
		default:
			down.Push(turn{i, windows, windows[0].up.GetAt().AsDuration()})
		}
	}
	if spare < 0 {
		return false
	}
	for now := time.Duration(0); ; rank++ {
		switch {
		case spare > 0 && up.Len() > 0:
			t := up.Pop()
			t.windows[0].to = rank
			spare--
			down.Push(turn{t.member, t.windows[1:], now + downtime(t.windows[:2])})
		case down.Len() > 0:
			t := down.Pop()
			t.windows[0].from, now = rank, t.when
			arrive(t)
		default:
			// Those that go for good go last, since they give their turn back to nobody.
			for i, w := range leaving {
				w.to = rank + i
			}
			return up.Len() == 0 && len(leaving) <= spare
		}
	}
}

// downtime is the time between a member's windows, if it waits for nobody.
func downtime(windows []*window) (total time.Duration) {
	for i := 1; i < len(windows); i++ {
		total += windows[i].up.GetAt().AsDuration() - windows[i-1].down.GetAt().AsDuration()
	}
	return total
}

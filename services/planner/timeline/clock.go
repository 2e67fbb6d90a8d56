package timeline

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Time is a moment of the rehearsal, with the start of the activity that ends then, if any.
type Time struct {
	At      time.Duration
	Follows model.EventID
}

// later breaks ties by name, so that the critical path doesn't depend on which time came first.
func (t Time) later(other Time) Time {
	if other.At > t.At || other.At == t.At && other.Follows.Compare(t.Follows) > 0 {
		return other
	}
	return t
}

// Clock rehearses one component: it gives each event the earliest time that its waits allow.
type Clock struct {
	*Timeline
	times   []Time
	missing []int
	// awaited lists the edges that each event still waits for, and awaiting those that wait for it.
	awaited, awaiting [][]Edge
}

// NewClock takes every edge that has an end among the timeline's events.
func NewClock(t *Timeline, edges []Edge) *Clock {
	n := len(t.Events)
	c := &Clock{Timeline: t, times: make([]Time, n), missing: make([]int, n), awaited: make([][]Edge, n), awaiting: make([][]Edge, n)}
	for _, e := range t.Events {
		for _, next := range e.Next {
			c.missing[next]++
		}
	}
	for _, edge := range edges {
		if i, mine := t.index[edge.After]; mine {
			c.awaited[i] = append(c.awaited[i], edge)
			c.missing[i]++
		}
		if i, mine := t.index[edge.Before]; mine {
			c.awaiting[i] = append(c.awaiting[i], edge)
		}
	}
	return c
}

// Tick is what the rehearsal of a component has just reached.
type Tick struct {
	// Events is how many got a time, and Latest is the latest of those.
	Events int
	Latest time.Duration
	// Released lists the edges whose first events are among them, with their times.
	Released []Release
}

// Release says when an edge stops holding its second event back.
type Release struct {
	Edge
	Time
}

// Start times all the events that wait for no edge.
func (c *Clock) Start() Tick {
	if len(c.Events) == 0 || c.missing[0] > 0 {
		return Tick{}
	}
	return c.run(0)
}

// Release times all the events that were only waiting for this edge.
func (c *Clock) Release(r Release) Tick {
	i, mine := c.index[r.After]
	if !mine || !slices.Contains(c.awaited[i], r.Edge) {
		return Tick{}
	}
	c.awaited[i] = slices.DeleteFunc(c.awaited[i], func(e Edge) bool { return e == r.Edge })
	if !c.reach(i, r.Time) {
		return Tick{}
	}
	return c.run(i)
}

func (c *Clock) reach(event int, t Time) (ready bool) {
	c.times[event] = c.times[event].later(t)
	c.missing[event]--
	return c.missing[event] == 0
}

func (c *Clock) run(first int) (tick Tick) {
	for ready := []int{first}; len(ready) > 0; ready = ready[1:] {
		i := ready[0]
		event, t := c.Events[i], c.times[i]
		tick.Events++
		tick.Latest = max(tick.Latest, t.At)
		for _, edge := range c.awaiting[i] {
			tick.Released = append(tick.Released, Release{edge, t})
		}
		if event.ID.Kind == model.Start {
			t = Time{t.At + event.Lasts, event.ID}
		}
		for _, next := range event.Next {
			if c.reach(next, t) {
				ready = append(ready, next)
			}
		}
	}
	return tick
}

// Stuck returns an edge that holds back the first event that has no time, if there is one.
func (c *Clock) Stuck() (Edge, bool) {
	for _, edges := range c.awaited {
		if len(edges) > 0 {
			return edges[0], true
		}
	}
	return Edge{}, false
}

// Activities lists the transitions with their times.
func (c *Clock) Activities() []*tuttiv1.Activity {
	var activities []*tuttiv1.Activity
	for i, e := range c.Events {
		if e.ID.Kind != model.Start {
			continue
		}
		t := c.times[i]
		activity := &tuttiv1.Activity{
			Event: e.ID.Proto(), Behavior: e.Behavior, Start: durationpb.New(t.At), End: durationpb.New(t.At + e.Lasts),
		}
		if t.Follows != (model.EventID{}) {
			activity.Follows = t.Follows.Proto()
		}
		activities = append(activities, activity)
	}
	return activities
}

// Outages lists when a provide port is down, having been up.
func (c *Clock) Outages(p *model.Port) []*tuttiv1.Outage {
	times := func(events []int) (at []time.Duration) {
		for _, e := range events {
			at = append(at, c.times[e].At)
		}
		return at
	}
	stretches, _ := c.Stretches(p, true)
	var outages []*tuttiv1.Outage
	for _, gap := range Gaps(stretches) {
		down := slices.Max(times(gap[0].Closes))
		outage := &tuttiv1.Outage{Port: p.Name, Start: durationpb.New(down)}
		if len(gap[1].Opens) > 0 {
			outage.End = durationpb.New(max(down, slices.Min(times(gap[1].Opens))))
		}
		outages = append(outages, outage)
	}
	return outages
}

package oracle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// event is one event of a plan.
type event struct {
	component *component
	step      int
	kind      tuttiv1.EventKind
	name      string
}

func (e event) String() string {
	kind := strings.ToLower(strings.TrimPrefix(e.kind.String(), "EVENT_KIND_"))
	return fmt.Sprintf("%s#%d:%s:%s", e.component.name, e.step, kind, e.name)
}

// order is a plan's events, and what each waits for: by its own life cycle, or by the plan's edges.
type order struct {
	events numbering[event]
	// waits holds the waits of each event, by number.
	waits map[int][]wait
}

type wait struct {
	event int
	delay time.Duration
}

func newOrder(all components, steps [][]step, plan *tuttiv1.Plan) (*order, error) {
	o := &order{events: numbering[event]{numbers: map[event]int{}}, waits: map[int][]wait{}}
	for i, c := range all {
		for k, s := range steps[i] {
			o.addRun(c, k, s.run)
			if k > 0 {
				place := c.places[s.run.start]
				o.link(event{c, k - 1, enter, place}, event{c, k, leave, place}, 0)
			}
		}
	}
	for _, site := range plan.GetSites() {
		for _, edge := range site.GetOrder() {
			if err := o.addEdge(all, edge); err != nil {
				return nil, err
			}
		}
	}
	return o, nil
}

func (o *order) addRun(c *component, step int, r *run) {
	for i := range r.taken.members() {
		t := r.transitions[i]
		from, to := c.places[t.from], c.places[t.to]
		o.link(event{c, step, leave, from}, event{c, step, start, t.name}, 0)
		o.link(event{c, step, start, t.name}, event{c, step, end, t.name}, t.takes)
		o.link(event{c, step, end, t.name}, event{c, step, enter, to}, 0)
		if t.to != r.end {
			o.link(event{c, step, enter, to}, event{c, step, leave, to}, 0)
		}
	}
}

func (o *order) addEdge(all components, edge *tuttiv1.Edge) error {
	before, err := o.find(all, edge.GetBefore())
	if err != nil {
		return err
	}
	after, err := o.find(all, edge.GetAfter())
	if err != nil {
		return err
	}
	related := before.component == after.component || slices.ContainsFunc(before.component.involved,
		func(d *dependency) bool { return slices.Contains(d.parties, after.component) })
	if !related {
		return fmt.Errorf("the edge from %s to %s joins components that share no use port", before, after)
	}
	o.link(before, after, 0)
	return nil
}

func (o *order) find(all components, ref *tuttiv1.EventRef) (event, error) {
	c, err := all.named(ref.GetComponent())
	if err != nil {
		return event{}, err
	}
	e := event{c, int(ref.GetStep()), ref.GetKind(), ref.GetName()}
	if _, ok := o.events.numbers[e]; !ok {
		return event{}, fmt.Errorf("the order names %s, which the plan lacks", e)
	}
	return e, nil
}

func (o *order) link(before, after event, delay time.Duration) {
	first, second := o.events.of(before), o.events.of(after)
	o.waits[second] = append(o.waits[second], wait{first, delay})
}

// criticalPath fails if the order has a cycle.
func (o *order) criticalPath() (time.Duration, error) {
	earliest := make([]time.Duration, len(o.events.values))
	begun, known := make([]bool, len(earliest)), make([]bool, len(earliest))
	var schedule func(e int) error
	schedule = func(e int) error {
		if known[e] {
			return nil
		}
		if begun[e] {
			return fmt.Errorf("the order has a cycle through %s", o.events.values[e])
		}
		begun[e] = true
		for _, w := range o.waits[e] {
			if err := schedule(w.event); err != nil {
				return err
			}
			earliest[e] = max(earliest[e], earliest[w.event]+w.delay)
		}
		known[e] = true
		return nil
	}
	var longest time.Duration
	for e := range earliest {
		if err := schedule(e); err != nil {
			return 0, err
		}
		longest = max(longest, earliest[e])
	}
	return longest, nil
}

// waitsWithin returns the events of a group for which an event waits, directly or by way of outsiders.
func (o *order) waitsWithin(group components, e int) []int {
	var found []int
	seen := map[int]bool{}
	for queue := []int{e}; len(queue) > 0; queue = queue[1:] {
		for _, w := range o.waits[queue[0]] {
			switch {
			case seen[w.event]:
			case slices.Contains(group, o.events.values[w.event].component):
				found = append(found, w.event)
			default:
				queue = append(queue, w.event)
			}
			seen[w.event] = true
		}
	}
	return found
}

package oracle

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// maxScenes is soon passed by a run with many parallel branches.
const maxScenes = 50_000

// script is every way in which one component can go through its steps. It starts in scene 0.
type script []scene

type scene struct {
	state state
	// cues holds the events that can come next: none once all steps have ended.
	cues []cue
}

type cue struct {
	event, to int
}

func newScript(c *component, steps []step, o *order) (script, error) {
	type progress struct {
		state state
		begun int
	}
	points := newNumbering(progress{c.start, 0})
	var s script
	for len(s) < len(points.values) {
		if len(s) > maxScenes {
			return nil, ErrTooLarge
		}
		at := points.values[len(s)]
		var changes []change
		switch {
		case !at.state.atRest():
			changes = c.proceed(at.state)
		case at.begun < len(steps):
			changes = []change{c.begin(at.state, steps[at.begun].run, steps[at.begun].version)}
			at.begun++
		}
		here := scene{state: at.state}
		for _, next := range changes {
			number := o.events.numbers[event{c, at.begun - 1, next.kind, next.name}]
			here.cues = append(here.cues, cue{number, points.of(progress{next.to, at.begun})})
		}
		s = append(s, here)
	}
	return s, nil
}

// execution is a depth-first walk through all that the order lets a group of components do.
type execution struct {
	order   *order
	group   components
	scripts []script
	check   func([]*scene) error
	waits   map[int][]int
	seen    map[string]bool

	// Where the walk stands: at and scenes have an entry for each member of the group.
	at       []int
	scenes   []*scene
	happened []bool
	trace    []event
}

// explore checks every combination of scenes in which the group can be.
func (o *order) explore(group components, scripts []script, check func([]*scene) error) error {
	x := execution{
		order: o, group: group, scripts: scripts, check: check, waits: map[int][]int{}, seen: map[string]bool{},
		at: make([]int, len(group)), scenes: make([]*scene, len(group)), happened: make([]bool, len(o.events.values)),
	}
	return x.walk()
}

func (x *execution) walk() error {
	key := make([]byte, 0, 32)
	for _, at := range x.at {
		key = binary.AppendUvarint(key, uint64(at))
	}
	if x.seen[string(key)] {
		return nil
	}
	if x.seen[string(key)] = true; len(x.seen) > maxStates {
		return ErrTooLarge
	}
	for i, c := range x.group {
		x.scenes[i] = &x.scripts[c.index][x.at[i]]
	}
	if err := x.check(x.scenes); err != nil {
		return fmt.Errorf("%w after %v", err, x.trace)
	}
	for i, c := range x.group {
		from := x.at[i]
		for _, next := range x.scripts[c.index][from].cues {
			if x.blocked(next.event) {
				continue
			}
			x.at[i], x.happened[next.event], x.trace = next.to, true, append(x.trace, x.order.events.values[next.event])
			if err := x.walk(); err != nil {
				return err
			}
			x.at[i], x.happened[next.event], x.trace = from, false, x.trace[:len(x.trace)-1]
		}
	}
	return nil
}

func (x *execution) blocked(e int) bool {
	waits, ok := x.waits[e]
	if !ok {
		waits = x.order.waitsWithin(x.group, e)
		x.waits[e] = waits
	}
	return slices.ContainsFunc(waits, func(before int) bool { return !x.happened[before] })
}

package oracle

import (
	"errors"
	"fmt"
	"time"
)

// run is what a behavior does from one place.
type run struct {
	behavior   int
	start, end int
	// transitions holds all of the behavior's; taken says which belong to this run.
	transitions []transition
	taken       set
	// out and into hold the taken transitions by place.
	out, into []set
	work      time.Duration
}

func newRun(behavior int, transitions []transition, start, places int) (*run, error) {
	r := &run{behavior: behavior, start: start, transitions: transitions, out: make([]set, places), into: make([]set, places)}
	if err := r.follow(start, 0); err != nil {
		return nil, err
	}
	var ends set
	for place := range places {
		if r.into[place] != 0 && (place == start || r.out[place] == 0) {
			ends |= only(place)
		}
	}
	if ends.size() != 1 {
		return nil, fmt.Errorf("the run ends in %d places", ends.size())
	}
	r.end = ends.first()
	return r, nil
}

func (r *run) follow(place int, path set) error {
	if path.has(place) {
		return errors.New("the run has a cycle")
	}
	for i, t := range r.transitions {
		if t.from != place || r.taken.has(i) {
			continue
		}
		r.taken |= only(i)
		r.out[t.from] |= only(i)
		r.into[t.to] |= only(i)
		r.work += t.takes
		if t.to == r.start {
			continue
		}
		if err := r.follow(t.to, path|only(place)); err != nil {
			return err
		}
	}
	return nil
}

package oracle

import (
	"slices"
	"time"
)

// graph is all that one component could do if it were alone. It starts in node 0.
type graph []node

type node struct {
	view  view
	moves []move
	// endings holds the ways in which the component can stop here.
	endings []ending
}

type move struct {
	to   int
	work time.Duration
}

// ending is the goals that are met, and at what price.
type ending struct {
	met   set
	score Score
}

// numbering gives each value that it sees the next free number.
type numbering[T comparable] struct {
	values  []T
	numbers map[T]int
}

func newNumbering[T comparable](first T) *numbering[T] {
	return &numbering[T]{[]T{first}, map[T]int{first: 0}}
}

func (n *numbering[T]) of(value T) int {
	number, ok := n.numbers[value]
	if !ok {
		number = len(n.values)
		n.values, n.numbers[value] = append(n.values, value), number
	}
	return number
}

// eventGraph has one move for each event. A run's work is charged to its first.
func eventGraph(c *component, r request) (graph, error) {
	var behaviors, ports set
	for _, g := range r.goals {
		if g.component == c {
			behaviors, ports = behaviors|g.behaviors, ports|g.ports
		}
	}
	states := newNumbering(c.start)
	number := func(s state) int {
		// States that differ only in a past that no goal asks about are the same state.
		s.ran &= behaviors
		s.interrupted &= ports
		s.moved = s.moved && c.start.place() == c.running
		return states.of(s)
	}
	var g graph
	for len(g) < len(states.values) {
		if len(g) > maxStates {
			return nil, ErrTooLarge
		}
		s := states.values[len(g)]
		n := node{view: s.through(c.watched)}
		if s.atRest() {
			n.endings = []ending{r.ending(c, s)}
			for _, run := range c.runs[s.place()] {
				if !r.permits(c, run.behavior) {
					continue
				}
				for version := range c.versionsFor(run, s.version).members() {
					n.moves = append(n.moves, move{number(c.begin(s, run, version).to), run.work})
				}
			}
		} else {
			for _, next := range c.proceed(s) {
				n.moves = append(n.moves, move{to: number(next.to)})
			}
		}
		g = append(g, n)
	}
	return g, nil
}

func (r request) ending(c *component, s state) ending {
	e := ending{score: r.sideEffects(c, s)}
	for i, g := range r.goals {
		if g.component == c && g.metBy(s) {
			e.met |= only(i)
		}
	}
	return e
}

// through returns what can be seen of a view through some of the ports.
func (v view) through(ports set) view {
	v.active &= ports
	v.mixed &= ports
	if v.mixed == 0 {
		v.previous = 0
	}
	if v.active == 0 {
		v.version = 0
	}
	return v
}

// withEnding adds an ending to a list in which none outdoes another. More goals outdo any score,
// since only the score of meeting all goals is ever asked for.
func withEnding(endings []ending, e ending) []ending {
	outdoes := func(a, b ending) bool {
		return a.met.covers(b.met) && (a.met != b.met || a.score.Compare(b.score) <= 0)
	}
	if slices.ContainsFunc(endings, func(old ending) bool { return outdoes(old, e) }) {
		return endings
	}
	return append(slices.DeleteFunc(endings, func(old ending) bool { return outdoes(e, old) }), e)
}

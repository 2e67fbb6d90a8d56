package knot

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/tutti-mesh/tutti/services/internal/queue"
	"github.com/tutti-mesh/tutti/services/planner/local"
)

// search explores the joint markings of a knot, best first. There are finitely many, so running
// out of them proves that there is no plan of any length.
type search struct {
	actors []*actor
	index  map[string]int
	// needs lists, for each member, the connections that one of its events can break.
	needs [][]*need
	// classes lists the members that are interchangeable.
	classes [][]int
	// broken lists the needs that aren't met at the start.
	broken []*need
	// greedy heads for any plan, where the other way proves that its plan is the best.
	greedy bool

	nodes []node
	seen  map[string]int32
	todo  *queue.Queue[candidate]
}

// node is a joint marking, and the cheapest way to it that is known.
type node struct {
	// poses packs one id for each actor.
	poses         string
	work          time.Duration
	parent        int32
	actor, stride uint16
}

// candidate is a node to expand, or with finished set, to end in.
type candidate struct {
	estimate local.Score
	work     time.Duration
	node     int32
	// shortfall is the change, since the start, in how many ports the members wait for. It leads a
	// greedy search to bring up a quorum, whose members have no goal of their own to draw them.
	shortfall int32
	finished  bool
}

const poseBytes = 4

// limit is how many nodes fit in a budget.
func (s *search) limit(budget int) int {
	keys := 1 + min(1, len(s.classes))
	return budget / (nodeOverhead + keys*poseBytes*len(s.actors))
}

func (s *search) compare(a, b candidate) int {
	if s.greedy {
		return cmp.Or(
			cmp.Compare(a.estimate.Stopped, b.estimate.Stopped), cmp.Compare(a.estimate.Work, b.estimate.Work),
			cmp.Compare(a.shortfall, b.shortfall), deeper(a, b))
	}
	total := func(c candidate) local.Score { return c.estimate.Plus(local.Score{Work: c.work}) }
	if order := total(a).Compare(total(b)); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(b.work, a.work), deeper(a, b))
}

// deeper goes on from the newest node, so that independent members aren't tried in every order.
func deeper(a, b candidate) int {
	if a.finished != b.finished {
		if a.finished {
			return -1
		}
		return 1
	}
	return cmp.Compare(b.node, a.node)
}

// run returns the node in which a plan ends, or ErrImpossible, or ErrTooLarge past limit nodes.
func (s *search) run(ctx context.Context, starts []*pose, limit int) (int32, error) {
	var key []byte
	var estimate local.Score
	for _, p := range starts {
		key, estimate = binary.LittleEndian.AppendUint32(key, p.id), estimate.Plus(p.estimate)
	}
	s.nodes, s.seen, s.todo = nil, map[string]int32{}, queue.New(s.compare)
	s.visit(key, node{parent: -1}, candidate{estimate: estimate})
	poses, views := make([]*pose, len(starts)), make([]*view, len(starts))
	for s.todo.Len() > 0 && ctx.Err() == nil {
		c := s.todo.Pop()
		if c.finished {
			return c.node, nil
		}
		if len(s.nodes) > limit {
			return 0, ErrTooLarge
		}
		if s.seen[s.canonical(s.nodes[c.node].poses)] != c.node {
			continue
		}
		key = append(key[:0], s.nodes[c.node].poses...)
		for i, a := range s.actors {
			poses[i] = a.poses[binary.LittleEndian.Uint32(key[i*poseBytes:])]
			views[i] = &poses[i].view
		}
		s.finish(c, poses, views)
		// The last pushed is the first tried, and the first member should go first.
		for i := range slices.Backward(s.actors) {
			// Of interchangeable members in the same pose, one can stand for all.
			if len(s.classes) == 0 || !slices.Contains(poses[:i], poses[i]) {
				s.expand(ctx, c, key, i, poses, views)
			}
		}
	}
	return 0, cmp.Or(ctx.Err(), ErrImpossible)
}

func (s *search) finish(c candidate, poses []*pose, views []*view) {
	var effects local.Score
	for i, p := range poses {
		if !s.actors[i].done(p.marking()) {
			return
		}
		effects = effects.Plus(s.actors[i].tariff.Effects(p.state, p.moved))
	}
	if s.mended(views) {
		s.todo.Push(candidate{estimate: effects, work: c.work, node: c.node, shortfall: c.shortfall, finished: true})
	}
}

// mended reports whether all that was broken at the start is whole.
func (s *search) mended(views []*view) bool {
	return !slices.ContainsFunc(s.broken, func(n *need) bool { return !n.whole(views) })
}

// safe reports whether all the needs that a member is part of are met.
func (s *search) safe(actor int, views []*view) bool {
	return !slices.ContainsFunc(s.needs[actor], func(n *need) bool { return !n.met(views) })
}

// expand tries each stride of one actor. It leaves key, poses and views as it found them.
func (s *search) expand(ctx context.Context, c candidate, key []byte, actor int, poses []*pose, views []*view) {
	a, from, slot := s.actors[actor], poses[actor], key[actor*poseBytes:]
	strides, others := a.stridesFrom(ctx, from), c.shortfall-s.shortfall(actor, poses)
	for i := range slices.Backward(strides) {
		st := &strides[i]
		views[actor] = &st.view
		if !s.safe(actor, views) {
			continue
		}
		binary.LittleEndian.PutUint32(slot, st.next.id)
		way := node{work: c.work + st.work, parent: c.node, actor: uint16(actor), stride: uint16(i)}
		poses[actor] = st.next
		s.visit(key, way, candidate{estimate: c.estimate.Minus(from.estimate).Plus(st.next.estimate), shortfall: others + s.shortfall(actor, poses)})
	}
	poses[actor], views[actor] = from, &from.view
	binary.LittleEndian.PutUint32(slot, from.id)
}

// shortfall adds up that of the connections that an actor is part of.
func (s *search) shortfall(actor int, poses []*pose) (total int32) {
	if s.greedy {
		for _, n := range s.needs[actor] {
			total += int32(n.shortfall(poses))
		}
	}
	return total
}

func (s *search) visit(key []byte, way node, c candidate) {
	way.poses = string(key)
	canonical := s.canonical(way.poses)
	if known, ok := s.seen[canonical]; ok && (s.greedy || s.nodes[known].work <= way.work) {
		return
	}
	index := int32(len(s.nodes))
	s.nodes, s.seen[canonical] = append(s.nodes, way), index
	c.work, c.node = way.work, index
	s.todo.Push(c)
}

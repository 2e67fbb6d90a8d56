package knot

import (
	"context"
	"slices"

	"github.com/tutti-mesh/tutti/services/planner/local"
)

// solution is a word for each member, and an order of all their events that works.
type solution struct {
	words []local.Word
	order []firing
}

// firing is one event of one step of a member's word.
type firing struct {
	actor, step, event int
}

// solution reads the way to a node back.
func (s *search) solution(starts []*pose, end int32) solution {
	var way []node
	for n := s.nodes[end]; n.parent >= 0; n = s.nodes[n.parent] {
		way = append(way, n)
	}
	found, poses := solution{words: make([]local.Word, len(starts))}, slices.Clone(starts)
	for _, n := range slices.Backward(way) {
		st := &poses[n.actor].strides[n.stride]
		if st.events[0] == 0 {
			found.words[n.actor] = append(found.words[n.actor], st.move)
		}
		for _, e := range st.events {
			found.order = append(found.order, firing{int(n.actor), len(found.words[n.actor]) - 1, e})
		}
		poses[n.actor] = st.next
	}
	return found
}

// choices gives each member its word, and the ranks of its events.
func (s *search) choices(found solution) []Choice {
	choices := make([]Choice, len(found.words))
	for rank, f := range found.order {
		choice, word := &choices[f.actor], found.words[f.actor]
		events := len(s.actors[f.actor].graph.Moves[word[f.step]].Run.Events)
		if f.event == 0 {
			choice.Word, choice.Ranks = word, append(choice.Ranks, make([]uint32, events)...)
		}
		choice.Ranks[len(choice.Ranks)-events+f.event] = uint32(rank)
	}
	return choices
}

// trim leaves out the behaviors without which the same order still works. A greedy search takes detours.
func (s *search) trim(ctx context.Context, starts []*pose, found solution) solution {
	for actor := 0; actor < len(starts) && ctx.Err() == nil; actor++ {
		if shorter, ok := s.trimOne(ctx, starts, found, actor); ok {
			found, actor = shorter, -1
		}
	}
	return found
}

func (s *search) trimOne(ctx context.Context, starts []*pose, found solution, actor int) (solution, bool) {
	a, start, word := s.actors[actor], starts[actor].state, found.words[actor]
	for from := range word {
		for to := len(word); to > from; to-- {
			shorter, possible := a.graph.Without(start, word, from, to)
			if !possible || a.tariff.Score(shorter).Compare(a.tariff.Score(word)) > 0 {
				continue
			}
			trimmed := solution{words: slices.Clone(found.words)}
			trimmed.words[actor] = shorter
			for _, f := range found.order {
				if f.actor != actor || f.step < from {
					trimmed.order = append(trimmed.order, f)
				} else if f.step >= to {
					trimmed.order = append(trimmed.order, firing{actor, f.step - (to - from), f.event})
				}
			}
			if s.works(ctx, starts, trimmed) {
				return trimmed, true
			}
		}
	}
	return found, false
}

// works replays a solution.
func (s *search) works(ctx context.Context, starts []*pose, candidate solution) bool {
	markings, views := make([]marking, len(starts)), make([]*view, len(starts))
	for i, p := range starts {
		markings[i], views[i] = p.marking(), &markings[i].view
	}
	for _, f := range candidate.order {
		a, m, possible := s.actors[f.actor], markings[f.actor], true
		if f.event == 0 {
			m, possible = a.begin(ctx, m, candidate.words[f.actor][f.step])
		}
		if !possible {
			return false
		}
		before := m.view
		if markings[f.actor] = a.fire(m, f.event); a.interrupts(before, markings[f.actor].view) || !s.safe(f.actor, views) {
			return false
		}
	}
	for i, m := range markings {
		if !s.actors[i].done(m) {
			return false
		}
	}
	return s.mended(views)
}

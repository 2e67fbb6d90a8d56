package assign

import (
	"encoding/binary"
	"math"
	"slices"
)

// Ranked is an assignment with its value.
type Ranked struct {
	Assignment Assignment
	Value      Value
}

// Ranked leaves out the details.
func (o Outcome) Ranked() Ranked { return Ranked{o.Assignment, o.Value} }

// ranking keeps the best assignments so far, each with other hosts.
type ranking struct {
	problem *Problem
	keep    int
	// kept is in the order of finding until it is full, and from then on the best first.
	kept []*Ranked
	// byHosts has the same.
	byHosts map[string]*Ranked
}

func newRanking(p *Problem, keep int) *ranking {
	return &ranking{problem: p, keep: keep, byHosts: map[string]*Ranked{}}
}

// cutoff is what an assignment must beat to be kept. One that doesn't fit is kept only while it is the best.
func (r *ranking) cutoff() Value {
	switch {
	case len(r.kept) == 0:
		return worst
	case len(r.kept) == r.keep || !r.kept[0].Value.Fits():
		return r.kept[len(r.kept)-1].Value
	}
	return Value{failures: math.Inf(1)}
}

func (r *ranking) hosts(a Assignment) string {
	var key []byte
	for s, option := range a {
		key = binary.AppendUvarint(key, uint64(r.problem.Services[s].Options[option].Host))
	}
	return string(key)
}

func (r *ranking) add(found Ranked) {
	if len(r.kept) > 0 && !r.kept[0].Value.Fits() {
		r.kept, r.byHosts = nil, map[string]*Ranked{}
	}
	key := r.hosts(found.Assignment)
	if same := r.byHosts[key]; same == nil {
		r.kept, r.byHosts[key] = append(r.kept, &found), &found
	} else if found.Value.less(same.Value) {
		*same = found
	}
	if len(r.kept) >= r.keep {
		r.sort()
	}
	if len(r.kept) > r.keep {
		delete(r.byHosts, r.hosts(r.kept[r.keep].Assignment))
		r.kept = r.kept[:r.keep]
	}
}

func (r *ranking) sort() {
	slices.SortStableFunc(r.kept, func(a, b *Ranked) int { return a.Value.Compare(b.Value) })
}

func (r *ranking) sorted() []Ranked {
	r.sort()
	sorted := make([]Ranked, len(r.kept))
	for i, kept := range r.kept {
		sorted[i] = *kept
	}
	return sorted
}

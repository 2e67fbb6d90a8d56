// Package blame finds the minimal conflicts and the repairs of a refused request, by asking the
// planner about the same request with fewer goals.
package blame

import (
	"cmp"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Probe returns the proof that a variation of the request has no plan, or nil where it has one.
type Probe func(*tuttiv1.Variation) (*tuttiv1.Proof, error)

// core is a set of goals that a refusal rests on. It is impossible, but need not be minimal.
type core struct {
	// ids is sorted.
	ids     []string
	proof   model.Proof
	refusal *tuttiv1.Refusal
	// size counts the facts of the refusal, and protections lists those that it rests on.
	size        int
	protections []model.Permission
}

// inquiry is all that the planner has said about one request.
type inquiry struct {
	probe Probe
	// err is the first error of a probe. After it every question gets the answer "possible".
	err error

	cores []*core
	byIDs map[string]*core
	goals map[string]*tuttiv1.Goal
	// versions holds, for each version goal, all the versions of its type.
	versions map[string][]string
}

// Explain takes the proof that the whole request is impossible.
func Explain(proof *tuttiv1.Proof, probe Probe) (*tuttiv1.Explanation, error) {
	q := &inquiry{probe: probe, byIDs: map[string]*core{}, goals: map[string]*tuttiv1.Goal{}, versions: map[string][]string{}}
	q.learn(q.read(proof))
	explanation := &tuttiv1.Explanation{Conflicts: q.conflicts(), Repairs: q.repairs()}
	if q.err != nil {
		return nil, q.err
	}
	return explanation, nil
}

// ask returns the cores that make a variation impossible, or none where it is possible.
func (q *inquiry) ask(variation *tuttiv1.Variation) []*core {
	if q.err != nil {
		return nil
	}
	var proof *tuttiv1.Proof
	proof, q.err = q.probe(variation)
	return q.read(proof)
}

// refuses asks about a subset of the request's own goals, and remembers why it is impossible.
func (q *inquiry) refuses(variation *tuttiv1.Variation) bool {
	cores := q.ask(variation)
	q.learn(cores)
	return len(cores) > 0
}

// read returns a proof's cores, the simplest first.
func (q *inquiry) read(wire *tuttiv1.Proof) []*core {
	proof := model.NewProof(wire)
	var cores []*core
	for _, refusal := range wire.GetRefusals() {
		premises, facts := proof.Grounds(refusal)
		c := &core{proof: proof, refusal: refusal, size: len(facts)}
		for _, p := range premises {
			if g := p.GetGoal(); g != nil {
				c.ids = append(c.ids, g.GetId())
				if q.goals[g.GetId()] == nil {
					q.goals[g.GetId()], q.versions[g.GetId()] = g, p.GetVersions()
				}
			}
			if rule := p.GetProtectedBehavior(); rule != nil {
				c.protections = append(c.protections, model.Permission{Component: p.GetComponent(), Behavior: rule.GetName()})
			}
		}
		slices.Sort(c.ids)
		c.ids = slices.Compact(c.ids)
		cores = append(cores, c)
	}
	slices.SortStableFunc(cores, func(a, b *core) int {
		return cmp.Or(cmp.Compare(len(a.ids), len(b.ids)), slices.Compare(a.ids, b.ids), cmp.Compare(a.size, b.size))
	})
	return cores
}

func (q *inquiry) learn(cores []*core) {
	for _, c := range cores {
		if q.byIDs[key(c.ids)] == nil {
			q.byIDs[key(c.ids)], q.cores = c, append(q.cores, c)
		}
	}
}

func key(ids []string) string { return strings.Join(ids, "\n") }

func only(ids []string) *tuttiv1.Variation {
	return &tuttiv1.Variation{Only: &tuttiv1.Variation_Ids{Ids: ids}}
}

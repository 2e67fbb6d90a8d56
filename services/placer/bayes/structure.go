package bayes

import (
	"context"
	"math/rand/v2"
	"slices"
)

const (
	maxParents = 4
	// shakes is how often the search starts again near the best graph so far.
	shakes = 40
	// leastGain keeps rounding from passing for progress between equivalent graphs.
	leastGain = 1e-4
)

// graph has each node's parents.
type graph []set

// ancestors includes the nodes themselves.
func (g graph) ancestors(nodes set) set {
	for found := set(0); found != nodes; {
		fresh := nodes &^ found
		found = nodes
		for _, node := range fresh.members() {
			nodes |= g[node]
		}
	}
	return nodes
}

// blanket is the parents and children of some nodes, and their children's other parents.
func (g graph) blanket(nodes set) set {
	var blanket set
	for node, parents := range g {
		if nodes.has(node) || parents&nodes != 0 {
			blanket |= parents | only(node)
		}
	}
	return blanket &^ nodes
}

// climber searches for the graph with the best score.
type climber struct {
	*scorer
	// inputs are chosen, not caused, so they have no parents.
	inputs set
}

// search climbs from the empty graph. A summit often has a few edges the wrong way round and others
// to make up for that, so it then turns some round, and climbs again.
func (c climber) search(ctx context.Context, nodes int) (graph, error) {
	best := make(graph, nodes)
	random := rand.New(rand.NewPCG(1, 2))
	for range 1 + shakes {
		g := c.shake(best, random.IntN(nodes))
		for c.step(g) {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
		}
		if c.total(g) > c.total(best)+leastGain {
			best = g
		}
	}
	return best, nil
}

func (c climber) total(g graph) (score float64) {
	for node, parents := range g {
		score += c.family(node, parents)
	}
	return score
}

// shake takes away a node's edges, and puts them back the other way round where that is allowed.
func (c climber) shake(from graph, node int) graph {
	g := slices.Clone(from)
	g[node] = 0
	for other := range g {
		g[other] &^= only(node)
	}
	for other := range g {
		if from[other].has(node) && c.mayAdd(g, other, node) {
			g[node] |= only(other)
		} else if from[node].has(other) && c.mayAdd(g, node, other) {
			g[other] |= only(node)
		}
	}
	return g
}

func (c climber) mayAdd(g graph, parent, child int) bool {
	return !c.inputs.has(child) && g[child].size() < maxParents && !g.ancestors(only(parent)).has(child) &&
		c.cells((g[child]|only(parent)|only(child)).members()) <= maxCells
}

// step adds, removes or reverses the edge that gains most, and reports whether any gains.
func (c climber) step(g graph) bool {
	most, best := leastGain, graph(nil)
	consider := func(gain float64, parent, child int, reversed bool) {
		if gain > most {
			most, best = gain, slices.Clone(g)
			if best[child] ^= only(parent); reversed {
				best[parent] |= only(child)
			}
		}
	}
	toggle := func(parent, child int) float64 {
		return c.family(child, g[child]^only(parent)) - c.family(child, g[child])
	}
	for child := range g {
		for parent := range g {
			if !g[child].has(parent) {
				if c.mayAdd(g, parent, child) {
					consider(toggle(parent, child), parent, child, false)
				}
				continue
			}
			removal, without := toggle(parent, child), slices.Clone(g)
			consider(removal, parent, child, false)
			if without[child] &^= only(parent); c.mayAdd(without, child, parent) {
				consider(removal+toggle(child, parent), parent, child, true)
			}
		}
	}
	copy(g, best)
	return best != nil
}

// grow adds to a node's parents the candidate that gains most, for as long as one does.
func (s *scorer) grow(node int, parents, candidates set) set {
	for {
		best := parents
		for _, candidate := range (candidates &^ parents).members() {
			if more := parents | only(candidate); s.family(node, more) > s.family(node, best)+leastGain {
				best = more
			}
		}
		if best == parents {
			return parents
		}
		parents = best
	}
}

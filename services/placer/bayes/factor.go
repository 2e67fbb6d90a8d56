package bayes

import "slices"

// factor has a number for each combination of some nodes' states, the last node's changing fastest.
type factor struct {
	nodes, states []int
	cells         []float64
}

func volume(states []int) int {
	cells := 1
	for _, count := range states {
		cells *= count
	}
	return cells
}

// stride is how far apart the cells of a node's successive states are, or 0 if the factor lacks it.
func (f factor) stride(node int) int {
	if i := slices.Index(f.nodes, node); i >= 0 {
		return volume(f.states[i+1:])
	}
	return 0
}

// spread lays the cells out by other nodes. Those of its own that are not among them are at state 0.
func (f factor) spread(nodes, states []int) []float64 {
	strides, at := make([]int, len(nodes)), make([]int, len(nodes))
	for i, node := range nodes {
		strides[i] = f.stride(node)
	}
	cells, from := make([]float64, volume(states)), 0
	for to := range cells {
		cells[to] = f.cells[from]
		for i := len(at) - 1; i >= 0; i-- {
			at[i]++
			if from += strides[i]; at[i] < states[i] {
				break
			}
			at[i], from = 0, from-strides[i]*states[i]
		}
	}
	return cells
}

// given keeps the cells that agree with the evidence, and drops its nodes.
func (f factor) given(evidence map[int]int) factor {
	var rest factor
	start := 0
	for i, node := range f.nodes {
		if state, known := evidence[node]; known {
			start += state * f.stride(node)
		} else {
			rest.nodes, rest.states = append(rest.nodes, node), append(rest.states, f.states[i])
		}
	}
	f.cells = f.cells[start:]
	rest.cells = f.spread(rest.nodes, rest.states)
	return rest
}

// product multiplies factors into one over the given nodes, which must include all of theirs.
func product(factors []factor, nodes, states []int) factor {
	result := factor{nodes, states, factors[0].spread(nodes, states)}
	for _, f := range factors[1:] {
		for i, cell := range f.spread(nodes, states) {
			result.cells[i] *= cell
		}
	}
	return result
}

// sumOutLast adds up the cells over the last node's states.
func (f factor) sumOutLast() factor {
	last := len(f.nodes) - 1
	sums := make([]float64, len(f.cells)/f.states[last])
	for i, cell := range f.cells {
		sums[i/f.states[last]] += cell
	}
	return factor{f.nodes[:last], f.states[:last], sums}
}

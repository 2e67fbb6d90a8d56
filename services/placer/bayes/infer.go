package bayes

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// maxFactor bounds the cells of a factor during inference.
const maxFactor = 1 << 22

// ErrTooDense says that exact inference would take too much memory.
var ErrTooDense = errors.New("the variables depend on each other too densely for exact inference; ignore some columns")

// Evidence has the values of some inputs, by variable. Each must occur in the table.
type Evidence map[int]float64

// Distribution has the chances of some values, which ascend.
type Distribution struct {
	Values, Chances []float64
}

// Mean is the expected value.
func (d Distribution) Mean() (mean float64) {
	for i, value := range d.Values {
		mean += value * d.Chances[i]
	}
	return mean
}

// Quantiles returns n values that are equally likely, in ascending order.
func (d Distribution) Quantiles(n int) []float64 {
	quantiles := make([]float64, n)
	i, covered := 0, d.Chances[0]
	for q := range quantiles {
		for (float64(q)+0.5)/float64(n) > covered && i+1 < len(d.Values) {
			i++
			covered += d.Chances[i]
		}
		quantiles[q] = d.Values[i]
	}
	return quantiles
}

// Marginal is the distribution of a measured variable.
func (n *Network) Marginal(v int, evidence Evidence) (Distribution, error) {
	var d Distribution
	f, err := n.eliminate([]int{v, v + len(n.values)}, evidence)
	for i, chance := range f.cells {
		if chance > 0 {
			d.Values, d.Chances = append(d.Values, n.values[v][i]), append(d.Chances, chance)
		}
	}
	return d, err
}

// Bins returns n equally likely combinations of some measured variables' bins, as a list for each
// variable. It tells how they move together.
func (n *Network) Bins(variables []int, evidence Evidence, count int) ([][]int, error) {
	f, err := n.eliminate(variables, evidence)
	if err != nil {
		return nil, err
	}
	cells := Distribution{make([]float64, len(f.cells)), f.cells}
	for i := range cells.Values {
		cells.Values[i] = float64(i)
	}
	bins := make([][]int, len(variables))
	for _, cell := range cells.Quantiles(count) {
		for i, v := range variables {
			bins[i] = append(bins[i], int(cell)/f.stride(v)%f.states[i])
		}
	}
	return bins, nil
}

// eliminate is variable elimination. The evidence is on nodes with no parents, so their own tables
// cancel out, and what is left sums to 1. Nodes that are no ancestors of the targets sum to 1 too.
func (n *Network) eliminate(targets []int, evidence Evidence) (factor, error) {
	states, hidden := map[int]int{}, n.parents.ancestors(setOf(targets))
	for v, value := range evidence {
		if states[v] = slices.Index(n.values[v], value); states[v] < 0 {
			return factor{}, fmt.Errorf("variable %d never has the value %v", v, value)
		}
		hidden &^= only(v)
	}
	var factors []factor
	for _, node := range hidden.members() {
		factors = append(factors, n.tables[node].given(states))
	}
	for hidden &^= setOf(targets); hidden != 0; {
		scope := n.cheapest(factors, hidden)
		node := scope[len(scope)-1]
		var with, without []factor
		for _, f := range factors {
			if slices.Contains(f.nodes, node) {
				with = append(with, f)
			} else {
				without = append(without, f)
			}
		}
		if n.size(scope) > maxFactor {
			return factor{}, ErrTooDense
		}
		without = append(without, product(with, scope, n.states(scope)).sumOutLast())
		factors, hidden = without, hidden&^only(node)
	}
	if n.size(targets) > maxFactor {
		return factor{}, ErrTooDense
	}
	return product(factors, targets, n.states(targets)), nil
}

// cheapest picks the hidden node whose factors make the smallest product, and returns that product's
// nodes, with the picked one last.
func (n *Network) cheapest(factors []factor, hidden set) (scope []int) {
	least := math.Inf(1)
	for _, node := range hidden.members() {
		var others set
		for _, f := range factors {
			if nodes := setOf(f.nodes); nodes.has(node) {
				others |= nodes &^ only(node)
			}
		}
		if nodes := append(others.members(), node); n.size(nodes) < least {
			least, scope = n.size(nodes), nodes
		}
	}
	return scope
}

func (n *Network) states(nodes []int) []int {
	states := make([]int, len(nodes))
	for i, node := range nodes {
		own := n.tables[node].states
		states[i] = own[len(own)-1]
	}
	return states
}

// size is a float, as it may be too large for an int.
func (n *Network) size(nodes []int) float64 {
	size := 1.0
	for _, states := range n.states(nodes) {
		size *= float64(states)
	}
	return size
}

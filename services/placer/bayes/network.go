// Package bayes learns a Bayesian network from a table, and answers queries on it exactly.
package bayes

import (
	"context"
	"fmt"
	"slices"

	"github.com/tutti-mesh/tutti/services/placer/table"
)

// MaxLevels is the most distinct values that an input may have.
const MaxLevels = table.MaxLabels

// Network has a variable for each column of its table, known by the column's index.
//
// Inside, a measured variable v is two nodes: v for its bin, and v+len(values) for its step.
type Network struct {
	parents graph
	tables  []factor
	// values has what each state of an input stands for, or each bin and step of a measured variable.
	values [][]float64
}

// Learn discretises a table that has rows, searches a structure, and fits its tables. The inputs are
// the columns that were chosen, such as the device and the settings: only they can be evidence.
func Learn(ctx context.Context, t *table.Table, inputs []int) (*Network, error) {
	columns := len(t.Columns)
	n := &Network{values: make([][]float64, columns), tables: make([]factor, 2*columns)}
	c := climber{&scorer{make([]series, 2*columns), map[set]float64{}}, setOf(inputs)}
	for v, column := range t.Columns {
		ok := true
		if c.inputs.has(v) {
			c.nodes[v], n.values[v], ok = enumerate(column.Values)
		} else {
			c.nodes[v], c.nodes[v+columns], n.values[v] = discretise(column.Values)
		}
		if !ok {
			return nil, fmt.Errorf("the setting %s has more than the limit of %d values in the metrics", column.Name, MaxLevels)
		}
	}
	bins, err := c.search(ctx, columns)
	if err != nil {
		return nil, err
	}
	n.parents = slices.Concat(bins, make(graph, columns))
	for v := range columns {
		n.tables[v] = c.fit(v, n.parents[v], 0)
		if step := v + columns; !c.inputs.has(v) {
			n.parents[step] = c.grow(step, only(v), c.inputs|n.parents[v])
			n.tables[step] = c.fit(step, n.parents[step], only(v))
		}
	}
	return n, nil
}

func setOf(nodes []int) (s set) {
	for _, node := range nodes {
		s |= only(node)
	}
	return s
}

// fit makes a node's table from the rows' frequencies. Where its parents' states never occur together,
// it goes by the fallback parents alone.
func (s *scorer) fit(node int, parents, fallback set) factor {
	f := s.frequencies(node, parents)
	broad := s.frequencies(node, fallback).spread(f.nodes, f.states)
	states := s.nodes[node].states
	for start := 0; start < len(f.cells); start += states {
		if row := f.cells[start : start+states]; slices.Max(row) == 0 {
			copy(row, broad[start:])
		}
	}
	return f
}

func (s *scorer) frequencies(node int, parents set) factor {
	f := factor{nodes: append(parents.members(), node)}
	for _, member := range f.nodes {
		f.states = append(f.states, s.nodes[member].states)
	}
	for row := range slices.Chunk(s.count(f.nodes), s.nodes[node].states) {
		total := 0.0
		for _, count := range row {
			total += float64(count)
		}
		for _, count := range row {
			f.cells = append(f.cells, float64(count)/max(total, 1))
		}
	}
	return f
}

// variables is the graph in which each variable's two nodes are one.
func (n *Network) variables() graph {
	g := make(graph, len(n.values))
	for v := range g {
		g[v] = (n.parents[v] | n.parents[v+len(g)]) &^ only(v)
	}
	return g
}

// Parents lists a variable's.
func (n *Network) Parents(v int) []int { return n.variables()[v].members() }

// Blanket is the Markov blanket of some variables: given it, no other says more about them.
func (n *Network) Blanket(variables []int) []int {
	return n.variables().blanket(setOf(variables)).members()
}

// Ancestors lists some variables and all that have an effect on them.
func (n *Network) Ancestors(variables []int) []int {
	return n.variables().ancestors(setOf(variables)).members()
}

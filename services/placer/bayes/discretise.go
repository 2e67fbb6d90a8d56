package bayes

import (
	"math/rand/v2"
	"slices"
	"sort"
)

// A measured variable is cut twice. Its few bins keep the search for a structure well fed with rows,
// and the steps within each bin keep a bound such as "under 40" sharp.
const (
	maxBins  = 8
	maxSteps = 32
	// cutRows is how many rows are enough to find quantiles.
	cutRows = 100_000
)

// state is a bin, a step, or a value of an input.
type state = uint16

// series is a discrete variable's state in each row.
type series struct {
	states int
	rows   []state
}

// sortedSample is all values, or a random choice of many. A stride could beat against a period in the rows.
func sortedSample(values []float64) []float64 {
	if len(values) <= cutRows {
		return slices.Sorted(slices.Values(values))
	}
	random, sample := rand.New(rand.NewPCG(1, 1)), make([]float64, cutRows)
	for i := range sample {
		sample[i] = values[random.IntN(len(values))]
	}
	slices.Sort(sample)
	return sample
}

// split cuts sorted values into parts of about one size, and never between equal values. Where there
// are enough parts, each value has its own.
func split(sorted []float64, most int) [][]float64 {
	few := len(slices.Compact(slices.Clone(sorted))) <= most
	var parts [][]float64
	for len(sorted) > 0 {
		last := sorted[0]
		if !few {
			last = sorted[max(len(sorted)/(most-len(parts))-1, 0)]
		}
		end := sort.Search(len(sorted), func(i int) bool { return sorted[i] > last })
		parts, sorted = append(parts, sorted[:end]), sorted[end:]
	}
	return parts
}

// discretise returns each row's bin and step, and the mean of the values at each bin*steps.states+step.
func discretise(values []float64) (bins, steps series, means []float64) {
	type cell struct{ bin, step state }
	var (
		cells []cell
		tops  []float64
	)
	for bin, inBin := range split(sortedSample(values), maxBins) {
		for step, inStep := range split(inBin, maxSteps) {
			cells, tops = append(cells, cell{state(bin), state(step)}), append(tops, inStep[len(inStep)-1])
			bins.states, steps.states = bin+1, max(steps.states, step+1)
		}
	}
	bins.rows, steps.rows = make([]state, len(values)), make([]state, len(values))
	means = make([]float64, bins.states*steps.states)
	counts := make([]float64, len(means))
	for row, value := range values {
		c := cells[sort.SearchFloat64s(tops[:len(tops)-1], value)]
		bins.rows[row], steps.rows[row] = c.bin, c.step
		// A running mean of equal values is exactly that value.
		i := int(c.bin)*steps.states + int(c.step)
		counts[i]++
		means[i] += (value - means[i]) / counts[i]
	}
	return bins, steps, means
}

// enumerate gives each distinct value a state, unless there are too many.
func enumerate(values []float64) (s series, levels []float64, ok bool) {
	for _, value := range values {
		if i, found := slices.BinarySearch(levels, value); !found {
			if levels = slices.Insert(levels, i, value); len(levels) > MaxLevels {
				return s, nil, false
			}
		}
	}
	s = series{len(levels), make([]state, len(values))}
	for row, value := range values {
		s.rows[row] = state(sort.SearchFloat64s(levels, value))
	}
	return s, levels, true
}

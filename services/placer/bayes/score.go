package bayes

import (
	"math"
	"math/bits"
)

// maxCells bounds the table of one node.
const maxCells = 1 << 18

// set holds nodes by number.
type set uint64

func only(node int) set { return 1 << node }

func (s set) has(node int) bool { return s&only(node) != 0 }

func (s set) size() int { return bits.OnesCount64(uint64(s)) }

func (s set) members() []int {
	members := make([]int, 0, s.size())
	for ; s != 0; s &= s - 1 {
		members = append(members, bits.TrailingZeros64(uint64(s)))
	}
	return members
}

// scorer rates families of nodes by BDeu: the log of the rows' likelihood, averaged over all tables,
// under a uniform prior that weighs as much as one row.
type scorer struct {
	nodes []series
	known map[set]float64
}

func (s *scorer) cells(nodes []int) int {
	cells := 1
	for _, node := range nodes {
		cells = min(cells*s.nodes[node].states, maxCells+1)
	}
	return cells
}

// count tallies the rows by the nodes' states, the last node's changing fastest.
func (s *scorer) count(nodes []int) []uint32 {
	counts := make([]uint32, s.cells(nodes))
	// A block of indexes stays in the cache while each column passes over it.
	var block [2048]uint32
	for start, rows := 0, len(s.nodes[0].rows); start < rows; start += len(block) {
		indexes := block[:min(len(block), rows-start)]
		clear(indexes)
		for _, node := range nodes {
			states, column := uint32(s.nodes[node].states), s.nodes[node].rows[start:][:len(indexes)]
			for i, value := range column {
				indexes[i] = indexes[i]*states + uint32(value)
			}
		}
		for _, index := range indexes {
			counts[index]++
		}
	}
	return counts
}

// family is the score of a node with some parents. It is a difference of two terms that each depend
// on a set alone, so many families share a count.
func (s *scorer) family(node int, parents set) float64 {
	if s.cells((parents | only(node)).members()) > maxCells {
		return math.Inf(-1)
	}
	return s.joint(parents|only(node)) - s.joint(parents)
}

func (s *scorer) joint(nodes set) float64 {
	score, ok := s.known[nodes]
	if !ok {
		counts := s.count(nodes.members())
		prior := 1 / float64(len(counts))
		empty, _ := math.Lgamma(prior)
		for _, count := range counts {
			if count > 0 {
				filled, _ := math.Lgamma(prior + float64(count))
				score += filled - empty
			}
		}
		s.known[nodes] = score
	}
	return score
}

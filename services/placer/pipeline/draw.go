package pipeline

import (
	"cmp"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tutti-mesh/tutti/services/placer/assign"
)

// rangeSigmas makes the range of an extrapolated figure hold about 95% of what may be.
const rangeSigmas = 2

// outlook is what is assumed of the factors by which extrapolations are off.
type outlook float64

const (
	// expected has the factors vary from draw to draw.
	expected outlook = 0
	smallest outlook = -rangeSigmas
	largest  outlook = rangeSigmas
)

func (r *reading) meanAt(o outlook) float64 { return r.mean * math.Exp(float64(o)*r.sigma) }

func (r *reading) drawsAt(o outlook) assign.Draws {
	if o == expected || r.sigma == 0 {
		return r.expected
	}
	factor, values := math.Exp(float64(o)*r.sigma), slices.Clone(r.values)
	for i := range values {
		values[i] *= factor
	}
	return assign.NewDraws(values)
}

// shuffle is an order of the draws that depends on its name alone, and is unrelated to any other.
func shuffle(name string) []int {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return rand.New(rand.NewPCG(hash.Sum64(), 0)).Perm(assign.DrawCount)
}

// draw deals out the quantiles of a profile's quantities to the draws. Each keeps its exact distribution,
// they move together as the network has it, and they are independent of other services'.
func (m *Model) draw(s *stage, p profile, device string, at *recording) error {
	columns := s.columns(s.varying())
	var bins [][]int
	if len(columns) > 1 {
		var err error
		if bins, err = s.network.Bins(columns, s.given(m.classes.Nearest(device, at.devices), at), assign.DrawCount); err != nil {
			return err
		}
	}
	slots := shuffle(s.GetName())
	for _, q := range s.varying() {
		r, name := p[q], s.GetName()+"."+q.name()
		ascending := shuffle(name)
		if q.column == "" {
			r.values = slices.Repeat([]float64{r.mean}, assign.DrawCount)
		} else if bins != nil {
			bin := bins[slices.Index(columns, s.column(q.column))]
			slices.SortStableFunc(ascending, func(a, b int) int { return cmp.Compare(bin[a], bin[b]) })
		}
		values := make([]float64, assign.DrawCount)
		for rank, i := range ascending {
			values[slots[i]] = r.values[rank]
		}
		r.values, r.expected = values, assign.NewDraws(blur(values, r.sigma, name))
	}
	for q, r := range p {
		if !slices.Contains(s.varying(), q) {
			r.values = nil
		}
	}
	return nil
}

// blur multiplies each value by a draw of a log-normal factor.
func blur(values []float64, sigma float64, name string) []float64 {
	if sigma == 0 {
		return values
	}
	blurred := make([]float64, len(values))
	for rank, i := range shuffle(name + " factor") {
		normal := math.Sqrt2 * math.Erfinv((2*float64(rank)+1)/assign.DrawCount-1)
		blurred[i] = values[i] * math.Exp(sigma*normal)
	}
	return blurred
}

// Package similar estimates a quantity on a device where it was never measured.
//
// Devices differ by factors rather than by amounts, so it works with levels: logarithms of means.
// Two opinions are formed and weighed by their variances. One follows the trend over the devices'
// capability classes. The other asks how similar services fare on that device.
package similar

import (
	"maps"
	"math"
	"slices"
)

const (
	// Doubt is the standard deviation of a level about which nothing is known: a factor of 2.
	Doubt = math.Ln2
	// ridge holds back a trend that few devices support.
	ridge = 0.5
	// floor, as a share of the largest mean, gives a level to a mean of 0.
	floor = 0.02
)

// Classes has each device's ranks, all in one order.
type Classes map[string][]float64

// Means has a quantity's mean size on each device where it is known.
type Means map[string]float64

// Guess is a mean that is log-normally distributed.
type Guess struct {
	Median float64
	// Sigma is the standard deviation of its logarithm.
	Sigma float64
}

// opinion is a level with its variance.
type opinion struct{ level, variance float64 }

// Estimate guesses a quantity on a device from its means on others, of which there must be one. Peers
// are the same kind of quantity, of other services.
func (c Classes) Estimate(device string, known Means, peers []Means) Guess {
	own := levels(known)
	if own == nil {
		return Guess{}
	}
	o := c.byClasses(device, own)
	if p, ok := byPeers(device, own, peers); ok {
		// The two draw on the same measurements, so together they are no surer than the surer one.
		weight := o.variance / (o.variance + p.variance)
		o = opinion{o.level + weight*(p.level-o.level), min(o.variance, p.variance)}
	}
	return Guess{math.Exp(o.level), math.Sqrt(o.variance)}
}

// Nearest is the one of some devices whose classes are closest to a device's: itself, if it is among them.
func (c Classes) Nearest(device string, among []string) string {
	if slices.Contains(among, device) {
		return device
	}
	nearest := among[0]
	for _, other := range among {
		if c.distance(device, other) < c.distance(device, nearest) {
			nearest = other
		}
	}
	return nearest
}

func (c Classes) distance(a, b string) (sum float64) {
	for i := range c[a] {
		sum += math.Abs(c[a][i] - c[b][i])
	}
	return sum
}

// strength is a device's ranks, added up.
func (c Classes) strength(device string) (sum float64) {
	for _, rank := range c[device] {
		sum += rank
	}
	return sum
}

// levels is nil for a quantity that is 0 everywhere.
func levels(means Means) map[string]float64 {
	largest := 0.0
	for _, mean := range means {
		largest = max(largest, mean)
	}
	if largest == 0 {
		return nil
	}
	result := map[string]float64{}
	for device, mean := range means {
		result[device] = math.Log(max(mean, floor*largest))
	}
	return result
}

// byClasses takes its variance from how the same method does on each known device in turn.
func (c Classes) byClasses(device string, own map[string]float64) opinion {
	devices := slices.Sorted(maps.Keys(own))
	squares, trials := Doubt*Doubt, 1.0
	for i, left := range devices {
		if rest := slices.Delete(slices.Clone(devices), i, i+1); len(rest) > 0 {
			miss := c.follow(left, rest, own) - own[left]
			squares, trials = squares+miss*miss, trials+1
		}
	}
	return opinion{c.follow(device, devices, own), squares / trials}
}

// follow carries each known level along the trend to the device, and averages them, the near ones counting most.
func (c Classes) follow(device string, known []string, own map[string]float64) float64 {
	var centre, covariance, variance, sum, weights float64
	for _, other := range known {
		centre += c.strength(other) / float64(len(known))
	}
	for _, other := range known {
		offset := c.strength(other) - centre
		covariance, variance = covariance+offset*own[other], variance+offset*offset
	}
	slope := covariance / (variance + ridge)
	for _, other := range known {
		weight := math.Pow(0.1+c.distance(device, other), -2)
		sum += weight * (own[other] + slope*(c.strength(device)-c.strength(other)))
		weights += weight
	}
	return sum / weights
}

// byPeers scales what each peer has on the device by the ratio between the two on the devices that they
// share. A peer is similar, and counts for more, if that ratio is the same on all of them.
func byPeers(device string, own map[string]float64, peers []Means) (opinion, bool) {
	var opinions []opinion
	for _, means := range peers {
		peer := levels(means)
		there, ok := peer[device]
		var gaps []float64
		for _, other := range slices.Sorted(maps.Keys(own)) {
			if level, shared := peer[other]; shared {
				gaps = append(gaps, own[other]-level)
			}
		}
		if ok && len(gaps) > 0 {
			gap, squares := meanAndSquares(gaps)
			opinions = append(opinions, opinion{there + gap, (squares + Doubt*Doubt) / float64(len(gaps))})
		}
	}
	var blend opinion
	weights := 0.0
	for _, o := range opinions {
		weights += 1 / o.variance
	}
	for _, o := range opinions {
		blend.level += o.level / o.variance / weights
	}
	for _, o := range opinions {
		blend.variance += (o.variance + (o.level-blend.level)*(o.level-blend.level)) / o.variance / weights
	}
	return blend, len(opinions) > 0
}

func meanAndSquares(values []float64) (mean, squares float64) {
	for _, value := range values {
		mean += value / float64(len(values))
	}
	for _, value := range values {
		squares += (value - mean) * (value - mean)
	}
	return mean, squares
}

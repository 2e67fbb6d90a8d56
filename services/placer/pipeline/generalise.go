package pipeline

import (
	"fmt"
	"maps"
	"math"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/placer/assign"
	"github.com/tutti-mesh/tutti/services/placer/bayes"
	"github.com/tutti-mesh/tutti/services/placer/similar"
)

// profile is what a service does on one device at some settings.
type profile map[quantity]*reading

// reading is a quantity's distribution. One that is extrapolated is off by an unknown factor.
type reading struct {
	mean float64
	// values has one for each draw, if the quantity is one whose distribution matters.
	values       []float64
	extrapolated bool
	// sigma is the standard deviation of the factor's logarithm.
	sigma float64
	// expected has the values, each with a draw of the factor.
	expected assign.Draws
}

// profile answers from the network where the metrics have that device at those settings, and extrapolates elsewhere.
func (m *Model) profile(s *stage, device string, c choice) (profile, error) {
	var (
		at    *recording
		exact bool
	)
	if s.table != nil {
		at, exact = s.nearestRecording(c)
	}
	key := fmt.Sprintf("%p %t %s", at, exact, device)
	if p := s.profiles[key]; p != nil {
		return p, nil
	}
	p := profile{}
	for _, q := range s.quantities() {
		if q.column == "" {
			p[q] = m.declared(s, q, device)
			continue
		}
		r, err := m.measured(s, q, device, at)
		if err != nil {
			return nil, s.mistake("%v", err)
		}
		if p[q] = r; !exact || s.GetLike() != "" {
			r.extrapolated, r.sigma = true, math.Hypot(r.sigma, similar.Doubt)
		}
	}
	if err := m.draw(s, p, device, at); err != nil {
		return nil, s.mistake("%v", err)
	}
	s.profiles[key] = p
	return p, nil
}

// nearestRecording also reports whether that is at the very settings.
func (s *stage) nearestRecording(c choice) (nearest *recording, exact bool) {
	least := math.Inf(1)
	for _, r := range s.recordings {
		distance := 0.0
		for i, e := range s.evidence {
			column := s.table.Columns[e.column]
			switch value, ok := column.Find(c.text(e.setting)); {
			case ok && value == r.values[i]:
			case !ok || column.Labels != nil || math.IsNaN(value) || math.IsInf(value, 0):
				distance++
			default:
				distance += math.Abs(value-r.values[i]) / (math.Abs(value) + math.Abs(r.values[i]))
			}
		}
		if distance < least {
			nearest, least = r, distance
		}
	}
	return nearest, least == 0
}

func (s *stage) given(device string, at *recording) bayes.Evidence {
	given := bayes.Evidence{}
	given[deviceColumn], _ = s.table.Columns[deviceColumn].Find(device)
	for i, e := range s.evidence {
		given[e.column] = at.values[i]
	}
	return given
}

// measured takes the shape of the distribution from the nearest device that has one.
func (m *Model) measured(s *stage, q quantity, device string, at *recording) (*reading, error) {
	ask := func(device string) (*reading, error) {
		d, err := s.network.Marginal(s.column(q.column), s.given(device, at))
		if err != nil {
			return nil, err
		}
		return &reading{mean: d.Mean(), values: d.Quantiles(assign.DrawCount)}, nil
	}
	if slices.Contains(at.devices, device) {
		return ask(device)
	}
	key := sizeKey{q, at}
	if s.sizes[key] == nil {
		s.sizes[key] = similar.Means{}
		for _, other := range at.devices {
			r, err := ask(other)
			if err != nil {
				return nil, err
			}
			s.sizes[key][other] = typicalSize(r.values)
		}
	}
	nearest := m.classes.Nearest(device, at.devices)
	r, err := ask(nearest)
	if err != nil {
		return nil, err
	}
	guess, size := m.classes.Estimate(device, s.sizes[key], m.peers(s, q)), s.sizes[key][nearest]
	r.mean, r.extrapolated, r.sigma = 0, true, guess.Sigma
	for i, value := range r.values {
		if r.values[i] = guess.Median; size > 0 {
			r.values[i] *= value / size
		}
		r.mean += r.values[i] / assign.DrawCount
	}
	return r, nil
}

// sizeKey is a quantity at some settings, or with no recording, at all of them.
type sizeKey struct {
	quantity quantity
	at       *recording
}

// typicalSize is the mean size of sorted values without the extremes, which say little about a device.
func typicalSize(sorted []float64) (size float64) {
	middle := sorted[len(sorted)/100 : len(sorted)-len(sorted)/100]
	for _, value := range middle {
		size += math.Abs(value) / float64(len(middle))
	}
	return size
}

func (s *stage) footprint(resource string) *tuttiv1.Footprint {
	if i := slices.IndexFunc(s.GetFootprints(), func(f *tuttiv1.Footprint) bool { return f.GetResource() == resource }); i >= 0 {
		return s.GetFootprints()[i]
	}
	return nil
}

func (m *Model) declared(s *stage, q quantity, device string) *reading {
	f := s.footprint(q.resource)
	if len(f.GetByDevice()) == 0 {
		return &reading{mean: f.GetAmount()}
	}
	if amount, ok := f.GetByDevice()[device]; ok {
		return &reading{mean: amount}
	}
	guess := m.classes.Estimate(device, f.GetByDevice(), m.peers(s, q))
	return &reading{mean: guess.Median, extrapolated: true, sigma: guess.Sigma}
}

// peers is what the services have of the same kind of quantity, on each device. The service's own rows
// at other settings count as a peer's.
func (m *Model) peers(s *stage, q quantity) (peers []similar.Means) {
	for _, other := range m.stages {
		theirs, ok := other.counterpart(s, q)
		if ok && (other != s || q.column != "") && other.GetLike() == "" {
			peers = append(peers, other.overall(theirs))
		}
	}
	return peers
}

// counterpart is the quantity that is to this service what q is to another: the same resource, its
// time, or a column of the same name.
func (s *stage) counterpart(other *stage, q quantity) (quantity, bool) {
	for _, f := range other.GetFootprints() {
		if quantityOf(f) == q {
			own := s.footprint(f.GetResource())
			return quantityOf(own), own != nil
		}
	}
	if q.column == other.GetTime() {
		return quantity{column: s.GetTime()}, s.GetTime() != ""
	}
	return q, s.column(q.column) >= 0
}

func (s *stage) overall(q quantity) similar.Means {
	if q.column == "" {
		return maps.Clone(s.footprint(q.resource).GetByDevice())
	}
	key := sizeKey{quantity: q}
	if s.sizes[key] == nil {
		devices := s.table.Columns[deviceColumn]
		sums, rows := make([]float64, len(devices.Labels)), make([]float64, len(devices.Labels))
		for row, value := range s.table.Columns[s.column(q.column)].Values {
			sums[int(devices.Values[row])] += math.Abs(value)
			rows[int(devices.Values[row])]++
		}
		s.sizes[key] = similar.Means{}
		for i, device := range devices.Labels {
			s.sizes[key][device] = sums[i] / rows[i]
		}
	}
	return s.sizes[key]
}

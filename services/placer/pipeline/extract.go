package pipeline

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/placer/bayes"
)

// deviceColumn is the first of every table.
const deviceColumn = 0

// evidence is a column whose value is a setting: the service's own, or one upstream.
type evidence struct {
	column  int
	setting variable
}

// recording is some values of the evidence, with the hosts' devices that have rows at them.
type recording struct {
	values  []float64
	devices []string
}

// extract learns a service's network, and from that, which settings matter to it.
func (m *Model) extract(ctx context.Context, s *stage) (err error) {
	if s.table != nil {
		inputs := []int{deviceColumn}
		for i, column := range s.table.Columns {
			if v, ok := s.resolve(column.Name); ok && v.kind == aSetting && i != deviceColumn {
				inputs, s.evidence = append(inputs, i), append(s.evidence, evidence{i, v})
			}
		}
		if s.network, err = bayes.Learn(ctx, s.table, inputs); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return s.mistake("%v", err)
		}
		// A setting that is never varied shows no effect, but nothing is known of its other values.
		causes := s.network.Ancestors(s.columns(s.quantities()))
		s.evidence = slices.DeleteFunc(s.evidence, func(e evidence) bool {
			return !slices.Contains(causes, e.column) && s.coversSetting(e)
		})
		m.findRecordings(s)
	}
	for _, e := range s.evidence {
		s.reads = include(s.reads, e.setting.owner)
	}
	for _, b := range s.bounds {
		for _, setting := range b.settings {
			s.reads = include(s.reads, setting.owner)
		}
	}
	for _, a := range s.aims {
		s.reads = include(s.reads, a.variable.owner)
	}
	s.reads = include(s.reads, s)
	return nil
}

// coversSetting reports whether the metrics have every value that a setting may take.
func (s *stage) coversSetting(e evidence) bool {
	column := s.table.Columns[e.column]
	return !slices.ContainsFunc(e.setting.owner.GetSettings()[e.setting.setting].GetValues(), func(text string) bool {
		value, ok := column.Find(text)
		return !ok || !slices.Contains(column.Values, value)
	})
}

// varying lists the quantities whose whole distribution matters.
func (s *stage) varying() []quantity {
	if s.GetTime() == "" {
		return s.drawn
	}
	return include(slices.Clone(s.drawn), quantity{column: s.GetTime()})
}

// targets lists the quantities that SLOs are about.
func (s *stage) targets() []quantity {
	targets := slices.Clone(s.varying())
	for _, a := range s.aims {
		if a.variable.kind == aQuantity {
			targets = include(targets, a.variable.quantity)
		}
	}
	return targets
}

// quantities lists all that a placement needs to know of.
func (s *stage) quantities() []quantity {
	quantities := s.targets()
	for _, f := range s.GetFootprints() {
		quantities = include(quantities, quantityOf(f))
	}
	return quantities
}

// columns leaves out the quantities that are declared.
func (s *stage) columns(quantities []quantity) (columns []int) {
	for _, q := range quantities {
		if q.column != "" {
			columns = append(columns, s.column(q.column))
		}
	}
	return columns
}

func (m *Model) findRecordings(s *stage) {
	var (
		devices = s.table.Columns[deviceColumn]
		known   = map[string]*recording{}
		key     []byte
	)
	for row, label := range devices.Values {
		device := devices.Labels[int(label)]
		if !m.isDevice(device) {
			continue
		}
		key = key[:0]
		for _, e := range s.evidence {
			key = binary.LittleEndian.AppendUint64(key, math.Float64bits(s.table.Columns[e.column].Values[row]))
		}
		r := known[string(key)]
		if r == nil {
			r = &recording{}
			for _, e := range s.evidence {
				r.values = append(r.values, s.table.Columns[e.column].Values[row])
			}
			known[string(key)], s.recordings = r, append(s.recordings, r)
		}
		r.devices = include(r.devices, device)
	}
}

func (m *Model) describeNetwork(s *stage) *tuttiv1.LearnedNetwork {
	targets := s.columns(s.targets())
	for _, slo := range s.GetSlos() {
		if column := s.column(slo.GetVariable()); column >= 0 {
			targets = include(targets, column)
		}
	}
	blanket := s.network.Blanket(targets)
	network := &tuttiv1.LearnedNetwork{Service: s.GetName(), Rows: uint64(s.table.Rows())}
	network.UnknownDevices = slices.DeleteFunc(slices.Clone(s.table.Columns[deviceColumn].Labels), m.isDevice)
	for i, column := range s.table.Columns {
		v := &tuttiv1.LearnedVariable{Name: column.Name, Target: slices.Contains(targets, i), Blanket: slices.Contains(blanket, i)}
		for _, parent := range s.network.Parents(i) {
			v.Parents = append(v.Parents, s.table.Columns[parent].Name)
		}
		network.Variables = append(network.Variables, v)
	}
	return network
}

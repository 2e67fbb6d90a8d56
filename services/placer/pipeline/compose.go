package pipeline

import (
	"maps"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/placer/link"
)

// latencyName is the variable of the time since the pipeline's start, unless a service has its own of that name.
const latencyName = "latency"

// linkage says that a service's variable is one of an input's.
type linkage struct {
	input    *stage
	variable string
	// match is nil where the metrics don't bear the link out.
	match *link.Match
	// delayed says that it gains the delay from the input's host, and rest what it gains besides.
	delayed bool
	rest    float64
}

// quantity is something of which a service has an amount: a column, or else a resource whose footprint is declared.
type quantity struct{ column, resource string }

func (q quantity) name() string { return q.column + q.resource }

func quantityOf(f *tuttiv1.Footprint) quantity {
	if f.GetColumn() != "" {
		return quantity{column: f.GetColumn()}
	}
	return quantity{resource: f.GetResource()}
}

type variableKind int

const (
	aQuantity variableKind = iota
	aSetting
	theLatency
)

// variable is what a name in an SLO stands for, once the links have been followed.
type variable struct {
	kind  variableKind
	owner *stage
	// setting is the number of one of the owner's.
	setting  int
	quantity quantity
	// hops and rest are as in assign.Bound.
	hops [][2]int
	rest float64
}

// resolve looks among a service's own variables first, and last among the settings upstream.
func (s *stage) resolve(name string) (variable, bool) {
	if i := s.setting(name); i >= 0 {
		return variable{kind: aSetting, owner: s, setting: i}, true
	}
	if l := s.links[name]; l != nil {
		v, _ := l.input.resolve(l.variable)
		if l.delayed {
			v.hops, v.rest = append(v.hops, [2]int{l.input.number, s.number}), v.rest+l.rest
		}
		return v, true
	}
	for _, f := range s.GetFootprints() {
		if f.GetResource() == name {
			return variable{owner: s, quantity: quantityOf(f)}, true
		}
	}
	if i := s.column(name); i >= 0 && s.table.Columns[i].Labels == nil {
		return variable{owner: s, quantity: quantity{column: name}}, true
	}
	if name == latencyName {
		return variable{kind: theLatency, owner: s}, true
	}
	return s.upstreamSetting(name)
}

func (s *stage) upstreamSetting(name string) (variable, bool) {
	for _, owner := range s.upstream {
		if i := owner.setting(name); i >= 0 {
			return variable{kind: aSetting, owner: owner, setting: i}, true
		}
	}
	return variable{}, false
}

func (s *stage) variableNames() []string {
	names := append(s.columnNames(), latencyName)
	for _, f := range s.GetFootprints() {
		names = append(names, f.GetResource())
	}
	for _, owner := range append([]*stage{s}, s.upstream...) {
		for _, setting := range owner.GetSettings() {
			names = append(names, setting.GetName())
		}
	}
	return slices.AppendSeq(names, maps.Keys(s.links))
}

// uses reports whether a column is a footprint. Two services may well load their hosts alike, so
// footprints are never linked.
func (s *stage) uses(column string) bool {
	return slices.ContainsFunc(s.GetFootprints(), func(f *tuttiv1.Footprint) bool { return f.GetColumn() == column })
}

// ownsOutright reports whether a variable can't be an input's.
func (s *stage) ownsOutright(name string) bool {
	return s.uses(name) || name == s.GetTime() || s.setting(name) >= 0
}

// findLinks takes the declared links, and matches each other column with the nearest of the inputs' columns.
func (m *Model) findLinks(s *stage) error {
	for _, name := range slices.Sorted(maps.Keys(s.GetLinks())) {
		if err := m.declareLink(s, name, s.GetLinks()[name]); err != nil {
			return err
		}
	}
	shapes := shapes{}
	for _, name := range s.columnNames() {
		if _, declared := s.GetLinks()[name]; declared || s.ownsOutright(name) {
			continue
		}
		if v, ok := s.upstreamSetting(name); ok {
			s.links[name] = &linkage{input: v.owner, variable: name}
			continue
		}
		for _, input := range s.inputs {
			for _, theirs := range input.columnNames() {
				l := m.compare(s, name, input, theirs, shapes)
				if best := s.links[name]; l.match != nil && (best == nil || l.match.Distance < best.match.Distance) {
					s.links[name] = l
				}
			}
		}
	}
	return nil
}

func (m *Model) declareLink(s *stage, name, target string) error {
	if target == "" {
		return nil
	}
	if s.ownsOutright(name) {
		return s.mistake("%s is its own time, setting or footprint, so it can't be linked", name)
	}
	inputName, theirs, _ := strings.Cut(target, ".")
	input := m.stage(inputName)
	if !slices.Contains(s.inputs, input) {
		return s.mistake("the link of %s must be INPUT.VARIABLE, not %q%s", name, target, choices(s.GetInputs()))
	}
	if v, ok := input.resolve(theirs); !ok || v.kind == theLatency {
		return s.mistake("%s has no column or setting %q to link %s to%s", inputName, theirs, name, choices(input.columnNames()))
	}
	s.links[name] = m.compare(s, name, input, theirs, shapes{})
	return nil
}

// shapes remembers those of columns.
type shapes map[*float64]link.Shape

func (known shapes) of(values []float64) link.Shape {
	if _, ok := known[&values[0]]; !ok {
		known[&values[0]] = link.NewShape(values)
	}
	return known[&values[0]]
}

// compare returns the link that there would be between two variables.
func (m *Model) compare(s *stage, name string, input *stage, theirs string, known shapes) *linkage {
	v, _ := input.resolve(theirs)
	isTime := v.kind == aQuantity && v.quantity.column != "" && (v.quantity.column == v.owner.GetTime() || len(v.hops) > 0)
	l := &linkage{input: input, variable: theirs, delayed: isTime}
	if s.column(name) < 0 || input.column(theirs) < 0 || input.uses(theirs) || s.table == input.table {
		return l
	}
	down, up := s.table.Columns[s.column(name)], input.table.Columns[input.column(theirs)]
	if down.Labels != nil || up.Labels != nil {
		return l
	}
	longest := 0.0
	if v.kind == aQuantity {
		longest = slices.Max(slices.Concat(m.delays...)) * float64(len(s.upstream))
	}
	from, to := known.of(up.Values), known.of(down.Values)
	match, ok := link.Compare(from, to, longest)
	if !ok || v.kind == aSetting && !within(down.Values, up.Values) {
		return l
	}
	// A time that shows no shift may still gain the delay, if that was too short to show.
	recorded := m.recordedDelay(input, s)
	_, hidden := link.Compare(from.Later(recorded), to, 0)
	if l.match, l.delayed = &match, match.Shift != 0 || isTime && hidden; l.delayed {
		match.Shift = link.Shift(from, to)
		l.rest = match.Shift - recorded
	}
	return l
}

// within reports whether all values are among some others.
func within(values, others []float64) bool {
	seen := map[float64]bool{}
	for _, other := range others {
		seen[other] = true
	}
	return !slices.ContainsFunc(values, func(value float64) bool { return !seen[value] })
}

// recordedDelay is the mean delay between the hosts on which two services were measured.
func (m *Model) recordedDelay(from, to *stage) float64 {
	sum, weights := 0.0, 0.0
	arrivals := m.rowsByHost(to)
	for a, leaving := range m.rowsByHost(from) {
		for b, arriving := range arrivals {
			sum, weights = sum+leaving*arriving*m.delays[a][b], weights+leaving*arriving
		}
	}
	return sum / weights
}

// rowsByHost shares each device's rows among its hosts.
func (m *Model) rowsByHost(s *stage) []float64 {
	devices := s.table.Columns[0]
	rows, hosts := make([]float64, len(devices.Labels)), map[string]float64{}
	for _, device := range devices.Values {
		rows[int(device)]++
	}
	for _, h := range m.hosts {
		hosts[h.GetDevice()]++
	}
	shares := make([]float64, len(m.hosts))
	for i, h := range m.hosts {
		if device, ok := devices.Find(h.GetDevice()); ok {
			shares[i] = rows[int(device)] / hosts[h.GetDevice()]
		}
	}
	return shares
}

func (s *stage) describeLinks() (links []*tuttiv1.VariableLink) {
	for _, name := range slices.Sorted(maps.Keys(s.links)) {
		l := s.links[name]
		described := &tuttiv1.VariableLink{Service: s.GetName(), Variable: name, Input: l.input.GetName(), InputVariable: l.variable}
		if l.match != nil {
			described.Shift, described.Distance = l.match.Shift, &l.match.Distance
		}
		links = append(links, described)
	}
	return links
}

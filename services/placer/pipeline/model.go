// Package pipeline learns a model of a pipeline from its metrics, and places its services by it.
//
// The method is that of Sedlak, Casamayor Pujol, Donta and Dustdar, "Markov Blanket Composition of
// SLOs" (IEEE EDGE 2024). Its steps are in extract.go, compose.go, generalise.go and place.go.
package pipeline

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/placer/assign"
	"github.com/tutti-mesh/tutti/services/placer/bayes"
	"github.com/tutti-mesh/tutti/services/placer/similar"
	"github.com/tutti-mesh/tutti/services/placer/table"
)

// Mistake is something wrong with a pipeline or its metrics.
type Mistake struct {
	// Source may be nil.
	Source  *tuttiv1.Source
	Message string
}

func (m *Mistake) Error() string { return m.Message }

func mistake(at *tuttiv1.Source, format string, args ...any) error {
	return &Mistake{at, fmt.Sprintf(format, args...)}
}

// Model is what is known of a pipeline. It isn't safe for concurrent use.
type Model struct {
	hosts   []*tuttiv1.PipelineHost
	delays  [][]float64
	classes similar.Classes
	// stages has each after its inputs.
	stages []*stage
	// resources is sorted, and objectives is in the order in which they break ties.
	resources  []string
	objectives []*tuttiv1.Slo
	// profiled has the profile from which each option was made.
	profiled map[*assign.Option]profile
}

// stage is a service.
type stage struct {
	*tuttiv1.PipelineService
	number int
	inputs []*stage
	// upstream has its inputs, theirs and so on, the nearest first.
	upstream []*stage
	hosts    []int
	// table is nil for a service with no metrics.
	table *table.Table

	links  map[string]*linkage
	bounds []*bound
	aims   []*aim
	// drawn lists its own quantities that bounds are about, those of later services too.
	drawn []quantity
	// combinations lists the settings at which it may run.
	combinations [][]string

	network *bayes.Network
	// evidence lists the columns, other than the device, that are chosen and have an effect.
	evidence   []evidence
	recordings []*recording
	// reads lists the services whose settings matter to it, itself included.
	reads []*stage

	sizes    map[sizeKey]similar.Means
	profiles map[string]profile
}

func (s *stage) mistake(format string, args ...any) error {
	return mistake(s.GetSource(), "service %s: %s", s.GetName(), fmt.Sprintf(format, args...))
}

// Learn builds a model from each service's metrics. If they or the pipeline are at fault, the error is a *Mistake.
func Learn(ctx context.Context, pipeline *tuttiv1.Pipeline, metrics map[string]*table.Table) (*Model, error) {
	m := &Model{hosts: pipeline.GetHosts(), classes: similar.Classes{}, profiled: map[*assign.Option]profile{}}
	if err := m.readHosts(); err != nil {
		return nil, err
	}
	if err := m.orderStages(pipeline.GetServices()); err != nil {
		return nil, err
	}
	for name := range metrics {
		if m.stage(name) == nil {
			return nil, mistake(nil, "there are metrics of %q, which is no service", name)
		}
	}
	// Links come before networks, as a column that is another service's setting is chosen, not caused.
	for _, step := range []func(*stage) error{
		func(s *stage) error { return m.attach(s, metrics) },
		m.findHosts, m.findLinks, m.readSLOs, m.narrowSettings,
		func(s *stage) error { return m.extract(ctx, s) },
	} {
		for _, s := range m.stages {
			if err := step(s); err != nil {
				return nil, err
			}
		}
	}
	return m, nil
}

func (m *Model) host(name string) int {
	return slices.IndexFunc(m.hosts, func(h *tuttiv1.PipelineHost) bool { return h.GetName() == name })
}

func (m *Model) stage(name string) *stage {
	if i := slices.IndexFunc(m.stages, func(s *stage) bool { return s.GetName() == name }); i >= 0 {
		return m.stages[i]
	}
	return nil
}

func (m *Model) readHosts() error {
	classes := slices.Sorted(maps.Keys(m.hosts[0].GetClasses()))
	for i, h := range m.hosts {
		if m.host(h.GetName()) != i {
			return mistake(nil, "the host %s is defined twice", h.GetName())
		}
		if !slices.Equal(classes, slices.Sorted(maps.Keys(h.GetClasses()))) {
			return mistake(nil, "the hosts %s and %s must rank the same classes", m.hosts[0].GetName(), h.GetName())
		}
		ranks, delays := make([]float64, len(classes)), make([]float64, len(m.hosts))
		for j, class := range classes {
			ranks[j] = h.GetClasses()[class]
		}
		if known, ok := m.classes[h.GetDevice()]; ok && !slices.Equal(known, ranks) {
			return mistake(nil, "the host %s has other classes than another host of the device %s", h.GetName(), h.GetDevice())
		}
		for j, to := range m.hosts {
			delays[j] = h.GetDelays()[to.GetName()]
		}
		m.classes[h.GetDevice()], m.delays = ranks, append(m.delays, delays)
	}
	return nil
}

// orderStages keeps the given order, as far as each service comes after its inputs.
func (m *Model) orderStages(services []*tuttiv1.PipelineService) error {
	for left := slices.Clone(services); len(left) > 0; {
		next := slices.IndexFunc(left, func(s *tuttiv1.PipelineService) bool {
			return !slices.ContainsFunc(s.GetInputs(), func(input string) bool { return m.stage(input) == nil })
		})
		if next < 0 {
			return mistake(left[0].GetSource(), "service %s is fed by a cycle of services, or by one that doesn't exist", left[0].GetName())
		}
		s := &stage{
			PipelineService: left[next], number: len(m.stages),
			links: map[string]*linkage{}, sizes: map[sizeKey]similar.Means{}, profiles: map[string]profile{},
		}
		if m.stage(s.GetName()) != nil {
			return s.mistake("it is defined twice")
		}
		for _, input := range s.GetInputs() {
			s.inputs = append(s.inputs, m.stage(input))
		}
		s.upstream = slices.Clone(s.inputs)
		for i := 0; i < len(s.upstream); i++ {
			s.upstream = include(s.upstream, s.upstream[i].inputs...)
		}
		for _, f := range s.GetFootprints() {
			m.resources = include(m.resources, f.GetResource())
		}
		m.stages, left = append(m.stages, s), slices.Delete(left, next, next+1)
	}
	slices.Sort(m.resources)
	return nil
}

// include appends the items that a list lacks.
func include[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func (m *Model) findHosts(s *stage) error {
	for _, name := range s.GetHosts() {
		if m.host(name) < 0 {
			return s.mistake("there is no host %q", name)
		}
	}
	for i, h := range m.hosts {
		if !h.GetUnavailable() && (len(s.GetHosts()) == 0 || slices.Contains(s.GetHosts(), h.GetName())) {
			s.hosts = append(s.hosts, i)
		}
	}
	if len(s.hosts) == 0 {
		return s.mistake("none of the hosts on which it may run is available")
	}
	return nil
}

// attach gives a service its metrics, and checks what it says of them.
func (m *Model) attach(s *stage, metrics map[string]*table.Table) error {
	if s.table = metrics[s.GetName()]; s.GetLike() != "" {
		if s.table != nil || metrics[s.GetLike()] == nil {
			return s.mistake("to be like %s, it must have no metrics, and that service must have some", s.GetLike())
		}
		s.table = metrics[s.GetLike()]
	}
	if s.table != nil {
		if s.table.Columns == nil {
			return s.mistake("its metrics have no rows")
		}
		if devices := s.table.Columns[0].Labels; !slices.ContainsFunc(devices, m.isDevice) {
			return s.mistake("its metrics are from %s, none of which is a host's name or device", strings.Join(devices, ", "))
		}
	}
	if err := s.needNumbers(s.GetTime(), s.GetSource()); err != nil {
		return err
	}
	for _, f := range s.GetFootprints() {
		if err := s.needNumbers(f.GetColumn(), f.GetSource()); err != nil {
			return err
		}
		for _, device := range slices.Sorted(maps.Keys(f.GetByDevice())) {
			if !m.isDevice(device) {
				return mistake(f.GetSource(), "no host is of the device %q", device)
			}
		}
	}
	for _, setting := range s.GetSettings() {
		if s.table != nil && len(setting.GetValues()) > 1 && s.column(setting.GetName()) <= 0 {
			return s.mistake("its metrics have no column for the setting %s", setting.GetName())
		}
	}
	return nil
}

func (m *Model) isDevice(name string) bool { return m.classes[name] != nil }

// column is -1 for one that the service lacks.
func (s *stage) column(name string) int {
	if s.table == nil {
		return -1
	}
	return s.table.Index(name)
}

// needNumbers checks the name of a measured column, if one is given.
func (s *stage) needNumbers(name string, at *tuttiv1.Source) error {
	switch i := s.column(name); {
	case name == "":
	case i < 0:
		return mistake(at, "service %s has no metrics with the column %q%s", s.GetName(), name, choices(s.columnNames()))
	case s.table.Columns[i].Labels != nil || s.setting(name) >= 0:
		return mistake(at, "the column %q of service %s must be a measured number", name, s.GetName())
	}
	return nil
}

func (s *stage) columnNames() (names []string) {
	if s.table != nil {
		for _, c := range s.table.Columns[1:] {
			names = append(names, c.Name)
		}
	}
	return names
}

func choices(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return " (choose from " + strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ") + ")"
}

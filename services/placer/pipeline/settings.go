package pipeline

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

const maxCombinations = 10_000

// choice has the number of the combination of settings at which each of some services runs.
type choice map[*stage]int

func (c choice) text(setting variable) string {
	return setting.owner.combinations[c[setting.owner]][setting.setting]
}

func (c choice) number(setting variable) float64 { return number(c.text(setting)) }

// number is NaN for a label.
func number(text string) float64 {
	if value, err := strconv.ParseFloat(text, 64); err == nil && !math.IsInf(value, 0) {
		return value
	}
	return math.NaN()
}

func isNumeric(setting *tuttiv1.ServiceSetting) bool {
	return !slices.ContainsFunc(setting.GetValues(), func(value string) bool { return math.IsNaN(number(value)) })
}

// setting is -1 for one that the service lacks.
func (s *stage) setting(name string) int {
	return slices.IndexFunc(s.GetSettings(), func(setting *tuttiv1.ServiceSetting) bool { return setting.GetName() == name })
}

// combine lists every way to take one item of each list, the last list's changing fastest.
func combine[T any](lists [][]T, limit int) ([][]T, bool) {
	combinations := [][]T{nil}
	for _, list := range lists {
		if len(combinations)*len(list) > limit {
			return nil, false
		}
		var longer [][]T
		for _, start := range combinations {
			for _, item := range list {
				longer = append(longer, append(slices.Clip(start), item))
			}
		}
		combinations = longer
	}
	return combinations, true
}

// narrowSettings keeps the combinations that satisfy most of the bounds, its consumers' too, that are
// about this service's settings alone.
func (m *Model) narrowSettings(s *stage) error {
	var lists [][]string
	for _, setting := range s.GetSettings() {
		values := slices.Clone(setting.GetValues())
		if isNumeric(setting) {
			slices.SortFunc(values, func(a, b string) int { return cmp.Compare(number(a), number(b)) })
		}
		lists = append(lists, values)
	}
	var ok bool
	if s.combinations, ok = combine(lists, maxCombinations); !ok {
		return s.mistake("its settings have more than the limit of %d combinations", maxCombinations)
	}
	satisfied := make([]int, len(s.combinations))
	for _, other := range m.stages {
		for _, b := range other.bounds {
			if b.variable.kind != aSetting || slices.ContainsFunc(b.settings, func(v variable) bool { return v.owner != s }) {
				continue
			}
			comparison := b.comparison()
			for i := range satisfied {
				if c := (choice{s: i}); comparison.Holds(c.number(b.variable), b.limit(c)) {
					satisfied[i]++
				}
			}
		}
	}
	var kept [][]string
	most := slices.Max(satisfied)
	for i, count := range satisfied {
		if count == most && (kept == nil || !s.GetLowestSettings()) {
			kept = append(kept, s.combinations[i])
		}
	}
	s.combinations = kept
	return nil
}

// Package minimal shrinks a set of things that can't all hold, with Junker's QuickXplain.
package minimal

import "slices"

// Subset returns a subset of items that is impossible, and from which none can be left out.
// The items as a whole must be impossible. It keeps their order, and favours the earlier ones.
//
// The result depends on the answers of impossible alone, so it is as repeatable as they are. Where
// impossible can't tell it should say false: the result is then still impossible, if not minimal.
func Subset[T any](items []T, impossible func([]T) bool) []T {
	var shrink func(given, candidates []T, ask bool) []T
	shrink = func(given, candidates []T, ask bool) []T {
		if ask && impossible(given) {
			return nil
		}
		if len(candidates) <= 1 {
			return candidates
		}
		early, late := candidates[:len(candidates)/2], candidates[len(candidates)/2:]
		late = shrink(slices.Concat(given, early), late, true)
		early = shrink(slices.Concat(given, late), early, len(late) > 0)
		return slices.Concat(early, late)
	}
	return shrink(nil, items, true)
}

package random

import "math/rand/v2"

type dice struct{ *rand.Rand }

func (d dice) percent(chance int) bool { return d.IntN(100) < chance }

// between includes both bounds.
func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// some keeps each item with the given chance.
func some[T any](d dice, chance int, items []T) []T {
	var kept []T
	for _, item := range items {
		if d.percent(chance) {
			kept = append(kept, item)
		}
	}
	return kept
}

// several returns count different items in any order, or all if there are fewer.
func several[T any](d dice, count int, items []T) []T {
	var chosen []T
	for _, i := range d.Perm(len(items))[:min(count, len(items))] {
		chosen = append(chosen, items[i])
	}
	return chosen
}

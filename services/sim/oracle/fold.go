package oracle

import (
	"maps"
	"slices"
	"time"
)

// folded returns a smaller graph that shows the same sequences of views, with the same best endings.
//
// The invariant reads only views, so an event that keeps the view is always possible, and never
// helps or hinders another component. Each move of the result is any number of such quiet events,
// and then one that changes the view.
func (g graph) folded() graph {
	kept := newNumbering(0)
	var result graph
	for len(result) < len(kept.values) {
		from := kept.values[len(result)]
		n := node{view: g[from].view}
		reached := g.untilViewChanges(from)
		for _, i := range slices.Sorted(maps.Keys(reached)) {
			if g[i].view != n.view {
				n.moves = append(n.moves, move{kept.of(i), reached[i]})
				continue
			}
			for _, e := range g[i].endings {
				e.score.Work += reached[i]
				n.endings = withEnding(n.endings, e)
			}
		}
		result = append(result, n)
	}
	return result
}

// untilViewChanges returns the least work to each node, on paths that stop at the first new view.
func (g graph) untilViewChanges(from int) map[int]time.Duration {
	least := map[int]time.Duration{from: 0}
	for queue := []int{from}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		if g[at].view != g[from].view {
			continue
		}
		for _, m := range g[at].moves {
			if known, ok := least[m.to]; !ok || least[at]+m.work < known {
				least[m.to] = least[at] + m.work
				queue = append(queue, m.to)
			}
		}
	}
	return least
}

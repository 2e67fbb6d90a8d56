package driver

import (
	"cmp"
	"slices"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// remainingBySite gives each site what only the whole plan shows: for each of its activities, in
// order, the nanoseconds from its start to the end of the last one that follows from it.
func remainingBySite(plan *tuttiv1.Plan) map[string][]int64 {
	var all []*tuttiv1.Activity
	byID := map[model.EventID]*tuttiv1.Activity{}
	for _, site := range plan.GetSites() {
		for _, component := range site.GetComponents() {
			for _, a := range component.GetActivities() {
				all, byID[model.EventOf(a.GetEvent())] = append(all, a), a
			}
		}
	}
	latestFirst := func(a, b *tuttiv1.Activity) int { return cmp.Compare(b.GetEnd().AsDuration(), a.GetEnd().AsDuration()) }
	finish := map[*tuttiv1.Activity]time.Duration{}
	for _, last := range slices.SortedFunc(slices.Values(all), latestFirst) {
		for a := last; a != nil; a = byID[model.EventOf(a.GetFollows())] {
			if _, found := finish[a]; found {
				break
			}
			finish[a] = last.GetEnd().AsDuration()
		}
	}
	remaining := map[string][]int64{}
	for _, a := range all {
		site := model.SiteOf(a.GetEvent().GetComponent())
		remaining[site] = append(remaining[site], int64(finish[a]-a.GetStart().AsDuration()))
	}
	return remaining
}

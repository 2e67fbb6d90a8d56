package driver

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// activitiesOf lists a plan's, in its own order.
func activitiesOf(plan *tuttiv1.Plan) (all []*tuttiv1.Activity) {
	for _, site := range plan.GetSites() {
		for _, component := range site.GetComponents() {
			all = append(all, component.GetActivities()...)
		}
	}
	return all
}

// setRemaining gives each activity what only the whole plan shows: how much follows from it.
func setRemaining(plan *tuttiv1.Plan) {
	all, unset := activitiesOf(plan), map[model.EventID]*tuttiv1.Activity{}
	for _, a := range all {
		unset[model.EventOf(a.GetEvent())] = a
	}
	slices.SortFunc(all, func(a, b *tuttiv1.Activity) int { return cmp.Compare(b.GetEnd().AsDuration(), a.GetEnd().AsDuration()) })
	for _, last := range all {
		for a := unset[model.EventOf(last.GetEvent())]; a != nil; a = unset[model.EventOf(a.GetFollows())] {
			a.Remaining = durationpb.New(last.GetEnd().AsDuration() - a.GetStart().AsDuration())
			delete(unset, model.EventOf(a.GetEvent()))
		}
	}
}

// remainingBySite is what each site's Turn carries when it prepares.
func remainingBySite(plan *tuttiv1.Plan) map[string][]int64 {
	remaining := map[string][]int64{}
	for _, a := range activitiesOf(plan) {
		site := model.SiteOf(a.GetEvent().GetComponent())
		remaining[site] = append(remaining[site], int64(a.GetRemaining().AsDuration()))
	}
	return remaining
}

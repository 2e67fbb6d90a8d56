package gossip

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/planner/timeline"
)

// beginRehearse starts each component's virtual clock. If every event gets a time, the order has
// no cycle, and so no execution can deadlock.
func (r *round) beginRehearse(context.Context) error {
	for _, a := range r.awake() {
		if a.timeline == nil {
			return invalid(a.Name + " was asked to rehearse before it chose")
		}
		a.clock = timeline.NewClock(a.timeline, slices.SortedFunc(maps.Keys(a.waits), timeline.Edge.Compare))
		r.report.Untimed += int64(len(a.timeline.Events))
		r.pass(a.clock.Start())
	}
	return nil
}

func (r *round) hearTiming(a *agent, t *tuttiv1.Timing) error {
	if a.clock == nil {
		return invalid(a.Name + " got a time outside a rehearsal")
	}
	when := timeline.Time{At: t.GetAt().AsDuration(), Follows: model.EventOf(t.GetFollows())}
	r.pass(a.clock.Release(timeline.Release{Edge: timeline.EdgeOf(t.GetEdge()), Time: when}))
	return nil
}

func (r *round) pass(tick timeline.Tick) {
	r.report.Untimed -= int64(tick.Events)
	if tick.Latest > r.report.GetFinish().AsDuration() {
		r.report.Finish = durationpb.New(tick.Latest)
	}
	for _, release := range tick.Released {
		timing := &tuttiv1.Timing{Edge: release.Proto(), At: durationpb.New(release.At), Follows: release.Follows.Proto()}
		r.tell(release.After.Component, &tuttiv1.Note{Body: &tuttiv1.Note_Timing{Timing: timing}})
	}
}

// diagnose says whom each stuck component waits for.
func (r *round) diagnose(context.Context) error {
	for _, a := range r.awake() {
		if a.clock == nil {
			continue
		}
		if edge, stuck := a.clock.Stuck(); stuck {
			r.report.Stuck = append(r.report.Stuck, &tuttiv1.Group{Components: append([]string{a.Name, edge.Before.Component}, a.waits[edge]...)})
		}
	}
	return nil
}

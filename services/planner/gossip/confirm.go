package gossip

import (
	"context"
	"maps"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// confirm fails if a component that the negotiation has consulted is no longer as its snapshot has it.
func (r *round) confirm(ctx context.Context) error {
	now, err := r.host.Snapshot(ctx, r.terms)
	if err != nil {
		return err
	}
	goalsThen, goalsNow := r.snapshot.standingIDs(), now.standingIDs()
	for _, name := range slices.Sorted(maps.Keys(r.consulted)) {
		c := now.Site.Component(name)
		if c == nil || c.State != r.snapshot.Site.Component(name).State && c.State != r.recorded[name] || now.Moving[name] != "" || !slices.Equal(goalsThen[name], goalsNow[name]) {
			return model.Blocked(&tuttiv1.Blocker{
				Kind: tuttiv1.BlockerKind_BLOCKER_KIND_CHANGE, Site: r.site, ChangeId: now.Moving[name],
				Reason: "another change reached " + name + " while this one was being planned",
			})
		}
	}
	return nil
}

func (s *Snapshot) standingIDs() map[string][]string {
	ids := map[string][]string{}
	for _, g := range s.Standing {
		ids[g.GetComponent()] = append(ids[g.GetComponent()], g.GetId())
	}
	return ids
}

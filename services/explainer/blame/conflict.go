package blame

import (
	"maps"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/explainer/wording"
	"github.com/tutti-mesh/tutti/services/internal/minimal"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// conflicts finds minimal conflicts that share no goal, until the goals that are left are
// possible, or too hard to judge quickly.
func (q *inquiry) conflicts() (conflicts []*tuttiv1.Conflict) {
	taken := map[string]bool{}
	for i := 0; q.err == nil; i++ {
		if i == len(q.cores) {
			q.judge(&tuttiv1.Variation{Without: slices.Sorted(maps.Keys(taken)), Quick: true})
		}
		if i == len(q.cores) {
			break
		}
		if slices.ContainsFunc(q.cores[i].ids, func(id string) bool { return taken[id] }) {
			continue
		}
		c := q.shrink(q.cores[i])
		for _, id := range c.ids {
			taken[id] = true
		}
		c, allow := q.permissions(c)
		conflict := wording.Conflict(c.proof, c.refusal)
		conflict.Allow = allow
		conflicts = append(conflicts, conflict)
	}
	return conflicts
}

// shrink returns a minimal core within one. Minimal causes at each component don't add up to a
// minimal set of goals, so each subset has to be negotiated.
func (q *inquiry) shrink(c *core) *core {
	impossible := func(ids []string) bool {
		return len(ids) > 0 && (q.byIDs[key(slices.Sorted(slices.Values(ids)))] != nil || q.judge(only(ids)) == refused)
	}
	ids := minimal.Subset(c.ids, impossible)
	if impossible(ids) && q.byIDs[key(ids)] != nil {
		return q.byIDs[key(ids)]
	}
	return c
}

// permissions finds a minimal set of destructive behaviors whose use would end a conflict. Where
// there is none, it returns a core that doesn't blame any.
func (q *inquiry) permissions(c *core) (*core, []*tuttiv1.Permission) {
	ask := func(allowed []model.Permission) []*core {
		variation := only(c.ids)
		variation.Allow = toProtos(allowed)
		return q.obstacles(variation)
	}
	var allowed []model.Permission
	for obstacles := []*core{c}; len(obstacles) > 0; obstacles = ask(allowed) {
		known := len(allowed)
		for _, obstacle := range obstacles {
			if len(obstacle.protections) == 0 {
				return obstacle, nil
			}
			for _, p := range obstacle.protections {
				if !slices.Contains(allowed, p) {
					allowed = append(allowed, p)
				}
			}
		}
		if len(allowed) == known {
			return c, nil
		}
	}
	return c, toProtos(minimal.Subset(allowed, func(some []model.Permission) bool { return len(some) > 0 && len(ask(some)) == 0 }))
}

func toProtos(permissions []model.Permission) []*tuttiv1.Permission {
	protos := make([]*tuttiv1.Permission, len(permissions))
	for i, p := range permissions {
		protos[i] = &tuttiv1.Permission{Component: p.Component, Behavior: p.Behavior}
	}
	return protos
}

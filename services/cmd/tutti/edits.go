package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/render"
)

// only is the part of the reach that has these sites.
func (r *reach) only(sites []string) *reach {
	sites = model.Distinct(sites)
	return &reach{here: r.here, clients: slices.DeleteFunc(slices.Clone(r.clients), func(c *client) bool {
		_, wanted := slices.BinarySearch(sites, c.name)
		return !wanted
	})}
}

// pendingEdits lists what the teams' next requests change in their assemblies.
func (r *reach) pendingEdits(ctx context.Context) (edits []*tuttiv1.PendingEdit, err error) {
	if r.here != nil {
		// A site that isn't stored has nothing to edit, and there may be thousands.
		stored, err := r.here.database.Sites()
		if err != nil {
			return nil, err
		}
		r = r.only(stored)
	}
	sites, err := r.statuses(ctx)
	for _, site := range sites {
		edits = append(edits, site.GetEdits()...)
	}
	return edits, err
}

// joinEditors has each site with pending edits take part, since the files are the target.
func (q *request) joinEditors(ctx context.Context) error {
	pending, err := q.pendingEdits(ctx)
	if err != nil {
		return err
	}
	q.removers = nil
	for _, p := range pending {
		site := model.SiteOf(p.GetEdit().GetComponent())
		if q.goalsOf(site); p.GetEdit().GetKind() == model.Remove {
			q.removers = append(q.removers, site)
		}
	}
	q.text.Insight = render.NewInsight(append(pending, q.back.GetEdits()...))
	return nil
}

// readPermissions resolves the values of --allow.
func (r *reach) readPermissions(ctx context.Context, written []string) (permissions []*tuttiv1.Permission, err error) {
	if len(written) == 0 {
		return nil, nil
	}
	components, err := r.components(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, c := range components {
		// The name of a repeated component stands for all its copies.
		names = append(names, c.GetName(), cmp.Or(c.GetGroup(), c.GetName()))
	}
	names = model.Distinct(names)
	for _, text := range written {
		name, behavior, _ := strings.Cut(text, ":")
		if name == "" || behavior == "" {
			return nil, usageErrorf("--allow takes COMPONENT:BEHAVIOR, such as data/db:remove, not %q", text)
		}
		full, err := r.ownName(names, name)
		if err != nil {
			return nil, fmt.Errorf("--allow %s: %w", text, err)
		}
		permissions = append(permissions, &tuttiv1.Permission{Component: full, Behavior: behavior})
	}
	return permissions, nil
}

// remindOfValues follows a change that has finished. Its actions may have published values that no
// plan foresaw, and that users would have to move for.
func (a *app) remindOfValues(ctx context.Context, r *reach, shell render.Shell) {
	// The change has succeeded whatever fails here, and 'tutti status' shows the same edits.
	pending, _ := r.pendingEdits(ctx)
	q := &request{reach: r, flags: &requestFlags{timeout: defaultTimeout}, wish: newWish(nil)}
	var ports []string
	for _, p := range pending {
		if e := p.GetEdit(); e.GetKind() == model.Values {
			q.goalsOf(model.SiteOf(e.GetComponent()))
			ports = append(ports, e.GetComponent()+"."+e.GetName())
		}
	}
	if len(ports) == 0 {
		return
	}
	planned, _ := q.plan(ctx)
	if planned.GetConflict() != nil || len(movedBy(planned.GetPlan())) > 0 {
		fmt.Fprint(a.commentary(), render.StaleValues(ports, shell))
	}
}

// mayPublish is false where the files show that no action publishes anything.
func (q *request) mayPublish() bool {
	if q.system == nil {
		return true
	}
	publishes := func(t *tuttiv1.Transition) bool { return len(t.GetPublishes()) > 0 }
	for _, assembly := range q.system.Assemblies {
		for _, t := range assembly.GetTypes() {
			if len(t.GetSteps()) > 0 || slices.ContainsFunc(t.GetBehaviors(), func(b *tuttiv1.Behavior) bool {
				return slices.ContainsFunc(b.GetTransitions(), publishes)
			}) {
				return true
			}
		}
	}
	return false
}

func movedBy(plan *tuttiv1.Plan) (moved []*tuttiv1.ComponentPlan) {
	for _, part := range plan.GetSites() {
		moved = append(moved, part.GetComponents()...)
	}
	return moved
}

func sitesOf(plan *tuttiv1.Plan) (sites []string) {
	for _, part := range plan.GetSites() {
		sites = append(sites, part.GetSite())
	}
	return sites
}

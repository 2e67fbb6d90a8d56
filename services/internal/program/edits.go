package program

import (
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// edits lists what a site's program changes in its assembly.
func (d *drafter) edits(s *site) (edits []*tuttiv1.Edit) {
	for _, c := range s.components {
		if c.added != nil || c.Def.GetCondition().GetFresh() && !c.Def.GetCondition().GetDeparted() && c.Def.GetInstance() == "" {
			edits = append(edits, &tuttiv1.Edit{Component: c.Name, Kind: model.Add})
		}
		if c.deleted != nil {
			edits = append(edits, &tuttiv1.Edit{Component: c.Name, Kind: model.Remove, At: c.endOfLast(func(*step) bool { return true })})
		}
		for _, p := range c.ports {
			if p.need != nil {
				edits = append(edits, d.rewirings(p.need)...)
			}
		}
	}
	// It binds the team's pending edits, as a request with no goals does.
	request, _ := s.Expand(nil)
	_ = s.AddEdits(&request, nil, nil) // What can't be made stays pending, as do the edits that the program leaves out.
	for _, g := range request.Goals {
		if e := d.pendingEdit(d.byName[g.GetComponent()], g.GetEdit()); e != nil {
			edits = append(edits, e)
		}
	}
	for _, rename := range s.stored.GetRenaming() {
		edits = append(edits, &tuttiv1.Edit{Component: rename.GetTo(), Kind: model.Rename, Name: rename.GetFrom()})
	}
	return edits
}

// endOfLast is the last event of the last of some steps, if there are any.
func (c *component) endOfLast(fits func(*step) bool) *tuttiv1.EventRef {
	for _, s := range slices.Backward(c.steps) {
		if fits(s) {
			return s.last().eventID().Proto()
		}
	}
	return nil
}

// pendingEdit returns nil unless the program does what an edit that no instruction names takes.
func (d *drafter) pendingEdit(c *component, want *tuttiv1.EditGoal) *tuttiv1.Edit {
	e := &tuttiv1.Edit{Component: c.Name, Kind: want.GetKind(), Name: want.GetName()}
	switch {
	case (want.GetKind() == model.Param || want.GetKind() == model.Host) && (want.GetBehavior() != "" || want.GetReinstalls()):
		e.At = c.endOfLast(func(s *step) bool { return s.behavior() == want.GetBehavior() || s.Run.End == c.Type.Def.GetInitial() })
		if e.GetAt() != nil {
			return e
		}
	case (want.GetKind() == model.Param || want.GetKind() == model.Host) && c.Refusal(e) == nil, want.GetKind() == model.Mend && d.mended(c):
		return e
	}
	return nil
}

// mended reports whether the invariant holds at all of a component's ports in the end.
func (d *drafter) mended(c *component) bool {
	return !slices.ContainsFunc(c.ports, func(p *port) bool {
		return slices.ContainsFunc(append(slices.Clip(d.users[p]), p.need), func(n *need) bool { return n != nil && !d.whole(n) })
	})
}

// rewirings has an edit for each connection that some action could see the port get, and for its last.
func (d *drafter) rewirings(n *need) (edits []*tuttiv1.Edit) {
	c := n.user.owner
	edit := func(from, to *wiring) *tuttiv1.Edit {
		return &tuttiv1.Edit{Component: c.Name, Kind: model.Connect, Name: n.user.Name, From: from.connection, To: to.connection}
	}
	if n.former != nil {
		e := edit(n.former, &n.wirings[0])
		if edits = append(edits, e); len(n.former.providers) > 0 && n.user.ActiveIn(c.State.Place) && !model.Disjoint(e.GetFrom(), e.GetTo()) {
			e.At = c.endOfLast(func(s *step) bool { return s.behavior() == n.user.Use.GetOnChange() || !s.Run.Keeps(n.user.Port) })
		}
	}
	for i := 1; i < len(n.wirings); i++ {
		from, since := &n.wirings[i-1], d.latestOwn(c, n.wirings[i].by)
		for i+1 < len(n.wirings) && slices.Equal(since, d.latestOwn(c, n.wirings[i+1].by)) {
			i++
		}
		e := edit(from, &n.wirings[i])
		for _, own := range since {
			e.At, e.Since = own.eventID().Proto(), append(e.Since, own.eventID().Proto())
		}
		// A removal says as much.
		forgotten := c.deleted != nil && i+1 == len(n.wirings) && (len(c.steps) == 0 || slices.Contains(since, c.steps[len(c.steps)-1].last()) || e.GetTo() == nil)
		if e.GetFrom() != e.GetTo() && !forgotten {
			edits = append(edits, e)
		}
	}
	return edits
}

// latestOwn lists the events of a component that a node waits for, but for those that others of them wait for.
func (o *order) latestOwn(c *component, n *node) (latest []*node) {
	earlier := around(n, o.before)
	for _, s := range c.steps {
		for _, own := range s.events {
			if earlier[own] && !slices.ContainsFunc(own.next, func(next *node) bool { return earlier[next] && next.step != nil && next.step.component == c }) {
				latest = append(latest, own)
			}
		}
	}
	return latest
}

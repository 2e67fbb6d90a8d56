package statestore

import (
	"cmp"
	"database/sql"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// markLeaving finds the rows that other sites take over, or have, and has their users follow. Of several
// sites that ask for one, the first by name gets it.
func (r *roster) markLeaving() {
	declared := map[string]bool{}
	for _, c := range r.assembly.GetComponents() {
		declared[c.GetName()], declared[c.GetRenamedFrom()] = true, true
	}
	for name, stored := range r.rows {
		if to := stored.GetCondition().GetMovesTo(); to != "" && !declared[name] {
			r.leaving[name] = to
		}
	}
	for _, h := range r.assembly.GetHandovers() {
		stored, name := r.rows[h.GetFrom()], h.GetFrom()
		if h.GetAnswer() == nil && stored.exists() && !declared[name] && stored.GetInstance() == "" && r.leaving[name] == "" {
			r.leaving[name] = h.GetTo()
		}
	}
	maps.Copy(r.renames, r.leaving)
}

// exists is false for a row that only remembers a component, or that has one on another site's word.
func (r row) exists() bool {
	return r.Component != nil && !r.GetCondition().GetRemoved() && !r.GetCondition().GetProvisional()
}

// awaitsHandover reports whether a declared component is renamed from another site, and its row doesn't have that as done.
func awaitsHandover(c *tuttiv1.Component, stored row) bool {
	return model.Crosses(c.GetRenamedFrom(), c.GetName()) && stored.GetCondition().GetTakenFrom() != c.GetRenamedFrom()
}

// arrival says how far a component has come that is renamed from another site. It is nil if there is nothing to take over.
func (r *roster) arrival(c *tuttiv1.Component, t *tuttiv1.Type) *tuttiv1.Handover {
	h := &tuttiv1.Handover{From: c.GetRenamedFrom(), To: c.GetName()}
	for _, heard := range r.assembly.GetHandovers() {
		if heard.GetFrom() == h.GetFrom() && heard.GetTo() == h.GetTo() {
			h.Answer = heard.GetAnswer()
		}
	}
	if record := h.GetRecord(); record != nil {
		if why := model.Misfit(c, withStop(t, &tuttiv1.Component{Condition: record.GetCondition()}), record); why != "" {
			h.Answer = &tuttiv1.Handover_Refusal{Refusal: why}
		}
	}
	if h.GetUnknown() {
		return nil
	}
	return h
}

// provisionalRow is what a component's row will be once it is taken over.
func provisionalRow(c *tuttiv1.Component, record *tuttiv1.Handover_Record) row {
	record = proto.CloneOf(record)
	told := record.GetCondition()
	condition := &tuttiv1.Condition{
		Provisional: true, Shaken: told.GetShaken(), Unannounced: told.GetUnannounced(), Stop: told.GetStop(),
		Redo: told.GetRedo(), StrayedFrom: told.GetStrayedFrom(), StatedVersion: new(told.GetStatedVersion()),
	}
	for _, values := range told.GetPublished() {
		values.Port = model.PortRef{Component: c.GetName(), Port: values.GetPort().GetPort()}.Proto()
		condition.Published = model.PutPublication(condition.GetPublished(), values)
	}
	taken := row{Component: &tuttiv1.Component{Name: c.GetName(), Type: c.GetType(), State: record.GetState(), Condition: condition}}
	model.SetUp(taken.Component, proto.CloneOf(&tuttiv1.Setup{Connections: record.GetConnections(), Params: c.GetParams(), Host: c.GetHost()}))
	for _, s := range taken.GetParams() {
		digest, had := record.GetParams()[s.GetName()]
		s.Doubted = had && len(digest) == 0
	}
	return taken
}

// inheritedGoals adds to some standing goals those that come with components from other sites.
func inheritedGoals(goals []*tuttiv1.Goal, components []*tuttiv1.Component) []*tuttiv1.Goal {
	for _, c := range components {
		for _, g := range c.GetCondition().GetArriving().GetRecord().GetStandingGoals() {
			g = proto.CloneOf(g)
			g.Component, g.Standing, g.ForCopies = c.GetName(), true, g.GetForCopies() && c.GetGroup() != ""
			if g.Id = model.GoalID(g); !slices.ContainsFunc(goals, func(own *tuttiv1.Goal) bool { return model.SameSubject(own, g) }) {
				goals = append(goals, g)
			}
		}
	}
	slices.SortFunc(goals, model.CompareGoals)
	return goals
}

// handovers lists what the site has to say to others: which of their components it takes over, and its answers to the same.
func (s *Server) handovers(tx *sql.Tx, r *roster) (said []*tuttiv1.Handover, _ error) {
	for _, c := range r.assembly.GetComponents() {
		if h := c.GetCondition().GetArriving(); h != nil {
			said = append(said, &tuttiv1.Handover{From: h.GetFrom(), To: h.GetTo()})
		}
	}
	asked := slices.DeleteFunc(slices.Clone(r.assembly.GetHandovers()), func(h *tuttiv1.Handover) bool { return h.GetAnswer() != nil })
	if len(asked) == 0 {
		return said, nil
	}
	goals, err := s.standingGoals(tx)
	identity, failed := s.identity(tx)
	standing := model.ByComponent(goals)
	for _, h := range asked {
		if answer := r.answer(h, standing[h.GetFrom()], identity); answer.GetAnswer() != nil {
			said = append(said, answer)
		}
	}
	return said, cmp.Or(err, failed)
}

// answer has none for the site that has taken the component over already, and may not have heard of the commit yet.
func (r *roster) answer(asked *tuttiv1.Handover, standing []*tuttiv1.Goal, identity []byte) *tuttiv1.Handover {
	name := asked.GetFrom()
	h, stored := &tuttiv1.Handover{From: name, To: asked.GetTo()}, r.rows[name]
	refuse := func(why string) { h.Answer = &tuttiv1.Handover_Refusal{Refusal: why} }
	i := slices.IndexFunc(r.assembly.GetComponents(), func(c *tuttiv1.Component) bool { return c.GetName() == name || c.GetRenamedFrom() == name })
	switch to := r.leaving[name]; {
	case to == "" && i < 0:
		h.Answer = &tuttiv1.Handover_Unknown{Unknown: true}
	case to == "":
		refuse("site " + r.assembly.GetSite() + " still has that in its files")
	case to != h.GetTo():
		refuse("that goes to " + to)
	case !stored.exists():
	case stored.GetCondition().GetAdrift() != "":
		refuse(model.Adrift(stored.Component).GetReason())
	case r.lagging[name] != "":
		h.Answer = &tuttiv1.Handover_Awaits{Awaits: r.lagging[name]}
	default:
		h.Answer = &tuttiv1.Handover_Record_{Record: model.RecordOf(stored.Component, r.types[r.assembly.GetComponents()[i].GetType()], standing, identity)}
	}
	return h
}

// checkHandovers refuses a part that needs a component which is between two sites, unless it settles just that.
func checkHandovers(site *model.Site, plan *tuttiv1.SitePlan) error {
	edits, claims := model.EditsByComponent(plan), model.Claims(plan)
	for _, c := range site.Components {
		if _, needed := claims[c.Name]; !needed {
			continue
		}
		var planned *tuttiv1.Edit
		for _, e := range edits[c.Name] {
			if model.IsHandover(e) {
				planned = e
			}
		}
		switch pending := c.HandoverEdit(); {
		case planned == nil && pending != nil:
			return status.Errorf(codes.FailedPrecondition, "%s is being renamed between two sites, which only 'tutti apply' does; apply that first", c.Name)
		case !proto.Equal(planned, pending) || c.ArrivalError() != nil:
			return status.Errorf(codes.Aborted, "the rename of %s has changed since the plan was made; plan again", c.Name)
		}
	}
	return nil
}

// handOver does a part's side of its renames between sites. That is with the commit, which both sites
// come to or neither, and goes by the record, whatever the files say by now.
func (s *Server) handOver(tx *sql.Tx, p part) error {
	record, err := p.record(tx)
	if err != nil {
		return err
	}
	var written []row
	var arrived []*tuttiv1.Component
	var names []string
	left := map[string]bool{}
	edits := model.EditsByComponent(record.GetPlan())
	for _, c := range record.GetAssembly().GetComponents() {
		for _, e := range edits[c.GetName()] {
			if !model.IsHandover(e) {
				continue
			}
			kept := tombstone(c)
			if e.GetKind() == model.HandOver {
				kept.Condition.MovesTo, left[c.GetName()] = e.GetName(), true
			} else {
				kept, arrived = rowOf(proto.CloneOf(c), nil), append(arrived, c)
				kept.Condition.Provisional, kept.Condition.TakenFrom = false, e.GetName()
			}
			written, names = append(written, kept), append(names, c.GetName())
		}
	}
	if len(written) == 0 {
		return nil
	}
	goals, err := s.standingGoals(tx)
	if err != nil {
		return err
	}
	goals = slices.DeleteFunc(goals, func(g *tuttiv1.Goal) bool { return left[g.GetComponent()] })
	s.news.ring()
	return cmp.Or(s.putGoals(tx, inheritedGoals(goals, arrived)), s.putRows(tx, written), s.revise(tx, names))
}

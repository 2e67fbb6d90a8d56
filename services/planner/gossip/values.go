package gossip

import (
	"context"
	"maps"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/planner/local"
	"github.com/tutti-mesh/tutti/services/planner/timeline"
)

// Values is what planning has found out about published values. It stays at its site.
type Values struct {
	// Heard holds those of the providers of the site's components.
	Heard []*tuttiv1.Publication
	// Announced lists the site's ports whose users all have the latest values once the plan has run.
	Announced []*tuttiv1.PortRef
}

// sendValues tells the user of a link that has just opened what its provider has published so far.
func (r *round) sendValues(a *agent, l *link) {
	if published := model.PublicationOf(a.Def.GetCondition().GetPublished(), l.Provider); published != nil {
		r.tell(l.neighbour, &tuttiv1.Note{Body: &tuttiv1.Note_Publication{Publication: published}})
	}
}

func (a *agent) hearValues(published *tuttiv1.Publication) {
	provider := model.PortOf(published.GetPort())
	for _, p := range a.ports {
		if l := p.byLink[model.Link{User: model.PortRef{Component: a.Name, Port: p.Name}, Provider: provider}]; l != nil {
			l.values = published
		}
	}
}

// outdated reports whether a link's provider has values that its user hasn't taken in.
func (a *agent) outdated(l *link) bool {
	return !maps.Equal(l.values.GetValues(), model.PublicationOf(a.Def.GetCondition().GetReceived(), l.Provider).GetValues())
}

// renewal finds whether a port's users have to take in new values. Those that only an assumption
// renews are announced afterwards, since no mediator plans for them.
func (r *round) renewal(ctx context.Context, a *agent, p *port, options *local.Options) []local.Finding {
	if p.Use == nil && r.stage.GetPropagate() != nil {
		if f, found := options.Renewal(ctx, p.Port, a.reconfigured != nil); found {
			return []local.Finding{f}
		}
	}
	return nil
}

// reconfigures reports whether a premise gives its component other params, providers or values.
func reconfigures(premise *tuttiv1.Premise) bool {
	edit, statements := premise.GetGoal().GetEdit(), premise.GetHeard().GetStatements()
	return edit.GetBehavior() != "" || edit.GetReleases() || len(statements) == 1 && local.AboutEdits(statements[0].GetClaim())
}

// hearEdit takes a claim that binds a user whatever its other providers say.
func (a *agent) hearEdit(p *port, l *link, s *tuttiv1.Statement) (fresh bool) {
	kind := s.GetClaim().GetKind()
	if kind == local.Renewed && !a.outdated(l) {
		return false
	}
	p.renewed = p.renewed || kind != local.Gone && len(a.graph.Constraints(a.start, heard(p, p.dependency, s))) > 0
	return a.hear(p, s)
}

// awaitValues has a port take in its providers' values only once they are there, and keeps a
// provider that it drops up until then. The invariant asks for neither, so a plan may do without.
func (r *round) awaitValues(a *agent, p *port, stretches []timeline.Stretch) {
	publishes := func(l *link) bool { return l.open && (len(l.offer.GetPublishes()) > 0 || l.values != nil) }
	if p.dependency.GetFormer() == nil && !slices.ContainsFunc(p.links, publishes) {
		return
	}
	p.intake = a.timeline.Intake(p.Port, stretches)
	for _, l := range p.links {
		edges := slices.DeleteFunc(p.courtesies(l), func(e timeline.Edge) bool {
			intervals := l.offer.GetIntervals()
			return l.offer.GetPublishedWhenUp() && len(intervals) > 0 && slices.Contains(p.covering, timeline.Edge{Before: lastUp(intervals), After: e.After})
		})
		if l.open && len(edges) > 0 && !r.stage.GetChoose().GetImpatient() {
			r.report.Patient = true
			r.order(a, edges)
		}
	}
}

// misses reports whether the plan leaves a user without a provider's values. The provider then
// announces them in its next one.
func (r *round) misses(a *agent, p *port, l *link) bool {
	if l.leaving || p.Use.GetOnChange() == "" || !p.ActiveIn(a.graph.States[a.graph.End(a.start, a.word)].Place) {
		return false
	}
	publishes := len(l.offer.GetPublishes()) > 0
	if len(p.intake.Begins) == 0 {
		return publishes || a.outdated(l)
	}
	return publishes && r.stage.GetChoose().GetImpatient()
}

// courtesies lists the edges that awaitValues would like on one link.
func (p *port) courtesies(l *link) []timeline.Edge {
	intervals, former := l.offer.GetIntervals(), p.dependency.GetFormer()
	inPlace := former != nil && !model.Moves(p.dependency) && len(intervals) > 0
	if l.leaving {
		if inPlace && intervals[0].GetUp() == nil && intervals[0].GetDown() != nil {
			return timeline.Join(p.intake.Frees, []model.EventID{model.EventOf(intervals[0].GetDown().GetEvent())})
		}
		return nil
	}
	var awaited []model.EventID
	for _, event := range l.offer.GetPublishes() {
		awaited = append(awaited, model.EventOf(event))
	}
	if inPlace && !model.Lists(former, l.Provider) && intervals[len(intervals)-1].GetUp() != nil {
		awaited = append(awaited, lastUp(intervals))
	}
	return timeline.Join(awaited, p.intake.Begins)
}

// lastUp is the event with which the last of some intervals begins. There must be an interval.
func lastUp(intervals []*tuttiv1.Interval) model.EventID {
	return model.EventOf(intervals[len(intervals)-1].GetUp().GetEvent())
}

func (v *Values) gather(a *agent) {
	for _, p := range a.ports {
		for _, l := range p.links {
			if l.values != nil {
				v.Heard = append(v.Heard, l.values)
			}
		}
		news := a.graph.Publishes(a.word, p.Port) || slices.Contains(a.Def.GetCondition().GetUnannounced(), p.Name)
		if news && p.opened == len(p.links) && !p.missed {
			v.Announced = append(v.Announced, &tuttiv1.PortRef{Component: a.Name, Port: p.Name})
		}
	}
}

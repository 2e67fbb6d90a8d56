package gossip

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// reviewed is what a session has learnt by holding its answers against the world. The snapshot has
// taken it in, and the store does when the site prepares.
type reviewed struct {
	// probed has the last result of each component that has been probed.
	probed map[string]*tuttiv1.ProbeResult
	// findings has those that are news, or that can't tell, as other sites may see them.
	findings []*tuttiv1.ProbeResult
	// recorded has the states that the store has, where the snapshot has others.
	recorded map[string]model.State
	// raised has the places to which a plan has brought components whose edits were deferred.
	raised map[string]string
}

// awaitsProbe reports whether a component could be probed, and hasn't been. Under an outer service,
// nothing is where the store has it.
func (s *Session) awaitsProbe(c *model.Component) bool {
	return c.Type.Def.GetProbe() != nil && s.probed[c.Name] == nil && s.snapshot.Moving[c.Name] == "" &&
		len(s.terms.GetWithin()) == 0 && model.WhyNotProbed(c.Def, c.Type.Def) == ""
}

// unprobed lists those that the negotiation has consulted. A team's request is about all of its own.
func (s *Session) unprobed() (names []string) {
	for _, c := range s.snapshot.Site.Components {
		if (s.consulted[c.Name] || s.request.Covers(c)) && s.awaitsProbe(c) {
			names = append(names, c.Name)
		}
	}
	return names
}

// review reports whether the last answer was made on something that isn't so.
func (r *round) review(ctx context.Context) error {
	names := r.unprobed()
	if r.stage.GetReview().GetAfresh() {
		names = model.Distinct(names, slices.Collect(maps.Keys(r.probed)))
	}
	outdated, err := r.probe(ctx, names)
	if err != nil {
		return err
	}
	r.report.Findings = r.findings
	// A plan on a record that is wrong says nothing about which edits have to be made.
	if own := r.parts[r.stage.GetReview().GetChoice()]; !outdated && own != nil {
		outdated = r.raise(own.plan)
	}
	if r.report.Outdated = outdated; outdated && r.proposed {
		return r.Propose(ctx, r.documents)
	}
	return nil
}

// probe brings the snapshot in line with what the probes of some components find, and reports whether that has changed it.
func (s *Session) probe(ctx context.Context, names []string) (changed bool, _ error) {
	if len(names) == 0 {
		return false, nil
	}
	results, now, err := s.host.Probe(ctx, names)
	if err != nil {
		return false, err
	}
	for _, name := range names {
		s.probed[name] = &tuttiv1.ProbeResult{Component: name, Outcome: model.ProbeSkipped}
	}
	for _, result := range results {
		c := s.snapshot.Site.Component(result.GetComponent())
		if c == nil || result.GetOutcome() == model.ProbeSkipped {
			continue
		}
		if c.Declared != nil && result.GetOutcome() == model.ProbeFailed {
			return false, status.Errorf(codes.FailedPrecondition, "%s fails its probe, and only a running component can be serviced", c.Name)
		}
		s.probed[c.Name], s.recorded[c.Name] = result, cmp.Or(s.recorded[c.Name], c.State)
		wasUnknown, shown := c.IsUnknown(), proto.CloneOf(result)
		news := model.Heed(c.Def, c.Type, shown, now)
		c.State = model.StateOf(c.Def.GetState())
		// The answer has to show one that is unknown, also where the store knew that.
		earlier := func(f *tuttiv1.ProbeResult) bool { return f.GetComponent() == c.Name }
		changed = changed || news || c.IsUnknown() != wasUnknown || wasUnknown && !slices.ContainsFunc(s.findings, earlier)
		s.findings = slices.DeleteFunc(s.findings, func(f *tuttiv1.ProbeResult) bool { return earlier(f) && !f.GetMoved() })
		if shown.GetMoved() || c.IsUnknown() {
			// Other teams are told what, and not why.
			if shown.Output, shown.Values = "", nil; !s.proposed || s.invited {
				shown.Reason = ""
			}
			s.findings = append(slices.DeleteFunc(s.findings, earlier), shown)
		}
	}
	slices.SortFunc(s.findings, func(a, b *tuttiv1.ProbeResult) int { return cmp.Compare(a.GetComponent(), b.GetComponent()) })
	return changed, nil
}

// raise takes up the deferred edits of the components that a part brings up, and reports whether there are any.
func (s *Session) raise(part *tuttiv1.SitePlan) (raised bool) {
	ends := map[string]string{}
	for _, c := range part.GetComponents() {
		ends[c.GetComponent()] = c.GetTo().GetPlace()
	}
	for _, e := range s.request.Deferred {
		c := s.snapshot.Site.Component(e.GetComponent())
		if end := ends[c.Name]; end != "" && s.raised[c.Name] == "" && c.Type.Serves(end) && !c.Defers(e, end) {
			s.raised[c.Name], raised = end, true
		}
	}
	return raised
}

// results lists what the probes have found, by component.
func (r reviewed) results() (results []*tuttiv1.ProbeResult) {
	for _, name := range slices.Sorted(maps.Keys(r.probed)) {
		if r.probed[name].GetOutcome() != model.ProbeSkipped {
			results = append(results, r.probed[name])
		}
	}
	return results
}

// reviewScript refuses a program that was checked on a record which the probes contradict.
func (s *Session) reviewScript(ctx context.Context) error {
	for name := range model.Claims(s.script.GetPart()) {
		s.consulted[name] = true
	}
	_, err := s.probe(ctx, slices.DeleteFunc(s.unprobed(), func(name string) bool { return !s.consulted[name] }))
	if err == nil && len(s.findings) > 0 {
		return status.Errorf(codes.FailedPrecondition, "its probe doesn't find %s as it is recorded; 'tutti refresh' says more", s.findings[0].GetComponent())
	}
	return err
}

// blockers lists what keeps a component's part from being run: a probe that can't tell, or values that are missing.
func (a *agent) blockers() (blockers []*tuttiv1.Blocker) {
	site := model.SiteOf(a.Name)
	unknown := func(component, why string) {
		blockers = append(blockers, model.Unwell(site, why+", and its probe can't tell how it is; 'tutti refresh' at site "+model.SiteOf(component)+" says why"))
	}
	if len(a.word) > 0 && a.IsUnknown() {
		unknown(a.Name, "the plan moves "+a.Name)
	}
	for _, p := range a.ports {
		for _, provider := range p.unsure {
			unknown(provider, a.Name+" would have to count on "+provider)
		}
		for _, l := range p.links {
			if what := a.lacks(p, l); what != "" {
				blockers = append(blockers, &tuttiv1.Blocker{
					Kind: tuttiv1.BlockerKind_BLOCKER_KIND_VALUES, Site: site,
					Reason: a.Name + " needs " + what + " of " + l.Provider.String() + ", which has published none. Have its probe write that to $TUTTI_OUTPUT, or give it with " +
						"'tutti resolve " + l.Provider.Component + " --at PLACE --value " + l.Provider.Port + ".KEY=VALUE'; or list what " + p.Name + " needs as its `values`",
				})
			}
		}
	}
	return blockers
}

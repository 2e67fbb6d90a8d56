package local

import (
	"context"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// The kinds of claim.
const (
	Ends       = tuttiv1.ClaimKind_CLAIM_KIND_ENDS
	GoesOff    = tuttiv1.ClaimKind_CLAIM_KIND_GOES_OFF
	Shows      = tuttiv1.ClaimKind_CLAIM_KIND_SHOWS
	Only       = tuttiv1.ClaimKind_CLAIM_KIND_ONLY
	NeedsAtEnd = tuttiv1.ClaimKind_CLAIM_KIND_NEEDS_AT_END
	NeedsOnce  = tuttiv1.ClaimKind_CLAIM_KIND_NEEDS_ONCE
	Holds      = tuttiv1.ClaimKind_CLAIM_KIND_HOLDS
	Gone       = tuttiv1.ClaimKind_CLAIM_KIND_GONE
	Renews     = tuttiv1.ClaimKind_CLAIM_KIND_RENEWS
	Renewed    = tuttiv1.ClaimKind_CLAIM_KIND_RENEWED
)

// Finding is a claim that holds in every word that is left.
type Finding struct {
	Claim *tuttiv1.Claim
	// Denial is met by every word in which the claim could be false. So the claim's causes are the
	// premises that contradict it.
	Denial Constraint
}

// Findings lists what holds for a port in every word that is left. There must be one.
func (o *Options) Findings(ctx context.Context, p *model.Port) []Finding {
	return o.findings.get(ctx, p.Index, func() []Finding {
		s := survey{Options: o, port: p, start: o.graph.States[o.start]}
		s.look(ctx)
		if p.Use == nil {
			return s.asProvider(ctx)
		}
		return s.asUser(ctx)
	})
}

// survey is the range of what one port can do.
type survey struct {
	*Options
	port  *model.Port
	start model.State

	canEndOff bool
	// The versions at which the port can end active, and at which it can be active at all.
	canEnd, canShow []string
}

func (s *survey) look(ctx context.Context) {
	g, p := s.graph, s.port
	s.canEndOff = s.Allows(ctx, g.endIn(func(state model.State) bool { return !p.ActiveIn(state.Place) }))
	for _, v := range g.Type.Versions {
		ends := s.Allows(ctx, g.endIn(func(state model.State) bool { return p.ActiveIn(state.Place) && state.Version == v }))
		if ends {
			s.canEnd = append(s.canEnd, v)
		}
		if ends || s.startsAt(v) || s.Allows(ctx, s.heldAt(Take, v)) {
			s.canShow = append(s.canShow, v)
		}
	}
}

func (s *survey) startsAt(version string) bool {
	return s.port.ActiveIn(s.start.Place) && s.start.Version == version
}

func (s *survey) heldAt(kind Kind, versions ...string) Constraint {
	return s.graph.moves(kind, func(m *Move) bool { return m.Hold(s.port).Held && slices.Contains(versions, m.To) })
}

func (s *survey) asProvider(ctx context.Context) []Finding {
	g, p := s.graph, s.port
	findings := []Finding{{
		&tuttiv1.Claim{Kind: Ends, Versions: s.canEnd},
		g.endIn(func(state model.State) bool {
			return p.ActiveIn(state.Place) && !slices.Contains(s.canEnd, state.Version)
		}),
	}, {
		&tuttiv1.Claim{Kind: Only, Versions: s.canShow},
		g.moves(Take, func(m *Move) bool { return m.Hold(p).Held && !slices.Contains(s.canShow, m.To) }),
	}}
	steady := g.moves(Avoid, func(m *Move) bool { return m.Hold(p).MustLapse })
	if p.ActiveIn(s.start.Place) && !s.Allows(ctx, steady) {
		findings = append(findings, Finding{&tuttiv1.Claim{Kind: GoesOff}, steady})
	}
	for _, v := range s.canShow {
		if never := s.heldAt(Avoid, v); !s.startsAt(v) && v != "" && !s.Allows(ctx, never) {
			findings = append(findings, Finding{&tuttiv1.Claim{Kind: Shows, Versions: []string{v}}, never})
		}
	}
	return findings
}

func (s *survey) asUser(ctx context.Context) []Finding {
	g, p := s.graph, s.port
	var findings []Finding
	if !s.canEndOff {
		claim := s.need(NeedsAtEnd, s.canEnd)
		findings = append(findings, Finding{claim, g.endIn(func(state model.State) bool {
			return !p.ActiveIn(state.Place) || s.wantsMore(state.Version, claim)
		})})
	}
	if p.ActiveIn(s.start.Place) {
		claim := s.need(Holds, s.canShow)
		letsGo := g.moves(Take, func(m *Move) bool { return m.Hold(p).MayLapse || s.wantsMore(m.To, claim) })
		if !s.Allows(ctx, letsGo) {
			findings = append(findings, Finding{claim, letsGo})
		}
	}
	fresh := slices.DeleteFunc(slices.Clone(s.canShow), s.startsAt)
	groups := slices.Collect(slices.Chunk(fresh, 1))
	if len(fresh) > 1 {
		groups = append(groups, fresh)
	}
	for _, versions := range groups {
		if s.Allows(ctx, s.heldAt(Avoid, versions...)) {
			continue
		}
		claim := s.need(NeedsOnce, versions)
		findings = append(findings, Finding{claim, g.moves(Avoid, func(m *Move) bool {
			return m.Hold(p).Held && !s.wantsMore(m.To, claim)
		})})
	}
	return findings
}

// need is a user's claim to whatever it accepts at any of these versions of its own.
func (s *survey) need(kind tuttiv1.ClaimKind, mine []string) *tuttiv1.Claim {
	claim := &tuttiv1.Claim{Kind: kind}
	for _, v := range mine {
		accepted, all := s.port.Accepted(v)
		claim.AnyVersion = all
		for _, theirs := range accepted {
			if !slices.Contains(claim.Versions, theirs) {
				claim.Versions = append(claim.Versions, theirs)
			}
		}
	}
	return claim
}

// wantsMore reports whether, at a version of its own, the user accepts one that the claim leaves out.
func (s *survey) wantsMore(mine string, claim *tuttiv1.Claim) bool {
	accepted, _ := s.port.Accepted(mine)
	return slices.ContainsFunc(accepted, func(v string) bool { return !slices.Contains(claim.GetVersions(), v) })
}

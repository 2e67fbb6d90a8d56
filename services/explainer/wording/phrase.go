package wording

import (
	"fmt"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// maxListed is how many names a sentence lists.
const maxListed = 6

// list joins words as a sentence does: "a, b and c".
func list(words []string, conjunction string) string {
	if len(words) > maxListed {
		words = append(slices.Clone(words[:maxListed-1]), fmt.Sprintf("%d more", len(words)-maxListed+1))
	}
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + conjunction + " " + words[len(words)-1]
}

// at is " at v1 or v2", or nothing where versions don't come into it.
func at(claim *tuttiv1.Claim) string {
	versions := claim.GetVersions()
	switch {
	case claim.GetAnyVersion() || slices.Equal(versions, []string{""}):
		return ""
	case len(versions) == 0:
		return ", and accepts no version of it"
	}
	return " at " + list(versions, "or")
}

// wish is what a goal asks of its component, to follow "must" or "cannot".
func wish(g *tuttiv1.Goal) string {
	switch want := g.GetWant().(type) {
	case *tuttiv1.Goal_Behavior:
		return "run " + want.Behavior
	case *tuttiv1.Goal_Version:
		return "end at " + want.Version
	case *tuttiv1.Goal_Status:
		switch want.Status {
		case "running":
			return "end running"
		case "initial":
			return "end in its initial place"
		}
		return "end in the place " + want.Status
	}
	if g.GetPort().GetStatus() == tuttiv1.PortStatus_PORT_STATUS_UNINTERRUPTED {
		return "keep its port " + g.GetPort().GetName() + " uninterrupted"
	}
	return "end with its port " + g.GetPort().GetName() + " " + model.PortStatusName(g.GetPort().GetStatus())
}

// fate is what a provider says of its port, to follow the port's name.
func fate(claim *tuttiv1.Claim) string {
	none, plain := len(claim.GetVersions()) == 0, at(claim) == ""
	switch kind := claim.GetKind(); {
	case kind == tuttiv1.ClaimKind_CLAIM_KIND_GOES_OFF:
		return "goes down at some point"
	case kind == tuttiv1.ClaimKind_CLAIM_KIND_SHOWS:
		return "is" + at(claim) + " at some point"
	case plain:
		return "has no version"
	case kind == tuttiv1.ClaimKind_CLAIM_KIND_ENDS && none:
		return "ends down"
	case kind == tuttiv1.ClaimKind_CLAIM_KIND_ENDS:
		return "ends" + at(claim) + ", or down"
	case none:
		return "is never up"
	}
	return "is only ever up" + at(claim)
}

// need is what a user says to its provider, to follow the user's name.
func need(s *tuttiv1.Statement) string {
	provider, claim := model.PortOf(s.GetLink().GetProvider()).String(), s.GetClaim()
	switch claim.GetKind() {
	case tuttiv1.ClaimKind_CLAIM_KIND_NEEDS_AT_END:
		return "needs " + provider + " in the end" + at(claim)
	case tuttiv1.ClaimKind_CLAIM_KIND_HOLDS:
		return "never lets go of " + provider + at(claim)
	}
	return "needs " + provider + " at some point" + at(claim)
}

// service is what a user's claim asks of the provider, to follow "must" or "cannot".
func service(s *tuttiv1.Statement) string {
	port, claim := s.GetLink().GetProvider().GetPort(), s.GetClaim()
	versions, user := at(claim), s.GetLink().GetUser().GetComponent()
	if !claim.GetAnyVersion() && len(claim.GetVersions()) == 0 {
		versions = " at an accepted version"
	}
	switch claim.GetKind() {
	case tuttiv1.ClaimKind_CLAIM_KIND_NEEDS_AT_END:
		return "end with " + port + " up" + versions + " for " + user
	case tuttiv1.ClaimKind_CLAIM_KIND_HOLDS:
		return "keep " + port + " up throughout" + versions + " for " + user
	}
	return "bring " + port + " up" + versions + " for " + user
}

// reliance is a dependency, to follow the user's name. Of a plain one it names just the given provider.
func reliance(d *tuttiv1.Dependency, provider *tuttiv1.PortRef) string {
	var providers []string
	for _, p := range d.GetConnection().GetProviders() {
		providers = append(providers, model.PortOf(p).String())
	}
	text := "needs " + list(providers, "and")
	switch atLeast := int(d.GetConnection().GetAtLeast()); {
	case atLeast < len(providers):
		text = fmt.Sprintf("needs at least %d of %s", atLeast, list(providers, "and"))
	case provider != nil:
		text = "needs " + model.PortOf(provider).String()
	case len(providers) > 1:
		text = "needs all of " + list(providers, "and")
	}
	switch {
	case d.GetPort().GetSameVersion():
		return text + " at the same version"
	case d.GetPort().GetAccepts() != nil:
		return text + " at a version that it accepts"
	}
	return text
}

// root is the first step of a branch.
func root(p *tuttiv1.Premise) string {
	switch kind := p.GetKind().(type) {
	case *tuttiv1.Premise_Goal:
		return p.GetComponent() + " must " + wish(kind.Goal)
	case *tuttiv1.Premise_ProtectedBehavior:
		return p.GetComponent() + " may not run " + kind.ProtectedBehavior.GetName()
	case *tuttiv1.Premise_UnconnectedPort:
		return p.GetComponent() + " has nothing connected to " + kind.UnconnectedPort.GetName()
	}
	return p.GetComponent() + " was running, and keeps running"
}

// step words one component's part in a branch: what it heard, and what it said in turn. Either may be nil.
func step(p *tuttiv1.Premise, heard, said *tuttiv1.Statement) string {
	var cause string
	switch {
	case p.GetMediated() != nil:
		cause = p.GetComponent() + " is planned together with " + others(p.GetMediated(), p.GetComponent())
	case heard != nil && model.FromProvider(heard.GetClaim()):
		cause = p.GetComponent() + " " + reliance(p.GetHeard().GetDependency(), heard.GetLink().GetProvider())
	}
	switch provider := said.GetLink().GetProvider(); {
	case said == nil:
		return cause
	case model.FromProvider(said.GetClaim()) && cause == "":
		return model.PortOf(provider).String() + " " + fate(said.GetClaim())
	case model.FromProvider(said.GetClaim()):
		return cause + ", so its " + provider.GetPort() + " " + fate(said.GetClaim())
	case cause == "":
		return model.Sender(said) + " " + need(said)
	}
	return cause + ", so it " + need(said)
}

func others(m *tuttiv1.Mediated, component string) string {
	rest := slices.DeleteFunc(slices.Clone(m.GetKnot()), func(c string) bool { return c == component })
	if len(rest) == 0 {
		return "its own ports"
	}
	return list(rest, "and")
}

package peer

import (
	"slices"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

func (b *borders) handoversFor(site string) []*tuttiv1.Handover {
	return slices.DeleteFunc(slices.Clone(b.handovers), func(h *tuttiv1.Handover) bool { return !model.HandoverBetween(h, b.site.Name, site) })
}

func sameHandovers(a, b []*tuttiv1.Handover) bool {
	return slices.EqualFunc(a, b, func(a, b *tuttiv1.Handover) bool { return proto.Equal(a, b) })
}

// laggingLinks lists, under their old names, the links to providers that go from a site to another which
// has yet to admit those links. The old site hands nothing over until there are none. The lock must be held.
func (s *Server) laggingLinks(site string) (links []*tuttiv1.Link) {
	for _, r := range s.borders.assembly.GetRenames() {
		target := model.SiteOf(r.GetTo())
		if model.SiteOf(r.GetFrom()) != site || target == site {
			continue
		}
		for _, link := range s.borders.outbound[target] {
			n := s.neighbours[target]
			told := n != nil && len(n.answer.GetProblems()) == 0 &&
				slices.ContainsFunc(n.announced, func(wire *tuttiv1.Link) bool { return model.LinkOf(wire) == link })
			if link.Provider.Component == r.GetTo() && !told {
				link.Provider.Component = r.GetFrom()
				links = append(links, link.Inbound(s.borders.site.Component(link.User.Component).Screens(link.User.Port)))
			}
		}
	}
	return links
}

package random

import (
	"maps"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

func (m *member) screens(port string) bool {
	uses := m.lifecycle.GetUses()
	use := uses[slices.IndexFunc(uses, func(p *tuttiv1.UsePort) bool { return p.GetName() == port })]
	return model.Screens(use, model.ConnectionOf(model.SetupOf(m.spec), port)) || model.Screens(use, model.ConnectionOf(m.spec.GetFormer(), port))
}

// assemble returns what each site knows, by site.
func assemble(members []*member) []*tuttiv1.Assembly {
	bySite := map[string]*tuttiv1.Assembly{}
	for _, m := range members {
		if bySite[m.site] == nil {
			bySite[m.site] = &tuttiv1.Assembly{Site: m.site}
		}
		assembly := bySite[m.site]
		assembly.Components = append(assembly.Components, m.spec)
		if !slices.Contains(assembly.GetTypes(), m.lifecycle) {
			assembly.Types = append(assembly.Types, m.lifecycle)
		}
	}
	for _, m := range members {
		for _, link := range model.Providers(m.spec) {
			if site := model.SiteOf(link.Provider.Component); site != m.site {
				bySite[site].Inbound = append(bySite[site].Inbound, link.Inbound(m.screens(link.User.Port)))
			}
		}
	}
	var assemblies []*tuttiv1.Assembly
	for _, site := range slices.Sorted(maps.Keys(bySite)) {
		assemblies = append(assemblies, bySite[site])
	}
	return assemblies
}

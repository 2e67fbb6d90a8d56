package random

import (
	"maps"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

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
		for _, connection := range m.spec.GetConnections() {
			for _, provider := range connection.GetProviders() {
				if site := siteOf(provider.GetComponent()); site != m.site {
					user := &tuttiv1.PortRef{Component: m.spec.GetName(), Port: connection.GetPort()}
					bySite[site].Inbound = append(bySite[site].Inbound, &tuttiv1.Link{User: user, Provider: provider})
				}
			}
		}
	}
	var assemblies []*tuttiv1.Assembly
	for _, site := range slices.Sorted(maps.Keys(bySite)) {
		assemblies = append(assemblies, bySite[site])
	}
	return assemblies
}

func siteOf(component string) string {
	site, _, _ := strings.Cut(component, "/")
	return site
}

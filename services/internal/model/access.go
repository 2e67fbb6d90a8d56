package model

import (
	"fmt"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// Admits checks that a link ends at a provide port of this site, which is open to its user.
func (s *Site) Admits(link Link) error {
	provider := s.byName[link.Provider.Component]
	switch {
	case provider == nil:
		return refusedLink(link, "site %s has no component %s", s.Name, link.Provider.Component)
	case !provider.Provides(link.Provider.Port):
		return refusedLink(link, "%s has no provide port %s", provider.Name, link.Provider.Port)
	}
	return CheckAccess(provider.Def, link)
}

// CheckAccess checks that the provider's port is open to the site of the link's user. Its error
// goes to that site, so it doesn't say who else may connect.
func CheckAccess(provider *tuttiv1.Component, link Link) error {
	site := SiteOf(link.User.Component)
	for _, access := range provider.GetAccess() {
		if access.GetPort() == link.Provider.Port && site != SiteOf(provider.GetName()) && !slices.Contains(access.GetSites(), site) {
			return refusedLink(link, "that port is not open to site %s", site)
		}
	}
	return nil
}

func refusedLink(link Link, format string, args ...any) error {
	return fmt.Errorf("%s is connected to %s, but %s", link.User, link.Provider, fmt.Sprintf(format, args...))
}

package spec

import (
	"maps"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// LoadSite reads one site from its own files. Connections to sites that they don't hold are taken
// on trust, and the assembly has no inbound links: the neighbours tell of those. Other sites in the
// files are checked, and left out. On bad input its error is an *Error.
func LoadSite(paths []string, site string) (*tuttiv1.Assembly, error) {
	system, err := LoadSiteOver(nil, paths, site, nil)
	if err != nil {
		return nil, err
	}
	return system.Assemblies[0], nil
}

// LoadSiteOver is LoadSite for a site that may be in a store already, and has peers. Its system has only
// that site's assembly, and the warnings.
func LoadSiteOver(store Store, paths []string, site string, peers []string) (*System, error) {
	return overStore(store, func(stored []*tuttiv1.Assembly) (*System, error) {
		return loadSite(slices.DeleteFunc(stored, func(a *tuttiv1.Assembly) bool { return a.GetSite() != site }), paths, site, peers)
	})
}

func loadSite(stored []*tuttiv1.Assembly, paths []string, site string, peers []string) (*System, error) {
	l := newLoader()
	l.partial = true
	documents, _ := l.systemDocuments(paths, nil)
	l.readSystem(documents, stored)
	warnings := l.checkMentions(peers)
	if s := l.sites[site]; (s == nil || s.departed) && !l.incomplete {
		l.report(&tuttiv1.Source{File: strings.Join(paths, ", ")}, "there is no site %s", quote(site))
		l.suggest(site, maps.Keys(l.sites))
	}
	if len(l.problems) > 0 {
		return nil, l.newError()
	}
	assembly := l.sites[site].assembly()
	assembly.Inbound = nil
	return &System{Assemblies: []*tuttiv1.Assembly{assembly}, Warnings: warnings}, nil
}

// LoadGoals reads goals for a site whose files are elsewhere, so whether the names in them exist is
// left for that site to check. On bad input its error is an *Error.
func LoadGoals(goalFiles []string, siteName string) ([]*tuttiv1.GoalDocument, error) {
	l := newLoader()
	l.served = &site{name: siteName}
	l.sites[siteName] = l.served
	var documents []*tuttiv1.GoalDocument
	for _, document := range l.goalDocuments(goalFiles) {
		if part := l.readGoals(document)[siteName]; part != nil {
			documents = append(documents, part)
		}
	}
	if len(l.problems) > 0 {
		return nil, l.newError()
	}
	return documents, nil
}

// unseenComponent stands in for a component of a served site, which may have any place, version,
// behavior and port. It is nil where no component can have that name.
func unseenComponent(fullName string, at node) *component {
	if site, short, _ := strings.Cut(fullName, "/"); !isName(site) || !isName(short) {
		at.report("%s is not a valid component: write component, or site/component", at.shape())
		return nil
	}
	unseen := &names{unseen: true}
	return &component{
		def: &tuttiv1.Component{Name: fullName},
		typ: &lifeCycle{places: unseen, versions: unseen, behaviors: unseen, ports: unseen},
	}
}

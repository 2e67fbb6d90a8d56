// Package spec reads the files in which teams describe their systems and their goals.
package spec

import (
	"maps"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// Format is the version of the files that this release reads.
const Format = 1

// System is what a set of files declares and asks for.
type System struct {
	// Assemblies is sorted by site. Each has only the types that its components use.
	Assemblies []*tuttiv1.Assembly
	// Sites lists those that the files name. Assemblies may also have some that only the store knows.
	Sites []string
	// Types has all that the files define, by name.
	Types []*tuttiv1.Type
	// Goals holds the documents of each site that takes part. Components have their full
	// names, and `forall` is not expanded.
	Goals map[string][]*tuttiv1.GoalDocument
	// UnusedGoalFiles lists the goals files that lie in a system's folder, and were not asked for.
	UnusedGoalFiles []string
	// Warnings has what may be a mistake, and may be right.
	Warnings []Problem
}

// loader holds what the files have defined so far.
type loader struct {
	problems []Problem
	// incomplete is set once some definitions could not be read. A name that is missing may be
	// among them, so it is no longer reported.
	incomplete bool
	// storeMayHelp is set by a problem that a store can clear up.
	storeMayHelp bool
	// partial says that there are more sites than the files hold.
	partial bool
	// served is the site whose goals are being read without its files, if any.
	served *site
	// template is the one that is being read, if any.
	template *template
	spent    allowances
	mentions []mention

	types      map[string]*lifeCycle
	sites      map[string]*site
	components map[string]*component
	// byShortName lists the components of all sites that share a name.
	byShortName map[string][]*component
	// byOldName has the components that have been renamed.
	byOldName map[string]*component
}

func newLoader() *loader {
	return &loader{
		spent:       newAllowances(),
		types:       map[string]*lifeCycle{},
		sites:       map[string]*site{},
		components:  map[string]*component{},
		byShortName: map[string][]*component{},
		byOldName:   map[string]*component{},
	}
}

// Load reads a system from files and folders, and a request from goals files. On bad input its
// error is an *Error.
func Load(paths, goalFiles []string) (*System, error) { return LoadOver(nil, paths, goalFiles) }

// LoadOver is Load for a system that may be in a store already.
func LoadOver(store Store, paths, goalFiles []string) (*System, error) {
	return overStore(store, func(stored []*tuttiv1.Assembly) (*System, error) { return load(stored, paths, goalFiles) })
}

func load(stored []*tuttiv1.Assembly, paths, goalFiles []string) (*System, error) {
	l := newLoader()
	system := &System{Goals: map[string][]*tuttiv1.GoalDocument{}}
	documents, unused := l.systemDocuments(paths, goalFiles)
	system.UnusedGoalFiles = unused
	l.readSystem(documents, stored)
	system.Warnings = l.checkMentions(nil)
	for _, document := range l.goalDocuments(goalFiles) {
		for site, part := range l.readGoals(document) {
			system.Goals[site] = append(system.Goals[site], part)
		}
	}
	if len(l.problems) > 0 {
		return nil, l.newError()
	}
	system.Assemblies = l.assemblies()
	system.Sites = slices.DeleteFunc(slices.Sorted(maps.Keys(l.sites)), func(name string) bool { return l.sites[name].departed })
	for _, name := range slices.Sorted(maps.Keys(l.types)) {
		system.Types = append(system.Types, l.types[name].def)
	}
	return system, nil
}

// readSystem reads in passes, so that a name may be used before it is defined.
func (l *loader) readSystem(documents []node, stored []*tuttiv1.Assembly) {
	var sites, properties []entry
	for _, document := range documents {
		f := document.topFields("a system file", systemSections...)
		for _, e := range f.get("types").definitions("type") {
			l.defineType(e)
		}
		sites = append(sites, f.get("sites").definitions("site")...)
		properties = append(properties, f.get("properties").definitions("property")...)
	}
	var components []*component
	for _, e := range sites {
		components = append(components, l.defineSite(e)...)
	}
	for _, c := range components {
		l.readRename(c)
		l.readReplaces(c)
	}
	l.recall(stored)
	for _, name := range slices.Sorted(maps.Keys(l.sites)) {
		l.readCatalog(l.sites[name])
		l.readReconcile(l.sites[name])
	}
	for _, c := range components {
		l.connect(c)
	}
	l.keepProperties(properties)
}

func (l *loader) assemblies() []*tuttiv1.Assembly {
	var assemblies []*tuttiv1.Assembly
	for _, name := range slices.Sorted(maps.Keys(l.sites)) {
		assemblies = append(assemblies, l.sites[name].assembly())
	}
	return assemblies
}

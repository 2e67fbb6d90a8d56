package knot

import (
	"errors"
	"path/filepath"
	"testing"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/spec"
	"github.com/tutti-mesh/tutti/services/planner/local"
)

// whole makes one knot of a known case, with its goals and connections.
func whole(t *testing.T, name string) (k Knot) {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	folder := filepath.Join("../../../testdata/cases", name)
	system, err := spec.Load([]string{filepath.Join(folder, "system.yaml")}, []string{filepath.Join(folder, "goals.yaml")})
	check(err)
	for _, assembly := range system.Assemblies {
		site, err := model.NewSite(assembly)
		check(err)
		request, err := site.Expand(system.Goals[site.Name])
		check(err)
		for _, g := range request.Goals {
			k.Premises = append(k.Premises, &tuttiv1.Premise{Component: g.GetComponent(), Kind: &tuttiv1.Premise_Goal{Goal: g}})
		}
		for _, c := range site.Components {
			g, err := new(local.Cache).Graph(t.Context(), c.Type.Def)
			check(err)
			k.Members = append(k.Members, Member{c.Name, g, g.StateIndex(c.State)})
			for _, connection := range c.Def.GetConnections() {
				dependency := &tuttiv1.Dependency{Connection: connection}
				k.Premises = append(k.Premises, &tuttiv1.Premise{Component: c.Name, Kind: &tuttiv1.Premise_Dependency{Dependency: dependency}})
			}
		}
	}
	return k
}

func TestASearchThatIsCutShortProvesNothing(t *testing.T) {
	for name, want := range map[string]error{"hard/rolling-patch": nil, "hard/true-cycle": ErrImpossible} {
		k := whole(t, name)
		for _, greedy := range []bool{false, true} {
			s, starts := k.prepare(t.Context(), k.Premises)
			s.greedy = greedy
			limit, err := 0, ErrTooLarge
			for ; errors.Is(err, ErrTooLarge); limit++ {
				_, err = s.run(t.Context(), starts, limit)
			}
			if limit < 2 || !errors.Is(err, want) {
				t.Errorf("%s, greedy %v: with %d nodes the search ends in %v, want %v", name, greedy, limit-1, err, want)
			}
		}
	}
}

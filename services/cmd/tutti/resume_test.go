package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/spec"
)

const twoLamps = `
types:
  lamp:
    places: [dark, lit]
    initial: dark
    running: lit
    behaviors: {deploy: {light: {from: dark, to: lit, run: touch $TUTTI_SITE.lit}}}
sites:
  a: {components: {lamp: {type: lamp}}}
  b: {components: {lamp: {type: lamp}}}
`

// diedWhileCommitting leaves a store as a crash would, with a change from site b that some sites
// have prepared and some have committed.
func diedWhileCommitting(t *testing.T, prepared, committed []string) (dir string) {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	dir = t.TempDir()
	check(os.WriteFile(filepath.Join(dir, "system.yaml"), []byte(twoLamps), 0o600))
	system, err := spec.Load([]string{dir}, nil)
	check(err)
	check(withMesh(t.Context(), meshOptions{assemblies: system.Assemblies, stateDir: dir, mode: readWrite}, func(m *mesh) error {
		for _, site := range prepared {
			_, err := m.store(site).PrepareChange(t.Context(), &tuttiv1.PrepareChangeRequest{ChangeId: "c", Origin: "b", Plan: &tuttiv1.SitePlan{
				Site:       site,
				Components: []*tuttiv1.ComponentPlan{{Component: site + "/lamp", From: &tuttiv1.State{Place: "dark"}, Steps: []*tuttiv1.Step{{Behavior: "deploy"}}}},
			}})
			check(err)
		}
		for _, site := range committed {
			_, err := m.store(site).DecideChange(t.Context(), &tuttiv1.DecideChangeRequest{ChangeId: "c", Commit: true})
			check(err)
		}
		return nil
	}))
	return dir
}

func TestAPreparedChangeGoesTheWayOfItsOrigin(t *testing.T) {
	for name, c := range map[string]struct {
		prepared, committed []string
		says                string
		lit                 int
	}{
		"the origin never heard": {[]string{"a"}, nil, "never committed: c", 0},
		"the origin prepared":    {[]string{"a", "b"}, nil, "never committed: c", 0},
		"the origin committed":   {[]string{"a", "b"}, []string{"b"}, "Done: 2 actions", 2},
	} {
		t.Run(name, func(t *testing.T) {
			dir := diedWhileCommitting(t, c.prepared, c.committed)
			for _, want := range []string{c.says, "No change is unfinished"} {
				var output strings.Builder
				code := (&app{stdout: &output, stderr: &output}).run(t.Context(), []string{"resume", "--state", dir})
				if code != exitSuccess || !strings.Contains(output.String(), want) {
					t.Fatalf("resume exits %d, and should say %q:\n%s", code, want, &output)
				}
			}
			if lit, _ := filepath.Glob(filepath.Join(dir, "*.lit")); len(lit) != c.lit {
				t.Errorf("it lit %v", lit)
			}
		})
	}
}

func TestTheHintToResumeCanBePasted(t *testing.T) {
	got := resumeCommandLine([]string{"a.yaml", "it's here"}, "état #1")
	if want := `tutti resume a.yaml 'it'\''s here' --retry --state 'état #1'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

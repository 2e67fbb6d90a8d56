package world_test

import (
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/spec"
	"github.com/tutti-mesh/tutti/services/planner"
	"github.com/tutti-mesh/tutti/services/sim/world"
)

var (
	seeds     = flag.Uint64("seeds", 100, "how many seeds to run")
	firstSeed = flag.Uint64("seed", 1, "the first of them")
	story     = flag.Bool("story", false, "log all that happens")
)

func fourSites(t *testing.T) []*tuttiv1.Assembly {
	t.Helper()
	system, err := spec.Load([]string{"testdata/system.yaml"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return system.Assemblies
}

func logger(t *testing.T) *slog.Logger {
	t.Helper()
	if !*story {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func TestConcurrentChanges(t *testing.T) {
	var (
		system, cache, folder = fourSites(t), planner.NewCache(), t.TempDir()
		mu                    sync.Mutex
		total                 = world.Tally{}
	)
	t.Cleanup(func() { checkCoverage(t, total) })
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			scenario := world.Draw(seed, system)
			if seed%20 == 0 {
				scenario = world.Starving(seed, system, "ground/disk", "east/db", "west/db")
			}
			synctest.Test(t, func(t *testing.T) {
				tally, err := world.Run(t.Context(), folder, world.Config{Seed: seed, Scenario: scenario, Cache: cache, Logger: logger(t)})
				if err != nil {
					t.Errorf("%v\nTo see it happen: go test ./services/sim/world -v -seeds 1 -seed %d -story", err, seed)
				}
				mu.Lock()
				defer mu.Unlock()
				for what, n := range tally {
					total[what] += n
				}
			})
		})
	}
}

// checkCoverage fails a run that has become too tame to prove anything.
func checkCoverage(t *testing.T, total world.Tally) {
	t.Helper()
	for _, what := range slices.Sorted(maps.Keys(total)) {
		t.Logf("%8d %s", total[what], what)
	}
	for _, what := range []string{
		"CHANGE_STATE_FINISHED", "CHANGE_STATE_CONFLICT", "lost request", "lost reply", "late request", "repeated request", "partition",
		"crash of the planner", "crash of the statestore", "rejoin", "check", "retry",
	} {
		if total[what] == 0 && *seeds >= 100 {
			t.Errorf("no seed had a %s", what)
		}
	}
}

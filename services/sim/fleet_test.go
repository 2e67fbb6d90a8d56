package sim_test

import (
	"context"
	"time"
	"fmt"
	"testing"

	"github.com/tutti-mesh/tutti/services/internal/verify"
	"github.com/tutti-mesh/tutti/services/sim"
	"github.com/tutti-mesh/tutti/services/sim/random"
)

// Fleets are too large for brute force, so their plans are verified, and some executions replayed.
func TestFleetsGetSafePlans(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*systems/20; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			system := random.Fleet(seed, 6+int(seed%4)*6)
			ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second) //TMP
			defer cancel() //TMP
			mesh := newMesh(t, system, nil, sim.Faults{Seed: seed})
			response, err := mesh.Plan(ctx, system.Goals)
			if err != nil { t.Fatal(err) }
			samplePlan(t, system, response)
			if err := newChecker(t, system).CheckNothingSuperfluous(response.GetPlan(), 100); err != nil {
				t.Error(err)
			}
			if knot := response.GetStats().GetLargestKnot(); knot > 8 {
				t.Errorf("%d components were solved together", knot)
			}
			v, err := mesh.Verify(t.Context(), nil, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			for _, j := range v.GetJudgements() {
				if j.GetFinding() != verify.Holds {
					t.Errorf("verification says %v", j)
				}
			}
		})
	}
}

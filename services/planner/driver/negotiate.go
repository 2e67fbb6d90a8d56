package driver

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/planner/local"
)

const (
	// polishLimit is the largest knot that is mediated only to better a plan that works, or for a quick question.
	polishLimit = 8
	// quickTrials is how many a quick question gets.
	quickTrials = 16
)

func large(knot []string) bool { return len(knot) > polishLimit }

// question is a request to negotiate.
type question struct {
	variation *tuttiv1.Variation
	// best asks for the plan itself, and the best. Otherwise it is enough that there is one.
	best bool
}

// negotiate returns a trial that ended in a plan or a proof.
//
// Every other trial withdraws an assumption, allows a further kind of guess or enlarges a knot, and
// none of these is ever undone. A knot with no neighbours left is solved exactly, so this ends.
func (d *Driver) negotiate(ctx context.Context, q question) (*trial, error) {
	d.knot = nil
	for s, trials := (strategy{asking: d.asking}), 0; ; trials++ {
		if q.variation.GetQuick() && (trials == quickTrials || slices.ContainsFunc(s.knots, large)) {
			return nil, status.Error(codes.ResourceExhausted, "the question is not a quick one")
		}
		t, err := d.try(ctx, q, s)
		t.dbg() //TMP
		if q.best {
			d.asking = s.asking
		}
		if err != nil || t.proof != nil {
			return t, err
		}
		if t.works {
			return d.polish(ctx, t)
		}
		var changed bool
		if s, changed = t.next(0); !changed {
			return nil, status.Error(codes.Internal, "a knot with no neighbours failed its rehearsal")
		}
	}
}

// polish mediates among the components that do worse than they must, while they are few.
// A plan with no such component is the best there is.
func (d *Driver) polish(ctx context.Context, best *trial) (*trial, error) {
	last := best
	var least *tuttiv1.Score
	for {
		s, changed := last.next(polishLimit)
		if !changed {
			break
		}
		s.polishing = true
		t, err := d.try(ctx, best.question, s)
		if err != nil && status.Code(err) != codes.ResourceExhausted {
			return nil, err
		}
		if last = t; err != nil {
			break
		}
		if t.works && t.plan.GetProvenBest() {
			least = t.plan.GetScore()
		}
		if t.works && better(t.plan, best.plan) {
			best = t
		}
	}
	if last != best {
		// The sites remember only their last trial.
		var err error
		if best, err = d.try(ctx, best.question, best.strategy); err != nil {
			return nil, err
		}
	}
	if best.plan != nil && proto.Equal(best.plan.GetScore(), least) {
		best.plan.ProvenBest = true
	}
	return best, nil
}

// better is true of an equal plan too, which saves trying the earlier one again.
func better(a, b *tuttiv1.Plan) bool {
	if order := local.ScoreOf(a.GetScore()).Compare(local.ScoreOf(b.GetScore())); order != 0 {
		return order < 0
	}
	return a.GetEstimate().AsDuration() <= b.GetEstimate().AsDuration()
}

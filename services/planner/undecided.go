package planner

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// undecided says which budget ran out, on which knot, and what would make the request easier.
func undecided(err error, budget time.Duration, knot []string) *tuttiv1.Undecided {
	reason, timedOut := status.Convert(err).Message(), status.Code(err) == codes.DeadlineExceeded
	if timedOut {
		reason = "the time budget of " + budget.String() + " ran out"
	}
	var advice []string
	if len(knot) > 0 {
		reason += " while " + abridge(knot) + " had to be solved together"
		advice = append(advice, "ask for fewer of them at a time, or for one version at a time", "name the place and the version that each should end at")
	} else {
		advice = append(advice, "split the request into smaller ones")
	}
	if timedOut {
		advice = append(advice, "allow more time with --timeout")
	}
	return &tuttiv1.Undecided{Reason: reason + ". To make it easier, " + strings.Join(advice, "; or "), Components: knot}
}

func abridge(names []string) string {
	const shown = 8
	if len(names) > shown+1 {
		return fmt.Sprintf("%s and %d others", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

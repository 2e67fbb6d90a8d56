// Package consent judges another team's change by a site's policy. It reads no clock.
package consent

import (
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zone files.

	"google.golang.org/protobuf/types/known/timestamppb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

const (
	wait    = tuttiv1.Stance_STANCE_WAIT
	approve = tuttiv1.Stance_STANCE_APPROVE
	refuse  = tuttiv1.Stance_STANCE_REFUSE
)

// Verdict is what a site does with a change now. The zero Verdict lets it go ahead. A refusal comes
// alone, but a change may have to wait both for a person and for a time.
type Verdict struct {
	Refused       bool
	NeedsApproval bool
	// Until, unless it is zero, is the time to wait for. An approval doesn't shorten the wait.
	Until time.Time
	// Reason is a clause about the site, such as "it is frozen until 2027-01-04 00:00 UTC: year-end".
	Reason string
}

// objection is a rule that applies to a change.
type objection struct {
	stance tuttiv1.Stance
	reason string
}

// Judge applies a site's policy to a change from another site that would move its components.
// A nil policy allows all.
func Judge(policy *tuttiv1.Consent, origin string, now time.Time) Verdict {
	zone, err := time.LoadLocation(policy.GetTimeZone())
	if err != nil {
		return Verdict{Refused: true, Reason: fmt.Sprintf("it doesn't know its time zone %s", policy.GetTimeZone())}
	}
	c := calendar{policy, zone}
	var verdict Verdict
	var reasons []string
	for _, o := range slices.Concat(byOrigin(policy, origin), c.objections(now)) {
		switch o.stance {
		case refuse:
			return Verdict{Refused: true, Reason: o.reason}
		case approve:
			verdict.NeedsApproval = true
		case wait:
			verdict.Until = c.endOfWait(now)
		default:
			continue
		}
		reasons = append(reasons, o.reason)
	}
	verdict.Reason = strings.Join(reasons, ", and ")
	return verdict
}

// Answer is a site's refusal of a change, or what that has to wait for. A team that is invited has asked
// for part of the change, but has seen none of the rest, so it reviews what it would otherwise refuse.
func (v Verdict) Answer(site string, invited, approved bool) (refusal string, waits []*tuttiv1.Blocker) {
	if v.Refused && !invited {
		return v.Reason, nil
	}
	if (v.NeedsApproval || v.Refused) && !approved {
		waits = append(waits, &tuttiv1.Blocker{
			Kind: tuttiv1.BlockerKind_BLOCKER_KIND_APPROVAL, Site: site, Reason: "site " + site + " has to approve it: " + v.Reason,
		})
	}
	if !v.Until.IsZero() {
		waits = append(waits, &tuttiv1.Blocker{
			Kind: tuttiv1.BlockerKind_BLOCKER_KIND_TIME, Site: site, Reason: "site " + site + " can't take it yet: " + v.Reason, Until: timestamppb.New(v.Until),
		})
	}
	return "", waits
}

func byOrigin(policy *tuttiv1.Consent, origin string) []objection {
	stance := policy.GetGeneral()
	for _, exception := range policy.GetExceptions() {
		if exception.GetSite() == origin {
			stance = exception.GetStance()
		}
	}
	switch stance {
	case refuse:
		return []objection{{refuse, "it takes no changes from " + origin}}
	case approve:
		return []objection{{approve, "it reviews changes from " + origin}}
	}
	return nil
}

package oracle

import (
	"cmp"
	"time"
)

// Score ranks plans: lower is better, field by field.
type Score struct {
	Stopped, Changed, Disturbed int
	Work                        time.Duration
}

// Compare is negative when s is the better score, and zero when they are equal.
func (s Score) Compare(other Score) int {
	return cmp.Or(
		cmp.Compare(s.Stopped, other.Stopped),
		cmp.Compare(s.Changed, other.Changed),
		cmp.Compare(s.Disturbed, other.Disturbed),
		cmp.Compare(s.Work, other.Work),
	)
}

func (s Score) plus(other Score) Score {
	return Score{s.Stopped + other.Stopped, s.Changed + other.Changed, s.Disturbed + other.Disturbed, s.Work + other.Work}
}

// sideEffects is the score, but for work, of a component that comes to rest in a state.
func (r request) sideEffects(c *component, end state) Score {
	var placeAsked, versionAsked bool
	for _, g := range r.goals {
		if g.component == c {
			placeAsked = placeAsked || g.spec.GetStatus() != "" || g.spec.GetPort() != nil || c.departed
			versionAsked = versionAsked || g.spec.GetVersion() != ""
		}
	}
	var score Score
	wasRunning := c.start.place() == c.running
	if wasRunning && !placeAsked && end.place() != c.running {
		score.Stopped = 1
	}
	if !versionAsked && end.version != c.start.version && c.start.place() != c.initial && end.place() != c.initial {
		score.Changed = 1
	}
	if wasRunning && end.moved {
		score.Disturbed = 1
	}
	return score
}

package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Blocker is one thing that a change waits for.
type Blocker struct {
	Kind   string `json:"kind"`
	Site   string `json:"site"`
	Reason string `json:"reason"`
	Change string `json:"change,omitzero"`
	Until  string `json:"until,omitzero"`
}

// NewBlockers converts blockers.
func NewBlockers(blockers []*tuttiv1.Blocker) []Blocker {
	return convert(blockers, func(b *tuttiv1.Blocker) Blocker {
		return Blocker{model.EnumName(b.GetKind(), "BLOCKER_KIND_"), b.GetSite(), b.GetReason(), b.GetChangeId(), timeText(b.GetUntil())}
	})
}

// NeedsPatience reports whether a change waits for a person or for a time, which may take days.
func NeedsPatience(change *tuttiv1.Change) bool {
	return slices.ContainsFunc(change.GetBlockers(), func(b *tuttiv1.Blocker) bool {
		return b.GetKind() == tuttiv1.BlockerKind_BLOCKER_KIND_APPROVAL || b.GetKind() == tuttiv1.BlockerKind_BLOCKER_KIND_TIME || NeedsPerson(b)
	})
}

// NeedsPerson reports whether a blocker is a component whose place, or whose values, a person has to give.
func NeedsPerson(b *tuttiv1.Blocker) bool {
	return b.GetKind() == tuttiv1.BlockerKind_BLOCKER_KIND_ADRIFT || b.GetKind() == tuttiv1.BlockerKind_BLOCKER_KIND_VALUES
}

// Blockers has a line for each thing that a change waits for, with what ends the wait. Gates are worded apart.
func Blockers(change *tuttiv1.Change) []string {
	if change.GetState() == tuttiv1.ChangeState_CHANGE_STATE_REFUSED {
		// It has refused to wait, and its reason says for what.
		return nil
	}
	return convert(slices.DeleteFunc(slices.Clone(change.GetBlockers()), model.IsGate), func(b *tuttiv1.Blocker) string {
		line := "Waiting: " + strings.TrimRight(cmp.Or(oneLine(b.GetReason()), "for site "+b.GetSite()), ".") + "."
		switch b.GetKind() {
		case tuttiv1.BlockerKind_BLOCKER_KIND_APPROVAL:
			line += fmt.Sprintf(" At %[1]s: 'tutti approve %[2]s' or 'tutti reject %[2]s'.", b.GetSite(), change.GetId())
		case tuttiv1.BlockerKind_BLOCKER_KIND_HALT:
			line += fmt.Sprintf(" At %s: 'tutti halt --lift'.", b.GetSite())
		}
		return line
	})
}

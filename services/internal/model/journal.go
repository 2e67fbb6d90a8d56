package model

import (
	"maps"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// The kinds of journal entry.
const (
	Happened  = tuttiv1.EntryKind_ENTRY_KIND_HAPPENED
	Succeeded = tuttiv1.EntryKind_ENTRY_KIND_SUCCEEDED
	Failed    = tuttiv1.EntryKind_ENTRY_KIND_FAILED
	CutOff    = tuttiv1.EntryKind_ENTRY_KIND_CUT_OFF
	Signalled = tuttiv1.EntryKind_ENTRY_KIND_SIGNALLED
	Aborted   = tuttiv1.EntryKind_ENTRY_KIND_ABORTED
)

// RunningActions lists the starts of the actions that a journal has no outcome for, the oldest first.
func RunningActions(journal []*tuttiv1.JournalEntry) []*tuttiv1.JournalEntry {
	running := map[EventID]*tuttiv1.JournalEntry{}
	for _, entry := range journal {
		switch id := EventOf(entry.GetEvent()); {
		case entry.GetKind() == Aborted:
		case id.Kind == Start && entry.GetKind() == Happened && entry.GetWaiting() == nil:
			running[id] = entry
		case id.Kind == Start || id.Kind == End:
			id.Kind = Start
			delete(running, id)
		}
	}
	return slices.SortedFunc(maps.Values(running), func(a, b *tuttiv1.JournalEntry) int { return a.GetTime().AsTime().Compare(b.GetTime().AsTime()) })
}

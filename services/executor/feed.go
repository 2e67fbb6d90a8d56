package executor

import (
	"sync"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// feed shows a running part's journal to any number of watchers, and waits for none of them.
type feed struct {
	mu      sync.Mutex
	current view
}

// view is a feed at one moment.
type view struct {
	journal []*tuttiv1.JournalEntry
	result  *tuttiv1.PartResult
	err     error
	// outdated is closed when there is a later view.
	outdated chan struct{}
}

func (v view) ended() bool { return v.result != nil || v.err != nil }

func newFeed(journal []*tuttiv1.JournalEntry) *feed {
	return &feed{current: view{journal: journal, outdated: make(chan struct{})}}
}

func (f *feed) now() view {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.current
}

func (f *feed) append(entries []*tuttiv1.JournalEntry) {
	f.update(func(v *view) { v.journal = append(v.journal, entries...) })
}

func (f *feed) end(result *tuttiv1.PartResult, err error) {
	f.update(func(v *view) { v.result, v.err = result, err })
}

func (f *feed) update(change func(*view)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.current)
	close(f.current.outdated)
	f.current.outdated = make(chan struct{})
}

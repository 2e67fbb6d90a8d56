// Package lock has the mutex to hold across a pause, or a call to another service, and a bell for workers.
//
// Virtual time stands still while a goroutine waits for a sync.Mutex, so the simulator would hang on
// one whose holder waits for the clock. It does pass for those that wait for a sync.Cond.
package lock

import "sync"

// Mutex is like sync.Mutex, but serves its waiters in turn. The zero value is unlocked.
type Mutex struct {
	mu            sync.Mutex
	moved         sync.Cond
	next, serving uint64
}

// Lock waits for its turn.
func (m *Mutex) Lock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.moved.L == nil {
		m.moved.L = &m.mu
	}
	turn := m.next
	for m.next++; m.serving != turn; {
		m.moved.Wait()
	}
}

// Unlock lets the next one in.
func (m *Mutex) Unlock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.serving++
	m.moved.Broadcast()
}

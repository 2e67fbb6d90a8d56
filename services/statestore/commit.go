package statestore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"sync"
)

// write is one caller's statements, which take effect together or not at all.
type write struct {
	statements func(*sql.Tx) error
	// Both are guarded by Database.mu.
	settled bool
	err     error
}

// writeQueue gathers the writes that arrive while a transaction is being synced.
type writeQueue struct {
	mu      sync.Mutex
	waiting []*write
}

func (q *writeQueue) push(w *write) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, w)
}

func (q *writeQueue) take() []*write {
	q.mu.Lock()
	defer q.mu.Unlock()
	group := q.waiting
	q.waiting = nil
	return group
}

// write returns once the statements are on the disk. Whoever gets the database next commits every
// waiting write with one sync, so that many sites cost little more than one.
func (db *Database) write(statements func(*sql.Tx) error) error {
	mine := &write{statements: statements}
	db.queue.push(mine)
	db.mu.Lock()
	defer db.mu.Unlock()
	if !mine.settled {
		db.settle(db.queue.take())
	}
	return mine.err
}

func (db *Database) settle(group []*write) {
	// This stands if a write panics, so that the others aren't taken for stored.
	err := errors.New("the transaction was abandoned")
	defer func() {
		for _, w := range group {
			w.settled, w.err = true, cmp.Or(w.err, err)
		}
	}()
	err = db.commit(group)
	failure := err
	for _, w := range group {
		// In PostgreSQL the rest of a transaction outlives a statement that finds no room.
		if db.location.isFull(w.err) {
			failure = w.err
		}
	}
	db.noteRoom(failure)
}

func (db *Database) noteRoom(err error) {
	was := db.full
	if db.full = db.location.isFull(err); db.full && !was && db.onFull != nil {
		go db.onFull(db.describe(err))
	}
}

func (db *Database) commit(group []*write) error {
	switch {
	case db.usable.Err() != nil:
		return context.Cause(db.usable)
	case db.mode == ReadOnly:
		return errReadOnly
	case db.conn == nil:
		if err := db.create(); err != nil {
			return err
		}
	}
	tx, err := db.claim.begin(db.conn, true)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := runAll(tx, group); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	// Callers act on what they have written, which one that was frozen meanwhile must not.
	return db.claim.confirm()
}

// runAll takes back the statements of each write that fails. Its own error fails them all.
func runAll(tx *sql.Tx, group []*write) error {
	if len(group) == 1 {
		return group[0].statements(tx)
	}
	for _, w := range group {
		if _, err := tx.Exec(`SAVEPOINT write`); err != nil {
			return err
		}
		closing := `RELEASE write`
		if w.err = w.statements(tx); w.err != nil {
			closing = `ROLLBACK TO write; RELEASE write`
		}
		if _, err := tx.Exec(closing); err != nil {
			// A full disk rolls the whole transaction back, and its own error says more.
			return cmp.Or(w.err, err)
		}
	}
	return nil
}

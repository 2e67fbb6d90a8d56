package statestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
)

// Mode is what a process may do to a store.
type Mode int

const (
	// ReadOnly refuses every write.
	ReadOnly Mode = iota
	// ReadWrite keeps other writing processes out.
	ReadWrite
	// Scratch writes to a copy in memory.
	Scratch
)

var (
	// ErrInUse means that another process is writing to the store.
	ErrInUse = errors.New("another tutti process is changing it; wait for that one to end")
	// ErrTooNew means that the store has a schema that this release doesn't know.
	ErrTooNew = errors.New("it was written by a newer release of tutti; upgrade to use it")
	// ErrFenced means that this process has lost the store for good.
	ErrFenced = errors.New("this process is fenced")
	// ErrFull means that a write has failed for lack of room. What was stored before is intact.
	ErrFull = errors.New("its disk is full or refuses writes; make room there")

	errReadOnly = errors.New("it is open for reading only")
	errClosed   = errors.New("it is closed")
)

// Location is where a store is: a [Folder] or a [Postgres] database. Its text has no password.
type Location interface {
	fmt.Stringer

	exists() (bool, error)
	// view changes nothing. One that is writable is a copy in memory.
	view(writable bool) (*sql.DB, error)
	// own creates or upgrades the store, and claims it. If the claim is ever lost, it calls lose.
	own(tenure Tenure, lose func(error)) (*sql.DB, claim, error)
	// refill empties the tables, and has them filled with rows that bring their own numbers.
	refill(tx *sql.Tx, tables []string, fill func() error) error

	// isAway and isFull tell the errors that pass by themselves, and those that need room.
	isAway(err error) bool
	isFull(err error) bool
}

// claim is a process's right to use a store.
type claim interface {
	// begin starts a transaction only while the claim holds.
	begin(conn *sql.DB, writing bool) (*sql.Tx, error)
	// confirm fails unless the claim still holds.
	confirm() error
	release() error
}

// unclaimed is all that a reader needs, or the owner of a copy.
type unclaimed struct{}

func (unclaimed) begin(conn *sql.DB, writing bool) (*sql.Tx, error) {
	if writing {
		return conn.Begin()
	}
	return conn.BeginTx(context.Background(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
}

func (unclaimed) confirm() error { return nil }

func (unclaimed) release() error { return nil }

// Database is the store that the sites of one process share. Where there is none yet, it reads as
// empty, and the first write creates it.
type Database struct {
	location Location
	mode     Mode
	tenure   Tenure
	// usable ends with errClosed or ErrFenced.
	usable context.Context
	end    context.CancelCauseFunc

	// mu is held for the length of a transaction.
	mu    sync.Mutex
	conn  *sql.DB
	claim claim
	// full is whether the last commit failed for lack of room.
	full   bool
	onFull func(error)
	// prepared brings the store that Prepare has begun to make.
	prepared chan owned
	onOwned  func()

	queue writeQueue
}

func newDatabase(location Location, mode Mode, tenure Tenure) *Database {
	db := &Database{location: location, mode: mode, tenure: tenure.withDefaults(), claim: unclaimed{}}
	db.usable, db.end = context.WithCancelCause(context.Background())
	return db
}

// Open is OpenAt for the store in a folder.
func Open(dir string, mode Mode) (*Database, error) { return OpenAt(Folder(dir), mode) }

// OpenAt opens a store for all of its sites. It creates nothing.
func OpenAt(location Location, mode Mode) (*Database, error) {
	db := newDatabase(location, mode, Tenure{})
	exists, err := location.exists()
	switch {
	case exists && mode == ReadWrite:
		err = db.create()
	case exists:
		db.conn, err = location.view(mode == Scratch)
	}
	if err != nil {
		return nil, db.describe(err)
	}
	return db, nil
}

func (db *Database) describe(err error) error {
	if db.location.isFull(err) {
		err = fmt.Errorf("%w (%w)", ErrFull, err)
	}
	return fmt.Errorf("can't use the store in %s: %w", db.location, err)
}

// owned is what comes of claiming a store.
type owned struct {
	conn  *sql.DB
	claim claim
	err   error
}

func (db *Database) own() (o owned) {
	if db.mode == Scratch {
		o.claim = unclaimed{}
		o.conn, o.err = openMemory("")
	} else {
		o.conn, o.claim, o.err = db.location.own(db.tenure, db.end)
	}
	return o
}

// Prepare begins to make a store that isn't there yet, for a caller that is going to write. Until
// that write, it still reads as empty, and without waiting.
func (db *Database) Prepare() {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.conn == nil && db.prepared == nil {
		prepared := make(chan owned, 1)
		db.prepared = prepared
		go func() { prepared <- db.own() }()
	}
}

// create connects for writing, and makes the database if there is none.
func (db *Database) create() error {
	var o owned
	if db.prepared != nil {
		o, db.prepared = <-db.prepared, nil
	} else {
		o = db.own()
	}
	if o.err != nil {
		return o.err
	}
	if db.conn, db.claim = o.conn, o.claim; db.onOwned != nil && db.usable.Err() == nil {
		db.onOwned()
	}
	return nil
}

// OnOwned has a function called once a writer holds the store: at once, or else within the write that creates it.
func (db *Database) OnOwned(tell func()) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.onOwned = tell; db.conn != nil {
		tell()
	}
}

// Sites lists the sites that the store knows, by name.
func (db *Database) Sites() (sites []string, err error) {
	err = db.read(func(tx *sql.Tx) (err error) {
		sites, err = queryColumn[string](tx, `SELECT name FROM sites UNION SELECT site FROM dossiers ORDER BY 1`)
		return err
	})
	if err != nil {
		return nil, db.describe(err)
	}
	return sites, nil
}

// read runs queries on one snapshot. It doesn't run them where there is no database yet.
func (db *Database) read(queries func(*sql.Tx) error) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.usable.Err() != nil || db.conn == nil {
		return context.Cause(db.usable)
	}
	tx, err := db.claim.begin(db.conn, false)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	return queries(tx)
}

// OnFenced has a function called, in its own goroutine, if this process loses the store to another.
func (db *Database) OnFenced(stop func(error)) {
	context.AfterFunc(db.usable, func() {
		if cause := context.Cause(db.usable); errors.Is(cause, ErrFenced) {
			stop(db.describe(cause))
		}
	})
}

// OnFull has a function called, in its own goroutine, whenever writes begin to fail for lack of room.
func (db *Database) OnFull(tell func(error)) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.onFull = tell
}

// Close waits for the transaction under way, and lets other processes write.
func (db *Database) Close() error {
	db.end(errClosed)
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.prepared != nil {
		_ = db.create() // Nothing was to be written after all.
	}
	conn := db.conn
	if db.conn = nil; conn == nil {
		return nil
	}
	// The error of a connection that is already broken says nothing about what is stored.
	err := conn.Close()
	if db.location.isAway(err) {
		err = nil
	}
	return errors.Join(err, db.claim.release())
}

package statestore

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

const fileName = "tutti.db"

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

	errReadOnly = errors.New("it is open for reading only")
	errClosed   = errors.New("it is closed")
)

// Database is the SQLite file that the sites of one process share. Where there is none yet, it
// reads as empty, and the first write creates it.
type Database struct {
	dir  string
	mode Mode

	// mu is held for the length of a transaction.
	mu     sync.Mutex
	conn   *sql.DB
	lock   *os.File
	closed bool

	queue writeQueue
}

// Open opens the store in a folder. It creates nothing.
func Open(dir string, mode Mode) (*Database, error) {
	db := &Database{dir: dir, mode: mode}
	_, err := os.Stat(db.file())
	if errors.Is(err, fs.ErrNotExist) {
		return db, nil
	}
	if err == nil {
		err = db.connect()
	}
	if err != nil {
		return nil, db.describe(err)
	}
	return db, nil
}

func (db *Database) file() string { return filepath.Join(db.dir, fileName) }

func (db *Database) describe(err error) error {
	return fmt.Errorf("can't use the store in %s: %w", db.dir, err)
}

func (db *Database) connect() (err error) {
	if db.mode != ReadWrite {
		db.conn, err = openView(db.file(), db.mode == Scratch)
		return err
	}
	if db.lock, err = lockFolder(db.dir); err != nil {
		return err
	}
	if db.conn, err = openFile(db.file()); err != nil {
		return errors.Join(err, db.lock.Close())
	}
	return nil
}

// create makes the database that Open didn't find.
func (db *Database) create() (err error) {
	if db.mode == Scratch {
		db.conn, err = openMemory("")
		return err
	}
	// Commands are stored, and may be nobody else's business.
	if err := os.MkdirAll(db.dir, 0o700); err != nil {
		return err
	}
	return db.connect()
}

// lockFolder takes a lock that ends with the process, so that a crash leaves none behind.
func lockFolder(dir string) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = folder.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrInUse
		}
		return nil, fmt.Errorf("lock the folder: %w", err)
	}
	return folder, nil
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
	switch {
	case db.closed:
		return errClosed
	case db.conn == nil:
		return nil
	}
	tx, err := db.conn.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	return queries(tx)
}

// Close waits for the transaction under way, and lets other processes write.
func (db *Database) Close() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	conn := db.conn
	db.closed, db.conn = true, nil
	if conn == nil {
		return nil
	}
	err := conn.Close()
	if db.mode == ReadWrite {
		err = errors.Join(err, db.lock.Close())
	}
	return err
}

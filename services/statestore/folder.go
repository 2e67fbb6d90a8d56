package statestore

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// Folder is the location of a SQLite store.
type Folder string

// Nowhere reads as a store that is empty.
var Nowhere Location = nowhere{}

type nowhere struct{ Folder }

func (nowhere) exists() (bool, error) { return false, nil }

func (f Folder) String() string { return string(f) }

func (f Folder) file() string { return filepath.Join(string(f), "tutti.db") }

func (f Folder) exists() (bool, error) {
	_, err := os.Stat(f.file())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (f Folder) view(writable bool) (*sql.DB, error) {
	if !f.isReadableInPlace() {
		return f.viewCopy()
	}
	return openView(f.file(), writable)
}

// own takes the whole folder, whatever the tenure, and never loses it.
func (f Folder) own(Tenure, func(error)) (*sql.DB, claim, error) {
	// Commands are stored, and may be nobody else's business.
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return nil, nil, err
	}
	lock, err := f.lock()
	if err != nil {
		return nil, nil, err
	}
	if err := f.makePrivate(); err != nil {
		return nil, nil, errors.Join(err, lock.release())
	}
	conn, err := openFile(f.file())
	if err != nil {
		return nil, nil, errors.Join(err, lock.release())
	}
	return conn, lock, nil
}

// folderLock ends with the process, so that a crash leaves none behind.
type folderLock struct {
	unclaimed
	folder *os.File
}

func (l folderLock) release() error { return l.folder.Close() }

func (f Folder) lock() (claim, error) {
	folder, err := os.Open(string(f))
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
	return folderLock{folder: folder}, nil
}

// refill lifts the triggers for a moment, since they keep the audit log from being erased.
func (Folder) refill(tx *sql.Tx, tables []string, fill func() error) error {
	type trigger struct{ name, definition string }
	triggers, err := queryRows(tx, func(rows *sql.Rows) (t trigger, err error) {
		err = rows.Scan(&t.name, &t.definition)
		return t, err
	}, `SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'`)
	if err != nil {
		return err
	}
	var lift, erase, reinstate string
	for _, t := range triggers {
		lift, reinstate = lift+`DROP TRIGGER `+t.name+`;`, reinstate+t.definition+`;`
	}
	for _, table := range tables {
		erase = `DELETE FROM ` + table + `;` + erase
	}
	if _, err := tx.Exec(lift + erase + reinstate); err != nil {
		return err
	}
	return fill()
}

func (Folder) isAway(error) bool { return false }

// isFull counts failed writes too, since SQLite reports a quota or a limit on files' size as such.
func (Folder) isFull(err error) bool {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		code := failure.Code()
		return code == sqlite3.SQLITE_FULL || code == sqlite3.SQLITE_IOERR_WRITE || code == sqlite3.SQLITE_IOERR_SHMSIZE
	}
	return errors.Is(err, syscall.ENOSPC)
}

package statestore

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// SQLite keeps its log and that log's index beside a database, in files with these endings.
const logEnding, indexEnding = "-wal", "-shm"

// makePrivate creates the database's file if there is none, and keeps other users from it. SQLite
// gives the files that it makes the same mode.
func (f Folder) makePrivate() error {
	// It opens no file that is there already, since closing that would end this process's locks on it.
	if file, err := os.OpenFile(f.file(), os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	for _, ending := range []string{"", logEnding, indexEnding, "-journal"} {
		if info, err := os.Stat(f.file() + ending); err == nil && info.Mode().Perm()&0o077 != 0 {
			// Only its owner can, and some file systems have no modes.
			_ = os.Chmod(f.file()+ending, info.Mode().Perm()&0o700)
		}
	}
	return nil
}

// isReadableInPlace is false where SQLite would have to make the log's files, and couldn't make or remove them.
func (f Folder) isReadableInPlace() bool {
	_, err := os.Stat(f.file() + indexEnding)
	return err == nil || unix.Access(string(f), unix.W_OK) == nil && unix.Access(f.file(), unix.W_OK) == nil
}

// viewCopy reads a store that nobody has open into memory, by way of a temporary folder.
func (f Folder) viewCopy() (*sql.DB, error) {
	before, err := os.Stat(f.file())
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "tutti-view")
	if err != nil {
		return nil, fmt.Errorf("its folder can't be written, so it has to be copied: %w", err)
	}
	defer os.RemoveAll(dir)
	copied := Folder(dir).file()
	for _, ending := range []string{"", logEnding} {
		if err := copyFile(f.file()+ending, copied+ending); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if after, err := os.Stat(f.file()); err != nil || !after.ModTime().Equal(before.ModTime()) {
		return nil, ErrInUse
	}
	return openView(copied, true)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

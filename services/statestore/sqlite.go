package statestore

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
)

// Migrations are numbered from 1 with no gaps, so their count is the schema's version.
//
//go:embed migrations/*.sql
var migrations embed.FS

const (
	commonOptions  = "_pragma=busy_timeout(10000)&_pragma=foreign_keys(1)"
	writingOptions = commonOptions + "&_pragma=synchronous(FULL)"
	// With mode=ro, SQLite would create the log's files and be unable to remove them.
	readingOptions = commonOptions + "&mode=rw&_pragma=query_only(1)"
)

// openFile opens or creates a database for writing, and brings its schema up to date.
func openFile(path string) (*sql.DB, error) {
	conn, err := dial(fileURI(path, writingOptions))
	if err != nil {
		return nil, err
	}
	return conn, closeOnError(conn, migrate(conn))
}

// openView opens a database without changing it. An older one is migrated in a copy.
func openView(path string, writable bool) (*sql.DB, error) {
	uri := fileURI(path, readingOptions)
	if writable {
		return openMemory(uri)
	}
	conn, err := dial(uri)
	if err != nil {
		return nil, err
	}
	current, err := isCurrent(conn)
	if err != nil || current {
		return conn, closeOnError(conn, err)
	}
	_ = conn.Close()
	return openMemory(uri)
}

// openMemory makes a database in memory: a copy of the one at a URI, or with none an empty one.
func openMemory(original string) (*sql.DB, error) {
	conn, err := dial("file::memory:?" + commonOptions)
	if err != nil {
		return nil, err
	}
	if original != "" {
		err = restore(conn, original)
	}
	if err == nil {
		err = migrate(conn)
	}
	return conn, closeOnError(conn, err)
}

func dial(uri string) (*sql.DB, error) {
	conn, err := sql.Open("sqlite", uri)
	if err == nil {
		// A database in memory is its connection.
		conn.SetMaxOpenConns(1)
	}
	return conn, err
}

func closeOnError(conn *sql.DB, err error) error {
	if err != nil {
		_ = conn.Close()
	}
	return err
}

// fileURI escapes the characters of a path that mean something in a URI.
func fileURI(path, options string) string {
	return "file:" + (&url.URL{Path: filepath.Clean(path)}).EscapedPath() + "?" + options
}

func restore(conn *sql.DB, original string) error {
	type restorer interface {
		NewRestore(uri string) (*sqlite.Backup, error)
	}
	session, err := conn.Conn(context.Background())
	if err != nil {
		return err
	}
	defer session.Close()
	return session.Raw(func(driver any) error {
		backup, err := driver.(restorer).NewRestore(original)
		if err != nil {
			return err
		}
		const allPages = -1
		_, err = backup.Step(allPages)
		return errors.Join(err, backup.Finish())
	})
}

// isCurrent reads the schema's version by itself, since goose writes when it is asked.
func isCurrent(conn *sql.DB) (bool, error) {
	known, err := migrations.ReadDir("migrations")
	if err != nil {
		return false, err
	}
	var tables, version int
	err = conn.QueryRow(`SELECT count(*) FROM sqlite_schema WHERE name = 'goose_db_version'`).Scan(&tables)
	if err == nil && tables > 0 {
		err = conn.QueryRow(`SELECT coalesce(max(version_id), 0) FROM goose_db_version`).Scan(&version)
	}
	if version > len(known) {
		return false, fmt.Errorf("%w (its schema is %d, and this release knows %d)", ErrTooNew, version, len(known))
	}
	return version == len(known), err
}

func migrate(conn *sql.DB) error {
	if current, err := isCurrent(conn); err != nil || current {
		return err
	}
	if _, err := conn.Exec(`PRAGMA journal_mode = WAL`); err != nil {
		return err
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, conn, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(context.Background())
	return err
}

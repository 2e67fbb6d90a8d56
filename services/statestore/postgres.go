package statestore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

const (
	connectTimeout = 5 * time.Second
	// schemaLock and leasesLock are keys of advisory locks: "tutti" and a number.
	schemaLock = 0x7475747469_01
	leasesLock = 0x7475747469_02
)

// The table of versions has a name of its own, since another program may use goose in the same database.
var postgresSchema = schema{
	dialect: goose.DialectPostgres, folder: "migrations/postgres", versions: "tutti_schema",
	hasTable: `SELECT EXISTS (SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = $1)`,
}

// Postgres is the location of a PostgreSQL store.
type Postgres struct {
	config *pgx.ConnConfig
	public string
}

func (p *Postgres) String() string { return p.public }

// connect makes one connection, when it is needed and again after it has broken.
func connect(config *pgx.ConnConfig) *sql.DB {
	conn := stdlib.OpenDB(*config)
	conn.SetMaxOpenConns(1)
	return conn
}

func (p *Postgres) exists() (bool, error) {
	conn := connect(p.config)
	defer conn.Close()
	version, err := postgresSchema.version(conn)
	return version > 0, err
}

func (p *Postgres) view(writable bool) (*sql.DB, error) {
	conn := connect(p.config)
	version, err := postgresSchema.version(conn)
	if err != nil || version == postgresSchema.latest() && !writable {
		return conn, closeOnError(conn, err)
	}
	defer conn.Close()
	memory := dial(memoryURI)
	if err = sqliteSchema.migrateTo(memory, version); err == nil {
		err = download(conn, memory)
	}
	if err == nil {
		err = migrate(memory)
	}
	return memory, closeOnError(memory, err)
}

// download copies one snapshot into an empty SQLite database with the same schema.
func download(conn, memory *sql.DB) error {
	from, err := unclaimed{}.begin(conn, false)
	if err != nil {
		return err
	}
	defer func() { _ = from.Rollback() }()
	to, err := memory.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = to.Rollback() }()
	tables, err := tablesOf(to)
	if err != nil {
		return err
	}
	if err := copyTables(from, to, tables); err != nil {
		return err
	}
	return to.Commit()
}

func (p *Postgres) own(tenure Tenure, lose func(error)) (*sql.DB, claim, error) {
	l := newLease(p, tenure, lose)
	var current bool
	err := l.patiently(func(context.Context) (err error) {
		current, err = postgresSchema.isCurrent(l.conn)
		return err
	})
	if err == nil && !current {
		err = upgrade(l.conn)
	}
	if err == nil {
		err = l.take()
	}
	if err != nil {
		return nil, nil, closeOnError(l.conn, err)
	}
	return connect(l.config), l, nil
}

// upgrade lets one process migrate at a time. If it fails, the caller must close the connection.
func upgrade(conn *sql.DB) error {
	if _, err := conn.Exec(`SELECT pg_advisory_lock($1)`, schemaLock); err != nil {
		return err
	}
	if err := postgresSchema.migrateTo(conn, postgresSchema.latest()); err != nil {
		return err
	}
	_, err := conn.Exec(`SELECT pg_advisory_unlock($1)`, schemaLock)
	return err
}

func (*Postgres) refill(tx *sql.Tx, tables []string, fill func() error) error {
	// RESTART also makes the counters part of the transaction.
	if _, err := tx.Exec(`TRUNCATE ` + strings.Join(tables, ", ") + ` RESTART IDENTITY`); err != nil {
		return err
	}
	if err := fill(); err != nil {
		return err
	}
	recounts, err := queryColumn[string](tx, `
		SELECT format('SELECT setval(%L, max(%I)) FROM %I', pg_get_serial_sequence(table_name, column_name), column_name, table_name)
		FROM information_schema.columns WHERE table_schema = current_schema() AND table_name = ANY ($1) AND is_identity = 'YES'`, tables)
	if err != nil {
		return err
	}
	_, err = tx.Exec(strings.Join(recounts, ";"))
	return err
}

// The codes are those of appendix A of PostgreSQL's manual.
func (*Postgres) isAway(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		const lostConnection, intervention, tooManyConnections, readOnly, idleTooLong = "08", "57", "53300", "25006", "25P03"
		return hasClass(refusal.Code, lostConnection, intervention, tooManyConnections, readOnly, idleTooLong)
	}
	for _, broken := range []error{driver.ErrBadConn, pgconn.ErrConnClosed, io.EOF, io.ErrUnexpectedEOF} {
		if errors.Is(err, broken) {
			return true
		}
	}
	return errors.As(err, new(net.Error)) || errors.As(err, new(*pgconn.ConnectError))
}

func (*Postgres) isFull(err error) bool {
	const diskFull = "53100"
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == diskFull
}

// isBadText tells the error for text that the database can't hold, such as a NUL.
func isBadText(err error) bool {
	const notInRepertoire, untranslatable = "22021", "22P05"
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && hasClass(refusal.Code, notInRepertoire, untranslatable)
}

func hasClass(code string, classes ...string) bool {
	return slices.ContainsFunc(classes, func(class string) bool { return strings.HasPrefix(code, class) })
}

package statestore

import (
	"context"
	"database/sql/driver"

	"modernc.org/sqlite"
)

// connector opens the SQLite database at a URI.
type connector string

func (connector) Driver() driver.Driver { return &sqlite.Driver{} }

func (uri connector) Connect(context.Context) (driver.Conn, error) {
	conn, err := uri.Driver().Open(string(uri))
	if err != nil {
		return nil, err
	}
	return &connection{sqliteConn: conn.(sqliteConn), parsed: map[string]statement{}}, nil
}

// sqliteConn is what the store uses of the driver's connection.
type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	Serialize() ([]byte, error)
	NewRestore(uri string) (*sqlite.Backup, error)
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// connection parses each text once, which takes SQLite longer than running it. There are few texts,
// since values are never part of one. None may be run again while its rows are open.
type connection struct {
	sqliteConn
	parsed map[string]statement
}

func (c *connection) parse(ctx context.Context, text string) (statement, error) {
	if c.parsed[text] == nil {
		prepared, err := c.PrepareContext(ctx, text)
		if err != nil {
			return nil, err
		}
		c.parsed[text] = prepared.(statement)
	}
	return c.parsed[text], nil
}

func (c *connection) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	s, err := c.parse(ctx, text)
	if err != nil {
		return nil, err
	}
	return s.ExecContext(ctx, args)
}

func (c *connection) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := c.parse(ctx, text)
	if err != nil {
		return nil, err
	}
	return s.QueryContext(ctx, args)
}

func (c *connection) Close() error {
	for _, s := range c.parsed {
		_ = s.Close() // It only repeats the error of its last run.
	}
	return c.sqliteConn.Close()
}

package statestore

import (
	"database/sql"
	"fmt"
	"strings"
)

// tablesOf lists the tables of a SQLite store as they were created, so each after those that it refers to.
func tablesOf(tx *sql.Tx) ([]string, error) {
	return queryColumn[string](tx,
		`SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> $1 AND name NOT GLOB 'sqlite_*' ORDER BY rowid`, sqliteSchema.versions)
}

// copyTables copies between stores of either kind. It names no table or column, so it can't forget one.
func copyTables(from, to *sql.Tx, tables []string) error {
	for _, table := range tables {
		if err := copyTable(from, to, table); err != nil {
			return fmt.Errorf("copy the table %s: %w", table, err)
		}
	}
	return nil
}

func copyTable(from, to *sql.Tx, table string) error {
	columns, err := columnsOf(to, table)
	if err != nil {
		return err
	}
	var names, placeholders []string
	for i, column := range columns {
		names, placeholders = append(names, column.Name()), append(placeholders, fmt.Sprint("$", i+1))
	}
	list := strings.Join(names, ", ")
	rows, err := queryRows(from, func(rows *sql.Rows) ([]any, error) { return scanFor(columns, rows) }, `SELECT `+list+` FROM `+table)
	if err != nil {
		return err
	}
	return execEach(to, `INSERT INTO `+table+` (`+list+`) VALUES (`+strings.Join(placeholders, ", ")+`)`,
		rows, func(_ int, row []any) []any { return row })
}

func columnsOf(tx *sql.Tx, table string) ([]*sql.ColumnType, error) {
	rows, err := tx.Query(`SELECT * FROM ` + table + ` LIMIT 0`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return nil, err
	}
	return columns, rows.Err()
}

// scanFor reads a row as values that the columns of another database take.
func scanFor(columns []*sql.ColumnType, rows *sql.Rows) ([]any, error) {
	row, cells := make([]any, len(columns)), make([]any, len(columns))
	for i := range row {
		cells[i] = &row[i]
	}
	err := rows.Scan(cells...)
	for i, cell := range row {
		// SQLite keeps a boolean as a number.
		if number, ok := cell.(int64); ok && columns[i].DatabaseTypeName() == "BOOL" {
			row[i] = number != 0
		}
	}
	return row, err
}

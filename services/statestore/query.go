package statestore

import (
	"database/sql"
	"database/sql/driver"

	"google.golang.org/protobuf/proto"
)

// blob is a message as the argument of a statement. A nil message is NULL.
type blob struct {
	message proto.Message
}

func (b blob) Value() (driver.Value, error) {
	if !b.message.ProtoReflect().IsValid() {
		return nil, nil
	}
	return proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{}, b.message)
}

// queryRows makes one value of each row.
func queryRows[T any](tx *sql.Tx, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	rows, err := tx.Query(query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var values []T
	for rows.Next() {
		value, err := scan(rows)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}

func queryColumn[T any](tx *sql.Tx, query string, args ...any) ([]T, error) {
	return queryRows(tx, func(rows *sql.Rows) (value T, err error) {
		err = rows.Scan(&value)
		return value, err
	}, query, args...)
}

// queryMessages decodes a column of protobuf messages.
func queryMessages[T any, M interface {
	*T
	proto.Message
}](tx *sql.Tx, query string, args ...any) ([]M, error) {
	return queryRows(tx, func(rows *sql.Rows) (M, error) {
		var encoded sql.RawBytes
		if err := rows.Scan(&encoded); err != nil {
			return nil, err
		}
		message := M(new(T))
		return message, proto.Unmarshal(encoded, message)
	}, query, args...)
}

// execEach runs one statement for each item. The connections of both kinds of store parse a text only once.
func execEach[T any](tx *sql.Tx, query string, items []T, args func(i int, item T) []any) error {
	for i, item := range items {
		if _, err := tx.Exec(query, args(i, item)...); err != nil {
			return err
		}
	}
	return nil
}

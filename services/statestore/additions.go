package statestore

import (
	"database/sql"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// adoptWith is adopt, with rows for the components that a program brings in. No file has those,
// so they keep their types with them, as components that have left the files do.
func (s *Server) adoptWith(tx *sql.Tx, additions *tuttiv1.Assembly) error {
	if err := s.adopt(tx); err != nil {
		return err
	}
	var rows []row
	types := typesOf(additions)
	for _, c := range additions.GetComponents() {
		rows = append(rows, row{Component: proto.CloneOf(c), departedType: types[c.GetType()]})
	}
	return s.putRows(tx, rows)
}

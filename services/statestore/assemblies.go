package statestore

import (
	"database/sql"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// Assemblies returns what each site's files last declared.
func (db *Database) Assemblies() (assemblies []*tuttiv1.Assembly, err error) {
	err = db.read(func(tx *sql.Tx) (err error) {
		assemblies, err = queryMessages[tuttiv1.Assembly](tx, `SELECT assembly FROM sites ORDER BY name`)
		return err
	})
	if err != nil {
		return nil, db.describe(err)
	}
	return assemblies, nil
}

// HasStore is also true of a folder that can't be looked into, so that opening it says why.
func (f Folder) HasStore() bool {
	exists, err := f.exists()
	return exists || err != nil
}

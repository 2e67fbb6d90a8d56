//go:build ci

package integration

import (
	"path/filepath"
	"testing"

	"github.com/tutti-mesh/tutti/services/statestore/pgtest"
)

func TestEveryReleasesBackupsOpenInPostgreSQL(t *testing.T) {
	t.Parallel()
	for _, folder := range releases(t) {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			servers := []string{pgtest.Start(t).URL, pgtest.Start(t).URL}
			c := oldMesh(t, folder)
			for i, s := range c.sites {
				s.flags = []string{"--store", servers[i]}
				c.here(0, "restore", s.name+".backup", "--store", servers[i])
			}
			c.carryOn()
		})
	}
}

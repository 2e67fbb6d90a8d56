//go:build ci

package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tutti-mesh/tutti/services/statestore/pgtest"
)

var chainRequest = []string{"types.yaml", "data.yaml", "api.yaml", "web.yaml", "--goals", "db-v2.yaml"}

// inDatabase begins a command with every site in its process, and its store named by the variable.
func (c *chain) inDatabase(server *pgtest.Server, args ...string) *background {
	cmd := command(c.t, c.dir, args...)
	cmd.Env = append(os.Environ(), "TUTTI_STORE="+server.URL)
	return c.begin(cmd)
}

func TestOneProcessKeepsItsStoreInPostgreSQL(t *testing.T) {
	c := newChain(t, plainTCP)
	server := pgtest.Start(t)
	apply := slices.Concat([]string{"apply", "--yes"}, chainRequest)
	c.inDatabase(server, append([]string{"plan"}, chainRequest...)...).end(0)
	c.inDatabase(server, append(apply, "--simulate", "1000")...).end(0)
	c.says(c.inDatabase(server, "backup", "early.backup").end(1), "nothing to back up")

	act, err := os.ReadFile(filepath.Join(c.dir, "act.sh"))
	c.check(err)
	c.write("act.sh", "env > environment\n"+string(act))
	release := c.gate("db-migrate")
	first := c.inDatabase(server, apply...)
	c.awaitAction("db-migrate v2")
	c.says(c.inDatabase(server, apply...).end(1), "another tutti process is changing it")
	c.says(c.inDatabase(server, "status").end(0), "in the middle of update")
	c.inDatabase(server, "backup", "midway.backup").end(0)
	first.kill()
	release()
	// The lease of a process that was killed holds nobody up.
	c.inDatabase(server, "resume").end(0)
	c.wantRan(chainUpgrade...)
	if environment, _ := os.ReadFile(filepath.Join(c.dir, "environment")); len(environment) == 0 || strings.Contains(string(environment), pgtest.Password) {
		t.Errorf("an action's environment is:\n%s", environment)
	}
	if _, err := os.Stat(filepath.Join(c.dir, ".tutti", "tutti.db")); err == nil {
		t.Error("there is a SQLite store too")
	}

	c.here(0, "restore", "midway.backup", "--state", "copy")
	c.says(c.here(0, "status", "--state", "copy"), "in the middle of update")
	c.here(0, "backup", "copy.backup", "--state", "copy")
	c.says(c.here(1, "restore", "copy.backup", "--store", server.URL), "isn't empty")
	c.says(c.here(0, "restore", "copy.backup", "--store", server.URL, "--replace"), "Its sites: api, data, web.")
	c.says(c.inDatabase(server, "status").end(0), "in the middle of update")
}

func TestAFrozenApplyIsFencedWhenItThaws(t *testing.T) {
	c := newChain(t, plainTCP)
	server := pgtest.Start(t)
	c.gate("db-migrate")
	frozen := c.inDatabase(server, slices.Concat([]string{"apply", "--yes"}, chainRequest)...)
	c.awaitAction("db-migrate v2")
	c.check(frozen.cmd.Process.Signal(syscall.SIGSTOP))
	server.Exec(`UPDATE leases SET renewed = renewed - term`)
	c.says(c.inDatabase(server, "resume", "--state", "elsewhere").end(5), "migrate was cut off")
	c.check(frozen.cmd.Process.Signal(syscall.SIGCONT))
	c.says(frozen.end(1), "this process is fenced")
	c.wantRan(chainUpgrade[:3]...)

	server.Exec(`INSERT INTO tutti_schema (version_id, is_applied) VALUES (999, TRUE)`)
	for _, args := range [][]string{{"status"}, {"resume"}, {"backup", "new.backup"}, c.data.processes[0].args()} {
		c.says(c.inDatabase(server, args...).end(1), "newer release of tutti")
	}
}

package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// storeReport is the JSON of `backup` and `restore`.
type storeReport struct{ Sites []string }

// here runs a command in the chain's folder, with no served site.
func (c *chain) here(wantCode int, args ...string) result {
	c.t.Helper()
	return run(c.t, command(c.t, c.dir, args...), wantCode)
}

// holdUpgrade starts the chain's upgrade, and returns in the middle of the database's migration.
func (c *chain) holdUpgrade() (id string, release func()) {
	c.t.Helper()
	release = c.gate("db-migrate")
	c.data.run(0, "apply", "--goals", "db-v2.yaml", "--yes", "--detach", "--id", "upgrade")
	c.awaitAction("db-migrate v2")
	return "upgrade", release
}

// retryMigration sees the upgrade through, after data has lost all trace of the running migration.
func (c *chain) retryMigration(id string) {
	c.t.Helper()
	c.says(c.begin(c.data.command("resume", "--change", id)).end(5), "data/db update: migrate was cut off")
	c.wantRan(chainUpgrade[:3]...)
	c.begin(c.data.command("resume", "--change", id, "--retry")).end(0)
	c.wantRan(slices.Concat(chainUpgrade[:3], chainUpgrade[2:])...)
}

func TestASiteCarriesOnFromABackupMadeInTheMiddleOfAChange(t *testing.T) {
	c := startChain(t, plainTCP)
	id, release := c.holdUpgrade()
	saved := decode[storeReport](t, c.here(0, "backup", "data.backup", "--state", "data.state", "--output", "json"))
	info, err := os.Stat(filepath.Join(c.dir, "data.backup"))
	if c.check(err); info.Mode() != 0o600 || !slices.Equal(saved.Sites, []string{"data"}) {
		t.Errorf("the backup has the mode %v and the sites %v", info.Mode(), saved.Sites)
	}
	c.says(c.here(1, "restore", "data.backup", "--state", "data.state", "--replace"), "another tutti process")

	c.data.kill()
	release()
	c.says(c.here(1, "restore", "data.backup", "--state", "data.state"), "isn't empty", "--replace")
	c.check(os.Rename(filepath.Join(c.dir, "data.state"), filepath.Join(c.dir, "lost.state")))
	c.says(c.here(0, "restore", "data.backup", "--state", "data.state"), "Its sites: data.")
	c.start()
	c.retryMigration(id)
}

func TestMistakesAboutTheStoreAreNamedAndLeaveNothing(t *testing.T) {
	c := newChain(t, plainTCP)
	serve := []string{"serve", "data.yaml", "types.yaml", "--site", "data", "--listen", c.data.address()}
	nobody := "postgres://ann:s3cret@" + reserveAddress(t) + "/tutti"
	for _, mistake := range []struct {
		code int
		want string
		args []string
	}{
		{1, "nothing to back up", []string{"backup", "new.backup"}},
		{1, "can't replace data.yaml", []string{"backup", "data.yaml"}},
		{2, "can't restore data.yaml: it isn't a backup", []string{"restore", "data.yaml"}},
		{2, "no such file", []string{"restore", "new.backup"}},
		{2, "must be a URL", []string{"status", "--store", "password=s3cret"}},
		{2, "--state takes a folder", []string{"status", "--state", nobody}},
		{2, "doesn't go with --server", []string{"status", "--store", nobody, "--server", c.data.address()}},
		{1, "can't use the store in postgres://ann@127.0.0.1", []string{"status", "--store", nobody}},
		{1, "connection refused", append(serve, "--store", nobody, "--standby")},
		{2, "--standby needs the database", append(serve, "--standby")},
		{2, "--lease must be at least", append(serve, "--lease", "0s")},
		{2, `not "spare"`, append(serve, "--peer", "api="+c.api.address()+",spare")},
	} {
		r := c.here(mistake.code, mistake.args...)
		if c.says(r, mistake.want); strings.Contains(r.stdout+r.stderr, "s3cret") {
			t.Errorf("%v shows the password: %s", mistake.args, r.stderr)
		}
	}
	if _, err := os.Stat(filepath.Join(c.dir, ".tutti")); err == nil {
		t.Error("a store was made")
	}
}

// finishUpgrade does what the messages say after an apply has broken off, and checks that nothing repeats unasked.
func (c *chain) finishUpgrade(apply []string) {
	c.t.Helper()
	resumed := c.begin(command(c.t, c.dir, "resume"))
	eventually(c.t, "resume ends", func(context.Context) bool { return resumed.hasExited() })
	switch code, before := resumed.cmd.ProcessState.ExitCode(), c.ran(); {
	case code == 5:
		// An action was running when another write failed. It may have been ended before its first line.
		c.says(resumed.output(), "was cut off")
		c.here(0, "resume", "--retry")
		if len(c.ran()) > len(chainUpgrade) {
			c.wantRan(slices.Concat(chainUpgrade[:len(before)], chainUpgrade[len(before)-1:])...)
			return
		}
	case code <= 1 && len(before) == 0:
		// A change that wasn't committed is given up.
		c.here(0, apply...)
	default:
		resumed.end(0)
	}
	c.wantRan(chainUpgrade...)
}

// The log of a SQLite store grows with each write, so each limit fails another write of the change.
func TestAFullDiskLosesNothing(t *testing.T) {
	t.Parallel()
	const blocksOfAStep, steps = 60, 24
	midway := make(chan bool, steps)
	t.Cleanup(func() {
		if len(midway) == 0 {
			t.Error("no limit was reached in the middle of the change")
		}
	})
	for step := range steps {
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			c := newChain(t, plainTCP)
			apply := []string{"apply", "types.yaml", "data.yaml", "api.yaml", "web.yaml", "--goals", "db-v2.yaml", "--yes"}
			limited := exec.CommandContext(t.Context(), "sh", slices.Concat(
				[]string{"-c", fmt.Sprintf(`ulimit -f %d; exec "$0" "$@"`, (1+step)*blocksOfAStep), binary}, apply)...)
			limited.Dir = c.dir
			first := c.begin(limited)
			if eventually(t, "apply ends", func(context.Context) bool { return first.hasExited() }); limited.ProcessState.Success() {
				c.wantRan(chainUpgrade...)
			} else {
				c.says(first.end(1), "its disk is full")
			}
			if ran := len(c.ran()); ran > 0 && ran < len(chainUpgrade) {
				midway <- true
			}
			c.finishUpgrade(apply)
			if status := c.here(0, "status").stdout; strings.Count(status, "v2") < 3 || strings.Contains(status, "unfinished") {
				t.Errorf("status says:\n%s", status)
			}
		})
	}
}

package integration

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// orphan kills an apply during an action, which goes on waiting at its gate.
func (c *crashSite) orphan(action string) (open func()) {
	c.t.Helper()
	open = c.gate(action)
	victim := c.local(crashApply...)
	c.awaitAction(action + " begins")
	victim.kill()
	return open
}

func (c *crashSite) wantSteps(action string, want ...string) {
	c.t.Helper()
	var steps []string
	for _, line := range c.ran() {
		if step, found := strings.CutPrefix(line, action+" "); found {
			steps = append(steps, step)
		}
	}
	if !slices.Equal(steps, want) {
		c.t.Fatalf("the steps of %s are %q, want %q", action, steps, want)
	}
}

// withCanary has an action that dies with tutti. When it runs again, the site's actions have been taken up.
const withCanary = `
types:
  canary:
    places: [egg, singing]
    initial: egg
    running: singing
    behaviors:
      deploy:
        sing: {from: egg, to: singing, run: '[ -e hatched ] || { { touch hatched; read -r _; } <canary.gate; kill -9 0; }; touch sung'}
sites:
  data:
    components:
      db: {type: database, state: running}
      canary: {type: canary}
`

func (c *crashSite) awaitFile(name string) {
	c.t.Helper()
	eventually(c.t, name+" exists", func(context.Context) bool {
		_, err := os.Stat(filepath.Join(c.dir, name))
		return err == nil
	})
}

func TestAnOrphanIsWaitedForAndNeitherCheckedNorRunAgain(t *testing.T) {
	t.Parallel()
	for _, action := range []string{"db-stop", "db-migrate", "db-start"} {
		t.Run(action, func(t *testing.T) {
			c := newCrashSite(t)
			c.write("data.yaml", withCanary)
			c.write("update.yaml", "site: data\nbehaviors: [{component: db, behavior: update}, {component: canary, behavior: deploy}]")
			dieOnce := c.gate("canary")
			open := c.orphan(action)
			c.awaitFile("hatched")
			dieOnce()
			resume := c.local("resume", "--retry")
			c.awaitFile("sung")
			open()
			resume.end(0)
			c.wantSteps(action, "begins", "works", "ends")
			c.checkLog()
			if left, err := os.ReadDir(filepath.Join(c.dir, ".tutti", "runs")); err != nil || len(left) > 0 {
				t.Errorf("the run files are %v, %v", left, err)
			}
		})
	}
}

func TestAnOrphanThatEndsWhileTuttiIsDownCounts(t *testing.T) {
	c := newCrashSite(t)
	c.orphan("db-migrate")()
	c.awaitAction("db-migrate ends")
	c.local("resume").end(0)
	c.checkLog()
}

func TestAnUnknownActionIsCheckedOrRunAgainOrLeftToAPerson(t *testing.T) {
	lose := func(t *testing.T, action string) *crashSite {
		t.Helper()
		c := newCrashSite(t)
		open := c.orphan(action)
		c.cutPower("data")
		open()
		return c
	}
	t.Run("its check finds it done", func(t *testing.T) {
		c := lose(t, "db-stop")
		c.write("check.sh", "true")
		c.local("resume").end(0)
		c.wantSteps("db-stop", "begins", "dies")
	})
	t.Run("its check finds it undone", func(t *testing.T) {
		c := lose(t, "db-stop")
		c.local("resume").end(0)
		c.wantSteps("db-stop", "begins", "dies", "is-checked", "begins", "works", "ends")
	})
	t.Run("its check can't tell", func(t *testing.T) {
		c := lose(t, "db-stop")
		c.write("unsure", "")
		c.says(c.local("resume").end(5), "its check can't tell whether it is done: exit status 7", "the disk doesn't answer")
		c.wantSteps("db-stop", "begins", "dies", "is-checked")
		c.local("resume", "--retry").end(0)
		c.checkLog()
	})
	t.Run("it is idempotent", func(t *testing.T) {
		c := lose(t, "db-start")
		c.local("resume").end(0)
		c.wantSteps("db-start", "begins", "dies", "begins", "works", "ends")
	})
	t.Run("it is neither", func(t *testing.T) {
		c := lose(t, "db-migrate")
		for range 2 {
			c.says(c.local("resume").end(5), "data/db update: migrate was cut off")
		}
		c.wantSteps("db-migrate", "begins", "dies")
		c.noteRetry()
		c.local("resume", "--retry").end(0)
		c.checkLog()
	})
}

func TestCancellingAChangeEndsItsOrphan(t *testing.T) {
	c := newCrashSite(t)
	c.serve()
	open := c.gate("db-migrate")
	c.data.run(0, "apply", "--goals", "update.yaml", "--yes", "--detach", "--id", "update")
	c.awaitAction("db-migrate begins")
	c.data.process("executor").kill()
	c.data.start()
	c.data.run(0, "changes", "cancel", "update")
	c.awaitState(c.data, "update", "stalled")
	open()
	c.begin(c.data.command("resume", "--retry")).end(0)
	c.wantSteps("db-migrate", "begins", "begins", "works", "ends")
}

func TestAHaltLetsARunningActionEndAndOutlivesItsSite(t *testing.T) {
	c := newCrashSite(t)
	c.serve()
	open := c.gate("db-stop")
	c.data.run(0, "apply", "--goals", "update.yaml", "--yes", "--detach", "--id", "update")
	c.awaitAction("db-stop begins")
	c.data.run(0, "halt")
	open()
	for range 2 {
		watcher := c.begin(c.data.command("changes", "watch", "update"))
		watcher.await("tutti halt --lift")
		watcher.kill()
		c.wantSteps("db-stop", "begins", "works", "ends")
		c.wantSteps("db-migrate")
		c.data.kill()
		c.data.start()
	}
	c.data.run(0, "halt", "--lift")
	c.finish(c.data, "update")
	c.checkLog()
	c.says(c.data.run(0, "audit"), "halted", "halt_lifted", "data/db update: migrate succeeded")
}

package integration

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// failUpgrade has data ask for an upgrade whose migration fails, once its users have stepped aside.
func (c *chain) failUpgrade() (id string) {
	c.t.Helper()
	c.write("db-migrate.broken", "")
	id = c.report(c.data, 1, "apply", "--goals", "db-v2.yaml", "--yes").Change
	c.wantRan(chainUpgrade[:3]...)
	c.awaitState(c.web, id, "stalled")
	return id
}

func TestATeamRetriesItsActionOrMarksItDone(t *testing.T) {
	c := newChain(t, mutualTLS)
	c.data.split()
	c.start()
	c.failUpgrade()
	c.says(c.web.run(2, "resolve", "data/db", "--done"), "a team speaks only for its own")
	c.says(c.data.run(2, "resolve", "db", "data.yaml", "--done"), "doesn't go with --server")
	c.says(c.data.run(1, "resolve", "db", "--retry"), "the disk is full", "tutti resolve data/db --done")
	c.says(c.data.run(0, "resolve", "db", "--done"), "by a person's word", "web/shop deploy: start")
	c.wantRan(slices.Insert(slices.Clone(chainUpgrade), 2, "db-migrate v2")...)
	c.says(c.data.run(0, "audit"), "resolved admin@data")
}

func TestAnActionIsResolvedAwayFromTheOrigin(t *testing.T) {
	c := startChain(t, plainTCP)
	c.write("api-start.broken", "")
	failed := c.data.run(1, "apply", "--goals", "db-v2.yaml", "--yes")
	c.says(failed, "at site api: tutti resolve api/api --done")
	c.check(os.Remove(filepath.Join(c.dir, "api-start.broken")))
	c.api.run(0, "resolve", "api", "--retry")
	c.wantRan(slices.Insert(slices.Clone(chainUpgrade), 4, "api-start v2")...)
}

func TestEachTeamRollsItsOwnComponentsBack(t *testing.T) {
	c := startChain(t, plainTCP)
	id := c.failUpgrade()
	c.says(c.data.run(5, "rollback", "--yes"), "tutti resolve data/db --at PLACE")
	c.says(c.web.run(5, "rollback", "--change", id, "--yes"), "tutti resolve data/db --at PLACE, at site data")
	c.awaitState(c.data, id, "stalled")

	c.says(c.data.run(0, "resolve", "db", "--at", "running", "--version", "v1"), id+" is abandoned", "data/db running v1")
	c.awaitState(c.web, id, "abandoned")
	c.says(c.web.run(1, "changes", "watch", id), "was abandoned part of the way")
	c.check(os.Remove(filepath.Join(c.dir, "db-migrate.broken")))
	c.says(c.data.run(0, "rollback", "--yes"), "If theirs aren't back afterwards, api and web can run 'tutti rollback --change "+id+"'")
	// Nobody knows what the failed migration has left.
	redone := append(slices.Clone(chainUpgrade[:3]), "db-migrate v1", "db-start v1")
	c.wantRan(redone...)
	c.says(c.web.run(2, "rollback", "--yes"), id+", was asked for by site data", "--change ID")
	c.web.run(0, "rollback", "--change", id, "--yes")
	c.wantRan(append(redone, "api-start v1", "shop-start v1")...)
	c.says(c.web.run(0, "goals", "list"), "No goals stand")
}

// startReversibleChain starts a chain whose database can go back to v1.
func startReversibleChain(t *testing.T) *chain {
	t.Helper()
	c := newChain(t, plainTCP)
	types, err := os.ReadFile("testdata/chain/types.yaml")
	c.check(err)
	c.write("types.yaml", strings.Replace(string(types), "by: [update]", "by: [update], paths: {v1: [v2], v2: [v1]}", 1))
	c.start()
	return c
}

func TestOneTeamsRollbackIsNotUndoneByAnothers(t *testing.T) {
	c := startReversibleChain(t)
	id := c.report(c.data, 0, "apply", "--goals", "db-v2.yaml", "--yes").Change
	if said := c.data.run(0, "rollback", "--yes").stdout; strings.Contains(said, "tutti rollback") {
		t.Errorf("the other teams are back, and are told to roll back:\n%s", said)
	}
	ran := c.ran()
	c.says(c.web.run(2, "rollback", "--yes"), "is itself a rollback, of "+id+", by site data")
	c.says(c.data.run(2, "rollback", "--yes"), "is itself a rollback, of "+id)
	c.says(c.web.run(0, "status"), "web/shop serving v1")
	c.wantRan(ran...)
}

func TestAServedRollbackFollowsARename(t *testing.T) {
	c := startReversibleChain(t)
	c.data.run(0, "apply", "--goals", "db-v2.yaml", "--yes")
	c.data.kill()
	c.write("data.yaml", "sites: {data: {components: {main: {type: database, renamed_from: db}, lamp: {type: lamp}}}}")
	c.start()
	c.says(c.data.run(0, "rollback", "--dry-run"), "main running v2 → running v1")
}

func TestTheOriginShowsAFailureElsewhereAndIsNotWaitedForWhileDown(t *testing.T) {
	c := startChain(t, plainTCP)
	c.write("api-start.broken", "")
	id := c.report(c.data, 1, "apply", "--goals", "db-v2.yaml", "--yes").Change
	c.says(c.data.run(0, "status"), "api/api deploy: start failed", "It waits for api and web", "To run it again, at site api: tutti resolve api/api --retry")

	c.data.kill()
	c.says(c.begin(c.api.command("resolve", "api", "--at", "absent")).end(5), "your word is on record", "once site data is back")
	c.start()
	c.awaitState(c.api, id, "abandoned")
}

func TestAbandoningLeavesAFailedComponentAdrift(t *testing.T) {
	c := startChain(t, plainTCP)
	id := c.failUpgrade()
	c.says(c.data.run(0, "changes", "abandon", id), "left in the middle of update", "tutti resolve data/db --at PLACE")
	c.awaitState(c.web, id, "abandoned")
	c.says(c.web.run(5, "apply", "--goals", "shop-v1.yaml"), "data/db was left in the middle of update")
	c.wantRan(chainUpgrade[:3]...)
}

func TestRollbackAbandonsAChangeThatWasStoppedBetweenActions(t *testing.T) {
	c := startChain(t, plainTCP)
	id := c.stopUpgrade()

	c.says(c.data.run(5, "rollback", "--dry-run"), "tutti changes abandon "+id)
	c.says(c.data.run(2, "rollback"), "add --yes to abandon it")
	c.awaitState(c.data, id, "stalled")
	c.says(c.data.run(0, "rollback", "--yes"), id+" is abandoned")
	c.says(c.data.run(0, "status"), "data/db running v1")
	c.wantRan(chainUpgrade[:2]...)
}

func TestAServedRollbackWithNoWayBackIsAConflict(t *testing.T) {
	c := startChain(t, plainTCP)
	c.data.run(0, "apply", "--goals", "db-v2.yaml", "--yes")
	c.says(c.data.run(3, "rollback", "--yes"), "no upgrade path leads there from v2")
	c.says(c.data.run(2, "rollback", "--allow", "web/shop:stop"), "a team speaks only for its own")
	c.wantRan(chainUpgrade...)
}

func TestAServedSiteShowsItsEditsAndTakesPermissions(t *testing.T) {
	c := newChain(t, plainTCP)
	const bulb = "types: {bulb: {places: [off, on], initial: off, running: on, params: {watts: {default: 40, on_change: }}, behaviors: " +
		"{deploy: {fit: {from: off, to: on}}, remove: {smash: {from: on, to: off, run: [sh, act.sh]}}}}}\n"
	c.write("bulbs.yaml", bulb+"sites: {web: {components: {a: {type: bulb, state: on}, b: {type: bulb, state: on}}}}")
	c.web.paths = append(c.web.paths, "bulbs.yaml")
	c.start()
	c.web.kill()
	c.write("bulbs.yaml", bulb+"sites: {web: {components: {a: {type: bulb, params: {watts: 60}}}}}")
	c.start()
	c.says(c.web.run(0, "status"), "no longer in the files", "param web/a.watts 40 → 60", "del web/b", "To make them: tutti apply")
	c.says(c.web.run(3, "plan"), "--allow web/b:remove")
	c.says(c.web.run(0, "apply", "--allow", "b:remove", "--yes"), "param web/a.watts 40 → 60", "del web/b")
	c.wantRan("b-smash")
}

// ranSince lists what a held deployment has run after the database's start.
func (h *heldApply) ranSince() string {
	log, _ := os.ReadFile(filepath.Join(h.dir, "log"))
	_, since, _ := strings.Cut(string(log), "db start v1\n")
	return strings.ReplaceAll(since, "cache fill\n", "")
}

func TestAPersonsWordComesBeforeAnythingRuns(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name   string
		signal syscall.Signal
		word   []string
		want   string
	}{
		{"done after Ctrl-C", syscall.SIGINT, []string{"--done"}, "shop start v1\n"},
		{"a place after Ctrl-C", syscall.SIGINT, []string{"--at", "running"}, ""},
		{"a place after a kill", syscall.SIGKILL, []string{"--at", "running"}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			h := holdApply(t, nil)
			_ = h.cmd.Process.Signal(c.signal)
			h.exitCode()
			run(t, command(t, h.dir, "resolve", "db", "--at", "nowhere"), 2)
			said := run(t, command(t, h.dir, append([]string{"resolve", "db"}, c.word...)...), 0).stdout
			if strings.Count(said, "rejoin   data/db") > 1 || strings.Count(said, "cut off  data/db") > 1 {
				t.Errorf("resolve repeats itself:\n%s", said)
			}
			if _, err := io.ReadAll(h.alive); err != nil {
				t.Fatal(err)
			}
			if status := run(t, command(t, h.dir, "status"), 0).stdout; h.ranSince() != c.want || strings.Contains(status, "unfinished") {
				t.Errorf("%q has run, want %q, and the status is:\n%s", h.ranSince(), c.want, status)
			}
		})
	}
}

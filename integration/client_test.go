package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

func TestTheCommandsSpeakForAServedSite(t *testing.T) {
	c := startChain(t, mutualTLS)
	c.says(c.api.run(0, "peers"), "data "+c.data.address()+" up", "web "+c.web.address()+" up")
	c.says(c.data.run(0, "plan", "--goals", "db-v2.yaml"), "move 3 components at 3 sites")
	c.says(c.data.run(0, "why", "web/shop", "--goals", "db-v2.yaml"), "data wants db at v2")
	c.says(c.data.run(0, "why", "db", "--goals", "db-v2.yaml", "--output", "json"), `"component": "data/db"`)
	c.says(c.data.run(2, "apply", "--goals", "db-v2.yaml"), "add --yes")
	c.says(c.data.run(0, "changes", "list"), "There are no changes")
	c.wantRan()

	applied := c.report(c.data, 0, "apply", "--goals", "db-v2.yaml", "--yes")
	if applied.Result != "finished" || len(applied.Events) != 4*len(chainUpgrade) {
		t.Errorf("apply reports %+v", applied)
	}
	c.wantRan(chainUpgrade...)
	c.says(c.web.run(0, "status"), "web/shop serving v2", "web/sign dark")
	c.says(c.data.run(0, "changes", "show", applied.Change), "state finished", "at data by admin@data", "update to v2")
	c.says(c.data.run(0, "changes", "watch", applied.Change), "done data/db update: migrate")
	c.finish(c.web, applied.Change)
	c.says(c.web.run(0, "changes", "list"), applied.Change+" finished")
	c.says(c.web.run(0, "changes", "list", "--open"), "There are no changes")
	c.says(c.web.run(0, "resume"), "No change is unfinished")

	c.says(c.data.run(0, "goals", "list"), "data/db:version=v2")
	c.says(c.web.run(2, "goals", "drop", "data/db:version=v2"), "a team drops only its own")
	c.says(c.data.run(0, "goals", "drop", "data/db:version=v2"), "Dropped 1 goal")
	c.says(c.data.run(0, "goals", "list"), "No goals stand")
	c.says(c.data.run(0, "audit", "--limit", "1"), "goals_dropped admin@data", "There are older ones")
}

func TestAServedSiteNamesMistakes(t *testing.T) {
	c := newChain(t, plainTCP)
	c.says(c.data.run(1, "status"), "can't use the site at "+c.data.address())
	c.data.start()
	c.write("typo.yaml", "components:\n  - {component: bd, status: running}\n")
	c.says(c.data.run(2, "apply", "--goals", "typo.yaml", "--yes"), "typo.yaml:2", "bd")
	c.says(c.data.run(2, "plan", "--goals", "sign.yaml"), "sign.yaml:1")
	c.says(c.data.run(2, "why", "bd"), "has no component bd")
	c.says(c.data.run(2, "plan", "data.yaml"), "has its own files")
	c.says(c.data.run(2, "status", "--state", "elsewhere"), "doesn't go with --server")
	c.says(c.data.run(2, "apply", "--simulate", "10"), "doesn't go with --server")
	c.says(c.data.run(2, "apply", "--id", "mine"), "needs --yes")
	c.says(c.data.run(2, "apply", "--id", "not an id", "--yes"), "change_id")
	c.says(c.data.run(2, "apply", "--plan", "data.yaml"), "is not a plan")
	c.says(c.data.run(1, "changes", "show", "nonesuch"), "there is no change nonesuch")
	c.says(c.data.run(1, "approve", "nonesuch"), "nonesuch")
	c.says(run(t, command(t, c.dir, "peers"), 2), "--server")
	c.says(run(t, command(t, c.dir, "apply", "data.yaml", "--join", "other"), 2), "--join needs --server")
}

func TestClosingTheClientDoesNotStopAChange(t *testing.T) {
	c := startChain(t, plainTCP)
	open := c.gate("db-migrate")
	client := c.begin(c.data.command("apply", "--goals", "db-v2.yaml", "--yes", "--id", "upgrade"))
	client.await("start    data/db update: migrate")
	c.says(c.data.run(0, "status"), "in the middle of update to v2", "upgrade is unfinished")
	c.check(client.cmd.Process.Signal(syscall.SIGINT))
	c.says(client.end(1), "the change goes on", "tutti changes watch upgrade")
	open()
	c.finish(c.data, "upgrade")
	c.wantRan(chainUpgrade...)
}

func TestTheClientOutlivesARestartOfItsSiteAndRepeatsNoEvent(t *testing.T) {
	c := startChain(t, plainTCP)
	open := c.gate("db-migrate")
	client := c.begin(c.web.command("apply", "--goals", "shop-v2.yaml", "--yes", "--output", "json"))
	client.await("start    data/db update: migrate")
	c.web.kill()
	client.await("Site web doesn't answer")
	c.web.start()
	client.await("Site web is back")
	open()
	if events := decode[changeReport](t, client.end(0)).Events; len(events) != 4*len(chainUpgrade) {
		t.Errorf("it reports %d events: %v", len(events), events)
	}
	c.wantRan(chainUpgrade...)
}

func TestARequestIsSafeToRepeatUnderItsID(t *testing.T) {
	c := startChain(t, plainTCP)
	open := c.gate("shop-stop")
	restart := []string{"apply", "--goals", "restart-shop.yaml", "--yes", "--id", "once"}
	if detached := c.report(c.web, 0, append(restart, "--detach")...); detached.Result != "detached" || detached.Change != "once" {
		t.Errorf("apply reports %+v", detached)
	}
	again := c.begin(c.web.command(restart...))
	again.await("start    web/shop stop: stop")
	open()
	again.end(0)
	c.web.kill()
	c.web.start()
	c.web.run(0, restart...)
	c.says(c.web.run(1, "apply", "--goals", "sign.yaml", "--yes", "--id", "once"), "another change with the id once")
	c.wantRan("shop-stop v1", "shop-start v1")
}

func TestAFailureIsRetriedAtItsOwnSite(t *testing.T) {
	c := startChain(t, plainTCP)
	c.write("api-start.broken", "")
	failed := c.data.run(1, "apply", "--goals", "db-v2.yaml", "--yes", "--id", "upgrade")
	c.says(failed, "api/api deploy: start failed", "web/shop waits for api/api")
	if strings.Contains(failed.stdout+failed.stderr, "the disk is full") {
		t.Errorf("another team's output has left its site:\n%s", failed.stderr)
	}
	c.awaitState(c.api, "upgrade", "stalled")
	c.says(c.api.run(0, "changes", "show", "upgrade"), "the disk is full")
	c.says(c.api.run(5, "resume"), "the disk is full")
	c.check(os.Remove(filepath.Join(c.dir, "api-start.broken")))
	c.says(c.api.run(0, "resume", "--retry", "--change", "upgrade"), "Done: 1 action")
	c.finish(c.data, "upgrade")
	c.wantRan(slices.Insert(slices.Clone(chainUpgrade), 4, "api-start v2")...)
}

func TestCancellingARunningChangeStopsItUntilItIsResumed(t *testing.T) {
	c := startChain(t, plainTCP)
	open := c.gate("db-migrate")
	client := c.begin(c.data.command("apply", "--goals", "db-v2.yaml", "--yes", "--id", "upgrade"))
	c.awaitAction("db-migrate v2")
	c.says(c.web.run(1, "changes", "cancel", "upgrade"), "only site data")
	c.says(c.data.run(0, "changes", "cancel", "upgrade"), "is stopped")
	c.says(client.end(1), "migrate was cut off", "The change was interrupted")
	open()
	c.says(c.data.run(5, "resume"), "migrate was cut off")
	c.data.run(0, "resume", "--retry")
	c.wantRan(slices.Insert(slices.Clone(chainUpgrade), 2, "db-migrate v2")...)
}

func TestASavedPlanRunsOnlyOnTheStateThatItWasMadeFor(t *testing.T) {
	c := startChain(t, plainTCP)
	c.data.run(0, "plan", "--goals", "db-v2.yaml", "--out", "upgrade.plan")
	c.says(c.web.run(2, "apply", "--plan", "upgrade.plan"), "was planned for site data")
	c.web.run(0, "apply", "--goals", "restart-shop.yaml", "--yes")
	if stale := c.report(c.data, 1, "apply", "--plan", "upgrade.plan"); stale.Result != "refused" {
		t.Errorf("a stale plan gives %+v", stale)
	}
	restart := []string{"shop-stop v1", "shop-start v1"}
	c.wantRan(restart...)

	// What the plan doesn't touch may move.
	c.data.run(0, "plan", "--goals", "db-v2.yaml", "--out", "upgrade.plan")
	c.web.run(0, "apply", "--goals", "sign.yaml", "--yes")
	c.data.run(0, "apply", "--plan", "upgrade.plan")
	c.says(c.data.run(1, "apply", "--plan", "upgrade.plan"), "was refused, and nothing has run")
	c.wantRan(slices.Concat(restart, []string{"sign-light"}, chainUpgrade)...)
}

func TestListsComeInPages(t *testing.T) {
	c := newChain(t, plainTCP)
	const lamps = 1001
	var file strings.Builder
	for i := range lamps {
		fmt.Fprintf(&file, "      lamp%d: {type: lamp, state: running}\n", i)
	}
	c.write("data.yaml", "sites:\n  data:\n    components:\n"+file.String())
	c.write("all.yaml", "components: [{forall: running}]\n")
	c.data.peers = nil
	c.data.start()
	c.data.run(0, "apply", "--goals", "all.yaml", "--yes", "--id", "first")
	type listed struct{ Components, Goals map[string]struct{} }
	components := decode[listed](t, c.data.run(0, "status", "--output", "json")).Components
	goals := decode[listed](t, c.data.run(0, "goals", "list", "--output", "json")).Goals
	if len(components) != lamps || len(goals) != lamps {
		t.Errorf("it lists %d components and %d goals, want %d of each", len(components), len(goals), lamps)
	}

	c.data.run(0, "apply", "--yes", "--id", "second")
	c.data.run(0, "apply", "--yes", "--id", "third")
	changes := tuttiv1.NewChangeServiceClient(c.data.conn())
	var pages [][]string
	for request := (&tuttiv1.ListChangesRequest{PageSize: 2}); len(pages) == 0 || request.GetPageToken() != ""; {
		page, err := changes.ListChanges(t.Context(), request)
		c.check(err)
		var ids []string
		for _, change := range page.GetChanges() {
			ids = append(ids, change.GetId())
		}
		pages, request.PageToken = append(pages, ids), page.GetNextPageToken()
	}
	if got := fmt.Sprint(pages); got != "[[third second] [first]]" {
		t.Errorf("the pages are %s", got)
	}
	if _, err := changes.ListChanges(t.Context(), &tuttiv1.ListChangesRequest{PageToken: "no token"}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("a bad token gives %v", err)
	}
	c.says(c.data.run(0, "changes", "list", "--limit", "2"), "third finished", "second finished", "There are older ones")
	c.says(c.data.run(0, "changes", "list", "--limit", "0", "--output", "json"), `"id": "first"`, `"more": false`)
}

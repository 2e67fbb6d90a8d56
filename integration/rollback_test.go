package integration

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// stopUpgrade leaves an upgrade unfinished between two actions, once the users have stepped aside.
func (c *chain) stopUpgrade() (id string) {
	c.t.Helper()
	c.data.run(0, "halt")
	id = c.report(c.data, 0, "apply", "--goals", "db-v2.yaml", "--yes", "--detach").Change
	eventually(c.t, "api has stepped aside", func(context.Context) bool { return strings.Contains(c.api.run(0, "status").stdout, "absent") })
	c.data.run(0, "changes", "cancel", id)
	c.data.run(0, "halt", "--lift")
	c.awaitState(c.data, id, "stalled")
	return id
}

func TestASiteFinishesARollbackWhoseClientIsKilled(t *testing.T) {
	c := startReversibleChain(t)
	c.data.run(0, "apply", "--goals", "db-v2.yaml", "--yes")
	c.data.run(0, "goals", "drop", "data/db:version=v2")
	open := c.gate("db-migrate")
	client := c.begin(c.data.command("rollback", "--yes"))
	c.awaitAction("db-migrate v1")
	c.check(client.cmd.Process.Kill())
	open()
	eventually(t, "no change is open", func(ctx context.Context) bool {
		listed, err := tuttiv1.NewChangeServiceClient(c.data.conn()).ListChanges(ctx, &tuttiv1.ListChangesRequest{OpenOnly: true})
		return err == nil && len(listed.GetChanges()) == 0
	})
	c.says(c.data.run(0, "status"), "data/db running v1")
	c.says(c.data.run(0, "goals", "list"), "No goals stand")
}

func TestOneCallAbandonsAndRollsBackAcrossARestart(t *testing.T) {
	c := startChain(t, plainTCP)
	id := c.stopUpgrade()
	ask := func(s *servedSite, request *tuttiv1.RollbackRequest, want codes.Code) *tuttiv1.Change {
		t.Helper()
		taken, err := tuttiv1.NewChangeServiceClient(s.conn()).Rollback(t.Context(), request)
		if status.Code(err) != want {
			t.Fatalf("Rollback(%v) gives %v, want %v", request, err, want)
		}
		return taken.GetChange()
	}
	ask(c.web, &tuttiv1.RollbackRequest{}, codes.InvalidArgument)
	ask(c.web, &tuttiv1.RollbackRequest{Undoes: "unknown"}, codes.NotFound)

	// With its origin away the change can't end, so all of the rollback is still to do when web is killed.
	c.data.kill()
	request := &tuttiv1.RollbackRequest{ChangeId: "back", Undoes: id}
	ask(c.web, request, codes.OK)
	c.web.kill()
	c.start()
	c.finish(c.web, "back")
	c.awaitState(c.data, id, "abandoned")
	c.wantRan(append(slices.Clone(chainUpgrade[:2]), "api-start v1", "shop-start v1")...)

	if again := ask(c.web, request, codes.OK); again.GetState() != tuttiv1.ChangeState_CHANGE_STATE_FINISHED || again.GetUndoes() != id {
		t.Errorf("the same request gives %v", again)
	}
	ask(c.web, &tuttiv1.RollbackRequest{ChangeId: "back"}, codes.AlreadyExists)
}

func TestRollbackAbandonsAChangeWhoseProcessWasKilled(t *testing.T) {
	c := newChain(t, plainTCP)
	c.write("bulbs.yaml", "types: {bulb: {places: [off, warm, on], initial: off, running: on, destructive: [], behaviors: "+
		"{deploy: {heat: {from: off, to: warm, run: &act [sh, act.sh]}, soak: {from: warm, to: on, pause: 1h}}, "+
		"remove: {cool: {from: warm, to: off, run: *act}}}}}\nsites: {web: {components: {bulb: {type: bulb}}}}")
	c.write("on.yaml", "components: [{forall: running}]")
	apply := c.begin(command(t, c.dir, "apply", "bulbs.yaml", "--goals", "on.yaml", "--yes"))
	apply.await("web/bulb deploy: soak")
	c.check(apply.cmd.Process.Kill())
	apply.end(-1)
	c.says(run(t, command(t, c.dir, "rollback", "--yes"), 0), "is abandoned first")
	c.wantRan("bulb-heat", "bulb-cool")
}

func TestAChangeOfEveryReleaseRollsBack(t *testing.T) {
	t.Parallel()
	for _, folder := range releases(t) {
		c := oldMesh(t, folder)
		c.start()
		c.finish(c.web, "joint")
		before := c.ran()
		c.web.run(0, "rollback", "--change", "deploy", "--yes")
		c.wantRan(append(before, "app-1 stop v2")...)
		c.says(c.data.run(3, "rollback", "--change", "joint", "--dry-run"), "wants db at v1")
	}
}

func TestARollbackKeepsToItsParamsAcrossARestart(t *testing.T) {
	c := newChain(t, plainTCP)
	bulbs := func(watts string) {
		c.write("bulbs.yaml", "types: {bulb: {places: [off, out, on], initial: off, running: on, params: {watts: {on_change: swap}}, behaviors: "+
			"{deploy: {fit: {from: off, to: on}}, swap: {undo: {from: on, to: out, run: [sh, act.sh]}, "+
			"fit: {from: out, to: on, run: 'echo $TUTTI_PARAM_WATTS >watts'}}}}}\n"+
			"sites: {web: {components: {bulb: {type: bulb, state: on, params: {watts: "+watts+"}}}}}")
	}
	bulbs("40")
	c.web.paths = append(c.web.paths, "bulbs.yaml")
	c.start()
	c.web.kill()
	bulbs("60")
	c.start()
	c.web.run(0, "apply", "--yes")

	c.write("bulb-undo.broken", "")
	_, err := tuttiv1.NewChangeServiceClient(c.web.conn()).Rollback(t.Context(), &tuttiv1.RollbackRequest{ChangeId: "back"})
	c.check(err)
	c.awaitState(c.web, "back", "stalled")
	c.web.kill()
	c.check(os.Remove(filepath.Join(c.dir, "bulb-undo.broken")))
	c.start()
	c.web.run(0, "resume", "--retry")
	if watts := c.read("watts"); watts != "40\n" {
		t.Errorf("the bulb has %q watts", watts)
	}
	c.says(c.web.run(0, "status"), "param web/bulb.watts 40 → 60")
	c.says(c.web.run(0, "goals", "list"), "No goals stand")
}

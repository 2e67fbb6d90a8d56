package integration

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// drifting is the sites of testdata/drift: a database, and a shop that uses it.
type drifting struct {
	*servedMesh
	data, web *servedSite
}

// newDrifting starts nothing.
func newDrifting(t *testing.T, transport transport) *drifting {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/drift")); err != nil {
		t.Fatal(err)
	}
	m := newServedMesh(t, dir, transport)
	return &drifting{m, m.add("data", "web"), m.add("web", "data")}
}

// deploy starts the sites, has their goals stand, and forgets the actions so far.
func (d *drifting) deploy() {
	d.t.Helper()
	d.start()
	for _, site := range d.sites {
		site.run(0, "apply", "--goals", "up.yaml", "--yes")
	}
	d.data.awaitSeen("db", "running healthy")
	d.web.awaitSeen("shop", "serving healthy")
	d.write("actions", "")
}

func (d *drifting) remove(name string) {
	d.t.Helper()
	if err := os.Remove(filepath.Join(d.dir, name)); err != nil {
		d.t.Fatal(err)
	}
}

func (d *drifting) wantActions(actions ...string) {
	d.t.Helper()
	if got, want := strings.TrimSpace(d.read("actions")), strings.Join(actions, "\n"); got != want {
		d.t.Fatalf("the actions are\n%s\nwant\n%s", got, want)
	}
}

// awaitProbes waits until the database has been probed so many more times.
func (d *drifting) awaitProbes(more int) {
	d.t.Helper()
	count := func() int { return strings.Count(d.read("db.probes"), "\n") }
	before := count()
	eventually(d.t, "it is probed", func(context.Context) bool { return count() >= before+more })
}

// seenComponent is a component in the JSON of `status`.
type seenComponent struct {
	Place     string
	Health    struct{ Status, Error, Output string }
	Providers []struct{ Component, Port string } `json:"failing_providers"`
	Reconcile struct {
		Phase, Reason, Change, Failure string
		Attempts                       int
	}
}

// String is such as "crashed failing lost:data/db.sql backoff".
func (c seenComponent) String() string {
	words := []string{c.Place, c.Health.Status}
	for _, p := range c.Providers {
		words = append(words, "lost:"+p.Component+"."+p.Port)
	}
	return strings.TrimSpace(strings.Join(append(words, c.Reconcile.Phase), " "))
}

func (s *servedSite) seen(component string) seenComponent {
	t := s.mesh.t
	t.Helper()
	return decode[struct{ Components map[string]seenComponent }](t, s.run(0, "status", "--output", "json")).Components[s.name+"/"+component]
}

// awaitSeen waits until `status` shows a component in a certain way.
func (s *servedSite) awaitSeen(component, want string) seenComponent {
	t := s.mesh.t
	t.Helper()
	for deadline, again := time.Now().Add(hangLimit), time.Tick(100*time.Millisecond); ; <-again {
		if got := s.seen(component); got.String() == want {
			return got
		} else if time.Now().After(deadline) {
			t.Fatalf("%s is never %q:\n%s", component, want, s.run(0, "status").stdout)
		}
	}
}

func TestAServedSiteNoticesAFailureAndARecoveryAndTellsItsUsers(t *testing.T) {
	d := newDrifting(t, mutualTLS)
	d.data.split()
	d.deploy()

	d.remove("db.up")
	if got := d.data.awaitSeen("db", "crashed failing").Health; got.Error != "exit status 3" || got.Output != "db is gone\n" {
		t.Errorf("its health is %+v", got)
	}
	d.web.awaitSeen("shop", "serving healthy lost:data/db.sql")
	expectText(t, d.web.run(0, "status").stdout, "healthy; has lost data/db.sql")
	expectText(t, d.data.run(0, "audit").stdout, "data/db fails its probe, and is in crashed: exit status 3")
	expectText(t, d.web.run(0, "audit").stdout, "data/db.sql is failing")

	// The user's site remembers it by itself, and the provider's that it may still recover.
	d.data.kill()
	d.web.kill()
	d.web.start()
	d.web.awaitSeen("shop", "serving healthy lost:data/db.sql")
	d.web.kill()
	d.data.start()
	d.write("db.up", "")
	d.data.awaitSeen("db", "running healthy")
	if text := d.data.run(0, "status").stdout; strings.Contains(text, "pending") {
		t.Errorf("there is something left to mend:\n%s", text)
	}

	// A site that was down hears of it, also from one that has restarted since.
	d.data.kill()
	d.start()
	d.web.awaitSeen("shop", "serving healthy")
	d.wantActions()

	d.data.process("statestore").kill()
	d.remove("db.up")
	d.data.start()
	d.web.awaitSeen("shop", "serving healthy lost:data/db.sql")
	d.data.run(0, "apply", "--yes")
	d.web.awaitSeen("shop", "serving healthy")
	d.wantActions("db clean", "db start small")
}

func TestTheIntervalKeepsToTheThresholdAndRefreshDoesNot(t *testing.T) {
	d := newDrifting(t, mutualTLS)
	d.edit("data.yaml", "failures: 2", "failures: 1000, successes: 1000")
	d.deploy()
	d.web.kill()
	d.data.awaitPeer("web", isDown)
	d.remove("db.up")
	d.awaitProbes(3)
	d.data.awaitSeen("db", "running healthy")

	run(t, d.data.commandBy("viewer@data", "refresh"), 1)
	text := run(t, d.data.commandBy("operator@data", "refresh"), 0).stdout
	expectText(t, text, "data/db    failed  crashed  recorded there now")
	expectText(t, text, "Not told yet, for lack of an answer: web.")
	expectText(t, d.data.run(0, "audit", "--limit", "1").stdout, "operator@data")
	d.web.start()
	d.web.awaitSeen("shop", "serving healthy lost:data/db.sql")

	d.write("db.up", "")
	d.awaitProbes(3)
	d.data.awaitSeen("db", "crashed failing")
	expectText(t, d.data.run(0, "refresh").stdout, "data/db    passed  running  recorded there now")
}

func TestAComponentThatHasJustMovedGetsItsGrace(t *testing.T) {
	d := newDrifting(t, plainTCP)
	d.edit("data.yaml", "failures: 2", "failures: 1, grace: 1000h")
	d.deploy()
	d.remove("db.up")
	d.data.awaitSeen("db", "crashed failing")
	d.data.run(0, "resolve", "db", "--at", "running")
	d.awaitProbes(3)
	d.data.awaitSeen("db", "running unknown")
	d.web.awaitSeen("shop", "serving healthy")
}

func TestAProbeThatIsOvertakenCountsForNothing(t *testing.T) {
	d := newDrifting(t, plainTCP)
	d.edit("data.yaml", "interval: 100ms", "interval: 1000h")
	d.deploy()
	var stdout bytes.Buffer
	d.remove("db.up")
	d.write("db.probes", "")
	d.write("db.stuck", "")
	refresh := d.data.command("refresh")
	refresh.Stdout = &stdout
	if err := refresh.Start(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the probe begins", func(context.Context) bool { return d.read("db.probes") != "" })
	d.write("db.up", "")
	d.data.run(0, "resolve", "db", "--at", "running")
	d.remove("db.stuck")
	if err := refresh.Wait(); err != nil {
		t.Fatal(err)
	}
	expectText(t, stdout.String(), "skipped  running  a change has reached it since the probe began")
}

func TestAComponentIsNotProbedWhileAnActionIsAtWorkOnIt(t *testing.T) {
	d := newDrifting(t, plainTCP)
	d.write("restart.yaml", "behaviors: [{component: db, behavior: restart}]")
	d.deploy()
	d.write("db.slow", "")
	d.data.run(0, "apply", "--goals", "restart.yaml", "--yes", "--detach", "--id", "slow")
	eventually(t, "the start begins", func(context.Context) bool { return strings.Contains(d.read("actions"), "db start") })
	d.write("db.probes", "")
	expectText(t, d.data.run(0, "refresh").stdout, "skipped")
	if d.read("db.probes") != "" {
		t.Error("the probe has run in the middle of an action")
	}
	expectText(t, d.data.run(0, "status").stdout, "Running:\n  data/db restart: start  since ")
	d.remove("db.slow")
	d.data.awaitSeen("db", "running healthy")
	if log := d.data.run(0, "audit").stdout; strings.Contains(log, "fails its probe") {
		t.Errorf("it was recorded as failing:\n%s", log)
	}
}

func TestProbesGoOnAtAHold(t *testing.T) {
	d := newDrifting(t, plainTCP)
	d.edit("web.yaml", "behaviors:", "behaviors:\n      review:\n        look: {from: serving, to: serving, hold: look at it}")
	d.write("review.yaml", "behaviors: [{component: shop, behavior: review}]")
	d.deploy()
	d.web.run(5, "apply", "--goals", "review.yaml", "--yes")
	d.remove("shop.up")
	d.web.awaitSeen("shop", "serving failing")
	d.web.run(1, "status", "--check")
	d.write("shop.up", "")
	d.web.awaitSeen("shop", "serving healthy")
	d.web.run(0, "unhold")
}

func TestAWatcherOfHealthMissesNoTurn(t *testing.T) {
	d := newDrifting(t, mutualTLS)
	d.edit("data.yaml", "interval: 100ms", "interval: 1000h")
	d.deploy()
	client := tuttiv1.NewDriftServiceClient(d.data.process("planner").dial("viewer@data"))
	watch := func(after *uint64) (tuttiv1.DriftService_WatchHealthClient, *tuttiv1.WatchHealthResponse, error) {
		ctx, cancel := context.WithTimeout(t.Context(), hangLimit)
		t.Cleanup(cancel)
		stream, err := client.WatchHealth(ctx, &tuttiv1.WatchHealthRequest{After: after})
		if err != nil {
			return nil, nil, err
		}
		first, err := stream.Recv()
		return stream, first, err
	}
	const flaps = 5
	flap := func() {
		for range flaps {
			d.remove("db.up")
			d.data.run(0, "refresh")
			d.write("db.up", "")
			d.data.run(0, "refresh")
		}
	}
	stream, first, err := watch(nil)
	if err != nil || first.GetCurrent()["data/db"].GetStatus() != tuttiv1.HealthStatus_HEALTH_STATUS_HEALTHY || first.GetLatest() != 1 {
		t.Fatalf("it begins with %v: %v", first, err)
	}
	flap()
	var turns []*tuttiv1.HealthTurn
	for len(turns) < 2*flaps {
		response, err := stream.Recv()
		if err != nil {
			t.Fatal(err)
		}
		turns = append(turns, response.GetTurns()...)
	}
	flap()
	d.data.kill()
	d.data.start()
	eventually(t, "the watcher is back", func(context.Context) bool {
		_, first, err = watch(new(turns[len(turns)-1].GetNumber()))
		return err == nil
	})
	if turns = append(turns, first.GetTurns()...); len(turns) != 4*flaps {
		t.Fatalf("there are %d turns", len(turns))
	}
	for i, turn := range turns {
		if got, want := fmt.Sprint(turn.GetNumber(), turn.GetPlace()), fmt.Sprint(i+2, []string{"crashed", "running"}[i%2]); got != want {
			t.Errorf("a turn is %v, want %s", turn, want)
		}
	}
	if _, _, err := watch(new(uint64(1000))); status.Code(err) != codes.OutOfRange {
		t.Errorf("a watcher from the future gets %v", err)
	}
}

func TestTheExampleOfDriftBringsItsProcessBack(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.CopyFS(dir, checkedIn("deploy", "examples", "drift")); err != nil {
		t.Fatal(err)
	}
	m := newServedMesh(t, dir, plainTCP)
	if !*soak {
		// The example's timers are slow enough for a person to watch.
		m.edit("data.yaml", "interval: 1s", "interval: 200ms")
		m.edit("data.yaml", "backoff: 3s", "backoff: 600ms")
		m.edit("web.yaml", "interval: 1s", "interval: 200ms")
		m.edit("web.yaml", "reconcile: on", "reconcile: {backoff: 1s}")
	}
	data, web := m.add("data", "web"), m.add("web", "data")
	m.start()
	defer data.run(0, "apply", "--goals", "goals/down.yaml", "--yes")
	defer web.run(0, "apply", "--goals", "goals/down.yaml", "--yes")
	data.run(0, "apply", "--goals", "goals/up.yaml", "--yes")
	web.run(0, "apply", "--goals", "goals/up.yaml", "--yes")
	killed := m.read("db.pid")
	run(t, exec.Command("sh", "-c", `kill "$1"`, "sh", strings.TrimSpace(killed)), 0)
	eventually(t, "it has another process", func(context.Context) bool { return m.read("db.pid") != killed })
	data.awaitSeen("db", "running healthy")
	web.awaitSeen("shop", "serving healthy")
}

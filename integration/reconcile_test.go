package integration

import (
	"context"
	"strings"
	"testing"
	"time"
)

func (d *drifting) reconcile(site, settings string) {
	d.edit(site+".yaml", "reconcile: off", "reconcile: "+settings)
}

// reread has a site start again, after kill -9, with an edit to its file.
func (d *drifting) reread(site *servedSite, old, replacement string) {
	d.t.Helper()
	d.edit(site.name+".yaml", old, replacement)
	site.kill()
	d.start()
}

func TestReconcilingBringsBackAComponentAndItsUsersAndNoPendingEdit(t *testing.T) {
	d := newDrifting(t, mutualTLS)
	d.data.split()
	d.reconcile("web", "{backoff: 50ms}")
	d.reconcile("data", "{backoff: 50ms}\n    consent: refuse")
	d.write("shop.fragile", "")
	d.deploy()
	d.reread(d.data, "db: {type: database}", "db: {type: database, params: {size: large}}\n      spare: {type: database}")
	d.edit("web.yaml", "{backoff: 50ms}", "{backoff: 50ms, max_backoff: 200ms, attempts: 1000}")
	d.reread(d.web, "{type: app,", "{type: app, params: {size: large},")

	// The database stays down until the shop has failed in turn.
	d.data.run(0, "halt")
	d.remove("db.up")
	expectText(t, d.data.awaitSeen("db", "crashed failing waiting").Reconcile.Reason, "site data is halted")
	eventually(t, "data refuses web's attempt", func(context.Context) bool {
		shop := d.web.seen("shop")
		return shop.Place == "absent" && strings.Contains(shop.Reconcile.Failure, "it takes no changes from web")
	})
	d.wantActions()
	d.data.run(0, "halt", "--lift")

	d.data.awaitSeen("db", "running healthy")
	d.web.awaitSeen("shop", "serving healthy")
	d.wantActions("db clean", "db start small", "shop start small")
	if probes := d.read("db.probes") + d.read("shop.probes"); strings.Contains(probes, "large") {
		t.Error("a probe has got a param that is pending")
	}
	for _, site := range d.sites {
		expectText(t, site.run(0, "status").stdout, "Edits that are pending")
		expectText(t, site.run(0, "changes", "list").stdout, "the reconciler")
	}
}

func TestAUsersSiteAsksForItsProviderWithinConsent(t *testing.T) {
	d := newDrifting(t, plainTCP)
	d.reconcile("web", "{backoff: 50ms}")
	d.deploy()
	d.reread(d.data, "reconcile: off", "consent: approve")
	const asking = "serving healthy lost:data/db.sql waiting"
	d.remove("db.up")
	first := d.web.awaitSeen("shop", asking).Reconcile
	expectText(t, first.Reason, "site data has to approve it")

	// If the provider recovers first, its team is no longer asked.
	d.write("db.up", "")
	d.web.awaitSeen("shop", "serving healthy")
	eventually(t, "the request is withdrawn", func(context.Context) bool {
		return decode[struct{ State string }](t, d.data.run(0, "changes", "show", first.Change, "--output", "json")).State == "cancelled"
	})

	d.remove("db.up")
	second := d.web.awaitSeen("shop", asking).Reconcile
	d.web.kill()
	d.start()
	d.wantActions()
	d.data.run(0, "approve", second.Change)
	d.web.awaitSeen("shop", "serving healthy")
	d.data.awaitSeen("db", "running healthy")
	d.wantActions("db clean", "db start small")
}

func TestReconcilingUsesOnlyWhatItsOwnerAllows(t *testing.T) {
	d := newDrifting(t, plainTCP)
	d.edit("data.yaml", "    params:", "    destructive: [clean]\n    params:")
	d.reconcile("data", "{backoff: 50ms, attempts: 2}")
	d.deploy()
	d.remove("db.up")
	d.data.awaitSeen("db", "crashed failing given_up")
	d.data.kill()
	d.start()
	text := d.data.run(0, "status").stdout
	expectText(t, text, "Reconciling has given up on data/db: attempt 2 of 2 has failed.")
	expectText(t, text, "it needs data/db:clean, which reconciling isn't allowed")
	expectText(t, d.data.run(0, "audit").stdout, "data/db is given up")
	d.wantActions()

	d.reread(d.data, "attempts: 2", "attempts: 2, allow: [{component: db, behavior: clean}]")
	d.data.awaitSeen("db", "running healthy")
	d.wantActions("db clean", "db start small")
}

func TestAUserThatCannotComeBackHoldsUpNoProvider(t *testing.T) {
	d := newDrifting(t, plainTCP)
	d.reconcile("data", "{backoff: 50ms}")
	d.deploy()
	d.reread(d.web, "destructive: []", "destructive: [deploy]")
	d.remove("shop.up")
	d.web.awaitSeen("shop", "absent failing")
	d.remove("db.up")
	eventually(t, "it is started again", func(context.Context) bool { return strings.Contains(d.read("actions"), "start") })
	d.data.awaitSeen("db", "running healthy")
	d.wantActions("db clean", "db start small")

	// Its goal still stands, for its own site to see to.
	d.reread(d.web, "reconcile: off", "reconcile: {backoff: 50ms, allow: [{forall: deploy}]}")
	d.web.awaitSeen("shop", "serving healthy")
}

func TestAUserThatIsNoticedFirstGetsItsProviderBackFirst(t *testing.T) {
	d := newDrifting(t, mutualTLS)
	d.data.split()
	d.edit("data.yaml", "interval: 100ms, timeout: 5m, failures: 2", "interval: 1h, timeout: 5m, failures: 4")
	d.reconcile("web", "{backoff: 50ms}")
	d.deploy()
	d.remove("db.up")
	d.remove("shop.up")
	eventually(t, "the shop is started", func(context.Context) bool { return strings.Contains(d.read("actions"), "shop") })
	d.wantActions("db clean", "db start small", "shop start small")
	expectText(t, d.data.run(0, "audit").stdout, "data/db fails its probe")
}

func TestAUserThatFailsForLackOfItsProviderDoesNotHoldThatUp(t *testing.T) {
	d := newDrifting(t, plainTCP)
	d.edit("data.yaml", "./act.sh start}", "./act.sh start, publishes: [sql]}")
	d.edit("web.yaml", "interval: 100ms", "interval: 1h")
	d.edit("web.yaml", "{sql: [serving]}", "{sql: {places: [serving], on_change: reload}}")
	d.edit("web.yaml", "behaviors:", "behaviors:\n      reload:\n        reload: {from: serving, to: serving, run: ./act.sh start}")
	d.reconcile("data", "{backoff: 50ms}")
	d.deploy()
	d.remove("shop.up")
	d.remove("db.up")
	eventually(t, "the database is started", func(context.Context) bool { return strings.Contains(d.read("actions"), "db start") })
	d.data.awaitSeen("db", "running healthy")
	d.web.awaitSeen("shop", "absent failing")
	d.wantActions("db clean", "db start small")
}

func TestReconcilingBacksOffAndGivesUpAcrossRestarts(t *testing.T) {
	d := newDrifting(t, plainTCP)
	metrics := reserveAddress(t)
	d.data.flags = []string{"--metrics", metrics}
	d.reconcile("data", "{backoff: 200ms, attempts: 3}")
	d.deploy()
	d.write("db.broken", "")
	began := time.Now()
	d.remove("db.up")
	eventually(t, "an attempt fails", func(context.Context) bool { return d.data.seen("db").Reconcile.Failure != "" })
	d.data.kill()
	d.start()
	got := d.data.awaitSeen("db", "stopped failing given_up").Reconcile
	if took := time.Since(began); took < (200+400+800)*time.Millisecond || got.Attempts != 3 {
		t.Errorf("it has given up after %v: %+v", took, got)
	}
	expectText(t, got.Failure, "data/db deploy: start failed: exit status 7")
	one := func(v float64) bool { return v == 1 }
	awaitMetric(t, metrics, `tutti_reconcile_components{phase="given_up",site="data"}`, one)
	awaitMetric(t, metrics, `tutti_component_failing{component="data/db",site="data"}`, one)
	d.wantActions("db clean", "db start small", "db start small", "db start small")

	// The site is killed in the middle of the action that works.
	d.remove("db.broken")
	d.write("db.slow", "")
	d.write("actions", "")
	expectText(t, d.data.run(0, "reconcile", "db").stdout, "data/db is being brought back (attempt 1)")
	awaitMetric(t, metrics, `tutti_reconcile_attempts_total{site="data"}`, func(v float64) bool { return v > 0 })
	eventually(t, "the start begins", func(context.Context) bool { return d.read("actions") != "" })
	d.data.kill()
	d.start()
	d.remove("db.slow")
	d.data.awaitSeen("db", "running healthy")
	d.wantActions("db start small")
	awaitMetric(t, metrics, `tutti_probe_runs_total{outcome="passed",site="data"}`, func(v float64) bool { return v > 0 })

	expectText(t, d.data.run(0, "reconcile").stdout, "Nothing has drifted")
	expectText(t, d.data.run(2, "reconcile", "nobody").stderr, "site data has no component data/nobody")
	expectText(t, d.web.run(1, "reconcile").stderr, "site web doesn't reconcile")
}

func TestAComponentThatFlapsIsDamped(t *testing.T) {
	d := newDrifting(t, plainTCP)
	d.reconcile("data", "{backoff: 20ms, flaps: 3, window: 1h}")
	d.deploy()
	for round := range 2 {
		d.remove("db.up")
		eventually(t, "it is started again", func(context.Context) bool { return strings.Count(d.read("actions"), "start") > round })
		d.data.awaitSeen("db", "running healthy")
	}
	d.write("actions", "")
	d.remove("db.up")
	d.data.awaitSeen("db", "crashed failing damped")
	d.data.kill()
	d.start()
	d.awaitProbes(5)
	expectText(t, d.data.run(0, "status").stdout, "data/db is flapping, and is left alone until")
	d.wantActions()
	d.data.run(0, "reconcile")
	d.data.awaitSeen("db", "running healthy")

	// A bare rollback is of what a person has asked for: here, the deployment.
	expectText(t, d.data.run(3, "rollback", "--dry-run").stdout, "wants db in its initial place")
}

func TestReconcilingWaitsForItsOwnSitesFreeze(t *testing.T) {
	d := newDrifting(t, plainTCP)
	d.reconcile("data", "{backoff: 20ms}\n    consent: {freezes: [{until: 2999-01-01, reason: audit, during: approve}]}")
	d.deploy()
	d.remove("db.up")
	expectText(t, d.data.awaitSeen("db", "crashed failing waiting").Reconcile.Reason, "it is frozen until 2999-01-01 00:00 UTC: audit")
	expectText(t, d.data.run(0, "reconcile").stdout, "Bringing data/db back waits")
	d.awaitProbes(3)
	d.wantActions()

	d.reread(d.data, "2999-01-01", time.Now().Add(2*time.Second).UTC().Format(time.RFC3339))
	d.data.awaitSeen("db", "running healthy")
	d.wantActions("db clean", "db start small")
}

func TestAHaltThatComesWhileARestoreWaitsKeepsItFromCommitting(t *testing.T) {
	d := newDrifting(t, plainTCP)
	d.reconcile("web", "{backoff: 20ms}")
	d.deploy()
	d.reread(d.data, "reconcile: off", "consent: approve")
	d.remove("db.up")
	change := d.web.awaitSeen("shop", "serving healthy lost:data/db.sql waiting").Reconcile.Change
	d.web.run(0, "halt")
	d.data.run(0, "approve", change)
	eventually(t, "it is refused", func(context.Context) bool {
		return strings.Contains(d.web.seen("shop").Reconcile.Failure, "site web is halted")
	})
	d.wantActions()
}

func TestWhatNothingNeedsIsLeftFailing(t *testing.T) {
	d := newDrifting(t, plainTCP)
	d.reconcile("data", "{backoff: 20ms}")
	d.edit("data.yaml", "db: {type: database}", "db: {type: database, state: running}")
	d.start()
	eventually(t, "status says so", func(context.Context) bool {
		return strings.Contains(d.data.run(0, "status").stdout, "No standing goal or user needs data/db")
	})
	d.write("db.up", "")
	d.data.awaitSeen("db", "running healthy")
}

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
	"time"
)

// gatedSystem is data/db, whose deployment has the given transitions, and its user web/shop.
type gatedSystem struct {
	rig
	served bool
}

// newGated takes transitions as `NAME: KEYS`, one after another. A bare name logs itself.
func newGated(t *testing.T, transport transport, transitions ...string) gatedSystem {
	t.Helper()
	t.Parallel()
	g := gatedSystem{rig: newRig(t, transport)}
	g.env = []string{"PATH=" + filepath.Dir(binary) + string(os.PathListSeparator) + os.Getenv("PATH")}
	g.chainOf("", transitions...)
	return g
}

func (r rig) chainOf(component string, transitions ...string) {
	places, lines := []string{"p0"}, ""
	for i, transition := range transitions {
		name, keys, custom := strings.Cut(transition, ": ")
		if !custom {
			keys = "run: echo " + name + " >>log"
		}
		places = append(places, fmt.Sprint("p", i+1))
		lines += fmt.Sprintf("        %s: {from: p%d, to: p%d, %s}\n", name, i, i+1, keys)
	}
	r.write("data.yaml", fmt.Sprintf(`
types:
  database:
    places: [%s]
    initial: p0
    running: %[2]s
    provides: {sql: [%[2]s]}
    behaviors:
      deploy:
%s
sites:
  data:
    components:
      db: {type: database, %s}
`, strings.Join(places, ", "), places[len(places)-1], lines, component))
}

func (g *gatedSystem) serve() {
	g.served, g.data, g.web = true, g.add("data", "web"), g.add("web", "data")
	g.start()
}

// gatedBothWays runs a test in one process, and with served sites. Either way web asks, and the gates are at data.
func gatedBothWays(t *testing.T, transitions []string, test func(gatedSystem)) {
	t.Helper()
	t.Parallel()
	t.Run("one process", func(t *testing.T) { test(newGated(t, plainTCP, transitions...)) })
	t.Run("served", func(t *testing.T) {
		g := newGated(t, plainTCP, transitions...)
		g.serve()
		test(g)
	})
}

func (g gatedSystem) at(site *servedSite, args ...string) *exec.Cmd {
	if g.served {
		return site.command(args...)
	}
	return g.here(args...)
}

func (g gatedSystem) atData(wantCode int, args ...string) result {
	g.t.Helper()
	return g.begin(g.at(g.data, args...)).end(wantCode)
}

func (g gatedSystem) apply(flags ...string) *background {
	if g.served {
		return g.begin(g.web.command(append([]string{"apply", "--goals", "deploy.yaml", "--yes"}, flags...)...))
	}
	return g.begin(g.here(slices.Concat(rigApply, flags)...))
}

// crash kills whatever runs the change, and returns a command that follows it from a restart on.
func (g gatedSystem) crash(apply *background, meanwhile func()) *background {
	if !g.served {
		apply.kill()
		meanwhile()
		return g.begin(g.here("resume"))
	}
	g.data.kill()
	meanwhile()
	g.start()
	return apply
}

type gateReport struct{ Change, Component, Transition, Kind, Until, Note string }

// awaitGate returns a gate as `status` shows it at a site, once it does.
func (g gatedSystem) awaitGate(site *servedSite, transition string) (found gateReport) {
	g.t.Helper()
	eventually(g.t, "status shows the gate "+transition, func(context.Context) bool {
		status := decode[struct {
			Unfinished map[string]struct{ Gates []gateReport }
		}](g.t, run(g.t, g.at(site, "status", "--output", "json"), 0))
		for _, change := range status.Unfinished {
			if i := slices.IndexFunc(change.Gates, func(r gateReport) bool { return r.Transition == transition }); i >= 0 {
				found = change.Gates[i]
			}
		}
		return found.Transition != ""
	})
	return found
}

func (g gatedSystem) token() string {
	g.awaitFile("token")
	return strings.TrimSpace(g.read("token"))
}

const savesToken = `a: run: 'echo "$TUTTI_CALLBACK"; echo "$TUTTI_CALLBACK" >new; mv new token'`

func TestAHoldHoldsAcrossARestartUntilItIsLifted(t *testing.T) {
	gatedBothWays(t, []string{"a", "approve: hold: look at the graphs", "b"}, func(g gatedSystem) {
		g.says(g.apply().end(5), "data/db deploy: approve holds until 'tutti unhold'", "data/db deploy: approve is held (look at the graphs)",
			"tutti unhold data/db", "web/shop waits for data/db to enter p3 because data/db deploy: approve is held")
		id := g.awaitGate(g.data, "approve").Change
		if g.served {
			g.data.kill()
			g.web.kill()
			g.start()
		}
		g.atData(5, "resume", "--retry")
		g.atData(1, "resolve", "db", "--done")
		g.atData(1, "unhold", "db", "--transition", "other")
		g.wantRan("a")
		g.awaitGate(g.web, "approve")
		for _, site := range []*servedSite{g.data, g.web} {
			g.says(run(g.t, g.at(site, "status"), 0), "approve is held (look at the graphs)", "tutti unhold data/db")
			g.says(run(g.t, g.at(site, "changes", "show", id), 0), "(held)", "tutti unhold data/db")
			g.says(run(g.t, g.at(site, "changes", "list"), 0), "(held)")
		}
		if g.served {
			g.says(g.web.run(5, "changes", "watch", id), "To go on, at site data: tutti unhold data/db")
			g.says(g.web.run(2, "unhold", "data/db"), "a team speaks only for its own")
		}
		g.atData(0, "unhold", "db")
		g.wantRan("a", "b")
		g.awaitFile("received")
		g.says(g.atData(0, "audit"), "data unheld local "+id+" data/db deploy: approve")
		g.says(g.atData(1, "unhold"), "there is no such hold")
	})
}

func TestUsersTwoSitesAwayAreToldWhatTheyWaitFor(t *testing.T) {
	c := newChain(t, plainTCP)
	c.write("types.yaml", strings.NewReplacer(
		"[absent, installed, running]", "[absent, installed, started, checked, running]",
		"start: {from: installed, to: running, takes: 1s, run: *act}", `start: {from: installed, to: started, run: *act}
        check: {from: started, to: checked, wait: {file: up, every: 20ms, timeout: 1h}}
        approve: {from: checked, to: running, hold: true}`).Replace(c.read("types.yaml")))
	c.start()
	apply := c.begin(c.data.command("apply", "--goals", "db-v2.yaml", "--yes", "--id", "c"))
	c.awaitAction("db-start v2")
	watch := c.begin(c.web.command("changes", "watch", "c"))
	watch.await("data/db deploy: check waits for its file to appear until ")
	c.write("up", "")
	apply.end(5)
	c.says(watch.end(5), "To go on, at site data: tutti unhold data/db", "web/shop waits for api/api to enter serving because data/db deploy: approve is held")
	c.data.run(0, "unhold")
	c.wantRan(chainUpgrade...)
}

func TestAnUnholdLiftsOneHoldOfSeveralInARow(t *testing.T) {
	gatedBothWays(t, []string{"first: hold: true", "second: hold: true", "b"}, func(g gatedSystem) {
		g.apply().end(5)
		held := decode[struct {
			Result string
			Gates  []gateReport
		}](g.t, g.atData(5, "unhold", "--output", "json"))
		if held.Result != "waiting" || len(held.Gates) != 1 || held.Gates[0].Transition != "second" || held.Gates[0].Kind != "hold" {
			g.t.Errorf("it ends as %+v", held)
		}
		g.wantRan()
		g.atData(0, "unhold", "--change", held.Gates[0].Change)
		g.wantRan("b")
	})
}

func TestAHeldChangeIsRolledBackFromWhereItIs(t *testing.T) {
	t.Parallel()
	r := newRig(t, plainTCP)
	r.check(os.CopyFS(filepath.Join(r.dir, "canary"), checkedIn("deploy", "examples", "canary")))
	r.write("canary/system.yaml", strings.Replace(r.read("canary/system.yaml"), "pause: 2s", "pause: 1ms", 1))
	versions := func(canary, others string) {
		t.Helper()
		r.wantFile("canary/scratch/canary", canary+"\n")
		for _, app := range []string{"app1", "app2", "app3"} {
			r.says(result{stdout: r.do(0, "status")}, "web/"+app+" serving "+others)
		}
	}
	roll := []string{"apply", "canary", "--goals", "canary/roll.yaml", "--yes"}
	r.do(5, roll...)
	versions("v2", "v1")
	r.says(result{stdout: r.do(5, "rollback", "--yes")}, "is abandoned", "canary soaked v2 → proven v1")
	r.do(0, "unhold")
	versions("v1", "v1")
	r.do(5, roll...)
	r.do(0, "unhold", "canary")
	versions("v2", "v2")
}

func TestAHeldChangeIsAbandonedAtTheSiteOfTheHold(t *testing.T) {
	gatedBothWays(t, []string{"a", "approve: hold: true", "b"}, func(g gatedSystem) {
		g.apply().end(5)
		g.says(g.atData(0, "changes", "abandon", g.awaitGate(g.data, "approve").Change), "is abandoned", "data/db p1 -")
		g.atData(1, "unhold", "db")
		g.apply().end(5)
		g.wantRan("a")
	})
}

func TestAPauseAndAWaitKeepTheirTimesAcrossAKill(t *testing.T) {
	gatedBothWays(t, []string{"soak: pause: 1h", "ready: wait: {file: $TUTTI_COMPONENT.up, every: 20ms, timeout: 1h}", "b"}, func(g gatedSystem) {
		following := g.apply()
		for _, name := range []string{"soak", "ready"} {
			before := g.awaitGate(g.data, name)
			if following = g.crash(following, func() {}); !g.served {
				following.await(name + " (")
			}
			if after := g.awaitGate(g.web, name); after != before || before.Until == "" {
				g.t.Fatalf("the gate was %+v, and is %+v", before, after)
			}
			if name == "soak" {
				if !g.served {
					following.kill()
				}
				skipping := g.begin(g.at(g.data, "resolve", "db", "--done"))
				if !g.served {
					following = skipping
				}
			}
		}
		g.wantRan()
		g.write("db.up", "")
		if said := following.end(0); strings.Contains(said.stdout+g.atData(0, "audit").stdout, "cut off") {
			g.t.Errorf("something was cut off:\n%s", said.stdout)
		}
		g.wantRan("b")
	})
}

func TestAPauseLastsItsTimeThoughItsProcessIsKilled(t *testing.T) {
	gatedBothWays(t, []string{"soak: pause: 2s", "b: run: date +%s%N >ended"}, func(g gatedSystem) {
		began, following := time.Now(), g.apply()
		following.await("pause    data/db")
		g.crash(following, func() {}).end(0)
		var ended int64
		_, err := fmt.Sscan(g.read("ended"), &ended)
		if g.check(err); time.Unix(0, ended).Sub(began) < 2*time.Second {
			g.t.Errorf("the pause is over after %v", time.Unix(0, ended).Sub(began))
		}
	})
}

func TestAWaitThatNeverComesTrueTimesOut(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ wait, says string }{
		"command":  {"{command: echo not yet; exit 3, every: 50ms}", "its command to succeed; at the last look:"},
		"hanging":  {"{command: sleep 600}", "its command to succeed; at the last look: it had not ended"},
		"file":     {"{file: never}", "its file to appear | there is no never"},
		"callback": {"callback", "a callback"},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGated(t, plainTCP, "ready: timeout: 500ms, retries: 1, backoff: 1ms, wait: "+c.wait, "b")
			g.says(g.apply().end(1), "retry 1 of 1", "ready failed: it timed out after 500ms of waiting for "+c.says)
			g.atData(1, "resolve", "db", "--retry")
			g.wantRan()
			g.atData(0, "resolve", "db", "--done")
			g.wantRan("b")
		})
	}
}

func TestAWaitThatHasTimedOutIsRetriedWithItsMendedCommand(t *testing.T) {
	g := newGated(t, plainTCP, "ready: wait: {command: echo not yet; exit 3, timeout: 3s, every: 1h}", "b")
	g.says(g.apply().end(1), "at the last look: exit status 3 | not yet")
	g.says(g.atData(0, "logs", "db"), "ready, check of attempt 1", "| not yet not done")
	g.chainOf("", `ready: wait: {command: test "$TUTTI_COMPONENT" = db, timeout: 1h}`, "b")
	g.atData(0, "resume", "data.yaml", "web.yaml", "--retry")
	g.wantRan("b")
}

func TestALookThatOutlivesItsProcessIsEnded(t *testing.T) {
	g := newGated(t, plainTCP, `ready: wait: {command: 'test -e child || { echo $$ >new; mv new child; `+rigHold+`; }', timeout: 1h}`)
	apply := g.apply()
	g.awaitFile("child")
	g.crash(apply, func() {}).end(0)
	g.wantChildGone()
}

func TestAWaitThatIsCutShortEndsItsLook(t *testing.T) {
	g := newGated(t, plainTCP, `ready: wait: {command: 'echo $$ >new; mv new child; `+rigHold+`', timeout: 1h}`)
	g.serve()
	apply := g.apply()
	g.awaitFile("child")
	g.atData(0, "resolve", "db", "--done")
	apply.end(0)
	g.wantChildGone()
}

func TestOnlyTheHoldOfTheLatestStepsIsLifted(t *testing.T) {
	g := newGated(t, plainTCP, "a")
	g.apply().end(0)
	g.write("steps.yaml", "[hold]")
	for range 2 {
		g.atData(5, "service", "db", "--steps", "steps.yaml", "--yes")
	}
	g.atData(0, "unhold")
	g.says(g.atData(0, "changes", "list", "--open"), "There are no changes.")
}

func TestCancelAndHaltLeaveAWaitWaiting(t *testing.T) {
	g := newGated(t, plainTCP, "ready: wait: {file: up, every: 20ms, timeout: 1h}", "b")
	g.serve()
	apply := g.apply("--id", "c")
	before := g.awaitGate(g.data, "ready")
	g.web.run(0, "changes", "cancel", "c")
	if said := apply.end(1); strings.Contains(said.stdout+said.stderr, "ready was cut off") {
		t.Errorf("it says:\n%s%s", said.stdout, said.stderr)
	}
	g.data.run(0, "halt")
	g.write("up", "")
	resume := g.begin(g.web.command("resume"))
	resume.await("site data is halted")
	if after := g.awaitGate(g.data, "ready"); after != before {
		t.Errorf("the gate was %+v, and is %+v", before, after)
	}
	g.data.run(0, "halt", "--lift")
	resume.end(0)
	g.wantRan("b")
}

func TestAnAgentCallsBackBeforeItsWaitWithNothingButItsEnvironment(t *testing.T) {
	transitions := []string{"a: run: cd / && tutti callback -m early", "first: wait: callback, timeout: 1h", "b"}
	gatedBothWays(t, transitions, func(g gatedSystem) {
		g.apply().end(0)
		g.wantRan("b")
		g.says(g.atData(0, "audit"), "called_back local", "data/db deploy: first: early")
	})
}

func TestACallbackIsNotLostWhileItsProcessIsDead(t *testing.T) {
	agent := "a: run: 'touch begun; " + rigHold + "; tutti callback >answer 2>&1'"
	gatedBothWays(t, []string{agent, "first: wait: callback, timeout: 1h", "b"}, func(g gatedSystem) {
		apply := g.apply()
		g.awaitFile("begun")
		g.crash(apply, func() {
			if g.release(); !g.served {
				eventually(g.t, "the agent has its answer", func(context.Context) bool { return g.exists("answer") && g.read("answer") != "" })
			}
		}).end(0)
		expectText(g.t, g.read("answer"), "The success of data/db deploy: first is on record")
		g.wantRan("b")
	})
}

func TestALateOrRepeatedCallbackReleasesNoLaterWait(t *testing.T) {
	transitions := []string{savesToken, "first: wait: callback, timeout: 1h", "second: wait: callback, timeout: 1h", "b"}
	gatedBothWays(t, transitions, func(g gatedSystem) {
		apply := g.apply()
		token, id := g.token(), g.awaitGate(g.data, "first").Change
		apply.await("tutti callback data/db --change " + id + " --transition first")
		g.atData(0, "callback", "--token", token)
		g.awaitGate(g.data, "second")
		g.says(g.atData(0, "callback", "--token", token), "first was on record already")
		g.says(g.atData(0, "callback", "db", "--change", id, "--transition", "first"), "first was on record already")
		g.says(g.atData(1, "callback", "--token", token, "--fail"), "too late")
		g.says(g.atData(1, "callback", "--token", token+"x"), "the token is unknown")
		g.says(g.atData(2, "callback", "db"), "goes with --change and --transition")

		g.atData(0, "callback", "--token", token, "--transition", "second", "--fail", "--message", "bad image")
		g.says(apply.end(1), "second failed: its agent has reported a failure")
		g.says(g.atData(0, "status"), "| bad image")
		g.says(g.atData(1, "callback", "--token", token, "--transition", "second"), "takes a callback only once it is retried")
		retry := g.begin(g.at(g.data, "resolve", "db", "--retry"))
		g.awaitGate(g.data, "second")
		g.wantRan()
		g.atData(0, "callback", "db", "--change", id, "--transition", "second")
		retry.end(0)
		g.wantRan("b")
		g.wantNoSecret(token, g.atData(0, "logs").stdout)
	})
}

func TestAHoldIsLiftedWhileItsApplyIsAtOtherWorkAndGatesTakeNoSlot(t *testing.T) {
	g := newGated(t, plainTCP, "approve: hold: true", "soak: pause: 1ms", "ready: wait: {command: touch looked, timeout: 1h}")
	g.write("busy.yaml", `
types: {job: {places: [new, done], initial: new, running: done, behaviors: {deploy: {work: {from: new, to: done, takes: 1h, run: '`+rigHold+`'}}}}}
sites: {web: {components: {job: {type: job}}}}`)
	// The address of a socket couldn't hold this path.
	state := []string{"--state", strings.Repeat("deep/", 30)}
	apply := g.apply(append(state, "busy.yaml", "--parallel", "1")...)
	apply.await("tutti unhold data/db")
	g.says(g.atData(0, append(state, "unhold", "db")...), "Lifted data/db deploy: approve")
	g.awaitFile("looked")
	g.release()
	apply.end(0)
}

func TestASimulationPassesItsGates(t *testing.T) {
	g := newGated(t, plainTCP, "approve: hold: true", "soak: pause: 10m", "ready: wait: {command: touch looked, timeout: 1h}", "told: wait: callback, timeout: 1h")
	g.says(g.apply("--simulate", "10000", "--parallel", "1").end(0), "in about 10m4s", "Simulated 5 actions")
	if g.exists("looked") {
		t.Error("the wait's command has run")
	}
}

func TestAGateIsPredictedByItsEstimateWhateverItHasTaken(t *testing.T) {
	g := newGated(t, plainTCP, "a", "approve: hold: true, takes: 2h", "ready: wait: {command: 'true', timeout: 1h}, takes: 1h")
	g.apply().end(5)
	g.atData(0, "unhold")
	g.write("more.yaml", "sites: {data: {components: {db2: {type: database}}}}")
	g.write("up.yaml", "site: data\ncomponents: [{forall: running}]")
	g.says(g.atData(0, "plan", "data.yaml", "web.yaml", "more.yaml", "--goals", "up.yaml"), "Past runs predict 3h.")
	planned := decode[struct {
		Gates []gateReport `json:"planned_gates"`
	}](t, g.atData(0, "plan", "data.yaml", "web.yaml", "more.yaml", "--goals", "up.yaml", "--output", "json"))
	if want := []gateReport{{Component: "data/db2", Transition: "approve", Kind: "hold"}, {Component: "data/db2", Transition: "ready", Kind: "command"}}; !slices.Equal(planned.Gates, want) {
		t.Errorf("the plan's gates are %+v", planned.Gates)
	}
}

func TestAnAgentMayOnlyCallBackAndOnlyWithAToken(t *testing.T) {
	g := newGated(t, mutualTLS, savesToken, "first: wait: callback, timeout: 1h", "approve: hold: true")
	run(t, command(t, g.dir, "certs", "issue", "certs", "bmc@data:agent", "bob@data:viewer+service"), 0)
	g.served, g.data, g.web = true, g.add("data", "web").split(), g.add("web", "data")
	g.start()
	apply := g.apply("--id", "c")
	token, byName := g.token(), []string{"callback", "db", "--change", "c", "--transition", "first"}
	for _, holder := range []string{"bmc@data", "viewer@data", "bob@data"} {
		g.says(run(t, g.data.commandBy(holder, byName...), 1), holder+" may not")
	}
	g.says(run(t, g.data.commandBy("viewer@data", "callback", "--token", token), 1), "may not")
	run(t, g.data.commandBy("bmc@data", "callback", "--token", token), 0)
	apply.end(5)
	for _, holder := range []string{"bmc@data", "viewer@data", "bob@data"} {
		g.says(run(t, g.data.commandBy(holder, "unhold"), 1), holder+" may not")
	}
	run(t, g.data.commandBy("operator@data", "unhold"), 0)
	g.says(g.data.run(0, "audit"), "called_back bmc@data", "unheld operator@data")
}

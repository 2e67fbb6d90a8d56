package integration

import (
	"slices"
	"strings"
	"syscall"
	"testing"
)

// flakyTypes has a database whose start fails until the log has as many lines as the file `needed` says.
const flakyTypes = `
types:
  database:
    places: [absent, running]
    initial: absent
    running: running
    provides: {sql: [running]}
    behaviors:
      deploy:
        start: {from: absent, to: running, run: 'echo db >>log; [ "$(wc -l <log)" -ge "$(cat needed)" ] || FAIL', LIMITS}
  app:
    places: [absent, running]
    initial: absent
    running: running
    uses: {sql: [running]}
    behaviors:
      deploy:
        start: {from: absent, to: running, needs: [sql], run: echo shop >>log}
`

var flakyFiles = []string{"types.yaml", "data.yaml", "web.yaml"}

// newFlaky has the database fail by running a command, until its start has run so often.
func newFlaky(t *testing.T, needed, fail, limits string) *crashSite {
	t.Helper()
	t.Parallel()
	c := &crashSite{chain: &chain{servedMesh: newServedMesh(t, t.TempDir(), plainTCP)}}
	c.write("types.yaml", strings.NewReplacer("FAIL", fail, "LIMITS", limits).Replace(flakyTypes))
	c.write("data.yaml", "sites: {data: {components: {db: {type: database}}}}")
	c.write("web.yaml", "sites: {web: {components: {shop: {type: app, connect: {sql: data/db.sql}}}}}")
	c.write("up.yaml", "{site: web, components: [{forall: running}]}")
	c.write("needed", needed)
	return c
}

func (c *crashSite) applyUp() *background {
	return c.local(slices.Concat([]string{"apply", "--goals", "up.yaml", "--yes"}, flakyFiles)...)
}

func TestAFailedActionIsRetriedAfterPausesThatDouble(t *testing.T) {
	c := newFlaky(t, "3", "exit 7", "retries: 2, backoff: 10ms")
	c.says(c.applyUp().end(0), "exit status 7; retry 1 of 2 in 10ms", "exit status 7; retry 2 of 2 in 20ms")
	c.wantRan("db", "db", "db", "shop")
}

func TestAnActionThatTimesOutIsRetried(t *testing.T) {
	c := newFlaky(t, "2", "exec sleep 600", "timeout: 1s, retries: 20, backoff: 1ms")
	c.says(c.applyUp().end(0), "timed out", "retry 1 of 20")
}

func TestRetriesRunOutAndAPersonGivesAFreshSet(t *testing.T) {
	c := newFlaky(t, "6", "exit 7", "retries: 2, backoff: 1ms")
	c.says(c.applyUp().end(1), "data/db deploy: start failed: exit status 7", "web/shop waits for")
	c.local("resume").end(5)
	c.wantRan("db", "db", "db")
	c.local("resume", "--retry").end(0)
	c.wantRan("db", "db", "db", "db", "db", "db", "shop")
}

func TestCtrlCEndsAPauseAndSoDoesAPersonsRetry(t *testing.T) {
	c := newFlaky(t, "2", "exit 7", "retries: 1, backoff: 24h")
	apply := c.applyUp()
	apply.await("retry 1 of 1")
	c.check(apply.cmd.Process.Signal(syscall.SIGINT))
	apply.end(1)
	c.wantRan("db")
	c.local("resume", "--retry").end(0)
	c.wantRan("db", "db", "shop")
}

func TestAServedSiteKeepsCountOfItsRetriesThroughAKill(t *testing.T) {
	c := newFlaky(t, "4", "{ [ $(wc -l <log) != 2 ] || { { touch waiting; read -r _; } <db.gate; }; exit 7; }", "retries: 2, backoff: 1ms")
	open := c.gate("db")
	c.serve()
	c.web.run(0, "apply", "--goals", "up.yaml", "--yes", "--detach", "--id", "up")
	c.awaitFile("waiting")
	c.data.process("executor").kill()
	open()
	c.data.start()
	c.awaitState(c.web, "up", "stalled")
	c.wantRan("db", "db", "db")
	c.begin(c.data.command("resume", "--retry")).end(0)
	c.finish(c.web, "up")
	c.wantRan("db", "db", "db", "db", "shop")
}

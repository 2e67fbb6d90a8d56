package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// jobTypes has actions that log their two ends, and wait in between if they have a gate.
const jobTypes = `
types:
  job:
    places: [absent, running]
    initial: absent
    running: running
    provides: {out: [running]}
    behaviors:
      deploy:
        work: {from: absent, to: running, takes: 5s, run: &work 'c=$TUTTI_COMPONENT; in=$c.gate; [ -p $in ] || in=/dev/null; { echo +$c >>log; read -r _ || true; } <$in; echo -$c >>log'}
  quick:
    places: [absent, running]
    initial: absent
    running: running
    provides: {out: [running]}
    behaviors:
      deploy:
        work: {from: absent, to: running, takes: 1s, run: *work}
  user:
    places: [absent, running]
    initial: absent
    running: running
    uses: {in: [running]}
    behaviors:
      deploy:
        work: {from: absent, to: running, takes: 1m, needs: [in], run: *work}
`

func newJobs(t *testing.T, data, web string) *crashSite {
	t.Helper()
	t.Parallel()
	c := &crashSite{chain: &chain{servedMesh: newServedMesh(t, t.TempDir(), plainTCP)}}
	c.write("types.yaml", jobTypes)
	c.write("data.yaml", "sites: {data: {components: {"+data+"}}}")
	c.write("web.yaml", "sites: {web: {components: {"+web+"}}}")
	c.write("up.yaml", "components: [{forall: running}]")
	return c
}

func (c *crashSite) applyJobs(parallel string) *background {
	return c.local("apply", "types.yaml", "data.yaml", "web.yaml", "--goals", "up.yaml", "--yes", "--parallel", parallel)
}

// gates holds the components' actions back until they are all opened.
func (c *crashSite) gates(components ...string) (open func()) {
	var opens []func()
	for _, component := range components {
		opens = append(opens, c.gate(component))
	}
	return func() {
		for _, open := range opens {
			open()
		}
	}
}

func (c *crashSite) awaitLines(n int) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint("the log has ", n, " lines"), func(context.Context) bool { return len(c.ran()) >= n })
}

// wantAtOnce wants so many actions to have run, and at most and at some time so many of them at once.
func (c *crashSite) wantAtOnce(actions, want int) {
	c.t.Helper()
	running, most := 0, 0
	for _, line := range c.ran() {
		if running--; strings.HasPrefix(line, "+") {
			running += 2
		}
		most = max(most, running)
	}
	if most != want || len(c.ran()) != 2*actions {
		c.t.Errorf("%d actions ran at once, want %d of %d: %q", most, want, actions, c.ran())
	}
}

func TestParallelLimitsAllSitesTogetherAndOrphansCount(t *testing.T) {
	c := newJobs(t, "a: {type: job}, b: {type: job}, c: {type: job}", "d: {type: job}, e: {type: job}, f: {type: job}")
	open, victim := c.gates("a", "b", "c", "d", "e", "f"), c.applyJobs("2")
	c.awaitLines(2)
	victim.kill()
	// No action that only waited for a slot is unknown now.
	resume := c.local("resume", "--parallel", "3")
	c.awaitLines(3)
	open()
	resume.end(0)
	c.wantAtOnce(6, 3)
}

func TestParallelLimitsAllChangesOfAServedSiteTogether(t *testing.T) {
	c := newJobs(t, "a: {type: job}, b: {type: job}, c: {type: job}, d: {type: job}", "e: {type: job}")
	c.data = c.add("data").split()
	c.data.flags = []string{"--parallel", "3"}
	c.startWithTypes()
	open, ids := c.gates("a", "b", "c", "d"), []string{"ab", "cd"}
	for _, id := range ids {
		c.write("up.yaml", fmt.Sprintf("{site: data, components: [{component: %c, status: running}, {component: %c, status: running}]}", id[0], id[1]))
		c.data.run(0, "apply", "--goals", "up.yaml", "--yes", "--detach", "--id", id)
	}
	c.awaitLines(3)
	open()
	for _, id := range ids {
		c.finish(c.data, id)
	}
	c.wantAtOnce(4, 3)
}

func TestParallelStartsTheCriticalPathFirst(t *testing.T) {
	c := newJobs(t, "a: {type: job}, b: {type: quick}, c: {type: user, connect: {in: b.out}}", "")
	c.applyJobs("1").end(0)
	if want := []string{"+b", "-b", "+c", "-c", "+a", "-a"}; !slices.Equal(c.ran(), want) {
		t.Errorf("the log is %q, want %q", c.ran(), want)
	}
}

func TestASiteStartsFirstWhatLongWorkAtAnotherSiteWaitsFor(t *testing.T) {
	c := newJobs(t, "a: {type: job}, b: {type: quick}", "c: {type: user, connect: {in: data/b.out}}")
	c.applyJobs("1").end(0)
	if c.wantAtOnce(3, 1); c.ran()[0] != "+b" {
		t.Errorf("the log is %q", c.ran())
	}
}

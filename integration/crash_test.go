package integration

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// crashUpdate is what update.yaml of testdata/crash runs, in the only order that is safe.
var crashUpdate = []string{"proxy-stop", "shop-stop", "db-stop", "db-migrate", "db-start", "shop-start", "proxy-start"}

var (
	crashFiles = []string{"types.yaml", "data.yaml", "web.yaml"}
	crashApply = slices.Concat([]string{"apply", "--goals", "update.yaml", "--yes"}, crashFiles)
)

// crashSite is a copy of testdata/crash, for one process or for served sites.
type crashSite struct {
	*chain
	lives int
}

func newCrashSite(t *testing.T) *crashSite {
	t.Helper()
	t.Parallel()
	return copyCrashSite(t)
}

func copyCrashSite(t *testing.T) *crashSite {
	t.Helper()
	c := &crashSite{chain: &chain{servedMesh: newServedMesh(t, t.TempDir(), plainTCP)}}
	c.check(os.CopyFS(c.dir, os.DirFS("testdata/crash")))
	return c
}

// serve starts the sites, with each of data's services in a process of its own.
func (c *crashSite) serve() {
	c.data, c.web = c.add("data", "web").split(), c.add("web", "data")
	c.startWithTypes()
}

func (c *crashSite) startWithTypes() {
	for _, s := range c.sites {
		s.paths = append(s.paths, "types.yaml")
	}
	c.start()
}

func (c *crashSite) local(args ...string) *background { return c.begin(command(c.t, c.dir, args...)) }

func (s *background) kill() {
	_ = s.cmd.Process.Kill() // It may have ended.
	<-s.exited
}

// cutPower makes the sites' running actions die at their next step.
func (c *crashSite) cutPower(sites ...string) {
	c.lives++
	for _, site := range sites {
		c.write("life", fmt.Sprint(c.lives))
		c.check(os.Rename(filepath.Join(c.dir, "life"), filepath.Join(c.dir, site+".life")))
	}
}

// noteRetry puts a person's leave into the log, before they give it.
func (c *crashSite) noteRetry() {
	log, err := os.OpenFile(filepath.Join(c.dir, "log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	c.check(err)
	defer log.Close()
	_, err = log.WriteString("db-migrate is-retried\n")
	c.check(err)
}

// await returns when a condition came to hold, to the millisecond.
func (c *crashSite) await(holds func() bool) time.Time {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), hangLimit)
	defer cancel()
	for again := time.Tick(time.Millisecond); !holds(); <-again {
		if ctx.Err() != nil {
			c.t.Fatalf("the log stays at %q", c.ran())
		}
	}
	return time.Now()
}

// awaitMoment returns a seeded while after the log has some lines, or once it is over.
func (c *crashSite) awaitMoment(dice *rand.Rand, lines int, over func() bool) {
	c.t.Helper()
	c.await(func() bool { return len(c.ran()) >= lines || over() })
	// The next action is journalled and spawned within some milliseconds of a line.
	<-time.After(time.Duration(dice.Int64N(int64(12 * time.Millisecond))))
}

// checkLog holds the actions' own log to every promise about crashes.
func (c *crashSite) checkLog() {
	c.t.Helper()
	var order []string
	alive, worked, ended, retried := map[string]bool{}, map[string]bool{}, map[string]bool{}, false
	for i, line := range c.ran() {
		fault := ""
		switch action, step, _ := strings.Cut(line, " "); {
		case step == "is-retried":
			retried = true
		case step == "works":
			worked[action] = true
		case step == "ends" || step == "dies":
			alive[action], ended[action] = false, step == "ends"
		case slices.Contains(slices.Collect(maps.Values(alive)), true):
			fault = "an action is still alive"
		case ended[action]:
			fault = "it has finished"
		case step == "is-checked":
		case strings.HasSuffix(action, "-stop") && worked[action]:
			fault = "its check would have found it done"
		case action == "db-migrate" && slices.Contains(order, action) && !retried:
			fault = "no person has allowed it"
		default:
			order, alive[action], retried = append(order, action), true, retried && action != "db-migrate"
		}
		if fault != "" {
			c.t.Fatalf("line %d is %q, though %s: %q", i+1, line, fault, c.ran())
		}
	}
	if !slices.Equal(slices.Compact(order), crashUpdate) || len(worked) != len(crashUpdate) {
		c.t.Fatalf("the log is %q", c.ran())
	}
	c.checkToken()
}

// checkToken wants the shop to have started with what the database published last.
func (c *crashSite) checkToken() {
	c.t.Helper()
	published, err := os.ReadFile(filepath.Join(c.dir, "published"))
	c.check(err)
	received, err := os.ReadFile(filepath.Join(c.dir, "received"))
	c.check(err)
	if string(received) != string(published) {
		c.t.Fatalf("the shop has %q, and the database has published %q", received, published)
	}
}

// stage is a stretch of an apply, in which it can be killed.
type stage struct {
	name  string
	kills int
	// begun reports whether it has, given which of its kills this is.
	begun func(c *crashSite, kill int) bool
	// lasts is about how long it goes on from there.
	lasts time.Duration
}

// linesOfAnUpdate is how many the actions log, if nothing disturbs them.
const linesOfAnUpdate = 21

func (c *crashSite) hasStore() bool {
	_, err := os.Stat(filepath.Join(c.dir, ".tutti", "tutti.db"))
	return err == nil
}

// stagesOfAnUpdate times one that isn't killed, so that the kills cover it on any machine.
func stagesOfAnUpdate(t *testing.T) []stage {
	t.Helper()
	c := copyCrashSite(t)
	apply := c.local(crashApply...)
	opened := c.await(c.hasStore)
	first := c.await(func() bool { return len(c.ran()) > 0 })
	last := c.await(func() bool { return len(c.ran()) == linesOfAnUpdate })
	exited := c.await(apply.hasExited)
	apply.end(0)
	return []stage{
		{"commit", 50, func(c *crashSite, _ int) bool { return c.hasStore() }, first.Sub(opened)},
		{"actions", 120, func(c *crashSite, kill int) bool { return len(c.ran()) > kill%(linesOfAnUpdate-1) }, 2 * last.Sub(first) / linesOfAnUpdate},
		{"release", 30, func(c *crashSite, _ int) bool { return len(c.ran()) == linesOfAnUpdate }, exited.Sub(last)},
	}
}

// killApply returns a site whose apply has died of SIGKILL. Where that came too late, it starts
// afresh with half the delay.
func killApply(t *testing.T, s stage, kill int, dice *rand.Rand) *crashSite {
	t.Helper()
	const tries = 20
	delay := time.Duration(dice.Float64() * float64(s.lasts))
	for range tries {
		c := copyCrashSite(t)
		victim := c.local(crashApply...)
		c.await(func() bool { return s.begun(c, kill) || victim.hasExited() })
		<-time.After(delay)
		if victim.kill(); !victim.cmd.ProcessState.Exited() {
			return c
		}
		victim.end(0)
		delay /= 2
	}
	t.Fatal("the apply always ends before it is killed")
	return nil
}

func TestApplyIsKilledAtSeededMoments(t *testing.T) {
	t.Parallel()
	// The short form takes every seventh of the 200, which still spreads them over the lines of the log.
	stride := shortOrSoak(7, 1)
	for i, s := range stagesOfAnUpdate(t) {
		for kill := 0; kill < s.kills; kill += stride {
			t.Run(fmt.Sprint(s.name, "-", kill), func(t *testing.T) {
				t.Parallel()
				dice := rand.New(rand.NewPCG(uint64(i), uint64(kill)))
				c := killApply(t, s, kill, dice)
				if dice.IntN(2) == 0 {
					c.cutPower("data", "web")
				}
				if dice.IntN(5) == 0 {
					lines, victim := len(c.ran())+dice.IntN(6), c.local("resume")
					c.awaitMoment(dice, lines, victim.hasExited)
					if victim.kill(); dice.IntN(2) == 0 {
						c.cutPower("data", "web")
					}
				}
				c.recover()
				c.checkLog()
				c.checkGoals()
			})
		}
	}
}

// recover does what a person would after a crash.
func (c *crashSite) recover() {
	c.t.Helper()
	resume := c.local("resume")
	if c.await(resume.hasExited); resume.cmd.ProcessState.ExitCode() != 0 {
		c.says(resume.end(5), "data/db update: migrate was cut off")
		c.noteRetry()
		c.local("resume", "--retry").end(0)
	}
	if len(c.ran()) == 0 {
		// It was killed before it had committed, and so is forgotten.
		c.local(crashApply...).end(0)
	}
}

func (c *crashSite) checkGoals() {
	c.t.Helper()
	status := c.local("status").end(0).stdout
	if strings.Contains(status, "unfinished") || len(regexp.MustCompile(`(?m)/(db|shop|proxy) .*running`).FindAllString(status, -1)) != 3 {
		c.t.Errorf("status says:\n%s", status)
	}
}

func (s *background) hasExited() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}

func TestAnyProcessOfAServedSiteIsKilledAtSeededMoments(t *testing.T) {
	t.Parallel()
	const rounds = 6 // One for each process.
	for seed := range shortOrSoak(1, 3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c, dice := newCrashSite(t), rand.New(rand.NewPCG(uint64(seed), 0))
			c.serve()
			victims := slices.Concat(c.data.processes, c.web.processes)
			for round := range rounds {
				c.survive(fmt.Sprint("round-", round), dice, victims[round], c.data.process("executor"), victims[dice.IntN(len(victims))])
			}
		})
	}
}

// survive runs one update, during which each of the victims is killed and started again.
func (c *crashSite) survive(id string, dice *rand.Rand, victims ...*process) {
	c.t.Helper()
	changes := tuttiv1.NewChangeServiceClient(c.data.conn())
	stands := func() (finished, stalled bool) {
		shown, _ := changes.ShowChange(c.t.Context(), &tuttiv1.ShowChangeRequest{ChangeId: id})
		state := shown.GetChange().GetState()
		return state == tuttiv1.ChangeState_CHANGE_STATE_FINISHED, state == tuttiv1.ChangeState_CHANGE_STATE_STALLED
	}
	rests := func() bool {
		finished, stalled := stands()
		return finished || stalled
	}
	c.data.run(0, "apply", "--goals", "update.yaml", "--yes", "--detach", "--id", id)
	lines := 0
	for _, victim := range victims {
		lines += dice.IntN(10)
		c.awaitMoment(dice, lines, rests)
		if victim.kill(); slices.Contains(victim.services, "executor") && dice.IntN(2) == 0 {
			c.cutPower(victim.site.name)
		}
		victim.start()
	}
	eventually(c.t, "the change rests", func(context.Context) bool { return rests() })
	if finished, _ := stands(); !finished {
		c.says(c.begin(c.data.command("resume", "--change", id)).end(5), "data/db update: migrate was cut off")
		c.noteRetry()
		c.begin(c.data.command("resume", "--change", id, "--retry")).end(0)
	}
	c.checkLog()
	c.check(os.Remove(filepath.Join(c.dir, "log")))
}

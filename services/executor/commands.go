package executor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/driver"
	"github.com/tutti-mesh/tutti/services/executor/driver/ansible"
	"github.com/tutti-mesh/tutti/services/executor/driver/ssh"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/executor/logs"
	"github.com/tutti-mesh/tutti/services/executor/process"
	"github.com/tutti-mesh/tutti/services/executor/values"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/secret"
)

const (
	// UsualGrace is how long an action has to clean up, unless its transition says otherwise.
	UsualGrace = 30 * time.Second
	// shortGrace is for probes and looks, which change nothing, and for all once another process may take over.
	shortGrace = 5 * time.Second
)

// Commands is the Runner of real commands, which its drivers carry out.
type Commands struct {
	// Logs has what they print.
	Logs    *logs.Book
	Secrets *values.Reader
	// WayBack has the variables by which an agent on this machine finds where to call back.
	WayBack []string

	runs  string
	grace time.Duration
	// Of the drivers, the first that takes a job gets it.
	drivers  []driver.Driver
	keeper   process.Keeper
	hosts    *ssh.Pool
	room     *room
	withheld withheld
	// probing has a value for each probe that is running.
	probing chan struct{}
	// guest says that the run files are in a folder of this process's own.
	guest   bool
	hurried atomic.Bool

	mu           sync.Mutex
	longestGrace time.Duration
}

// NewCommands keeps its files in a folder, which it makes when it is needed: the logs, and those by
// which the next executor finds commands that outlive this one. By default, a command that is stopped has
// the grace period to end by itself before it is killed.
func NewCommands(dir string, grace time.Duration, key *secret.Key) *Commands {
	// Commands start in other folders.
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	c := &Commands{Logs: LogsIn(dir), Secrets: values.NewReader(key), runs: filepath.Join(dir, "runs"), grace: grace, hosts: ssh.NewPool(), room: measureRoom()}
	c.drivers = []driver.Driver{ansible.New(c.hosts, c.room.memory), ssh.Driver{Pool: c.hosts}, driver.Shell{}}
	c.probing, c.withheld.secrets = make(chan struct{}, c.room.probes()), c.Secrets
	return c
}

// Slots returns as many as are asked for, or with 0 as many as the machine has room for, and never more than that.
func (c *Commands) Slots(asked uint) *Slots {
	fit := uint(c.room.actions())
	slots := NewSlots(min(cmp.Or(asked, fit), fit))
	slots.ignoresOrphans = asked == 0
	return slots
}

// LongestGrace is the most that any command so far has had.
func (c *Commands) LongestGrace() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.longestGrace
}

// Hurry cuts each command's grace short, since another process may be about to run the same action.
func (c *Commands) Hurry() { c.hurried.Store(true) }

// AsGuest keeps the run files out of the folder, for a process that doesn't hold it and runs only probes.
func (c *Commands) AsGuest() {
	c.runs, c.guest = filepath.Join(os.TempDir(), "tutti-probes-"+rand.Text()), true
}

// LogsIn returns the logs of the Commands that have this folder.
func LogsIn(dir string) *logs.Book { return logs.NewBook(filepath.Join(dir, "logs"), logs.Standard) }

// Prepare spares the first command the wait for its keeper.
func (c *Commands) Prepare() { c.keeper.Prepare() }

// Close ends the keeper and the connections to hosts. Nothing may be running.
func (c *Commands) Close() {
	c.keeper.Close()
	c.hosts.Close()
	if c.guest {
		_ = os.RemoveAll(c.runs)
	}
}

// Run implements Runner.
func (c *Commands) Run(ctx context.Context, action game.Action) game.Outcome {
	a := c.attempt(action, false)
	if a.isEmpty() {
		return succeeded
	}
	began := time.Now()
	outcome := a.logged(ctx, func(err error) game.Outcome { return verdict(ctx, err) })
	if outcome.Kind == model.Succeeded {
		outcome.Took = time.Since(began)
	}
	return outcome
}

// Check implements Runner.
func (c *Commands) Check(ctx context.Context, action game.Action) game.Outcome {
	a := c.attempt(action, true)
	if a.isEmpty() {
		return game.Outcome{Kind: model.CutOff, Error: "its check is empty"}
	}
	defer func() { _ = a.clear() }()
	// An earlier executor's check may still be alive, and its answer is out of date.
	_ = a.rejoin(ctx)
	return a.logged(ctx, func(err error) game.Outcome {
		if errors.Is(err, process.Exit(1)) {
			return game.Outcome{Kind: model.Failed}
		}
		return game.Outcome{Kind: model.CutOff, Error: "its check can't tell whether it is done: " + text(err)}
	})
}

// Rejoin implements Runner.
func (c *Commands) Rejoin(ctx context.Context, action game.Action) game.Outcome {
	a := c.attempt(action, false)
	outcome := a.rejoined(ctx)
	if log := process.Note(a.Stem + runFile); log != "" {
		c.Logs.Amend(log, outcome.Kind, outcome.Error)
	}
	return outcome
}

// Clear implements Runner.
func (c *Commands) Clear(action game.Action) { _ = c.attempt(action, false).clear() }

// logged is judged, with a log.
func (a attempt) logged(ctx context.Context, judge func(error) game.Outcome) game.Outcome {
	log := a.Logs.Begin(&tuttiv1.Attempt{
		ChangeId: a.Change, Component: a.Start.Component, Behavior: a.Behavior, Transition: a.Start.Name, Number: uint32(a.Attempt), Check: a.check,
	})
	outcome := a.judged(ctx, log, log.Name(), judge)
	log.End(outcome.Kind, outcome.Error)
	return outcome
}

// tailed is where an attempt prints.
type tailed interface {
	io.Writer
	Tail() []byte
}

// judged runs an attempt, and has `judge` say what an error means. No secret gets past it.
func (a attempt) judged(ctx context.Context, output tailed, logName string, judge func(error) game.Outcome) game.Outcome {
	return a.run(ctx, output, logName).outcome(judge, output.Tail)
}

func (e ending) outcome(judge func(error) game.Outcome, output func() []byte) game.Outcome {
	if e.err == nil {
		return game.Outcome{Kind: model.Succeeded, Published: e.published}
	}
	outcome := judge(e.err)
	if outcome.Error = e.mask(outcome.Error); len(output()) > 0 {
		outcome.Output = []byte(e.mask(string(output())))
	}
	return outcome
}

func (a attempt) rejoined(ctx context.Context) game.Outcome {
	err := a.rejoin(ctx)
	if errors.Is(err, fs.ErrNotExist) && a.isEmpty() {
		return succeeded
	}
	exit, exited := errors.AsType[process.Exit](err)
	switch {
	case errors.As(err, new(timeout)), errors.Is(err, process.ErrSurvivors), errors.As(err, new(unstopped)):
		return verdict(ctx, err)
	case err == nil, exited && !exit.Signaled():
	case ctx.Err() != nil:
		return cutShort(ctx)
	default:
		return lost
	}
	// Without the secrets, nothing that it has published is known to be free of them.
	var unread error
	if a.Environment, unread = a.Secrets.Resolve(context.WithoutCancel(ctx), a.Action); unread != nil {
		a.Environment = &values.Environment{}
	}
	e := a.result(err, process.Note(a.Stem+runFile))
	if unread != nil && (len(e.published) > 0 || errors.As(e.err, new(driver.OutputError))) {
		return game.Outcome{Kind: model.CutOff, Error: "it has ended, but what it publishes can't be taken: " + text(unread)}
	}
	return e.outcome(func(err error) game.Outcome { return verdict(context.WithoutCancel(ctx), err) }, func() []byte { return nil })
}

// verdict says what an action's error means.
func verdict(ctx context.Context, err error) game.Outcome {
	switch {
	case errors.Is(err, driver.ErrLost), errors.Is(err, process.ErrUnknown):
		return game.Outcome{Kind: model.CutOff, Error: text(err)}
	case ctx.Err() != nil && !errors.As(err, new(timeout)):
		return cutShort(ctx)
	}
	return game.Outcome{Kind: model.Failed, Error: text(err)}
}

// timeout is the error of an attempt that has been ended for taking this long.
type timeout time.Duration

func (t timeout) Error() string { return fmt.Sprint("it timed out after ", time.Duration(t)) }

func text(err error) string { return strings.ToValidUTF8(err.Error(), "?") }

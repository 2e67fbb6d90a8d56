package executor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.opentelemetry.io/otel/propagation"

	"github.com/tutti-mesh/tutti/services/executor/driver"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/executor/process"
	"github.com/tutti-mesh/tutti/services/executor/values"
)

// runFile ends the name of the file by which an attempt's command is found again.
const runFile = ".run"

// attempt is one run of an action, or of its check.
type attempt struct {
	*Commands
	driver.Job
	check bool
}

func (c *Commands) attempt(action game.Action, check bool) attempt {
	hash := sha256.Sum256(fmt.Appendf(nil, "%s %s", action.Change, action.Start))
	job := driver.Job{Action: action, Work: action.Transition.GetAction(), Name: fmt.Sprintf("%x", hash[:16]), Grace: c.grace}
	job.Stem, job.Timeout = filepath.Join(c.runs, fmt.Sprint(job.Name, "-", action.Attempt)), action.Transition.GetTimeout().AsDuration()
	if check {
		job.Work, job.Stem = action.Transition.GetCheck(), job.Stem+"-check"
	}
	if grace := action.Transition.GetGrace(); grace != nil {
		job.Grace = grace.AsDuration()
	}
	if action.Place != "" || action.Transition.GetGate() != nil {
		job.Grace = min(job.Grace, shortGrace)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.longestGrace = max(c.longestGrace, job.Grace)
	return attempt{c, job, check}
}

func (a attempt) clear() error {
	err := os.RemoveAll(a.Stem + runFile)
	for _, d := range a.drivers {
		err = cmp.Or(err, os.RemoveAll(a.Stem+d.Suffix()))
	}
	return err
}

// startedBy is the driver whose files are there.
func (a attempt) startedBy() driver.Driver {
	for _, d := range a.drivers {
		if _, err := os.Stat(a.Stem + d.Suffix()); err == nil {
			return d
		}
	}
	return driver.Shell{}
}

func (a attempt) isEmpty() bool { return len(a.Arguments()) == 0 && a.Work.GetAnsible() == nil }

func (a attempt) graceLeft() time.Duration {
	if a.hurried.Load() {
		return min(a.Grace, shortGrace)
	}
	return a.Grace
}

// ending is how an attempt has ended.
type ending struct {
	err error
	// published holds values by port and key, and version is the one that a probe reports.
	published map[string]map[string]string
	version   string
	// secrets has all that may not show in what is said of it.
	secrets []values.Secrets
}

func (e ending) mask(text string) string { return values.Mask(text, e.secrets...) }

// run writes the output to a log. It waits for as long as the machine has no room for the command.
func (a attempt) run(ctx context.Context, log io.Writer, logName string) (e ending) {
	if a.Inherited, e.err = a.withheld.inherited(ctx, a.Action); e.err != nil {
		return e
	}
	pauses := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.5, MaxInterval: 2 * time.Second}
	for first := true; ; first = false {
		if e = a.runOnce(ctx, log, logName); !process.Short(e.err) {
			return e
		}
		if first {
			fmt.Fprintf(log, "tutti: it waits for room to start: %s\n", e.mask(text(e.err)))
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return ending{err: context.Cause(ctx)}
		}
	}
}

func (a attempt) runOnce(ctx context.Context, log io.Writer, logName string) (e ending) {
	leave, err := a.room.enter(ctx)
	if err != nil {
		return ending{err: err}
	}
	defer leave()
	if a.Environment, err = a.Secrets.Resolve(ctx, a.Action); err != nil {
		return ending{err: err, secrets: []values.Secrets{a.Secrets.Known()}}
	}
	a.equip(ctx)
	e.secrets = []values.Secrets{a.Environment.Secrets, a.Secrets.Known()}
	if err := cmp.Or(os.MkdirAll(a.runs, 0o700), a.clear()); err != nil {
		return ending{err: fmt.Errorf("can't make its run file: %w", err)}
	}
	d := a.drivers[slices.IndexFunc(a.drivers, func(d driver.Driver) bool { return d.Takes(a.Job) })]
	command, release, err := d.Prepare(ctx, a.Job)
	if release != nil {
		defer release()
	}
	if e.err = err; err != nil {
		return e
	}
	ctx, cancel := a.limit(ctx, time.Now())
	defer cancel()
	output := values.NewMasker(log, slices.Clone(e.secrets)...)
	command.Stdout = output
	err = a.keeper.Run(ctx, process.Job{Command: command, RunFile: a.Stem + runFile, Note: logName, Grace: a.graceLeft})
	if output.Flush(); err != nil && errors.Is(err, ctx.Err()) {
		err = a.endedEarly(ctx)
	}
	return a.result(err, logName)
}

// equip adds the variables that are neither params nor values.
func (a *attempt) equip(ctx context.Context) {
	if wait := a.Transition.GetGate().GetWait(); wait.GetFile() != "" {
		a.Work = lookForFile(wait, a.Environment)
	}
	if a.Token != "" {
		a.Inherited = slices.Concat(a.Inherited, a.WayBack)
	}
	// A served site may have inherited a trace that has nothing to do with this change.
	a.Inherited = slices.DeleteFunc(slices.Clone(a.Inherited), func(variable string) bool {
		return strings.HasPrefix(variable, "TRACEPARENT=") || strings.HasPrefix(variable, "TRACESTATE=")
	})
	trace := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, trace)
	if parent := trace["traceparent"]; parent != "" {
		a.Environment.Variables = append(a.Environment.Variables, "TRACEPARENT="+parent, "TRACESTATE="+trace["tracestate"])
	}
}

// rejoin waits for the command that an earlier executor started, within what is left of its time.
func (a attempt) rejoin(ctx context.Context) error {
	ctx, cancel := a.limit(ctx, process.Began(a.Stem+runFile))
	defer cancel()
	err := process.Rejoin(ctx, a.Stem+runFile, a.graceLeft)
	if errors.Is(err, process.ErrStopped) {
		return a.endedEarly(ctx)
	}
	return err
}

func (a attempt) limit(ctx context.Context, began time.Time) (context.Context, context.CancelFunc) {
	if a.Timeout > 0 && !began.IsZero() {
		return context.WithDeadlineCause(ctx, began.Add(a.Timeout), timeout(a.Timeout))
	}
	return ctx, func() {}
}

// endedEarly returns why the command was ended, once its work has ended on other machines too.
func (a attempt) endedEarly(ctx context.Context) error {
	if err := a.startedBy().Stop(a.Job); err != nil {
		return unstopped{context.Cause(ctx)}
	}
	return context.Cause(ctx)
}

// unstopped is the error of work that was ended for a cause, and may go on at its host.
type unstopped struct{ cause error }

func (u unstopped) Error() string {
	return fmt.Sprintf("it was being ended (%v), and its host can't confirm that", u.cause)
}

func (unstopped) Unwrap() error { return process.ErrUnknown }

// result takes how the command has ended, and returns how the work has.
func (a attempt) result(ended error, logName string) ending {
	to := &values.Publisher{Ports: a.Transition.GetPublishes(), Secrets: a.Environment.Secrets, Probing: a.Place != ""}
	e := ending{err: a.startedBy().Result(a.Job, ended, to), version: to.Version}
	if exited := ended == nil || errors.As(ended, new(process.Exit)); !exited {
		e.err = ended
	}
	// What it has printed before it marked it as a secret is in the log already.
	if to.Marked.Any() && logName != "" {
		a.Logs.Rewrite(logName, to.Marked.Blot)
	}
	if e.secrets = []values.Secrets{to.Secrets, to.Marked, a.Secrets.Known()}; e.err == nil {
		e.published, e.err = to.Published(a.Secrets)
	}
	return e
}

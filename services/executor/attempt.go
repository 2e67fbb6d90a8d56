package executor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/ansible"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/executor/process"
	"github.com/tutti-mesh/tutti/services/executor/remote"
	"github.com/tutti-mesh/tutti/services/executor/values"
)

// These end the names of an attempt's files. Which of them are there says how it was run, whatever
// the YAML files declare by now.
const (
	runFile    = ".run"
	outputFile = ".output"
	// reportFile is there for a command on a host, and ansibleFolder for a playbook.
	reportFile    = ".report"
	ansibleFolder = ".ansible"
)

// attempt is one run of an action, or of its check.
type attempt struct {
	*Commands
	game.Action

	check bool
	work  *tuttiv1.Action
	// timeout is 0 for none.
	timeout time.Duration
	// name is the action's, and stem begins the paths of the attempt's own files.
	name, stem string
}

func (c *Commands) attempt(action game.Action, check bool) attempt {
	hash := sha256.Sum256(fmt.Appendf(nil, "%s %s", action.Change, action.Start))
	a := attempt{Commands: c, Action: action, check: check, work: action.Transition.GetAction(), name: fmt.Sprintf("%x", hash[:16])}
	a.stem, a.timeout = filepath.Join(c.runs, fmt.Sprint(a.name, "-", action.Attempt)), action.Transition.GetTimeout().AsDuration()
	if check {
		a.work, a.stem = action.Transition.GetCheck(), a.stem+"-check"
	}
	return a
}

func (a attempt) path(file string) string { return a.stem + file }

func (a attempt) clear() (err error) {
	for _, file := range []string{runFile, outputFile, reportFile, ansibleFolder} {
		err = cmp.Or(err, os.RemoveAll(a.path(file)))
	}
	return err
}

func (a attempt) has(name string) bool {
	_, err := os.Stat(a.path(name))
	return err == nil
}

func (a attempt) arguments() []string {
	if script := a.work.GetShell(); script != "" {
		return []string{"sh", "-c", script}
	}
	return a.work.GetExec().GetValues()
}

func (a attempt) isEmpty() bool { return len(a.arguments()) == 0 && a.work.GetAnsible() == nil }

// published holds values by port and key, and the version that a probe reports.
type published struct {
	values  map[string]map[string]string
	version string
}

// run writes the output to a log, whose name is for the next executor.
func (a attempt) run(ctx context.Context, environment *values.Environment, log io.Writer, logName string) (published, error) {
	inherited, err := a.withheld.inherited(ctx, a.Action)
	if err != nil {
		return published{}, err
	}
	ctx, cancel := a.limit(ctx, time.Now())
	defer cancel()
	var session *remote.Session
	if a.Host != nil && !a.work.GetLocal() {
		if session, err = a.hosts.Open(ctx, a.Host); err != nil {
			// A host that is slow to answer says nothing about a component.
			if a.Place != "" {
				return published{}, err
			}
			return published{}, cmp.Or(context.Cause(ctx), err)
		}
		defer session.Close()
	}
	if err := a.makeFiles(); err != nil {
		return published{}, fmt.Errorf("can't make its run file: %w", err)
	}
	command, err := a.command(environment, session)
	if err != nil {
		return published{}, err
	}
	output := environment.Secrets.Masker(log)
	defer output.Flush()
	command.Stdout, command.Env = output, append(inherited, command.Env...)
	err = a.keeper.Run(ctx, process.Job{Command: command, RunFile: a.path(runFile), Note: logName, Grace: a.grace})
	if err != nil && ctx.Err() != nil {
		return published{}, a.endedEarly(ctx)
	}
	return a.result(err, environment.Secrets)
}

// makeFiles leaves $TUTTI_OUTPUT to a command that has nothing to publish, and writes there all the same.
func (a attempt) makeFiles() error {
	if err := cmp.Or(os.MkdirAll(a.runs, 0o700), a.clear()); err != nil || len(a.Transition.GetPublishes()) == 0 {
		return err
	}
	return os.WriteFile(a.path(outputFile), nil, 0o600)
}

// command has a session where the work is for a host. Its Env has only what isn't inherited.
func (a attempt) command(environment *values.Environment, session *remote.Session) (command *exec.Cmd, err error) {
	switch arguments := a.arguments(); {
	case a.work.GetAnsible() != nil:
		run := ansible.Run{Work: a.work.GetAnsible(), Action: a.Action, Environment: environment, Dir: a.path(ansibleFolder)}
		if session != nil {
			run.SSH = session.Options()
		}
		if command, err = run.Command(); err != nil {
			return nil, err
		}
	case session != nil:
		job := remote.Job{Name: a.name, Arguments: arguments, Variables: environment.Variables, Folder: a.Host.GetFolder(), Grace: a.grace}
		return session.Command(job, a.path(reportFile)), os.WriteFile(a.path(reportFile), nil, 0o600)
	default:
		command = exec.Command(arguments[0], arguments[1:]...)
	}
	command.Dir = a.Directory
	command.Env = slices.Concat(command.Env, environment.Variables, []string{"PWD=" + a.Directory, "TUTTI_OUTPUT=" + a.path(outputFile)})
	if a.Token != "" {
		command.Env = append(command.Env, a.WayBack...)
	}
	return command, nil
}

// rejoin waits for the command that an earlier executor started, within what is left of its time.
func (a attempt) rejoin(ctx context.Context) error {
	ctx, cancel := a.limit(ctx, process.Began(a.path(runFile)))
	defer cancel()
	err := process.Rejoin(ctx, a.path(runFile), a.grace)
	if errors.Is(err, process.ErrStopped) {
		return a.endedEarly(ctx)
	}
	return err
}

func (a attempt) limit(ctx context.Context, began time.Time) (context.Context, context.CancelFunc) {
	if a.timeout > 0 && !began.IsZero() {
		return context.WithDeadlineCause(ctx, began.Add(a.timeout), timeout(a.timeout))
	}
	return ctx, func() {}
}

// endedEarly returns why the local process group was ended, once that on the host has ended too.
func (a attempt) endedEarly(ctx context.Context) error {
	if a.has(reportFile) && (a.Host == nil || a.hosts.Stop(a.Host, remote.Job{Name: a.name, Grace: a.grace}) != nil) {
		return fmt.Errorf("%w while it was being ended (%v)", remote.ErrLost, context.Cause(ctx)) //nolint:errorlint // It is no timeout.
	}
	return context.Cause(ctx)
}

// badOutput is the error of a command that has succeeded, but for what it publishes.
type badOutput struct{ error }

// result takes how the local command has ended, and returns how the work has.
func (a attempt) result(ended error, secrets values.Secrets) (published, error) {
	publisher := &values.Publisher{Ports: a.Transition.GetPublishes(), Secrets: secrets, Probing: a.Place != ""}
	output, unread := values.ReadFile(a.path(outputFile), values.MaxBytes)
	if len(publisher.Ports) == 0 && errors.Is(unread, fs.ErrNotExist) {
		unread = nil
	}
	switch ran := ended == nil || errors.As(ended, new(process.Exit)); {
	case ran && a.has(reportFile):
		output, ended = remote.Result(a.path(reportFile))
	case ran && a.has(ansibleFolder):
		results, err := ansible.ReadResults(a.path(ansibleFolder))
		if ended != nil && results.Lost {
			return published{}, remote.ErrLost
		}
		if unread = cmp.Or(unread, err); unread == nil {
			unread = results.Publish(publisher)
		}
	}
	if ended != nil {
		return published{}, ended
	}
	if errors.Is(unread, values.ErrTooLong) {
		unread = values.ErrTooMuch
	}
	if err := cmp.Or(unread, publisher.Read(output)); err != nil {
		return published{}, badOutput{err}
	}
	return published{publisher.Published, publisher.Version}, nil
}

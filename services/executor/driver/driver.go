// Package driver is what the executor needs of each way to carry an action out. A driver turns the work into
// one command on this machine, and afterwards tells from that command's files how the work has ended. So the
// next executor can tell too. integration/drivers_test.go has the contract that each has to pass.
package driver

import (
	"context"
	"errors"
	"os/exec"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/executor/values"
)

// Driver carries out one kind of work.
type Driver interface {
	// Takes reports whether the job is of its kind.
	Takes(Job) bool
	// Suffix ends the name of the file or folder that it keeps at the job's Stem. That shows how an orphan
	// was started, whatever the YAML files declare by now.
	Suffix() string
	// Prepare waits until the work can begin, and returns the command. If it fails, nothing has run.
	// Call `release`, unless it is nil, once nothing of the job runs.
	Prepare(context.Context, Job) (command *exec.Cmd, release func(), err error)
	// Stop ends what a command that was ended early has left on other machines, or fails.
	Stop(Job) error
	// Result takes how the command has ended, nil or a process.Exit, and returns how the work has. It passes
	// on all that the work has published, also if that has failed.
	Result(job Job, ended error, to *values.Publisher) error
}

// Job is one attempt at some work.
type Job struct {
	game.Action
	Work *tuttiv1.Action
	// Name is the same for all attempts and checks of one action, and Stem begins the paths of this one's files.
	Name, Stem string
	// Timeout is 0 for none. Grace is how long the work has to end by itself when it is stopped.
	Timeout, Grace time.Duration
	// Environment and Inherited, the variables of this process that the command gets, are only for Prepare.
	Environment *values.Environment
	Inherited   []string
}

// Remote reports whether the work is for the component's host.
func (j Job) Remote() bool { return j.Host != nil && !j.Work.GetLocal() }

// Arguments is the program of a command, and its words. A script stops at its first command that fails.
func (j Job) Arguments() []string {
	if script := j.Work.GetShell(); script != "" {
		return []string{"sh", "-ec", script}
	}
	return j.Work.GetExec().GetValues()
}

var (
	// ErrUnreachable means that a host hasn't answered, or has refused, and nothing has run there.
	ErrUnreachable = errors.New("can't connect")
	// ErrLost means that the work has begun, and there is no word of how it has ended.
	ErrLost = errors.New("the connection was lost")
)

// OutputError is that of work that has succeeded, but for what it publishes.
type OutputError struct{ error }

// Outcome is how work has ended, given whether what it publishes could be taken.
func Outcome(ended, unread error) error {
	if ended == nil && unread != nil {
		return OutputError{unread}
	}
	return ended
}

package driver

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"slices"

	"github.com/tutti-mesh/tutti/services/executor/values"
	"github.com/tutti-mesh/tutti/services/internal/secret"
)

// Shell runs a command on this machine.
type Shell struct{}

// Takes implements Driver.
func (Shell) Takes(Job) bool { return true }

// Suffix implements Driver. The file is $TUTTI_OUTPUT.
func (Shell) Suffix() string { return ".output" }

// Prepare implements Driver.
func (s Shell) Prepare(_ context.Context, job Job) (*exec.Cmd, func(), error) {
	command := exec.Command(job.Arguments()[0], job.Arguments()[1:]...)
	return command, nil, s.Equip(command, job)
}

// Equip gives a command on this machine the job's folder and variables.
func (s Shell) Equip(command *exec.Cmd, job Job) error {
	output := job.Stem + s.Suffix()
	command.Dir = job.Directory
	command.Env = slices.Concat(job.Inherited, command.Env, job.Environment.Variables, []string{"PWD=" + job.Directory, "TUTTI_OUTPUT=" + output})
	if len(job.Transition.GetPublishes()) == 0 {
		return nil // A command that writes there all the same makes the file itself.
	}
	return os.WriteFile(output, nil, 0o600)
}

// Stop implements Driver.
func (Shell) Stop(Job) error { return nil }

// Result implements Driver.
func (s Shell) Result(job Job, ended error, to *values.Publisher) error {
	output, err := secret.ReadFile(job.Stem+s.Suffix(), values.MaxBytes)
	switch {
	case errors.Is(err, secret.ErrTooLong):
		err = values.ErrTooMuch
	case err == nil, errors.Is(err, fs.ErrNotExist) && len(to.Ports) == 0:
		err = to.Read(output)
	}
	return Outcome(ended, err)
}

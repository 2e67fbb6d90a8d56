package executor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/executor/process"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

type commands struct {
	dir   string
	grace time.Duration
}

// Commands runs each action's command on this machine. One that is stopped has the grace period to
// end by itself before it is killed. The folder, made when it is needed, has a file for each command
// under way, by which the next executor finds those that outlive this one.
func Commands(dir string, grace time.Duration) Runner { return commands{dir, grace} }

func (c commands) Run(ctx context.Context, action game.Action) game.Outcome {
	command := commandOf(action, action.Transition.GetAction())
	if command == nil {
		return succeeded
	}
	output, err := process.Run(ctx, command, c.runFile(action), c.grace)
	switch {
	case err == nil:
		return succeeded
	case ctx.Err() != nil:
		return game.Outcome{Kind: stopped.Kind, Error: stopped.Error, Output: output}
	}
	return game.Outcome{Kind: model.Failed, Error: text(err), Output: output}
}

func (c commands) Check(ctx context.Context, action game.Action) game.Outcome {
	command, file := commandOf(action, action.Transition.GetCheck()), c.runFile(action)+".check"
	if command == nil {
		return game.Outcome{Kind: model.CutOff, Error: "its check is empty"}
	}
	defer os.Remove(file)
	// An earlier executor's check may still be alive, and its answer is out of date.
	_ = process.Rejoin(ctx, file, c.grace)
	output, err := process.Run(ctx, command, file, c.grace)
	switch {
	case err == nil:
		return succeeded
	case errors.Is(err, process.Exit(1)):
		return game.Outcome{Kind: model.Failed}
	}
	return game.Outcome{Kind: model.CutOff, Error: "its check can't tell whether it is done: " + text(err), Output: output}
}

func (c commands) Rejoin(ctx context.Context, action game.Action) game.Outcome {
	err := process.Rejoin(ctx, c.runFile(action), c.grace)
	exit, exited := errors.AsType[process.Exit](err)
	switch {
	case err == nil, errors.Is(err, fs.ErrNotExist) && action.Transition.GetAction() == nil:
		return succeeded
	case exited && !exit.Signaled():
		return game.Outcome{Kind: model.Failed, Error: text(err)}
	case ctx.Err() != nil:
		return stopped
	}
	return lost
}

func (c commands) Clear(action game.Action) { _ = os.Remove(c.runFile(action)) }

func (c commands) runFile(action game.Action) string {
	name := sha256.Sum256(fmt.Appendf(nil, "%s %s %d", action.Change, action.Start, action.Attempt))
	return filepath.Join(c.dir, fmt.Sprintf("%x", name[:16]))
}

// commandOf returns nil where there is nothing to run.
func commandOf(action game.Action, work *tuttiv1.Action) *exec.Cmd {
	arguments := work.GetExec().GetValues()
	if work.GetShell() != "" {
		arguments = []string{"sh", "-c", work.GetShell()}
	}
	if len(arguments) == 0 {
		return nil
	}
	command := exec.Command(arguments[0], arguments[1:]...)
	command.Dir = action.Directory
	command.Env = append(command.Environ(),
		"TUTTI_SITE="+model.SiteOf(action.Start.Component),
		"TUTTI_COMPONENT="+model.ShortName(action.Start.Component),
		"TUTTI_BEHAVIOR="+action.Behavior,
		"TUTTI_TRANSITION="+action.Start.Name,
		"TUTTI_VERSION="+action.Version)
	return command
}

func text(err error) string { return strings.ToValidUTF8(err.Error(), "?") }

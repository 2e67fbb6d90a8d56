package executor

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/executor/logs"
	"github.com/tutti-mesh/tutti/services/executor/process"
	"github.com/tutti-mesh/tutti/services/executor/values"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Look implements Runner. Only a notable one has a log, as thousands would push all others out.
func (c *Commands) Look(ctx context.Context, action game.Action) game.Outcome {
	wait := action.Transition.GetGate().GetWait()
	a := c.attempt(action, true)
	a.Work, a.Timeout = wait.GetCommand(), action.Patience
	defer func() { _ = a.clear() }()
	a.endOrphan(ctx)
	judge := func(err error) game.Outcome {
		switch {
		case ctx.Err() != nil:
			return stopped
		case errors.As(err, new(timeout)):
			return game.Outcome{Kind: model.Failed, Error: "it had not ended"}
		case wait.GetFile() != "" && errors.Is(err, process.Exit(1)):
			return game.Outcome{Kind: model.Failed}
		}
		return game.Outcome{Kind: model.Failed, Error: text(err)}
	}
	if action.Notable {
		return a.logged(ctx, judge)
	}
	return a.judged(ctx, &logs.Tail{}, "", judge)
}

// lookForFile is the work of a wait for a file. The path is a variable, so that no value in it becomes a command.
func lookForFile(wait *tuttiv1.WaitGate, environment *values.Environment) *tuttiv1.Action {
	environment.Variables = append(environment.Variables, "TUTTI_FILE="+expand(wait.GetFile(), environment.Variables))
	return &tuttiv1.Action{Kind: &tuttiv1.Action_Shell{Shell: `test -e "$TUTTI_FILE" || { echo "there is no $TUTTI_FILE"; false; }`}, Local: wait.GetLocal()}
}

// endOrphan ends a look that an earlier executor has left, whose answer would be out of date.
func (a attempt) endOrphan(ctx context.Context) {
	ctx, cancel := context.WithDeadline(ctx, time.Time{})
	defer cancel()
	_ = a.rejoin(ctx)
}

// expand puts the values of variables into a path, and leaves any other `$` as it is.
func expand(path string, variables []string) string {
	return os.Expand(path, func(name string) string {
		if i := slices.IndexFunc(variables, func(v string) bool { return strings.HasPrefix(v, name+"=") }); i >= 0 {
			return variables[i][len(name+"="):]
		}
		return "$" + name
	})
}

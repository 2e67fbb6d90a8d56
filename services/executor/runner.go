package executor

import (
	"context"
	"math"
	"os/exec"
	"time"

	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Runner performs an action, and returns the end of what it printed. Once the context is done, it
// ends the action and returns an error.
type Runner func(ctx context.Context, action game.Action) (output []byte, err error)

// Commands runs each action's command on this machine. One that is stopped has the grace period
// to end by itself before it is killed.
func Commands(grace time.Duration) Runner {
	return func(ctx context.Context, action game.Action) ([]byte, error) {
		work := action.Transition.GetAction()
		arguments := work.GetExec().GetValues()
		if work.GetShell() != "" {
			arguments = []string{"sh", "-c", work.GetShell()}
		}
		if len(arguments) == 0 {
			return nil, nil
		}
		command := exec.Command(arguments[0], arguments[1:]...)
		command.Dir = action.Directory
		command.Env = append(command.Environ(),
			"TUTTI_SITE="+model.SiteOf(action.Start.Component),
			"TUTTI_COMPONENT="+model.ShortName(action.Start.Component),
			"TUTTI_BEHAVIOR="+action.Behavior,
			"TUTTI_TRANSITION="+action.Start.Name,
			"TUTTI_VERSION="+action.Version)
		return runProcess(ctx, command, grace)
	}
}

// Simulation runs no command, and sleeps each action's estimate divided by the speed.
func Simulation(speed float64) Runner {
	return func(ctx context.Context, action game.Action) ([]byte, error) {
		const longest = math.MaxInt64 / 2
		select {
		case <-time.After(time.Duration(min(float64(model.Takes(action.Transition))/speed, longest))):
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

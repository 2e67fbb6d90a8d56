package executor_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

func shell(script string) *tuttiv1.Action {
	return &tuttiv1.Action{Kind: &tuttiv1.Action_Shell{Shell: script}}
}

func program(arguments ...string) *tuttiv1.Action {
	return &tuttiv1.Action{Kind: &tuttiv1.Action_Exec{Exec: &tuttiv1.Action_Arguments{Values: arguments}}}
}

func runIn(ctx context.Context, dir string, grace time.Duration, work *tuttiv1.Action) (string, error) {
	output, err := executor.Commands(grace)(ctx, game.Action{
		Start:    model.EventID{Component: "data/db", Kind: model.Start, Name: "install"},
		Behavior: "deploy", Version: "$(1.10)", Directory: dir, Transition: &tuttiv1.Transition{Action: work},
	})
	return string(output), err
}

// fifos makes named pipes, through which a test and a script wait for each other.
func fifos(t *testing.T, names ...string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for _, name := range names {
		must(t, syscall.Mkfifo(filepath.Join(dir, name), 0o600))
	}
	return dir
}

func TestACommandRunsInItsFolderWithItsVariablesAndNoInput(t *testing.T) {
	dir := t.TempDir()
	script := "#!/bin/sh\ncat\necho $TUTTI_SITE $TUTTI_COMPONENT $TUTTI_BEHAVIOR $TUTTI_TRANSITION $TUTTI_VERSION\necho \"$1\" >&2"
	must(t, os.WriteFile(filepath.Join(dir, "db.sh"), []byte(script), 0o700))
	for argument, work := range map[string]*tuttiv1.Action{"data": shell("./db.sh $TUTTI_SITE"), "$TUTTI_SITE": program("./db.sh", "$TUTTI_SITE")} {
		output, err := runIn(t.Context(), dir, time.Hour, work)
		if want := "data db deploy install $(1.10)\n" + argument + "\n"; err != nil || output != want {
			t.Errorf("got %q, %v; want %q", output, err, want)
		}
	}
}

func TestAFailureSaysWhy(t *testing.T) {
	for want, c := range map[string]struct {
		dir  string
		work *tuttiv1.Action
	}{
		"exit status 3":     {t.TempDir(), shell("exit 3")},
		"signal: killed":    {t.TempDir(), shell("kill -9 $$")},
		"./missing":         {t.TempDir(), program("./missing")},
		"folder is missing": {filepath.Join(t.TempDir(), "gone"), shell("true")},
	} {
		if _, err := runIn(t.Context(), c.dir, time.Hour, c.work); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOnlyTheEndOfMuchOutputIsKept(t *testing.T) {
	output, err := runIn(t.Context(), t.TempDir(), time.Hour, shell("yes | head -c 5000000; echo the end"))
	if err != nil || len(output) != 16<<10 || !strings.HasSuffix(output, "y\nthe end\n") {
		t.Errorf("got %d bytes, %v", len(output), err)
	}
}

func TestADaemonNeitherHoldsUpItsActionNorDiesOfWriting(t *testing.T) {
	dir := fifos(t, "go", "alive")
	daemon := `(exec 3<go 4>alive; read -r _ <&3; yes | head -c 1000000 && echo survived >&4) & echo started`
	if output, err := runIn(t.Context(), dir, time.Hour, shell(daemon)); err != nil || output != "started\n" {
		t.Errorf("got %q, %v", output, err)
	}
	must(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0))
	if said, err := os.ReadFile(filepath.Join(dir, "alive")); err != nil || string(said) != "survived\n" {
		t.Errorf("the daemon said %q, %v", said, err)
	}
}

func TestAStopEndsTheWholeGroup(t *testing.T) {
	for name, c := range map[string]struct {
		child, output string
		grace         time.Duration
	}{
		"politely": {`trap "echo tidied; exit" TERM; exec 3>alive; while :; do sleep 1 & wait; done`, "tidied\n", time.Hour},
		"by force": {`trap "" TERM; exec 3>alive; sleep 600`, "", time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			dir := fifos(t, "alive")
			ctx, stop := context.WithCancel(t.Context())
			gone := make(chan error)
			go func() {
				// The pipe opens once the child runs, and ends once no process holds it.
				alive, err := os.Open(filepath.Join(dir, "alive"))
				stop()
				if err == nil {
					_, err = io.ReadAll(alive)
					err = errors.Join(err, alive.Close())
				}
				gone <- err
			}()
			output, err := runIn(ctx, dir, c.grace, shell("("+c.child+") & wait"))
			if !errors.Is(err, context.Canceled) || output != c.output {
				t.Errorf("got %q, %v", output, err)
			}
			must(t, <-gone)
		})
	}
}

func TestASimulationSleepsInsteadOfRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		action := game.Action{Transition: &tuttiv1.Transition{Takes: durationpb.New(time.Minute), Action: shell("exit 1")}}
		began := time.Now()
		_, err := executor.Simulation(20)(t.Context(), action)
		if slept := time.Since(began); err != nil || slept != 3*time.Second {
			t.Errorf("it slept %v: %v", slept, err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if _, err := executor.Simulation(1e-300)(ctx, action); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a stopped simulation returned %v", err)
		}
	})
}

// Package integration tests Tutti from outside, through its binary.
package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	// root is the absolute path of the repository.
	root string
	// binary is the absolute path of the tutti that is under test.
	binary string
)

var soak = flag.Bool("soak", false, "run the loops of kills and flaps at full length, and the examples on their own timers")

// shortOrSoak chooses between the two forms of a long loop.
func shortOrSoak(short, long int) int {
	if *soak {
		return long
	}
	return short
}

// testsPerCore keeps the cores busy, though a test mostly waits for its processes. -parallel overrides it.
const testsPerCore = 3

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	if err := flag.Set("test.parallel", fmt.Sprint(testsPerCore*runtime.GOMAXPROCS(0))); err != nil {
		return err
	}
	if root, err = filepath.Abs(".."); err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "tutti-integration")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	binary = filepath.Join(folder, "tutti")
	build := exec.Command("go", slices.Concat([]string{"build", "-o", binary}, raceFlags(), []string{"./services/cmd/tutti"})...)
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build tutti: %w\n%s", err, output)
	}
	// The caller's own collector must not get the tests' traces.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") || name == "TRACEPARENT" {
			os.Unsetenv(name)
		}
	}
	// With the race detector, each process would wait for a second before it exits.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0"); err != nil {
		return err
	}
	m.Run()
	return nil
}

// raceFlags gives tutti the race detector if the tests have it. They are the Makefile's RACE, which says why.
func raceFlags() []string {
	if info, ok := debug.ReadBuildInfo(); !ok || !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return nil
	}
	return []string{"-race", "-gcflags=modernc.org/...=-d=checkptr=0", "-gcflags=modernc.org/sqlite/lib=-race=false"}
}

// dependOnSources keeps `go test` from reusing a result after the product has changed. Its cache
// knows only of the files that a running test has looked at, and not what the compiler read.
var dependOnSources = sync.OnceFunc(func() {
	for _, folder := range []string{"services", "gen", "deploy", "scripts", "testdata"} {
		_ = filepath.WalkDir(filepath.Join(root, folder), func(string, fs.DirEntry, error) error { return nil })
	}
})

// checkedIn is a folder of the repository, without any store that trying an example has left there.
func checkedIn(path ...string) fs.FS {
	return withoutStores{os.DirFS(filepath.Join(root, filepath.Join(path...)))}
}

type withoutStores struct{ fs.FS }

func (w withoutStores) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(w.FS, name)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ".tutti" }), err
}

// result is how a command ended.
type result struct {
	code           int
	stdout, stderr string
}

// command prepares a run of tutti in a folder.
func command(t *testing.T, dir string, args ...string) *exec.Cmd {
	t.Helper()
	dependOnSources()
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Dir = dir
	return cmd
}

// run runs a command to its end, and fails the test unless it has the wanted exit code.
func run(t *testing.T, cmd *exec.Cmd, wantCode int) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	r := result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
	if r.code != wantCode {
		t.Fatalf("%v exits %d, want %d\nstdout:\n%s\nstderr:\n%s", cmd.Args[1:], r.code, wantCode, r.stdout, r.stderr)
	}
	return r
}

// decode reads standard output, which must be exactly one JSON document.
func decode[Document any](t *testing.T, r result) Document {
	t.Helper()
	var document Document
	if err := json.Unmarshal([]byte(r.stdout), &document); err != nil {
		t.Fatalf("standard output is not one JSON document: %v\n%s", err, r.stdout)
	}
	return document
}

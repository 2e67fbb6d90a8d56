package integration

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

var update = flag.Bool("update", false, "rewrite the files that the scripts compare output with")

// TestScripts runs the scenarios of testdata/script, in which $CASES and $EXAMPLES are copies
// of the known cases and of the examples, since a store is made beside its files.
func TestScripts(t *testing.T) {
	t.Parallel()
	dependOnSources()
	testscript.Run(t, testscript.Params{
		Dir:           "testdata/script",
		UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(binary)+string(os.PathListSeparator)+env.Getenv("PATH"))
			cases, examples := filepath.Join(env.WorkDir, ".cases"), filepath.Join(env.WorkDir, ".examples")
			env.Setenv("CASES", cases)
			env.Setenv("EXAMPLES", examples)
			return errors.Join(os.CopyFS(cases, checkedIn("testdata", "cases")), os.CopyFS(examples, checkedIn("deploy", "examples")))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "json": compactJSON},
	})
}

// exits is `exits CODE PROGRAM ARG...`: exec, for one exact exit code.
func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM ARG...")
	}
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		code = failed.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d, want %s", code, args[0])
	}
}

// compactJSON is `json`: it checks that standard output is one JSON document, and replaces it with
// the same on one line, for `stdout` to match.
func compactJSON(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) > 0 {
		ts.Fatalf("usage: json")
	}
	document := json.RawMessage(ts.ReadFile("stdout"))
	encoder := json.NewEncoder(ts.Stdout())
	encoder.SetEscapeHTML(false)
	ts.Check(encoder.Encode(document))
}

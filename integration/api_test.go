package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// apiSection is the text of docs/api.md under one heading.
func apiSection(t *testing.T, heading string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(root, "docs", "api.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	return section
}

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	// A command goes on to the first line that ends in no backslash, outside quotes.
	shownCommand = regexp.MustCompile(`(?m)^\$ ((?:'[^']*'|\\\n|[^'\n])*)\n((?:[^$].*\n)*)`)
)

// runAsShown runs a section's commands against new sites of the shop example. Each must print
// the lines that follow it, in order, among others.
func runAsShown(t *testing.T, section string, env ...string) {
	t.Helper()
	m, data, web := servedExample(t, plainTCP)
	m.start()
	addresses := strings.NewReplacer("127.0.0.1:7001", data.address(), "127.0.0.1:7002", web.address())
	var transcript strings.Builder
	for _, block := range consoleBlock.FindAllStringSubmatch(section, -1) {
		transcript.WriteString(block[1])
	}
	commands := shownCommand.FindAllStringSubmatch(transcript.String(), -1)
	if len(commands) == 0 || len(commands) != strings.Count(section, "\n$ ") {
		t.Fatalf("found %d commands in:\n%s", len(commands), section)
	}
	for _, shown := range commands {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", addresses.Replace(shown[1]))
		cmd.Dir, cmd.Env = root, append(os.Environ(), env...)
		output, err := cmd.CombinedOutput()
		if showsError := strings.Contains(shown[2], "Code: "); showsError != (err != nil) {
			t.Fatalf("%s: %v\n%s", shown[1], err, output)
		}
		rest := string(output)
		for line := range strings.Lines(shown[2]) {
			if line = strings.Trim(line, " ,\n"); line != "..." {
				var found bool
				if _, rest, found = strings.Cut(rest, line); !found {
					t.Fatalf("%s doesn't print %s:\n%s", shown[1], line, output)
				}
			}
		}
	}
}

func TestTheGoClientDoesWhatTheDocsShow(t *testing.T) {
	t.Parallel()
	section := apiSection(t, "From Go")
	runAsShown(t, section)

	source, err := os.ReadFile(filepath.Join(root, "deploy", "examples", "client", "main.go"))
	_, excerpt, _ := strings.Cut(section, "```go\n")
	excerpt, _, _ = strings.Cut(excerpt, "```")
	if unindented := strings.ReplaceAll(string(source), "\n\t", "\n"); err != nil || excerpt == "" || !strings.Contains(unindented, excerpt) {
		t.Errorf("the program doesn't have the lines that the docs show (%v):\n%s", err, excerpt)
	}
}

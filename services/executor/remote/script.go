package remote

import (
	_ "embed"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tutti-mesh/tutti/services/executor/process"
	"github.com/tutti-mesh/tutti/services/executor/values"
)

//go:embed host.sh
var hostScript string

// Job is a command for a host.
type Job struct {
	// Name is the same for all attempts and checks of one action. Each ends what is left of the last.
	Name      string
	Arguments []string
	// Variables holds NAME=VALUE.
	Variables []string
	Folder    string
	// Grace is how long it has to end by itself when it is stopped.
	Grace time.Duration
}

// script is one compound command, so that a shell runs none of it before it has read it all. The
// values are in it, and so in no process's arguments.
func (j Job) script(function string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "{\ntutti_name=%s tutti_grace=%.0f tutti_limit=%d\n", Quote(j.Name), math.Ceil(j.Grace.Seconds()), values.MaxBytes+1)
	folder := strings.TrimPrefix(j.Folder, "~/")
	if !strings.HasPrefix(folder, "/") {
		folder = "./" + folder
	}
	fmt.Fprintf(&b, "tutti_enter() { cd %s; }\ntutti_command() {\n", Quote(folder))
	for _, variable := range j.Variables {
		fmt.Fprintf(&b, "export %s\n", Quote(variable))
	}
	fmt.Fprintf(&b, "exec %s\n}\n%s%s\nexit\n}\n", Quote(j.Arguments...), hostScript, function)
	return b.String()
}

// Quote writes words so that a shell reads them as they are.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
	}
	return strings.Join(quoted, " ")
}

// ErrLost means that a session ended with no word of how its command did.
var ErrLost = errors.New("the connection was lost")

// The user's login scripts may print something before either.
var (
	reportPattern  = regexp.MustCompile(`(?s)\ntutti reports\n(.*)\ntutti exits (\d+)\n`)
	refusalPattern = regexp.MustCompile(`\ntutti refuses: (.*)\n`)
)

// Result reads a session's report. It returns what the command wrote to $TUTTI_OUTPUT, and how it ended.
func Result(report string) (output string, err error) {
	text, err := values.ReadFile(report, 2*values.MaxBytes)
	if err != nil {
		return "", ErrLost
	}
	if match := reportPattern.FindStringSubmatch(text); match != nil {
		if status, _ := strconv.Atoi(match[2]); status != 0 {
			return "", process.Exit(status)
		}
		return match[1], nil
	}
	if match := refusalPattern.FindStringSubmatch(text); match != nil {
		return "", fmt.Errorf("%s on its host", match[1])
	}
	return "", ErrLost
}

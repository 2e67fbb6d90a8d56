// Package ssh runs commands on other machines, through the system's ssh.
package ssh

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tutti-mesh/tutti/services/executor/driver"
	"github.com/tutti-mesh/tutti/services/executor/process"
	"github.com/tutti-mesh/tutti/services/executor/values"
	"github.com/tutti-mesh/tutti/services/internal/secret"
)

// stopSlack is what ending a command may take beyond its grace.
const stopSlack = 10 * time.Second

// Driver runs a command on its component's host.
type Driver struct{ Pool *Pool }

// Takes implements driver.Driver.
func (Driver) Takes(job driver.Job) bool { return job.Remote() }

// Suffix implements driver.Driver. The file has what host.sh reports.
func (Driver) Suffix() string { return ".report" }

// Prepare implements driver.Driver. The work is stopped when the command's input ends, or its connection does.
func (d Driver) Prepare(ctx context.Context, job driver.Job) (*exec.Cmd, func(), error) {
	report := job.Stem + d.Suffix()
	session, err := d.Pool.Open(ctx, job.Host, job.Timeout)
	if err != nil {
		return nil, nil, err
	}
	command := exec.Command("sh", append([]string{"-c", `exec ssh "$@" >"$0"`, report}, session.shell()...)...)
	command.Stdin, command.Env = strings.NewReader(runScript(job)), session.Unsent(job.Inherited)
	return command, session.Close, os.WriteFile(report, nil, 0o600)
}

// Stop implements driver.Driver.
func (d Driver) Stop(job driver.Job) error {
	if job.Host == nil {
		return driver.ErrUnreachable
	}
	ctx, cancel := context.WithTimeout(context.Background(), job.Grace+stopSlack)
	defer cancel()
	session, err := d.Pool.Open(ctx, job.Host, 0)
	if err != nil {
		return err
	}
	defer session.Close()
	command := session.connection.command(ctx, session.shell())
	command.Stdin = strings.NewReader(stopScript(job))
	return command.Run()
}

// The user's login scripts may print something before either.
var (
	reportPattern  = regexp.MustCompile(`(?s)\ntutti reports\n(.*)\ntutti exits (\d+)\n`)
	refusalPattern = regexp.MustCompile(`\ntutti refuses: (.*)\n`)
)

// Result implements driver.Driver. The status of ssh itself can't be told from the command's, so only the report counts.
func (d Driver) Result(job driver.Job, _ error, to *values.Publisher) (ended error) {
	text, _ := secret.ReadFile(job.Stem+d.Suffix(), 2*values.MaxBytes)
	if match := reportPattern.FindStringSubmatch(text); match != nil {
		if status, _ := strconv.Atoi(match[2]); status != 0 {
			ended = process.Exit(status)
		}
		return driver.Outcome(ended, to.Read(match[1]))
	}
	if match := refusalPattern.FindStringSubmatch(text); match != nil {
		return fmt.Errorf("%s on its host", match[1])
	}
	return driver.ErrLost
}

// Package ansible runs a playbook or a role as an action, and reads its results.
package ansible

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"golang.org/x/sync/semaphore"

	"github.com/tutti-mesh/tutti/services/executor/driver"
	"github.com/tutti-mesh/tutti/services/executor/driver/ssh"
	"github.com/tutti-mesh/tutti/services/executor/values"
)

// bytesPerRun is about what ansible-playbook and its workers take.
const bytesPerRun = 200 << 20

// Driver runs ansible-playbook on this machine.
type Driver struct {
	pool  *ssh.Pool
	turns *semaphore.Weighted
	shell driver.Shell
}

// New returns a driver whose runs together fit into some bytes of memory.
func New(pool *ssh.Pool, memory int64) *Driver {
	return &Driver{pool: pool, turns: semaphore.NewWeighted(max(memory/bytesPerRun, 2))}
}

// Takes implements driver.Driver.
func (*Driver) Takes(job driver.Job) bool { return job.Work.GetAnsible() != nil }

// Suffix implements driver.Driver.
func (*Driver) Suffix() string { return ".ansible" }

// Prepare implements driver.Driver.
func (d *Driver) Prepare(ctx context.Context, job driver.Job) (*exec.Cmd, func(), error) {
	if err := d.turns.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	r, release := run{Job: job, work: job.Work.GetAnsible(), dir: job.Stem + d.Suffix()}, func() { d.turns.Release(1) }
	if job.Host != nil {
		session, err := d.pool.Open(ctx, job.Host, job.Timeout)
		if err != nil {
			return nil, release, err
		}
		r.ssh, release = session.Options(), func() { session.Close(); d.turns.Release(1) }
	}
	command, err := r.command()
	if err != nil {
		return nil, release, err
	}
	return command, release, d.shell.Equip(command, job)
}

// Stop implements driver.Driver. Nothing can end a module that Ansible has started on another machine.
func (d *Driver) Stop(job driver.Job) error {
	if exists(job.Stem + d.Suffix() + "/" + awayFile) {
		return errors.New("a task may go on at its host")
	}
	return nil
}

// Result implements driver.Driver.
func (d *Driver) Result(job driver.Job, ended error, to *values.Publisher) error {
	results, unread := readResults(job.Stem + d.Suffix())
	unpublished := errors.Join(unread, results.publish(to))
	if err := d.shell.Result(job, nil, to); err != nil && unpublished == nil {
		unpublished = err
	}
	switch {
	case results.Lost, unread != nil && d.Stop(job) != nil:
		return driver.ErrLost
	case ended != nil && results.Unreachable && !results.Failed:
		return fmt.Errorf("%w to a host of its playbook: %v", driver.ErrUnreachable, ended) //nolint:errorlint // No task has ended so.
	case ended != nil && !results.Failed:
		return fmt.Errorf("%v: Ansible couldn't run its playbook", ended) //nolint:errorlint // The same.
	case ended == nil && unread == nil && !results.Ran:
		return errors.New("no task ran: the playbook's hosts, or the tags, match nothing")
	}
	return driver.Outcome(ended, unpublished)
}

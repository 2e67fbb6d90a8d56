// Package process runs commands so that they can outlive their caller, and be found again.
//
// A command is the child of a keeper, a second process of this program, which holds the lock of the
// command's run file. The lock is taken before the keeper hears of the command, which doesn't inherit
// it. So it is held for just as long as the command may be alive: not by a daemon that it leaves,
// and whatever becomes of pids.
package process

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tutti-mesh/tutti/services/executor/process/keeper"
)

// surelyBuffered is what a new socket takes with no reader. macOS has the least room, 8 KiB.
const surelyBuffered = 6 << 10

var starting = make(chan struct{}, 8)

// Exit is a command's status other than 0, as a shell gives it.
type Exit int

// Signaled reports whether the status is that of a command that a signal has ended.
func (e Exit) Signaled() bool { return e > keeper.SignalBase && e <= keeper.SignalBase+31 }

func (e Exit) Error() string {
	if e.Signaled() {
		return fmt.Sprintf("exit status %d (signal: %v)", int(e), syscall.Signal(e-keeper.SignalBase))
	}
	return fmt.Sprintf("exit status %d", int(e))
}

// Job is a command to run.
type Job struct {
	// Command's Stdout, which must not fail, gets its standard error too. If it has a Stdin, it can
	// read that, and meets no end of file after it, even if the caller dies.
	Command *exec.Cmd
	// RunFile is made, in a folder that exists, and stays. Note is a line that it keeps for whoever rejoins the command.
	RunFile, Note string
	// Grace says how long the command has to end by itself when it is stopped. That may shrink meanwhile.
	Grace func() time.Duration
}

// Run runs a command until it exits, whatever it leaves behind. Once the context is done, it ends
// all that the command has started, or returns ErrSurvivors.
func (k *Keeper) Run(ctx context.Context, job Job) error {
	if err := errors.Join(ctx.Err(), runnable(job.Command)); err != nil {
		return err
	}
	line, output, err := k.start(job)
	if err != nil {
		return err
	}
	defer line.Close()
	err = await(ctx, line, job)
	stopped := err != nil && errors.Is(err, ctx.Err())
	if stopped {
		output.await(dying)
	}
	switch closed := output.finish(); {
	case closed:
		_, _ = line.WriteString(keeper.OutputEnded)
	case stopped:
		// Whatever still holds its output has got away unseen.
		return ErrSurvivors
	}
	return err
}

// Short reports whether a command couldn't start only for lack of files, processes or memory.
func Short(err error) bool {
	return slices.ContainsFunc([]error{syscall.EMFILE, syscall.ENFILE, syscall.EAGAIN, syscall.ENOMEM, syscall.ETOOMANYREFS}, func(lack error) bool {
		return errors.Is(err, lack)
	})
}

// await follows what the keeper says of a command.
func await(ctx context.Context, line *os.File, job Job) error {
	said := bufio.NewReaderSize(line, 256)
	group, err := hear(said, job)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	spare := context.AfterFunc(ctx, func() {
		noteStop(job.RunFile)
		err := (&family{group: group, runFile: job.RunFile}).end(job.Grace)
		if err != nil {
			// The survivor may be the command itself, of whose end the keeper would never tell.
			_ = line.SetReadDeadline(time.Now())
		}
		ended <- err
	})
	status, err := hear(said, job)
	if !spare() {
		return cmp.Or(<-ended, ctx.Err())
	}
	if status != 0 {
		return Exit(status)
	}
	return err
}

// hear returns the keeper's next number, or the error that it gives instead.
func hear(line *bufio.Reader, job Job) (int, error) {
	said, err := line.ReadString('\n')
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return 0, err
	} else if err != nil {
		// Nobody would learn how the command ends.
		_, _ = awaitEnd(job.RunFile, record.kill)
		return 0, fmt.Errorf("its keeper was killed, and %w", ErrUnknown)
	}
	number, err := strconv.Atoi(strings.TrimSuffix(said, "\n"))
	if number < 0 {
		return 0, fmt.Errorf("can't start it: %w", syscall.Errno(-number))
	}
	return number, err
}

// runnable finds the errors that starting a command would only hint at.
func runnable(command *exec.Cmd) error {
	if _, err := os.Stat(command.Dir); command.Dir != "" && err != nil {
		return fmt.Errorf("its folder is missing: %w", err)
	}
	if command.Err != nil {
		return command.Err
	}
	program := command.Path
	if command.Dir != "" && !filepath.IsAbs(program) {
		program = command.Dir + "/" + program
	}
	_, err := exec.LookPath(program)
	return err
}

// start hands a job to the keeper, and returns the line on which that answers.
func (k *Keeper) start(job Job) (line *os.File, output *capture, err error) {
	order, err := orderFor(job.Command)
	if err != nil {
		return nil, nil, err
	}
	order.Environment = append(slices.DeleteFunc(order.Environment, func(variable string) bool {
		return strings.HasPrefix(variable, markVariable)
	}), markVariable+job.RunFile)
	// Only so many hold the further files that starting takes.
	starting <- struct{}{}
	defer func() { <-starting }()
	var c keeper.Charge
	defer c.Close()
	if c.Run, err = createLocked(job.RunFile, job.Note); err != nil {
		return nil, nil, fmt.Errorf("can't make its run file: %w", err)
	}
	if c.Printed, c.Stdout, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	if job.Command.Stdin != nil {
		if c.Stdin, c.Fed, err = os.Pipe(); err != nil {
			return nil, nil, err
		}
	}
	if line, c.Line, err = socketPair(); err != nil {
		return nil, nil, err
	}
	// An order that is there already spares the keeper a wait. A long one may not fit until it reads.
	words := order.Encode()
	early := min(len(words), surelyBuffered)
	_, _ = line.Write(words[:early])
	if err := k.entrust(&c); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("can't start its keeper: %w", err), line.Close())
	}
	// With the keeper's end open here too, a long order would wait for ever if that died.
	_ = c.Line.Close()
	if early < len(words) {
		_, _ = line.Write(words[early:]) // A keeper that has died is noticed by its silence.
	}
	if c.Fed != nil {
		// The copy ends at the latest with the command, when the pipe has no reader left.
		go feed(c.Fed, job.Command.Stdin)
	}
	output = startCapturing(c.Printed, job.Command.Stdout)
	c.Printed, c.Fed = nil, nil
	return line, output, nil
}

func feed(pipe *os.File, input io.Reader) {
	defer pipe.Close()
	_, _ = io.Copy(pipe, input)
}

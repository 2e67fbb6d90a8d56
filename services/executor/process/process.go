// Package process runs commands so that they can outlive their caller, and be found again.
//
// A command is the child of a keeper, a small shell that holds the lock of the command's run file.
// The lock is taken before the keeper exists, and the command doesn't inherit it, so it is held for
// just as long as the command may be alive: not by a daemon that it leaves, and whatever becomes of pids.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const shell = "/bin/sh"

// keeper has the run file as descriptor 3, and holds any input open as 4. It records no status after a signal to the group, since
// a command may then exit 0 with its work half done. What the shell itself has to say is dropped.
const keeper = `
trap 'tutti_signaled=1' HUP INT QUIT TERM
exec 2>/dev/null
echo "group $$" >&3 || exit 125
(
	read -r tutti_stat </proc/self/stat && echo "stat $tutti_stat" >&3
	exec "$@" 2>&1 3>&- 4>&-
)
set -- $?
[ "$tutti_signaled" ] || echo "exit $1" >&3
exit $1`

// Exit is a command's status other than 0, as a shell gives it.
type Exit int

// Signaled reports whether the status is that of a command that a signal has ended.
func (e Exit) Signaled() bool { return e > 128 && e <= 128+31 }

func (e Exit) Error() string {
	if e.Signaled() {
		return fmt.Sprintf("exit status %d (signal: %v)", int(e), syscall.Signal(e-128))
	}
	return fmt.Sprintf("exit status %d", int(e))
}

// Run runs a command until it exits, whatever it leaves behind. Once the context is done, it ends
// the command's process group. The run file stays.
//
// The command's Stdout, which must not fail, gets its standard error too. If it has a Stdin, it can
// read that, and meets no end of file after it, even if the caller dies.
func Run(ctx context.Context, command *exec.Cmd, path string, grace time.Duration) error {
	if err := errors.Join(ctx.Err(), runnable(command)); err != nil {
		return err
	}
	kept, output, err := start(command, path)
	if err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		err = kept.Wait()
		if !kept.ProcessState.Exited() {
			// The keeper was killed, and nobody would learn how its command ends.
			_ = syscall.Kill(-kept.Process.Pid, syscall.SIGKILL)
			_, _ = awaitEnd(path, record.kill)
		} else if err != nil {
			err = Exit(kept.ProcessState.ExitCode())
		}
	}()
	select {
	case <-exited:
	case <-ctx.Done():
		_ = syscall.Kill(-kept.Process.Pid, syscall.SIGTERM)
		finishOff(kept.Process.Pid, time.Now().Add(grace))
		<-exited
		err = ctx.Err()
	}
	output.finish()
	return err
}

// runnable spares the keeper the errors that it would only hint at.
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

func start(command *exec.Cmd, path string) (*exec.Cmd, *capture, error) {
	file, err := createLocked(path)
	if err != nil {
		return nil, nil, fmt.Errorf("can't make its run file: %w", err)
	}
	defer file.Close()
	kept := exec.Command(shell, append([]string{"-c", keeper, "sh"}, command.Args...)...)
	kept.Dir, kept.Env, kept.ExtraFiles = command.Dir, command.Env, []*os.File{file}
	// A session of its own is a process group, and has no terminal: a prompt fails instead of hanging.
	kept.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if command.Stdin != nil {
		read, write, err := os.Pipe()
		if err != nil {
			return nil, nil, err
		}
		defer read.Close()
		kept.Stdin, kept.ExtraFiles = read, append(kept.ExtraFiles, write)
		// The copy ends at the latest with the command, when the pipe has no reader left.
		defer func() { go feed(write, command.Stdin) }()
	}
	output, err := startCapturing(kept, command.Stdout)
	return kept, output, err
}

func feed(pipe *os.File, input io.Reader) {
	defer pipe.Close()
	_, _ = io.Copy(pipe, input)
}

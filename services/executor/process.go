package executor

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// runProcess runs a command until it exits, whatever it leaves behind.
func runProcess(ctx context.Context, command *exec.Cmd, grace time.Duration) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// Package exec would blame the program for a missing folder.
	if _, err := os.Stat(command.Dir); command.Dir != "" && err != nil {
		return nil, fmt.Errorf("its folder is missing: %w", err)
	}
	// A session of its own is a process group, and has no terminal: a prompt fails instead of hanging.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	output, err := startCapturing(command)
	if err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		err = command.Wait()
	}()
	select {
	case <-exited:
	case <-ctx.Done():
		endGroup(command.Process.Pid, grace, exited, output.ended)
		err = ctx.Err()
	}
	return output.finish(), err
}

// endGroup asks a process group to end, and kills what is left once the leader has exited and
// nothing holds its output, or once the grace period is over.
func endGroup(leader int, grace time.Duration, exited, silent <-chan struct{}) {
	_ = syscall.Kill(-leader, syscall.SIGTERM)
	patience, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	for _, sign := range []<-chan struct{}{exited, silent} {
		select {
		case <-sign:
		case <-patience.Done():
		}
	}
	_ = syscall.Kill(-leader, syscall.SIGKILL)
	<-exited
}

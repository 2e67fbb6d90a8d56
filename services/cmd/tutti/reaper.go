package main

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// actAsInit is for process 1 of a container, which inherits every orphan and has to reap it. It runs
// the command in a child, since reaping beside it would take the exit statuses that it waits for.
// It returns that child's exit code, or an error if it has started none.
func actAsInit() (code int, err error) {
	program, err := os.Executable()
	if err != nil {
		return 0, err
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	defer signal.Stop(signals)
	// In this process's group, the child would get each Ctrl-C twice.
	_, noTerminal := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP)
	child, err := syscall.ForkExec(program, os.Args, &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true, Foreground: noTerminal == nil},
	})
	if err != nil {
		return 0, err
	}
	go func() {
		for received := range signals {
			_ = syscall.Kill(child, received.(syscall.Signal)) // It may have just ended.
		}
	}()
	var status syscall.WaitStatus
	for ended := 0; ended != child; {
		ended, _ = syscall.Wait4(-1, &status, 0, nil) // While there is a child, it can only be interrupted.
	}
	if status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return status.ExitStatus(), nil
}

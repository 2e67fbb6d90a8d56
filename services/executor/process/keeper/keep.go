// Package keeper is the process that starts commands and sees them end. Any program that imports it can
// become one, and does so before it sets most of its other packages up. To keep it so, this one must
// not import net, os/exec or path/filepath, whose turn comes late.
package keeper

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
)

// Name is the first argument that makes a program a keeper.
const Name = "tutti-keeper"

// SignalBase is added to a signal's number, for the status of a command that it has ended.
const SignalBase = 128

func init() { //nolint:gochecknoinits // See above.
	if len(os.Args) == 1 && os.Args[0] == Name {
		// This goroutine is tied to its thread, and each command would have to wake that and another.
		go func() {
			keep()
			syscall.Exit(0)
		}()
		select {}
	}
}

// keeping is the state of the keeper's own process.
type keeping struct {
	// signals counts those that it has had, as all processes do when the machine shuts down.
	signals atomic.Int64
	nothing *os.File
}

// keep takes charges until its caller has gone, and returns once their commands have ended.
func keep() {
	var k keeping
	socket, err := os.Stdin.SyscallConn()
	if err != nil {
		return
	}
	if k.nothing, err = os.OpenFile(os.DevNull, os.O_RDWR, 0); err != nil {
		return
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	go func() {
		for range signals {
			k.signals.Add(1)
		}
	}()
	var charges sync.WaitGroup
	defer charges.Wait()
	for {
		c, whole := receive(socket)
		switch {
		case c == nil:
			return
		case whole:
			charges.Go(func() { k.see(c) })
		default:
			fmt.Fprintln(c.Line, -int(syscall.EMFILE))
			c.Close()
		}
	}
}

// see takes a command from its start to its end.
func (k *keeping) see(c *Charge) {
	defer c.Close()
	order, err := readOrder(c.Line)
	if err != nil {
		return
	}
	signals := k.signals.Load()
	pid, err := k.start(order, c)
	_, _ = c.Stdout.Close(), c.Stdin.Close()
	if err != nil {
		number, _ := errors.AsType[syscall.Errno](err)
		fmt.Fprintln(c.Line, -int(cmp.Or(number, syscall.EINVAL)))
		return
	}
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fmt.Fprintf(c.Run, "group %d\nstat %s\n", pid, stat)
	fmt.Fprintln(c.Line, pid)
	var understudy sync.WaitGroup
	defer understudy.Wait()
	understudy.Go(func() { c.understudy(k.nothing) })
	status := wait(pid)
	// After a signal, a command may exit 0 with its work half done.
	if k.signals.Load() == signals {
		fmt.Fprintln(c.Run, "exit", status)
	}
	_, _ = c.Run.Close(), c.Fed.Close()
	fmt.Fprintln(c.Line, status)
}

// start does without os.StartProcess, whose first call spawns a process just to try pidfds out.
func (k *keeping) start(o Order, c *Charge) (pid int, err error) {
	attributes := &syscall.ProcAttr{
		Dir: o.Dir, Env: o.Environment, Files: []uintptr{cmp.Or(c.Stdin, k.nothing).Fd(), c.Stdout.Fd(), c.Stdout.Fd()},
		// A session of its own is a process group, and has no terminal: a prompt fails instead of hanging.
		Sys: &syscall.SysProcAttr{Setsid: true},
	}
	pid, err = syscall.ForkExec(o.Program, o.Arguments, attributes)
	if errors.Is(err, syscall.ENOEXEC) {
		// A script needs no #! line, as in a shell.
		return syscall.ForkExec("/bin/sh", append([]string{"sh", o.Program}, o.Arguments[1:]...), attributes)
	}
	return pid, err
}

// wait returns a status as a shell gives it.
func wait(pid int) int {
	var status syscall.WaitStatus
	if err := retry(func() error {
		_, err := syscall.Wait4(pid, &status, 0, nil)
		return err
	}); err != nil {
		panic(err) // It is this process's child, and nothing else waits for it.
	}
	if status.Signaled() {
		return SignalBase + int(status.Signal())
	}
	return status.ExitStatus()
}

// understudy has the command's output discarded once the caller no longer reads it. With no reader,
// an orphan or a daemon would die of SIGPIPE at its next line. A daemon may live for years, so that
// is left to a smaller program than this.
func (c *Charge) understudy(nothing *os.File) {
	if n, _ := c.Line.Read(make([]byte, len(OutputEnded))); n > 0 {
		return
	}
	cat, err := os.StartProcess("/bin/sh", []string{"sh", "-c", "exec cat"}, &os.ProcAttr{
		Files: []*os.File{c.Printed, nothing, nothing}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err == nil {
		go func() { _, _ = cat.Wait() }()
	}
}

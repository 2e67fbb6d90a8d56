package process

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
)

// Any program that can run commands can be their keeper, and becomes one before it sets anything else up.
func init() { //nolint:gochecknoinits // See above.
	if len(os.Args) == 1 && os.Args[0] == keeperName {
		keep()
		syscall.Exit(0)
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
	conn, err := net.FileConn(os.Stdin)
	if err != nil {
		return
	}
	if k.nothing, err = os.Open(os.DevNull); err != nil {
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
	mark, rights := make([]byte, 1), make([]byte, syscall.CmsgSpace(4*len(new(charge).files())))
	for {
		n, length, flags, _, err := conn.(*net.UnixConn).ReadMsgUnix(mark, rights)
		if n == 0 || err != nil {
			return
		}
		if c, whole := chargeOf(rights[:length], flags); whole {
			charges.Go(func() { k.see(c) })
		} else {
			fmt.Fprintln(c.line, "can't start it:", syscall.EMFILE)
			c.close()
		}
	}
}

// see takes a command from its start to its end.
func (k *keeping) see(c *charge) {
	defer c.close()
	order, err := readOrder(c.line)
	if err != nil {
		return
	}
	signals := k.signals.Load()
	command, err := k.start(order, c)
	_, _ = c.stdout.Close(), c.stdin.Close()
	if err != nil {
		fmt.Fprintln(c.line, "can't start it:", errors.Unwrap(err))
		return
	}
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(command.Pid) + "/stat")
	fmt.Fprintf(c.run, "group %d\nstat %s\n", command.Pid, stat)
	fmt.Fprintln(c.line, command.Pid)
	var understudy sync.WaitGroup
	defer understudy.Wait()
	understudy.Go(c.understudy)
	status := wait(command)
	// After a signal, a command may exit 0 with its work half done.
	if k.signals.Load() == signals {
		fmt.Fprintln(c.run, "exit", status)
	}
	_, _ = c.run.Close(), c.fed.Close()
	fmt.Fprintln(c.line, status)
}

func (k *keeping) start(o order, c *charge) (*os.Process, error) {
	attributes := &os.ProcAttr{
		Dir: o.dir, Env: o.environment, Files: []*os.File{cmp.Or(c.stdin, k.nothing), c.stdout, c.stdout},
		// A session of its own is a process group, and has no terminal: a prompt fails instead of hanging.
		Sys: &syscall.SysProcAttr{Setsid: true},
	}
	command, err := os.StartProcess(o.program, o.arguments, attributes)
	if errors.Is(err, syscall.ENOEXEC) {
		// A script needs no #! line, as in a shell.
		return os.StartProcess("/bin/sh", append([]string{"sh", o.program}, o.arguments[1:]...), attributes)
	}
	return command, err
}

// wait returns a status as a shell gives it.
func wait(command *os.Process) int {
	state, err := command.Wait()
	if err != nil {
		panic(err) // It is this process's child, and nothing else waits for it.
	}
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return signalBase + int(status.Signal())
	}
	return state.ExitCode()
}

// understudy has the command's output discarded once the caller no longer reads it. With no reader,
// an orphan or a daemon would die of SIGPIPE at its next line. A daemon may live for years, so that
// is left to a smaller program than this.
func (c *charge) understudy() {
	if n, _ := c.line.Read(make([]byte, len(outputEnded))); n > 0 {
		return
	}
	cat := exec.Command("/bin/sh", "-c", "exec cat")
	cat.Stdin, cat.SysProcAttr = c.printed, &syscall.SysProcAttr{Setsid: true}
	if cat.Start() == nil {
		go func() { _ = cat.Wait() }()
	}
}

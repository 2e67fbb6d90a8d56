package process

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pipeBytes is the most that a pipe can hold.
	pipeBytes = 1 << 20
	readBytes = 16 << 10
)

// understudy discards what comes down the pipe once descriptor 3 ends, as it does when this process
// dies. With no reader, an orphan or a daemon would die of SIGPIPE at its next line.
const understudyScript = `read -r _ <&3 || exec cat`

// capture reads a process's standard output and error from one pipe, and passes it on.
type capture struct {
	pipe       *os.File
	understudy *exec.Cmd
	// cue is the other end of the understudy's descriptor 3.
	cue    *os.File
	buffer []byte
	to     io.Writer
	// ended is closed once reading has stopped.
	ended chan struct{}
}

func startCapturing(command *exec.Cmd, to io.Writer) (*capture, error) {
	read, write, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer write.Close()
	c := &capture{pipe: read, to: to, buffer: make([]byte, readBytes), ended: make(chan struct{})}
	if err := c.startUnderstudy(); err != nil {
		return nil, errors.Join(err, read.Close())
	}
	command.Stdout = write
	if err := command.Start(); err != nil {
		c.handOver()
		return nil, err
	}
	go c.follow()
	return c, nil
}

func (c *capture) startUnderstudy() error {
	wait, cue, err := os.Pipe()
	if err != nil {
		return err
	}
	defer wait.Close()
	c.understudy, c.cue = exec.Command(shell, "-c", understudyScript), cue
	c.understudy.Stdin, c.understudy.ExtraFiles = c.pipe, []*os.File{wait}
	c.understudy.Dir, c.understudy.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	if err := c.understudy.Start(); err != nil {
		return errors.Join(err, cue.Close())
	}
	return nil
}

func (c *capture) handOver() {
	_, _ = c.pipe.Close(), c.cue.Close()
	go func() { _ = c.understudy.Wait() }()
}

// follow reads until the pipe ends or its deadline passes.
func (c *capture) follow() {
	defer close(c.ended)
	raw, err := c.pipe.SyscallConn()
	for closed := false; err == nil && !closed; {
		err = raw.Read(func(fd uintptr) (read bool) {
			read, closed = c.read(fd)
			return read || closed
		})
	}
}

// read never blocks, though the pipe must stay a blocking one for the understudy.
func (c *capture) read(fd uintptr) (read, closed bool) {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	if errors.Is(err, unix.EINTR) {
		return c.read(fd)
	}
	if ready <= 0 {
		return false, false
	}
	n, err := unix.Read(int(fd), c.buffer)
	if n <= 0 {
		return false, err == nil
	}
	_, _ = c.to.Write(c.buffer[:n])
	return true, false
}

// finish passes on what the process printed before it exited, without waiting for any daemon that it
// has left holding the pipe.
func (c *capture) finish() {
	defer c.handOver()
	_ = c.pipe.SetReadDeadline(time.Unix(1, 0))
	<-c.ended
	if c.drain() {
		_, _ = c.cue.WriteString("not needed\n")
	}
}

// drain reads what is in the pipe now, and reports whether its other end is closed.
func (c *capture) drain() (closed bool) {
	raw, err := c.pipe.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		for i, read := 0, true; read && i <= pipeBytes/readBytes; i++ {
			read, closed = c.read(fd)
		}
	})
	return closed
}

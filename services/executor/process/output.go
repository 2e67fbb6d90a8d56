package process

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pipeBytes is the most that a pipe can hold.
	pipeBytes = 1 << 20
	readBytes = 16 << 10
)

var buffers = sync.Pool{New: func() any { return new([readBytes]byte) }}

// capture reads a process's standard output and error from one pipe, and passes it on.
type capture struct {
	pipe   *os.File
	buffer *[readBytes]byte
	to     io.Writer
	// ended is closed once reading has stopped.
	ended chan struct{}
}

func startCapturing(pipe *os.File, to io.Writer) *capture {
	c := &capture{pipe: pipe, to: to, buffer: buffers.Get().(*[readBytes]byte), ended: make(chan struct{})}
	go c.follow()
	return c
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
	n, err := unix.Read(int(fd), c.buffer[:])
	if n <= 0 {
		return false, err == nil
	}
	_, _ = c.to.Write(c.buffer[:n])
	return true, false
}

// await gives whatever holds the pipe some time to let go.
func (c *capture) await(patience time.Duration) {
	select {
	case <-c.ended:
	case <-time.After(patience):
	}
}

// finish passes on what the process printed before it exited, without waiting for any daemon that it
// has left holding the pipe. It reports whether there is none.
func (c *capture) finish() (closed bool) {
	defer buffers.Put(c.buffer)
	defer c.pipe.Close()
	_ = c.pipe.SetReadDeadline(time.Unix(1, 0))
	<-c.ended
	return c.drain()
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

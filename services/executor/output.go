package executor

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	// keptBytes is how much of the end of an action's output is kept.
	keptBytes = 16 << 10
	// pipeBytes is the most that a pipe can hold.
	pipeBytes = 1 << 20
	readBytes = 4 << 10
)

// capture reads a process's standard output and error from one pipe, and keeps the end.
type capture struct {
	pipe *os.File
	kept []byte
	// ended is closed once reading has stopped: before finish, that means that nobody holds the pipe.
	ended chan struct{}
}

func startCapturing(command *exec.Cmd) (*capture, error) {
	read, write, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer write.Close()
	command.Stdout, command.Stderr = write, write
	if err := command.Start(); err != nil {
		_ = read.Close()
		return nil, err
	}
	c := &capture{pipe: read, ended: make(chan struct{})}
	go func() {
		defer close(c.ended)
		_, _ = io.CopyBuffer(c, struct{ io.Reader }{read}, make([]byte, readBytes))
	}()
	return c, nil
}

func (c *capture) Write(data []byte) (int, error) {
	if c.kept = append(c.kept, data...); len(c.kept) > 2*keptBytes {
		c.kept = append(c.kept[:0], c.end()...)
	}
	return len(data), nil
}

func (c *capture) end() []byte { return c.kept[max(0, len(c.kept)-keptBytes):] }

// finish returns what the process printed before it exited, without waiting for any daemon that it
// has left holding the pipe.
func (c *capture) finish() []byte {
	defer c.pipe.Close()
	_ = c.pipe.SetReadDeadline(time.Unix(1, 0))
	<-c.ended
	if !c.drain() {
		discard(c.pipe)
	}
	return c.end()
}

// drain reads what is in the pipe now, and reports whether its other end is closed.
func (c *capture) drain() (closed bool) {
	raw, err := c.pipe.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		buffer := make([]byte, readBytes)
		for range pipeBytes/readBytes + 1 {
			n, err := syscall.Read(int(fd), buffer)
			if n <= 0 {
				closed = err == nil
				return
			}
			_, _ = c.Write(buffer[:n])
		}
	})
	return closed
}

// discard hands a pipe to a reader that outlives this process, and ends with the pipe's last writer.
// With no reader, a daemon would die of SIGPIPE at its next line.
func discard(pipe *os.File) {
	sink := exec.Command("cat")
	sink.Stdin, sink.Dir, sink.SysProcAttr = pipe, "/", &syscall.SysProcAttr{Setsid: true}
	if sink.Start() == nil {
		go func() { _ = sink.Wait() }()
	}
}

package process

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// lookEvery is how often a process that isn't a child is looked at, since it can't be waited for.
const lookEvery = 20 * time.Millisecond

// ErrUnknown means that a command has ended, or never began, and left no status.
var ErrUnknown = errors.New("how it ended is unknown")

// Rejoin waits for the command of a run file that another process made, and returns how it has
// ended: nil, an Exit, or another error where that is unknown. Once the context is done, it ends
// the command's process group.
func Rejoin(ctx context.Context, path string, grace time.Duration) error {
	var asked time.Time
	r, err := awaitEnd(path, func(r record) {
		switch {
		case ctx.Err() == nil || r.group == 0:
		case asked.IsZero():
			asked = time.Now()
			r.signal(syscall.SIGTERM)
		case time.Since(asked) > grace:
			r.kill()
		}
	})
	switch {
	case err != nil:
		return err
	case !r.exited:
		return ErrUnknown
	case r.status != 0:
		return r.status
	}
	return nil
}

// awaitEnd returns a run file's last record once its command can't be alive, and shows meanwhile
// the ones before. A file that can't be read says nothing, so the wait goes on.
func awaitEnd(path string, meanwhile func(record)) (record, error) {
	for ; ; time.Sleep(lookEvery) {
		r, err := readRecord(path)
		if errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && !r.locked && !r.command.alive() {
			return r, err
		}
		meanwhile(r)
	}
}

func createLocked(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err == nil {
		err = file.Truncate(0)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// record is what a run file says.
type record struct {
	locked  bool
	group   int
	command identity
	exited  bool
	status  Exit
}

func readRecord(path string) (r record, err error) {
	file, err := os.Open(path)
	if err != nil {
		return r, err
	}
	defer file.Close()
	// The lock comes first: once it is free, the file is complete.
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		r.locked = true
	} else if err != nil {
		return r, err
	}
	text, err := io.ReadAll(file)
	for line := range strings.Lines(string(text)) {
		line, whole := strings.CutSuffix(line, "\n")
		key, value, _ := strings.Cut(line, " ")
		number, notNumber := strconv.Atoi(value)
		switch {
		case !whole:
		case key == "stat":
			r.command = identify(value)
		case key == "group" && number > 1:
			r.group = number
		case key == "exit" && notNumber == nil:
			r.exited, r.status = true, Exit(number)
		}
	}
	return r, err
}

// signal does nothing unless the numbers are sure to mean the command's processes still.
func (r record) signal(signal syscall.Signal) {
	alive := r.command.alive()
	if r.group != 0 && (alive || r.locked && r.command == identity{}) {
		_ = syscall.Kill(-r.group, signal)
	}
	if group, err := syscall.Getpgid(r.command.pid); alive && err == nil && group != r.group {
		_ = syscall.Kill(r.command.pid, signal)
	}
}

func (r record) kill() { r.signal(syscall.SIGKILL) }

// identity tells a process from a later one with its pid, on systems that have /proc. With it, a
// command is found even if its keeper was killed.
type identity struct {
	pid   int
	began string
}

// identify reads a line of /proc/PID/stat. A process that has ended has no identity.
func identify(stat string) identity {
	const state, began = 0, 19
	first, _, _ := strings.Cut(stat, " ")
	pid, err := strconv.Atoi(first)
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if err != nil || len(fields) <= began || fields[state] == "Z" {
		return identity{}
	}
	return identity{pid, fields[began]}
}

func (id identity) alive() bool {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(id.pid) + "/stat")
	return err == nil && identify(string(stat)) == id
}

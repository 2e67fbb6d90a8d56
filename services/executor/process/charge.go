package process

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// outputEnded is the caller's last word, where nothing holds the command's output open any more.
const outputEnded = "."

// charge is the files that a keeper gets with a command.
type charge struct {
	// line brings the order. The keeper answers with two lines, the command's pid and its status, or
	// with one that says why it can't be started.
	line *os.File
	run  *os.File
	// These are the ends of two pipes. The second is there only for a command that has input.
	stdout, printed *os.File
	stdin, fed      *os.File
}

func (c *charge) files() []**os.File {
	return []**os.File{&c.line, &c.run, &c.stdout, &c.printed, &c.stdin, &c.fed}
}

func (c *charge) close() {
	for _, file := range c.files() {
		_ = (*file).Close()
	}
}

// send leaves the pipes blocking, as programs expect them. A lock travels with its file.
func (c *charge) send(socket *os.File) error {
	var descriptors []int
	for _, file := range c.files() {
		if *file != nil {
			descriptors = append(descriptors, int((*file).Fd()))
		}
	}
	return retry(func() error {
		return syscall.Sendmsg(int(socket.Fd()), []byte{0}, syscall.UnixRights(descriptors...), nil, 0)
	})
}

func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// chargeOf takes the files out of a message. It reports false if some were dropped on the way.
func chargeOf(rights []byte, flags int) (c *charge, whole bool) {
	c = &charge{}
	messages, _ := syscall.ParseSocketControlMessage(rights)
	for _, message := range messages {
		descriptors, _ := syscall.ParseUnixRights(&message)
		for i, descriptor := range descriptors {
			*c.files()[i] = os.NewFile(uintptr(descriptor), "charge")
		}
	}
	return c, flags&syscall.MSG_CTRUNC == 0
}

// socketPair returns two ends that wait without a thread each.
func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	for _, end := range ends {
		syscall.CloseOnExec(end)
		_ = syscall.SetNonblock(end, true) // It fails only for a bad descriptor.
	}
	return os.NewFile(uintptr(ends[0]), "keeper"), os.NewFile(uintptr(ends[1]), "caller"), nil
}

// order says what to run.
type order struct {
	dir, program           string
	arguments, environment []string
}

func orderFor(command *exec.Cmd) (order, error) {
	dir, err := filepath.Abs(command.Dir)
	if slices.ContainsFunc(command.Args, func(word string) bool { return strings.ContainsRune(word, 0) }) {
		err = errors.New("its command has a NUL byte")
	}
	return order{dir, command.Path, command.Args, command.Environ()}, err
}

// encode gives the length, and then the words with NUL between them. They needn't be UTF-8.
func (o order) encode() []byte {
	words := strings.Join(slices.Concat([]string{o.dir, o.program, strconv.Itoa(len(o.arguments))}, o.arguments, o.environment), "\x00")
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(words))), words...)
}

func readOrder(from io.Reader) (order, error) {
	var length uint32
	if err := binary.Read(from, binary.BigEndian, &length); err != nil {
		return order{}, err
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(from, text); err != nil {
		return order{}, err
	}
	words := strings.Split(string(text), "\x00")
	count, err := strconv.Atoi(words[2])
	return order{words[0], words[1], words[3:][:count], words[3+count:]}, err
}

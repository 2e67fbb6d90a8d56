package keeper

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// OutputEnded is the caller's last word, where nothing holds the command's output open any more.
const OutputEnded = "."

// Charge is the files that a keeper gets with a command.
type Charge struct {
	// Line brings the order. The keeper answers with two lines, the command's pid and its status, or
	// with the negated number of the error that keeps it from starting.
	Line *os.File
	Run  *os.File
	// These are the ends of two pipes. The second is there only for a command that has input.
	Stdout, Printed *os.File
	Stdin, Fed      *os.File
}

func (c *Charge) files() []**os.File {
	return []**os.File{&c.Line, &c.Run, &c.Stdout, &c.Printed, &c.Stdin, &c.Fed}
}

// Close closes the files that it has.
func (c *Charge) Close() {
	for _, file := range c.files() {
		_ = (*file).Close()
	}
}

// Send leaves the pipes blocking, as programs expect them. A lock travels with its file.
func (c *Charge) Send(socket *os.File) error {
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

// receive waits for a charge, and returns nil once the caller has gone. It reports false if some of
// its files were dropped on the way.
func receive(socket syscall.RawConn) (c *Charge, whole bool) {
	mark, rights := make([]byte, 1), make([]byte, syscall.CmsgSpace(4*len(new(Charge).files())))
	_ = socket.Read(func(fd uintptr) bool {
		// No command may inherit another's files.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		n, length, flags, _, err := syscall.Recvmsg(int(fd), mark, rights, syscall.MSG_DONTWAIT)
		if err == nil && n > 0 {
			c, whole = chargeOf(rights[:length]), flags&syscall.MSG_CTRUNC == 0
		}
		return !errors.Is(err, syscall.EAGAIN)
	})
	return c, whole
}

func chargeOf(rights []byte) *Charge {
	c := &Charge{}
	messages, _ := syscall.ParseSocketControlMessage(rights)
	for _, message := range messages {
		descriptors, _ := syscall.ParseUnixRights(&message)
		for i, descriptor := range descriptors {
			syscall.CloseOnExec(descriptor)
			*c.files()[i] = os.NewFile(uintptr(descriptor), "charge")
		}
	}
	return c
}

// Order says what to run.
type Order struct {
	Dir, Program           string
	Arguments, Environment []string
}

// Encode gives the length, and then the words with NUL between them. They needn't be UTF-8.
func (o Order) Encode() []byte {
	words := strings.Join(slices.Concat([]string{o.Dir, o.Program, strconv.Itoa(len(o.Arguments))}, o.Arguments, o.Environment), "\x00")
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(words))), words...)
}

func readOrder(from io.Reader) (Order, error) {
	var length uint32
	if err := binary.Read(from, binary.BigEndian, &length); err != nil {
		return Order{}, err
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(from, text); err != nil {
		return Order{}, err
	}
	words := strings.Split(string(text), "\x00")
	count, err := strconv.Atoi(words[2])
	return Order{words[0], words[1], words[3:][:count], words[3+count:]}, err
}

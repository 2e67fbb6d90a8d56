package process

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
)

// keeperName is the first argument that makes this program a keeper.
const keeperName = "tutti-keeper"

// Keeper runs commands. It starts its process with the first, and again if that has died.
type Keeper struct {
	mu      sync.Mutex
	process *exec.Cmd
	socket  *os.File
}

// Close ends the keeper's process. Nothing may be running.
func (k *Keeper) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.dismiss()
}

func (k *Keeper) dismiss() {
	if k.process != nil {
		_, _ = k.socket.Close(), k.process.Wait()
		k.process = nil
	}
}

func (k *Keeper) entrust(c *charge) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.process != nil {
		if err := c.send(k.socket); !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
			return err
		}
		k.dismiss()
	}
	if err := k.hire(); err != nil {
		return err
	}
	return c.send(k.socket)
}

func (k *Keeper) hire() error {
	program, err := thisProgram()
	if err != nil {
		return err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	process := &exec.Cmd{
		Path: program, Args: []string{keeperName}, Dir: "/", Stdin: theirs,
		// It gets no secrets, and has too little to do for a second thread to pay.
		Env: []string{"PATH=" + os.Getenv("PATH"), "GORACE=" + os.Getenv("GORACE"), "GOMAXPROCS=1"},
		// What is meant for the caller's group, such as Ctrl-C, isn't meant for it.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	// Whoever sends it more than it has taken yet waits.
	if err = syscall.SetNonblock(int(ours.Fd()), false); err == nil {
		err = process.Start()
	}
	if err != nil {
		_ = ours.Close()
		return err
	}
	k.process, k.socket = process, ours
	return nil
}

// thisProgram finds it on Linux even after an upgrade has replaced its file.
func thisProgram() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

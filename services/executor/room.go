package executor

import (
	"context"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

// What a running command takes: its files in this process, its processes with the keeper's threads, and their memory.
const (
	filesPerCommand     = 4
	processesPerCommand = 8
	bytesPerCommand     = 6 << 20
	// spareFiles is for the store, connections, and the commands that are just starting.
	spareFiles = 160
	// mostCommands keeps the keeper within the 10,000 threads that Go allows.
	mostCommands = 4000
	// leastMemory is what the machine must have left for one more command to start.
	leastMemory = 128 << 20
)

// room is how many commands the machine can take at once. Others wait for their turn.
type room struct {
	commands, memory int64
	turns            *semaphore.Weighted
	running          atomic.Int64
}

// measureRoom goes by the limits of the process and of its control group. What it can't read is no limit.
func measureRoom() *room {
	r := &room{memory: min(availableMemory(), groupLimit("memory.max"))}
	files, processes := limit(unix.RLIMIT_NOFILE)-spareFiles, min(limit(unix.RLIMIT_NPROC), groupLimit("pids.max"))
	r.commands = max(min(files/filesPerCommand, processes/processesPerCommand, r.memory/bytesPerCommand, mostCommands), 2)
	r.turns = semaphore.NewWeighted(r.commands)
	return r
}

// probes is their share, so that no number of actions holds them up.
func (r *room) probes() int64 { return min(max(r.commands/8, 1), probesAtOnce) }

func (r *room) actions() int64 { return r.commands - r.probes() }

// enter waits for a turn. While other commands run, it also waits for memory, since they may take more than is usual.
func (r *room) enter(ctx context.Context) (leave func(), _ error) {
	if err := r.turns.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	for r.running.Load() > 0 && availableMemory() < leastMemory && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	r.running.Add(1)
	return func() {
		r.running.Add(-1)
		r.turns.Release(1)
	}, nil
}

func limit(resource int) int64 {
	var found unix.Rlimit
	if unix.Getrlimit(resource, &found) != nil {
		return math.MaxInt64
	}
	return int64(min(found.Cur, math.MaxInt64))
}

func availableMemory() int64 {
	info, _ := os.ReadFile("/proc/meminfo")
	_, rest, _ := strings.Cut(string(info), "MemAvailable:")
	kibibytes, _, _ := strings.Cut(rest, "kB")
	return min(number(kibibytes), math.MaxInt64>>10) << 10
}

// groupLimit is the least in a file of the process's control group, and of those above it.
func groupLimit(file string) int64 {
	groups, _ := os.ReadFile("/proc/self/cgroup")
	_, rest, _ := strings.Cut(string(groups), "0::")
	group, _, _ := strings.Cut(rest, "\n")
	least := int64(math.MaxInt64)
	for group = path.Join("/", group); ; group = path.Dir(group) {
		text, _ := os.ReadFile(path.Join("/sys/fs/cgroup", group, file))
		if least = min(least, number(string(text))); group == "/" {
			return least
		}
	}
}

func number(text string) int64 {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return math.MaxInt64
	}
	return n
}

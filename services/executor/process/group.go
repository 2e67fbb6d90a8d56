package process

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// These count the fields of /proc/PID/stat that follow the program's name.
const (
	statState = 0
	statGroup = 2
	statBegan = 19
)

// liveFields returns nil for a process that has ended.
func liveFields(stat string) []string {
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= statBegan || fields[statState] == "Z" {
		return nil
	}
	return fields
}

// finishOff waits for a process group that has been asked to end, and at the deadline kills it.
func finishOff(group int, deadline time.Time) {
	for pause := time.Millisecond; isAlive(group) && time.Now().Before(deadline); pause = min(2*pause, 5*lookEvery) {
		time.Sleep(pause)
	}
	_ = syscall.Kill(-group, syscall.SIGKILL)
}

// isAlive doesn't count zombies, where /proc shows them: in a container, nobody may ever reap them.
func isAlive(group int) bool {
	if syscall.Kill(-group, 0) != nil {
		return false
	}
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	return len(stats) == 0 || slices.ContainsFunc(stats, func(path string) bool {
		stat, _ := os.ReadFile(path)
		fields := liveFields(string(stat))
		return fields != nil && fields[statGroup] == strconv.Itoa(group)
	})
}

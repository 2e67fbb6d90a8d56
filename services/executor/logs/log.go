package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"google.golang.org/protobuf/types/known/timestamppb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

const (
	keptSegments = 4
	// tailBytes is how much of the end of the output is also kept in memory.
	tailBytes = 16 << 10
)

// Log takes the output of one attempt. It never fails: what the disk refuses is left out.
type Log struct {
	book    *Book
	name    string
	attempt *tuttiv1.Attempt

	// lock is nil until the folder could be made.
	lock *os.File
	// segment is the one being written, if any, and room is what it can still take.
	segment  *os.File
	room     int64
	segments []string
	printed  int64
	tail     []byte
}

// Name is what Amend knows the log by.
func (l *Log) Name() string { return l.name }

func (l *Log) dir() string { return filepath.Join(l.book.dir, l.name) }

// open reports whether the log has its folder, which it makes if need be.
func (l *Log) open() bool {
	if l.lock != nil {
		return true
	}
	if os.MkdirAll(l.dir(), 0o700) != nil {
		return false
	}
	lock, err := os.Open(l.dir())
	if err != nil {
		return false
	}
	// A reader tries the lock only once there is an attempt, so this never waits.
	if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil || writeAttempt(l.dir(), l.attempt) != nil {
		_ = lock.Close()
		return false
	}
	l.lock = lock
	return true
}

func (l *Log) Write(p []byte) (int, error) {
	if l.tail = append(l.tail, p...); len(l.tail) > 2*tailBytes {
		l.tail = append(l.tail[:0], l.Tail()...)
	}
	end := l.printed + int64(len(p))
	for rest := p; len(rest) > 0 && (l.room > 0 || l.turn()); {
		n, err := l.segment.Write(rest[:min(int64(len(rest)), l.room)])
		rest, l.printed, l.room = rest[n:], l.printed+int64(n), l.room-int64(n)
		if err != nil {
			l.giveUpSegment()
			break
		}
	}
	l.printed = end
	return len(p), nil
}

// turn begins a segment at the current offset, and drops the oldest but the first.
func (l *Log) turn() bool {
	_ = l.segment.Close()
	if !l.open() {
		return false
	}
	path := filepath.Join(l.dir(), fmt.Sprintf("%019d", l.printed))
	var err error
	if l.segment, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		return false
	}
	if len(l.segments) == keptSegments {
		_ = os.Remove(l.segments[1])
		l.segments = append(l.segments[:1], l.segments[2:]...)
	}
	l.segments, l.room = append(l.segments, path), l.book.limits.SegmentBytes
	return true
}

// giveUpSegment removes an empty one, which would otherwise push out those that hold something.
func (l *Log) giveUpSegment() {
	if last := len(l.segments) - 1; l.room == l.book.limits.SegmentBytes {
		_ = os.Remove(l.segments[last])
		l.segments = l.segments[:last]
	}
	l.room = 0
}

// Tail returns the end of the output, whatever became of the disk.
func (l *Log) Tail() []byte { return l.tail[max(0, len(l.tail)-tailBytes):] }

// End records the outcome.
func (l *Log) End(outcome tuttiv1.EntryKind, failure string) {
	_ = l.segment.Close()
	l.attempt.Ended, l.attempt.Outcome, l.attempt.Error, l.attempt.Printed = timestamppb.Now(), outcome, failure, uint64(l.printed)
	if l.open() {
		_ = writeAttempt(l.dir(), l.attempt)
		_ = l.lock.Close()
	}
	l.book.shelve(l.name)
}

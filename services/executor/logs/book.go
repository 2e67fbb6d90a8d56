// Package logs keeps what actions print, within bounds, in files that any process can follow.
//
// Each attempt has a folder, named after the time at which it began. It holds the file `attempt`,
// and the output in segments that are named after their offsets. So whatever is missing, because it
// was dropped or couldn't be written, shows as a gap. The writer holds the folder's lock.
package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

const (
	attemptFile = "attempt"
	// droppedFile has the name of the latest log that was dropped.
	droppedFile = "dropped"
)

// Limits bound the output that is kept.
type Limits struct {
	// An attempt keeps its first segment, and its last three.
	SegmentBytes int64
	// Of the attempts that have ended, the oldest are dropped beyond these.
	TotalBytes int64
	Attempts   int
}

// Standard keeps 1 MiB of an attempt.
var Standard = Limits{SegmentBytes: 256 << 10, TotalBytes: 128 << 20, Attempts: 5000}

// Book is a folder of logs. One process writes to it at a time, and makes it when it is needed.
type Book struct {
	dir    string
	limits Limits

	counted sync.Once
	mu      sync.Mutex
	// latest is the number in the last name given out.
	latest int64
	// ended is in the order in which logs are dropped, and bytes is their sum.
	ended []shelved
	bytes int64
}

type shelved struct {
	name  string
	bytes int64
}

// NewBook touches no file.
func NewBook(dir string, limits Limits) *Book { return &Book{dir: dir, limits: limits} }

// Begin starts the log of an attempt.
func (b *Book) Begin(attempt *tuttiv1.Attempt) *Log {
	b.counted.Do(b.count)
	now := time.Now()
	b.mu.Lock()
	b.latest = max(b.latest+1, now.UnixNano())
	l := &Log{book: b, name: fmt.Sprintf("%019d", b.latest), attempt: proto.CloneOf(attempt)}
	b.mu.Unlock()
	l.attempt.Began = timestamppb.New(now)
	l.open()
	return l
}

// Amend records the end of an attempt that an earlier process began.
func (b *Book) Amend(name string, outcome tuttiv1.EntryKind, failure string) {
	dir := filepath.Join(b.dir, name)
	if attempt, err := readAttempt(dir); err == nil && attempt.GetEnded() == nil {
		attempt.Ended, attempt.Outcome, attempt.Error, attempt.Orphaned = timestamppb.Now(), outcome, failure, true
		_ = writeAttempt(dir, attempt)
	}
}

// count takes over what earlier processes have left.
func (b *Book) count() {
	logs, _ := numbered(b.dir)
	for _, log := range logs {
		b.latest = log.number
		b.shelve(log.name)
	}
}

// shelve counts a log that has ended, and makes room.
func (b *Book) shelve(name string) {
	log := shelved{name: name}
	segments, _ := numbered(filepath.Join(b.dir, name))
	for _, segment := range segments {
		if info, err := os.Stat(filepath.Join(b.dir, name, segment.name)); err == nil {
			log.bytes += info.Size()
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended, b.bytes = append(b.ended, log), b.bytes+log.bytes
	for b.bytes > b.limits.TotalBytes || len(b.ended) > b.limits.Attempts {
		oldest := b.ended[0]
		b.ended, b.bytes = b.ended[1:], b.bytes-oldest.bytes
		_ = os.RemoveAll(filepath.Join(b.dir, oldest.name))
		if path := filepath.Join(b.dir, droppedFile); oldest.name > readText(path) {
			_ = replace(path, []byte(oldest.name))
		}
	}
}

// entry is a log or a segment.
type entry struct {
	name   string
	number int64
}

// numbered lists the files that are named after numbers. Those have one width, and so are in order.
func numbered(dir string) ([]entry, error) {
	files, err := os.ReadDir(dir)
	entries := make([]entry, 0, len(files))
	for _, file := range files {
		if number, err := strconv.ParseInt(file.Name(), 10, 64); err == nil {
			entries = append(entries, entry{file.Name(), number})
		}
	}
	return entries, err
}

func readText(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

// replace shows a reader either the old file or the new one.
func replace(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func writeAttempt(dir string, attempt *tuttiv1.Attempt) error {
	data, err := proto.Marshal(attempt)
	if err != nil {
		return err
	}
	return replace(filepath.Join(dir, attemptFile), data)
}

func readAttempt(dir string) (*tuttiv1.Attempt, error) {
	data, err := os.ReadFile(filepath.Join(dir, attemptFile))
	if err != nil {
		return nil, err
	}
	attempt := &tuttiv1.Attempt{}
	return attempt, proto.Unmarshal(data, attempt)
}

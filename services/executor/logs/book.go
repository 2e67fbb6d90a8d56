// Package logs keeps what actions print, within bounds, in files that any process can follow.
//
// Each attempt has a file, named after the time at which it began, to which its end is added. The
// writer holds its lock. Any output is in a folder beside it, in segments that are named after their
// offsets. So whatever is missing, because it was dropped or couldn't be written, shows as a gap.
package logs

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

const (
	// outputFolder ends the name of the folder that has the segments.
	outputFolder = ".output"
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
	path := filepath.Join(b.dir, name)
	attempt, length, err := readAttempt(path)
	if err != nil || attempt.GetEnded() != nil {
		return
	}
	attempt.Ended, attempt.Outcome, attempt.Error, attempt.Orphaned = timestamppb.Now(), outcome, failure, true
	if file, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
		_, _ = writeAttempt(file, length, attempt)
		_ = file.Close()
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
	output := filepath.Join(b.dir, name+outputFolder)
	segments, _ := numbered(output)
	for _, segment := range segments {
		if info, err := os.Stat(filepath.Join(output, segment.name)); err == nil {
			log.bytes += info.Size()
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended, b.bytes = append(b.ended, log), b.bytes+log.bytes
	for b.bytes > b.limits.TotalBytes || len(b.ended) > b.limits.Attempts {
		oldest := b.ended[0]
		b.ended, b.bytes = b.ended[1:], b.bytes-oldest.bytes
		_ = os.RemoveAll(filepath.Join(b.dir, oldest.name+outputFolder))
		_ = os.Remove(filepath.Join(b.dir, oldest.name))
		if path := filepath.Join(b.dir, droppedFile); oldest.name > readText(path) {
			overwrite(path, oldest.name)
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

// overwrite is for texts of one length. Unlike replacing or truncating a file, it makes the disk do nothing at once.
func overwrite(path, text string) {
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = file.WriteString(text)
		_ = file.Close()
	}
}

// writeAttempt adds to the records that a file has up to an offset, and returns their new length.
func writeAttempt(file *os.File, offset int64, attempt *tuttiv1.Attempt) (int64, error) {
	var record bytes.Buffer
	if _, err := protodelim.MarshalTo(&record, attempt); err != nil {
		return 0, err
	}
	n, err := file.WriteAt(record.Bytes(), offset)
	return offset + int64(n), err
}

// readAttempt returns a file's last whole record, and where that ends.
func readAttempt(path string) (attempt *tuttiv1.Attempt, length int64, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, 0, err
	}
	for rest := bytes.NewReader(data); ; {
		next := &tuttiv1.Attempt{}
		if protodelim.UnmarshalFrom(rest, next) != nil || next.GetBegan() == nil {
			break
		}
		attempt, length = next, int64(len(data)-rest.Len())
	}
	if attempt == nil {
		return nil, 0, io.ErrUnexpectedEOF
	}
	return attempt, length, nil
}

// Rewrite has a function overwrite parts of an attempt's output, once nothing more is added to it.
func (b *Book) Rewrite(name string, overwrite func([]byte)) {
	folder := filepath.Join(b.dir, name+outputFolder)
	segments, _ := numbered(folder)
	var output []byte
	var ends []int
	for _, segment := range segments {
		text, _ := os.ReadFile(filepath.Join(folder, segment.name))
		output = append(output, text...)
		ends = append(ends, len(output))
	}
	overwrite(output)
	from := 0
	for i, segment := range segments {
		if file, err := os.OpenFile(filepath.Join(folder, segment.name), os.O_WRONLY, 0); err == nil {
			_, _ = file.Write(output[from:ends[i]])
			_ = file.Close()
		}
		from = ends[i]
	}
}

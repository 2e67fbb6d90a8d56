package logs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

const lookEvery = 100 * time.Millisecond

// Send takes a response. Its error ends the reading.
type Send func(*tuttiv1.ReadLogsResponse) error

// Read answers a request with the logs of one site, or of all where that is empty. It only reads
// files, so the writer may be any process, and a slow reader holds nothing up.
func (b *Book) Read(ctx context.Context, site string, request *tuttiv1.ReadLogsRequest, send Send) error {
	if until, err := strconv.ParseInt(readText(filepath.Join(b.dir, droppedFile)), 10, 64); err == nil {
		if err := send(&tuttiv1.ReadLogsResponse{DroppedUntil: timestamppb.New(time.Unix(0, until))}); err != nil {
			return err
		}
	}
	wanted := func(a *tuttiv1.Attempt) bool {
		name, change := request.GetComponent(), request.GetChangeId()
		return (site == "" || site == model.SiteOf(a.GetComponent())) && (change == "" || change == a.GetChangeId()) &&
			(name == "" || name == a.GetComponent() || name == model.ShortName(a.GetComponent()))
	}
	var marks map[string]*bookmark
	for {
		logs, err := numbered(b.dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		earlier := marks
		marks = make(map[string]*bookmark, len(logs))
		for _, log := range logs {
			mark := earlier[log.name]
			if mark == nil {
				mark = &bookmark{path: filepath.Join(b.dir, log.name)}
			}
			marks[log.name] = mark
			if news := mark.advance(wanted); news != nil {
				if err := send(news); err != nil {
					return err
				}
			}
		}
		if !request.GetFollow() {
			return nil
		}
		select {
		case <-time.After(lookEvery):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// bookmark is how far a reader has got in one log.
type bookmark struct {
	path   string
	offset int64
	// These say what it has sent: anything, the loss of the writer, and all there will be.
	begun, orphaned, done bool
}

// advance returns what is new, or nil.
func (m *bookmark) advance(wanted func(*tuttiv1.Attempt) bool) *tuttiv1.ReadLogsResponse {
	if m.done {
		return nil
	}
	attempt, err := currentAttempt(m.path)
	if err != nil {
		// It is being made, or dropped.
		return nil
	}
	if m.done = !wanted(attempt); m.done {
		return nil
	}
	m.done = attempt.GetEnded() != nil
	news := &tuttiv1.ReadLogsResponse{Attempt: attempt, Excerpts: m.excerpts(attempt)}
	if m.begun && !m.done && m.orphaned == attempt.GetOrphaned() && len(news.Excerpts) == 0 {
		return nil
	}
	m.begun, m.orphaned = true, attempt.GetOrphaned()
	return news
}

func currentAttempt(path string) (*tuttiv1.Attempt, error) {
	attempt, _, err := readAttempt(path)
	if err != nil || attempt.GetEnded() != nil || isLocked(path) {
		return attempt, err
	}
	// It may have ended just now.
	if attempt, _, err = readAttempt(path); err == nil && attempt.GetEnded() == nil {
		attempt.Orphaned = true
	}
	return attempt, err
}

func isLocked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

func (m *bookmark) excerpts(attempt *tuttiv1.Attempt) (excerpts []*tuttiv1.Excerpt) {
	var last *tuttiv1.Excerpt
	segments, _ := numbered(m.path + outputFolder)
	for _, segment := range segments {
		from := max(m.offset, segment.number)
		text := readFrom(filepath.Join(m.path+outputFolder, segment.name), from-segment.number)
		if len(text) == 0 {
			continue
		}
		if last == nil || from > m.offset {
			last = &tuttiv1.Excerpt{Dropped: uint64(from - m.offset)}
			excerpts = append(excerpts, last)
		}
		last.Text, m.offset = append(last.Text, text...), from+int64(len(text))
	}
	switch missing := int64(attempt.GetPrinted()) - m.offset; {
	case missing > 0:
		excerpts = append(excerpts, &tuttiv1.Excerpt{Dropped: uint64(missing)})
	case last != nil && attempt.GetEnded() == nil:
		// Half a character waits for its other half.
		n := partialRune(last.Text)
		last.Text, m.offset = last.Text[:len(last.Text)-n], m.offset-int64(n)
		if len(last.Text) == 0 && last.Dropped == 0 {
			excerpts = excerpts[:len(excerpts)-1]
		}
	}
	return excerpts
}

// readFrom returns what it can. The rest shows as a gap.
func readFrom(path string, offset int64) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.NewSectionReader(file, offset, Standard.SegmentBytes))
	return text
}

// partialRune counts the bytes at the end that begin a character and don't finish it.
func partialRune(text []byte) int {
	for n := 1; n < utf8.UTFMax && n <= len(text); n++ {
		if end := text[len(text)-n:]; utf8.RuneStart(end[0]) && !utf8.FullRune(end) {
			return n
		}
	}
	return 0
}

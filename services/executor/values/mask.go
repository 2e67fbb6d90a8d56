package values

import (
	"io"
	"slices"
	"strings"

	"github.com/tutti-mesh/tutti/services/internal/secret"
)

// Masker passes a stream on with its secrets hidden, however they are split between writes.
type Masker struct {
	to      io.Writer
	secrets []Secrets
	// held may be the beginning of a secret. Its first so many bytes are part of one already.
	held   []byte
	hidden int
	// masking says that the last byte passed on was hidden.
	masking bool
}

// NewMasker writes to a writer that never fails.
func NewMasker(to io.Writer, secrets ...Secrets) *Masker {
	return &Masker{to: to, secrets: slices.DeleteFunc(secrets, func(s Secrets) bool { return !s.Any() })}
}

// Mask hides some secrets in a text.
func Mask(text string, secrets ...Secrets) string {
	var masked strings.Builder
	m := NewMasker(&masked, secrets...)
	_, _ = m.Write([]byte(text))
	m.Flush()
	return masked.String()
}

// Blot overwrites the secrets in a text with as many stars.
func (s Secrets) Blot(text []byte) {
	m := NewMasker(nil, s)
	m.held = slices.Clone(text)
	m.scan(true, func(i int, hidden bool) {
		if hidden {
			text[i] = '*'
		}
	})
}

func (m *Masker) Write(p []byte) (int, error) {
	if len(m.secrets) == 0 {
		return m.to.Write(p)
	}
	m.held = append(m.held, p...)
	m.pass(false)
	return len(p), nil
}

// Flush ends the stream.
func (m *Masker) Flush() { m.pass(true) }

func (m *Masker) pass(ended bool) {
	out := make([]byte, 0, len(m.held))
	m.scan(ended, func(i int, hidden bool) {
		if !hidden {
			out = append(out, m.held[i])
		} else if !m.masking {
			out = append(out, secret.Mask...)
		}
		m.masking = hidden
	})
	if len(out) > 0 {
		_, _ = m.to.Write(out)
	}
}

// scan settles each byte that no later one can make part of a secret, and keeps the rest. Secrets may overlap.
func (m *Masker) scan(ended bool, settle func(i int, hidden bool)) {
	i := 0
	for ; i < len(m.held); i++ {
		length, open := m.match(m.held[i:])
		if open && !ended {
			break
		}
		m.hidden = max(m.hidden, length)
		settle(i, m.hidden > 0)
		m.hidden = max(m.hidden-1, 0)
	}
	m.held = append(m.held[:0], m.held[i:]...)
}

func (m *Masker) match(text []byte) (longest int, open bool) {
	for _, secrets := range m.secrets {
		for _, f := range secrets.byFirst[text[0]] {
			length, more := f.match(text)
			longest, open = max(longest, length), open || more
		}
	}
	return longest, open
}

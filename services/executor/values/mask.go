package values

import (
	"bytes"
	"io"
	"strings"
)

const mask = "***"

// Masker passes a stream on with its secrets hidden, however they are split between writes.
type Masker struct {
	to      io.Writer
	secrets [][]byte
	// held may be the beginning of a secret. hidden says which of its bytes are part of one already.
	held   []byte
	hidden []bool
	// masking says that the last byte passed on was hidden.
	masking bool
}

// Masker writes to a writer that never fails.
func (s Secrets) Masker(to io.Writer) *Masker {
	m := &Masker{to: to}
	for _, f := range s.forms {
		m.secrets = append(m.secrets, []byte(f.text))
	}
	return m
}

// Mask hides the secrets in a text.
func (s Secrets) Mask(text string) string {
	var masked strings.Builder
	m := s.Masker(&masked)
	_, _ = m.Write([]byte(text))
	m.Flush()
	return masked.String()
}

func (m *Masker) Write(p []byte) (int, error) {
	if len(m.secrets) == 0 {
		return m.to.Write(p)
	}
	m.held, m.hidden = append(m.held, p...), append(m.hidden, make([]bool, len(p))...)
	settled := len(m.held)
	for _, secret := range m.secrets {
		m.hide(secret)
		for i := max(0, len(m.held)-len(secret)+1); i < settled; i++ {
			if bytes.HasPrefix(secret, m.held[i:]) {
				settled = i
			}
		}
	}
	m.pass(settled)
	return len(p), nil
}

// hide marks every occurrence, also those that overlap.
func (m *Masker) hide(secret []byte) {
	for from, marked := 0, 0; ; from++ {
		i := bytes.Index(m.held[from:], secret)
		if i < 0 {
			return
		}
		from += i
		for marked = max(marked, from); marked < from+len(secret); marked++ {
			m.hidden[marked] = true
		}
	}
}

// Flush ends the stream.
func (m *Masker) Flush() { m.pass(len(m.held)) }

func (m *Masker) pass(n int) {
	out := make([]byte, 0, n)
	for i, b := range m.held[:n] {
		if !m.hidden[i] {
			out = append(out, b)
		} else if !m.masking {
			out = append(out, mask...)
		}
		m.masking = m.hidden[i]
	}
	m.held, m.hidden = append(m.held[:0], m.held[n:]...), append(m.hidden[:0], m.hidden[n:]...)
	if len(out) > 0 {
		_, _ = m.to.Write(out)
	}
}

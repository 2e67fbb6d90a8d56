package values

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

const (
	// MaxBytes is the most that a secret may have, and all that an action publishes.
	MaxBytes = 64 << 10
	// leastLine is the length from which one line of a longer secret counts by itself. Hiding a
	// shorter one, such as a brace, would garble all output.
	leastLine     = 6
	byteOrderMark = "\uFEFF"
)

// Secrets is the texts that an action must not give away.
type Secrets struct{ forms []form }

// form is one way in which a secret can show.
type form struct{ param, text string }

// resolve returns a setting's text, and remembers it if it is a secret.
func (s *Secrets) resolve(setting *tuttiv1.Setting) (string, error) {
	if !model.IsSecret(setting.GetValue()) {
		return setting.GetValue().GetText(), nil
	}
	secret, err := readSecret(setting.GetValue())
	if err != nil {
		return "", fmt.Errorf("can't read the secret of the param %s: %w", setting.GetName(), err)
	}
	s.Add(setting.GetName(), secret)
	return secret, nil
}

// Add makes a param's text a secret: whole, line by line, and as JSON quotes it.
func (s *Secrets) Add(param, secret string) {
	texts := []string{secret, strings.TrimSpace(secret)}
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); len(line) >= leastLine {
			texts = append(texts, line)
		}
	}
	for _, text := range texts {
		for _, written := range []string{text, escaped(text)} {
			if f := (form{param, written}); written != "" && !slices.Contains(s.forms, f) {
				s.forms = append(s.forms, f)
			}
		}
	}
}

func escaped(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Any string can be encoded.
	return quoted.String()[1 : quoted.Len()-len("\"\n")]
}

// Any reports whether there is a secret.
func (s Secrets) Any() bool { return len(s.forms) > 0 }

// within returns the param of a secret that a text holds, or "".
func (s Secrets) within(text string) string {
	for _, f := range s.forms {
		if strings.Contains(text, f.text) {
			return f.param
		}
	}
	return ""
}

func readSecret(value *tuttiv1.Value) (string, error) {
	if name := value.GetEnv(); name != "" {
		if secret := os.Getenv(name); secret != "" {
			return secret, nil
		}
		return "", fmt.Errorf("the variable %s is unset or empty", name)
	}
	secret, err := ReadFile(value.GetFile(), MaxBytes)
	if err != nil {
		return "", err
	}
	if line, ended := strings.CutSuffix(secret, "\n"); ended {
		secret = strings.TrimSuffix(line, "\r")
	}
	if secret = strings.TrimPrefix(secret, byteOrderMark); secret == "" {
		return "", fmt.Errorf("%s is empty", value.GetFile())
	}
	return secret, nil
}

// ErrTooLong means that a file is past its limit.
var ErrTooLong = errors.New("is too long")

// ReadFile reads a plain file of a bounded size. It never waits, as it would for a named pipe.
func ReadFile(path string, limit int) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a plain file", path)
	}
	text, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(text) > limit {
		return "", fmt.Errorf("%s %w: the limit is %d KiB", path, ErrTooLong, limit>>10)
	}
	return string(text), err
}

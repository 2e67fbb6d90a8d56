package values

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

var keyPattern = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// ErrTooMuch means that an action publishes more than it may.
var ErrTooMuch = fmt.Errorf("it publishes more than %d KiB", MaxBytes>>10)

// Publisher gathers what one action publishes. Its errors quote no value.
type Publisher struct {
	// Ports are those that the transition lists.
	Ports   []string
	Secrets Secrets
	// Published holds the values by port and key.
	Published map[string]map[string]string
	// Probing lets it give a Version too.
	Probing bool
	Version string

	bytes int
}

// Read takes the lines of $TUTTI_OUTPUT.
func (p *Publisher) Read(text string) error {
	if len(text) > MaxBytes {
		return ErrTooMuch
	}
	for i, line := range strings.Split(strings.TrimPrefix(text, byteOrderMark), "\n") {
		if err := p.readLine(strings.TrimSuffix(line, "\r")); err != nil {
			return fmt.Errorf("line %d of $TUTTI_OUTPUT: %w", i+1, err)
		}
	}
	return nil
}

func (p *Publisher) readLine(line string) error {
	if strings.TrimSpace(line) == "" {
		return nil
	}
	// A secret may have an = of its own, and so lie across the key and the value.
	if err := p.refuseSecret(line); err != nil {
		return err
	}
	name, value, found := strings.Cut(line, "=")
	if !found {
		return errors.New("write PORT.KEY=VALUE, or KEY=VALUE")
	}
	port, key, found := strings.Cut(strings.TrimSpace(name), ".")
	switch {
	case found:
		return p.Set(port, key, value)
	case p.Probing && port == VersionKey:
		return p.SetVersion(value)
	case len(p.Ports) == 0 && p.Probing:
		return errors.New("the type has no provide port")
	case len(p.Ports) == 0:
		return errors.New("the transition lists no port in `publishes`")
	case len(p.Ports) > 1:
		return fmt.Errorf("name the port, as in %s.KEY=VALUE, since the transition publishes on several", p.Ports[0])
	}
	return p.Set(p.Ports[0], port, value)
}

// VersionKey is the name under which a probe reports its component's version.
const VersionKey = "version"

// SetVersion takes the version that a probe reports.
func (p *Publisher) SetVersion(version string) error {
	p.Version = strings.TrimSpace(version)
	return cmp.Or(p.refuseSecret(version), checkValue(VersionKey, version))
}

// Set publishes one value, in place of any earlier one.
func (p *Publisher) Set(port, key, value string) error {
	if err := p.refuseSecret(key + "=" + value); err != nil {
		return err
	}
	if !slices.Contains(p.Ports, port) {
		return fmt.Errorf("the transition doesn't list the port %.128q in `publishes`", port)
	}
	if err := checkValue(key, value); err != nil {
		return err
	}
	if p.bytes += len(key) + len(value); p.bytes > MaxBytes {
		return ErrTooMuch
	}
	if p.Published == nil {
		p.Published = map[string]map[string]string{}
	}
	if p.Published[port] == nil {
		p.Published[port] = map[string]string{}
	}
	for other := range p.Published[port] {
		if other != key && len(other) == len(key) && Variable(other) == Variable(key) {
			return fmt.Errorf("the keys %s and %s would be one variable", other, key)
		}
	}
	p.Published[port][key] = value
	return nil
}

func (p *Publisher) refuseSecret(text string) error {
	if param := p.Secrets.within(text); param != "" {
		return fmt.Errorf("it would publish the secret of the param %s", param)
	}
	return nil
}

func checkValue(key, value string) error {
	if len(key) > 128 || !keyPattern.MatchString(key) {
		return fmt.Errorf("%.128q is not a valid key: use up to 128 ASCII letters, digits, _ and -", key)
	}
	if !utf8.ValidString(value) || strings.ContainsAny(value, "\x00\r\n") {
		return fmt.Errorf("the value of %s must be one line of UTF-8 text", key)
	}
	return nil
}

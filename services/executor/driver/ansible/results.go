package ansible

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tutti-mesh/tutti/services/executor/values"
	"github.com/tutti-mesh/tutti/services/internal/secret"
)

const (
	maxResultsBytes = 16 << 20
	// awayFile is there while a task runs on another machine.
	awayFile = "away"
)

// results is what tutti.py has written.
type results struct {
	// Ran says that one of the playbook's own tasks has run, and Failed that a task has failed.
	Ran, Failed bool
	// Unreachable says that a host was out of reach, and Lost that a task may have begun there.
	Unreachable, Lost bool
	Stats             []stat
}

// stat is one thing that a host has given to set_stats, in the task with this number.
type stat struct {
	Task  int
	Name  string
	Value json.RawMessage
}

func readResults(dir string) (r results, err error) {
	text, err := secret.ReadFile(filepath.Join(dir, "results.json"), maxResultsBytes)
	if err == nil {
		err = json.Unmarshal([]byte(text), &r)
	}
	if err != nil {
		return r, fmt.Errorf("can't read Ansible's results: %w", err)
	}
	return r, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// given is a value as a task has given it.
type given struct {
	port, key string
	task      int
}

// publish takes each mapping that is named after a port and, if there is only one port, each single
// value. A playbook's other stats aren't meant for Tutti. A later task wins.
func (r results) publish(to *values.Publisher) (first error) {
	seen := map[given]values.Value{}
	for _, s := range r.Stats {
		port, entries, err := s.entries(to)
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			value, _ := single(entries[key])
			if other, twice := seen[given{port, key, s.Task}]; twice && other != value {
				err = fmt.Errorf("one task gives several values for %s, as its hosts differ: give it run_once", key)
			} else if seen[given{port, key, s.Task}] = value; !twice {
				err = cmp.Or(err, set(to, port, key, value))
			}
		}
		if err != nil && first == nil {
			first = fmt.Errorf("set_stats: %w", err)
		}
	}
	return first
}

func set(to *values.Publisher, port, key string, value values.Value) error {
	if port == "" {
		return to.SetVersion(value.Text)
	}
	return to.Set(port, key, value)
}

// entries returns a stat's values by key, and their port. That is empty for a probe's version.
func (s stat) entries(to *values.Publisher) (port string, entries map[string]json.RawMessage, _ error) {
	_, isSingle := single(s.Value)
	i := slices.IndexFunc(to.Ports, func(port string) bool { return identifier(port) == identifier(s.Name) })
	switch isPort := i >= 0 && s.Value[0] == '{'; {
	case to.Probing && s.Name == values.VersionKey:
		return "", map[string]json.RawMessage{s.Name: s.Value}, nil
	case isSingle && !isPort && len(to.Ports) == 1:
		return to.Ports[0], map[string]json.RawMessage{s.Name: s.Value}, nil
	case i < 0:
		return "", nil, nil
	case json.Unmarshal(s.Value, &entries) != nil:
		return "", nil, fmt.Errorf("%s must be a mapping of keys to values", s.Name)
	}
	return to.Ports[i], entries, nil
}

// single takes `{secret: VALUE}` for a secret, and leaves all but a string as JSON. It reports whether that is no list or mapping.
func single(raw json.RawMessage) (value values.Value, isSingle bool) {
	var marked map[string]json.RawMessage
	if json.Unmarshal(raw, &marked) == nil && len(marked) == 1 && marked["secret"] != nil {
		value.Secret, raw = true, marked["secret"]
	}
	if json.Unmarshal(raw, &value.Text) != nil {
		value.Text = string(raw)
	}
	return value, value.Secret || raw[0] != '{' && raw[0] != '['
}

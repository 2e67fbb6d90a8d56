package ansible

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/tutti-mesh/tutti/services/executor/values"
)

const maxResultsBytes = 1 << 20

// Results is what tutti.py has written.
type Results struct {
	// Ran says that a task has run on some host, and Lost that a host was then out of reach.
	Ran, Lost bool
	Stats     []stats
}

type stats map[string]json.RawMessage

// ReadResults reads those of the run that had this folder.
func ReadResults(dir string) (results Results, err error) {
	text, err := values.ReadFile(filepath.Join(dir, "results.json"), maxResultsBytes)
	if err == nil {
		err = json.Unmarshal([]byte(text), &results)
	}
	if err != nil {
		return results, fmt.Errorf("can't read Ansible's results: %w", err)
	}
	return results, nil
}

// Publish takes each mapping that is named after a port and, if there is only one port, each single
// value. A playbook's other stats aren't meant for Tutti.
func (r Results) Publish(to *values.Publisher) error {
	if !r.Ran {
		return errors.New("no task ran: the playbook's hosts, or the tags, match nothing")
	}
	for _, set := range r.Stats {
		for _, name := range slices.Sorted(maps.Keys(set)) {
			if err := publish(to, name, set[name]); err != nil {
				return fmt.Errorf("set_stats: %w", err)
			}
		}
	}
	return nil
}

func publish(to *values.Publisher, name string, value json.RawMessage) error {
	if to.Probing && name == values.VersionKey {
		return to.SetVersion(plain(value))
	}
	if value[0] != '{' && value[0] != '[' && len(to.Ports) == 1 {
		return to.Set(to.Ports[0], name, plain(value))
	}
	i := slices.IndexFunc(to.Ports, func(port string) bool { return identifier(port) == identifier(name) })
	if i < 0 {
		return nil
	}
	var onPort stats
	if json.Unmarshal(value, &onPort) != nil {
		return fmt.Errorf("%s must be a mapping of keys to values", name)
	}
	for _, key := range slices.Sorted(maps.Keys(onPort)) {
		if err := to.Set(to.Ports[i], key, plain(onPort[key])); err != nil {
			return err
		}
	}
	return nil
}

// plain leaves all but a string as JSON.
func plain(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

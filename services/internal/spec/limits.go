package spec

import (
	"fmt"
	"time"

	"go.yaml.in/yaml/v4"
)

// The limits are well above real use. docs/files.md states them.
const (
	maxFileSize   = 16 << 20
	maxDepth      = 32
	maxNameLength = 200
	maxTakes      = 1000 * time.Hour
	// maxExpansion bounds the values that aliases add to one file.
	maxExpansion = 2_000_000
	// bytesPerValue makes long text count as several values.
	bytesPerValue = 32
)

// expansion counts what a file's aliases stand for, without following them.
type expansion struct {
	sizes map[*yaml.Node]int
	added int
}

func newExpansion() *expansion { return &expansion{sizes: map[*yaml.Node]int{}} }

// measure returns the number of values in a node once its aliases are expanded.
func (e *expansion) measure(n *yaml.Node) (int, error) {
	if n.Kind == yaml.AliasNode {
		at := yaml.Mark{Line: n.Line, Column: n.Column}
		// An anchor comes before its aliases, so one that has no size yet encloses this alias.
		size, measured := e.sizes[n.Alias]
		if !measured {
			return 0, &yaml.LoadError{Mark: at, Message: fmt.Sprintf("the alias *%s is inside its own anchor", n.Value)}
		}
		if e.added += size; e.added > maxExpansion {
			return 0, &yaml.LoadError{Mark: at, Message: fmt.Sprintf("aliases expand to more than the limit of %d values", maxExpansion)}
		}
		return size, nil
	}
	total := 1 + len(n.Value)/bytesPerValue
	for _, child := range n.Content {
		size, err := e.measure(child)
		if err != nil {
			return 0, err
		}
		total += size
	}
	if n.Anchor != "" {
		e.sizes[n] = total
	}
	return total, nil
}

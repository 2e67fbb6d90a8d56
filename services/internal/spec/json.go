package spec

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// parseJSON gives JSON the nodes and positions that it would have as YAML. YAML's own parser refuses
// or alters some valid JSON: a surrogate pair, a key on another line than its colon, some characters.
// It returns nil for anything else, which that parser is left to read, or to find the fault in.
func parseJSON(content []byte) *yaml.Node {
	if !json.Valid(content) || !utf8.Valid(content) {
		return nil
	}
	return (&jsonReader{rest: content, line: 1, column: 1}).value(0)
}

// jsonReader goes through JSON that is known to be valid.
type jsonReader struct {
	rest         []byte
	line, column int
}

func (r *jsonReader) take(length int) []byte {
	taken := r.rest[:length]
	r.rest = r.rest[length:]
	for _, character := range string(taken) {
		if r.column++; character == '\n' {
			r.line, r.column = r.line+1, 1
		}
	}
	return taken
}

// next moves on to a value or a closing bracket, and returns its first byte.
func (r *jsonReader) next() byte {
	r.take(len(r.rest) - len(bytes.TrimLeft(r.rest, " \t\r\n,:")))
	return r.rest[0]
}

func (r *jsonReader) value(depth int) *yaml.Node {
	first := r.next()
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line, Column: r.column}
	switch first {
	case '{':
		n.Kind, n.Tag = yaml.MappingNode, "!!map"
		return r.collection(n, '}', depth+1)
	case '[':
		n.Kind, n.Tag = yaml.SequenceNode, "!!seq"
		return r.collection(n, ']', depth+1)
	case '"':
		return r.text(n)
	case 't', 'f':
		n.Tag = "!!bool"
	case 'n':
		n.Tag = "!!null"
	default:
		n.Tag = "!!float"
	}
	length := bytes.IndexAny(r.rest, " \t\r\n,]}")
	if length < 0 {
		length = len(r.rest)
	}
	n.Value = string(r.take(length))
	return n
}

func (r *jsonReader) collection(n *yaml.Node, closing byte, depth int) *yaml.Node {
	if depth > maxDepth {
		return nil
	}
	for r.take(1); r.next() != closing; {
		item := r.value(depth)
		if item == nil {
			return nil
		}
		n.Content = append(n.Content, item)
	}
	r.take(1)
	return n
}

func (r *jsonReader) text(n *yaml.Node) *yaml.Node {
	end := 1
	for ; r.rest[end] != '"'; end++ {
		if r.rest[end] == '\\' {
			end++
		}
	}
	written := r.take(end + 1)
	_ = json.Unmarshal(written, &n.Value) // It is valid.
	// Half a surrogate pair is no character, and has been replaced by this one.
	if replaced := strings.Count(n.Value, "\ufffd"); replaced > 0 &&
		replaced > bytes.Count(written, []byte("\ufffd"))+bytes.Count(bytes.ToLower(written), []byte(`\ufffd`)) {
		return nil
	}
	n.Tag, n.Style = "!!str", yaml.DoubleQuotedStyle
	return n
}

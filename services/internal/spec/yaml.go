package spec

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"
)

// version12 is the directive, where only others and comments lie between it and its document.
var version12 = regexp.MustCompile(`(?m)^(%YAML[ \t]+1\.)2((?:[ \t].*)?\r?\n(?:[ \t]*(?:[%#].*)?\r?\n)*---)`)

// asVersion11 gets `%YAML 1.2` past a parser that takes only 1.1. The two differ in what plain
// scalars mean, and those are read as text.
func asVersion11(content []byte) []byte {
	if !bytes.Contains(content, []byte("%YAML")) {
		return content
	}
	return version12.ReplaceAll(content, []byte("${1}1${2}"))
}

// plainTags leave a value what it is written as.
var plainTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!seq", "!!map", "!!merge"}

// checkTags refuses a tag that would be dropped: `!env PASSWORD` would be that word, and the
// command `! test -e lock` its opposite.
func checkTags(n *yaml.Node) error {
	if n.Tag == "!" || n.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, n.Tag) {
		return &yaml.LoadError{
			Mark:    yaml.Mark{Line: n.Line, Column: n.Column},
			Message: fmt.Sprintf("the YAML tag %s isn't supported; if it is part of a text, put that in quotes", quote(n.Tag)),
		}
	}
	for _, child := range n.Content {
		if err := checkTags(child); err != nil {
			return err
		}
	}
	return nil
}

package spec

import (
	"fmt"
	"strings"

	"github.com/tutti-mesh/tutti/services/internal/model"
)

// FullName finds a component's name, as a person typed it, among full names. A short name will do
// if only one site has it.
func FullName(name string, fullNames []string) (string, error) {
	var matches, known []string
	for _, full := range fullNames {
		candidate := full
		if !strings.Contains(name, "/") {
			candidate = model.ShortName(full)
		}
		if candidate == name {
			matches = append(matches, full)
		}
		known = append(known, candidate)
	}
	switch meant := nearest(name, known); {
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) > 1:
		return "", fmt.Errorf(ambiguous, quote(name), matches[0], matches[1])
	case meant != "":
		return "", fmt.Errorf("there is no component %s; did you mean %q?", quote(name), meant)
	}
	return "", fmt.Errorf("there is no component %s", quote(name))
}

const ambiguous = "%s is ambiguous: it may be %s or %s, so write its site too"

package picture

import (
	"fmt"
	"regexp"
	"unicode/utf16"
)

// These are the defaults of Mermaid's maxEdges and maxTextSize, which a diagram can't raise itself.
const mermaidEdges, mermaidCharacters = 500, 50_000

var mermaidEdge = regexp.MustCompile(`(?m)^  n\d+ -`)

// CheckMermaid says why Mermaid, as it is set up by default, won't draw a picture's text.
func CheckMermaid(text string) error {
	if edges := len(mermaidEdge.FindAllStringIndex(text, -1)); edges > mermaidEdges {
		return fmt.Errorf("it has %d edges, and maxEdges is %d by default", edges, mermaidEdges)
	}
	if characters := len(utf16.Encode([]rune(text))); characters > mermaidCharacters {
		return fmt.Errorf("it has %d characters, and maxTextSize is %d by default", characters, mermaidCharacters)
	}
	return nil
}

package shapes

import (
	"fmt"
	"strings"
)

// Chain deploys components of one site, each with one action that needs the component before it.
// The command may be empty. It has no conflict.
func Chain(length int, command string) Case {
	run := ""
	if command != "" {
		run = fmt.Sprintf(", run: %q", command)
	}
	var b strings.Builder
	const common = "places: [absent, up], initial: absent, running: up, provides: {out: [up]}"
	fmt.Fprintf(&b, "types:\n  first: {%s, behaviors: {deploy: {act: {from: absent, to: up%s}}}}\n", common, run)
	fmt.Fprintf(&b, "  link: {%s, uses: {in: []}, behaviors: {deploy: {act: {from: absent, to: up, needs: [in]%s}}}}\n", common, run)
	b.WriteString("sites:\n  s:\n    components:\n      c0: {type: first}\n")
	for i := 1; i < length; i++ {
		fmt.Fprintf(&b, "      c%d: {type: link, connect: {in: c%d.out}}\n", i, i-1)
	}
	return Case{System: b.String(), Goals: fmt.Sprintf(staysUp, "s")}
}

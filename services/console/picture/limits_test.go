package picture

import (
	"strings"
	"testing"
)

func TestMermaidsLimitsAreThoseOfItsDefaults(t *testing.T) {
	g := &graph{nodes: []node{{id: "a"}}}
	for i := range 500 {
		g.edges = append(g.edges, edge{from: "a", to: "a", dashed: i%2 == 0})
	}
	if err := CheckMermaid(g.Mermaid()); err != nil {
		t.Error(err)
	}
	g.edges = append(g.edges, g.edges[0])
	if err := CheckMermaid(g.Mermaid()); err == nil || !strings.Contains(err.Error(), "501 edges") {
		t.Errorf("one edge too many gives %v", err)
	}
	if long := strings.Repeat("·", 50_000); CheckMermaid(long) != nil || CheckMermaid(long+"x") == nil {
		t.Error("the limit isn't 50,000 characters")
	}
}

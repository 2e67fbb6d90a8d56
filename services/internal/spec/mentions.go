package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/tutti-mesh/tutti/services/internal/model"
)

// mention is a name in `consent.sites` or `open_to`. A misspelt one would be a rule that never applies.
type mention struct {
	name string
	at   node
	kind mentionKind
}

type mentionKind int

const (
	aSite mentionKind = iota
	// aTeam is a catalog's customer, which needs no site.
	aTeam
)

func (n node) mention(name string, kind mentionKind) {
	n.file.mentions = append(n.file.mentions, mention{name, n, kind})
}

func readSiteNames(n node, kind mentionKind) (sites []string) {
	for _, item := range n.items() {
		if name, ok := item.name(); ok {
			item.mention(name, kind)
			sites = append(sites, name)
		}
	}
	return sites
}

// checkMentions reports a name that looks like a slip, and any unknown site where the files have the whole
// system. One team's files may well name a distant site, so for those it returns warnings.
func (l *loader) checkMentions(peers []string) (warnings []Problem) {
	if len(l.mentions) == 0 || l.incomplete {
		return nil
	}
	known := slices.AppendSeq(slices.Clone(peers), maps.Keys(l.sites))
	for _, c := range l.components {
		for _, connection := range c.def.GetConnections() {
			for _, provider := range connection.GetProviders() {
				known = append(known, model.SiteOf(provider.GetComponent()))
			}
		}
	}
	known = model.Distinct(known)
	for _, m := range l.mentions {
		if _, found := slices.BinarySearch(known, m.name); found {
			continue
		}
		switch meant := slipOf(m.name, known); {
		case meant != "" || m.kind == aSite && !l.partial && len(l.sites) > 1:
			l.storeMayHelp = true
			m.at.report("there is no site %s (if it is elsewhere, add `%s: {}` to the sites)", quote(m.name), m.name)
			l.problems[len(l.problems)-1].Suggestion = meant
		case m.kind == aSite:
			at := m.at.source()
			message := fmt.Sprintf("nothing else names a site %s, so check its spelling; `%s: {}` among the sites says that there is one", quote(m.name), m.name)
			warnings = append(warnings, Problem{File: at.GetFile(), Line: int(at.GetLine()), Column: int(at.GetColumn()), Message: message})
		}
	}
	return warnings
}

// slipOf returns the name that another is probably a slip for. One with another number is a sibling's.
func slipOf(written string, names []string) string {
	letters := func(name string) string { return strings.TrimRightFunc(name, unicode.IsDigit) }
	sorted := func(name string) string { return string(slices.Sorted(slices.Values([]byte(name)))) }
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return letters(name) == letters(written) })
	if i := slices.IndexFunc(names, func(name string) bool { return sorted(name) == sorted(written) }); i >= 0 {
		return names[i]
	}
	return nearest(written, names)
}

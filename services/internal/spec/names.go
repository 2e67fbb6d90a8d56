package spec

import "slices"

// names is the places, versions, ports or behaviors of one type.
type names struct {
	// owner and kind word a message, as in "type database has no place".
	owner, kind string
	// unknown is set where the names could not be read. Then no reference to one is reported.
	unknown bool
	// unseen is set where the names are in files that are elsewhere. Then any may be among them.
	unseen bool

	list    []string
	defined map[string]node
}

func newNames(owner, kind string) *names {
	return &names{owner: owner, kind: kind, defined: map[string]node{}}
}

func (s *names) define(name string, at node) {
	if s.has(name) {
		at.reportTwice("the "+s.kind+" "+name, s.defined[name])
		return
	}
	s.list = append(s.list, name)
	s.defined[name] = at
}

func (s *names) has(name string) bool {
	_, defined := s.defined[name]
	return defined
}

// check reports a name that is not one of these.
func (s *names) check(name string, at node) bool {
	if s.unseen {
		return true
	}
	if !s.has(name) && !s.unknown {
		at.report("%s has no %s %s", s.owner, s.kind, quote(name))
		at.file.suggest(name, slices.Values(s.list))
	}
	return s.has(name)
}

// one reads a reference to one of the names, and returns "" for a bad one.
func (s *names) one(n node) string {
	if name, ok := n.text(); ok && s.check(name, n) {
		return name
	}
	return ""
}

// some reads a list of references, and leaves out bad and repeated ones.
func (s *names) some(n node) []string {
	var found []string
	seen := map[string]bool{"": true}
	for _, item := range n.items() {
		if name := s.one(item); !seen[name] {
			seen[name] = true
			found = append(found, name)
		}
	}
	return found
}

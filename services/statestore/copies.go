package statestore

import (
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// addCopies sees to the copies that have been added to a repeated component since it was first read.
// Nothing of them exists, whatever its `state` says, and they are to get the version of the others.
func (r *roster) addCopies(added []*tuttiv1.Component) {
	// The installed copies of each repeated component that the store knows.
	known := map[string][]*tuttiv1.State{}
	note := func(group string, stored row) {
		installed := known[group]
		if !stored.GetCondition().GetRemoved() && !model.IsAbsent(stored.Component, r.types[stored.GetType()].GetInitial()) {
			installed = append(installed, stored.GetState())
		}
		known[group] = installed
	}
	for name, stored := range r.rows {
		if note(stored.GetGroup(), stored); !stored.GetCondition().GetRemoved() {
			note(name, stored)
		}
	}
	for _, c := range r.assembly.GetComponents() {
		if stored, renamed := r.rows[c.GetRenamedFrom()]; renamed {
			note(c.GetGroup(), stored)
		}
	}
	for _, c := range added {
		if _, later := known[c.GetGroup()]; later && c.GetGroup() != "" {
			c.State.Place, c.Condition.Fresh, c.Condition.Joining = r.types[c.GetType()].GetInitial(), true, true
		}
	}
	for _, c := range r.assembly.GetComponents() {
		if t := r.types[c.GetType()]; c.GetCondition().GetJoining() && model.IsAbsent(c, t.GetInitial()) {
			c.State.Version = r.versionToJoin(c, known[c.GetGroup()])
		}
	}
}

// versionToJoin is the one that most of a copy's siblings have, and of two such the later.
func (r *roster) versionToJoin(c *tuttiv1.Component, siblings []*tuttiv1.State) string {
	version, most := c.GetState().GetVersion(), 1
	for _, candidate := range r.types[c.GetType()].GetVersions() {
		others := func(s *tuttiv1.State) bool { return s.GetVersion() != candidate }
		if n := len(slices.DeleteFunc(slices.Clone(siblings), others)); n >= most {
			version, most = candidate, n
		}
	}
	return version
}

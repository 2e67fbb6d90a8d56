package statestore

import (
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// isNew reports whether a declared component may have come in another's stead.
func (r *roster) isNew(c *tuttiv1.Component) bool {
	return r.added[c.GetName()] || c.GetCondition().GetFresh() || c.GetCondition().GetSuccessor()
}

// markReplacements notes which components may replace those that await their removal, and which may be
// the same real things. A successor stays one for as long as the removal is pending, whatever is applied meanwhile.
func (r *roster) markReplacements(twinsElsewhere []*tuttiv1.Rename) {
	types, names := map[string]bool{}, map[string]bool{}
	for _, c := range r.assembly.GetComponents() {
		if model.AwaitsRemoval(c, r.types[c.GetType()].GetInitial()) {
			types[model.TypeName(c)], names[c.GetName()], names[c.GetGroup()] = true, true, true
		}
	}
	delete(names, "")
	for _, c := range r.assembly.GetComponents() {
		c.Condition.Successor = !c.GetCondition().GetDeparted() && (names[c.GetReplaces()] || types[c.GetType()] && r.isNew(c))
	}
	if len(types) == 0 {
		return
	}
	twins := model.RenamesOf(slices.Concat(twinsElsewhere, model.Twins([]*tuttiv1.Assembly{r.assembly}, r.isNew)))
	for _, c := range r.assembly.GetComponents() {
		if names[c.GetName()] {
			c.Condition.Twin = twins[c.GetName()]
		}
	}
}

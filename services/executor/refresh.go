package executor

import tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"

// refreshCommands gives the planned types the commands that are declared now, so that a mended
// command can be retried. The life cycles stay as they were, since the plan is safe only for those.
// A transition that is no longer declared keeps its command.
func refreshCommands(planned, declared *tuttiv1.Assembly) {
	types := byName(declared.GetTypes())
	for _, t := range planned.GetTypes() {
		current := types[t.GetName()]
		if current == nil {
			continue
		}
		t.Directory = current.GetDirectory()
		behaviors := byName(current.GetBehaviors())
		for _, behavior := range t.GetBehaviors() {
			transitions := byName(behaviors[behavior.GetName()].GetTransitions())
			for _, transition := range behavior.GetTransitions() {
				if now := transitions[transition.GetName()]; now != nil {
					transition.Action = now.GetAction()
				}
			}
		}
	}
}

func byName[T interface{ GetName() string }](items []T) map[string]T {
	index := make(map[string]T, len(items))
	for _, item := range items {
		index[item.GetName()] = item
	}
	return index
}

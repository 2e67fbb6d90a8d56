package template

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Differences names, in order, the params and goals in which two renderings of one template differ.
// Nothing else of a template has blanks.
func Differences(a, b *tuttiv1.DesiredState) []string {
	before, after := filled(a), filled(b)
	differing := map[string]bool{}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after)) {
		if !proto.Equal(before[name], after[name]) {
			differing[name] = true
		}
	}
	return slices.Sorted(maps.Keys(differing))
}

func filled(desired *tuttiv1.DesiredState) map[string]proto.Message {
	parts := map[string]proto.Message{}
	for _, c := range desired.GetComponents() {
		for _, setting := range c.GetParams() {
			parts[c.GetName()+":param."+setting.GetName()] = setting.GetValue()
		}
	}
	for _, goal := range desired.GetGoals().GetGoals() {
		parts[model.GoalID(goal)] = goal
	}
	return parts
}

package spec

import (
	"go.yaml.in/yaml/v4"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

func readAction(n node) *tuttiv1.Action {
	switch {
	case n.empty():
		return nil
	case n.is(yaml.ScalarNode):
		return &tuttiv1.Action{Kind: &tuttiv1.Action_Shell{Shell: n.yaml.Value}}
	case n.is(yaml.MappingNode):
		n.report("%s must be a command or a list of arguments, not a mapping", n.label)
		return nil
	}
	var arguments []string
	for _, item := range n.items() {
		if !item.is(yaml.ScalarNode) {
			item.report("an argument must be a single value, not %s", item.shape())
			return nil
		}
		arguments = append(arguments, item.yaml.Value)
	}
	if len(arguments) == 0 || arguments[0] == "" {
		n.report("%s needs a program as its first item", n.label)
	}
	return &tuttiv1.Action{Kind: &tuttiv1.Action_Exec{Exec: &tuttiv1.Action_Arguments{Values: arguments}}}
}

func readHost(n node) *tuttiv1.Host {
	if address, ok := n.text(); ok {
		return &tuttiv1.Host{Address: address}
	}
	return nil
}

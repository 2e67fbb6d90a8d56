package spec

import (
	"go.yaml.in/yaml/v4"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// readAction reads a `run`.
func readAction(n node) *tuttiv1.Action {
	if !n.is(yaml.MappingNode) {
		return readCommand(n)
	}
	f := n.fields(n.label, "local", "playbook", "role", "tags", "inventory")
	if !f.has("local") {
		return &tuttiv1.Action{Kind: &tuttiv1.Action_Ansible{Ansible: readAnsible(f)}}
	}
	if len(f.byKey) > 1 {
		n.report("local takes a command, and goes with no other key")
	}
	action := readCommand(f.get("local"))
	if action != nil {
		action.Local = true
	}
	return action
}

// readCheck refuses a playbook, whose status can't tell work that isn't done from a task that is broken.
func readCheck(n node) *tuttiv1.Action {
	check := readAction(n)
	if check.GetAnsible().GetWhat() != nil {
		n.report("check must be a command, not a playbook or a role")
	}
	return check
}

func readCommand(n node) *tuttiv1.Action {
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

func readAnsible(f fields) *tuttiv1.Ansible {
	work := &tuttiv1.Ansible{}
	work.Inventory, _ = f.get("inventory").text()
	for _, item := range f.get("tags").items() {
		if tag, ok := item.text(); ok {
			work.Tags = append(work.Tags, tag)
		}
	}
	playbook, _ := f.get("playbook").text()
	role, _ := f.get("role").text()
	switch {
	case f.has("playbook") && f.has("role"):
		f.owner.report("%s takes a playbook or a role, not both", f.what)
	case f.has("playbook"):
		work.What = &tuttiv1.Ansible_Playbook{Playbook: playbook}
	case f.has("role"):
		work.What = &tuttiv1.Ansible_Role{Role: role}
	default:
		f.owner.report(`%s must be a command, a list of arguments, or a mapping with "playbook", "role" or "local"`, f.what)
	}
	return work
}

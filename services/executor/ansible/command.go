// Package ansible runs a playbook or a role as an action, and reads its results.
package ansible

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/executor/remote"
	"github.com/tutti-mesh/tutti/services/executor/values"
)

//go:embed tutti.py
var callback []byte

// usualCallbacks is where Ansible looks unless it is told otherwise.
const usualCallbacks = "~/.ansible/plugins/callback:/usr/share/ansible/plugins/callback"

// Run is one run of ansible-playbook.
type Run struct {
	Work        *tuttiv1.Ansible
	Action      game.Action
	Environment *values.Environment
	// SSH is the options that lead to the action's host, if it has one.
	SSH []string
	// Dir is an absolute path, for the run's own files. They hold no secret.
	Dir string
}

// Command writes the files that the command needs. Its Env has only what it adds to the action's.
func (r Run) Command() (*exec.Cmd, error) {
	command := exec.Command("ansible-playbook", "--extra-vars=@"+r.path("variables.json"))
	inventory, host := r.Work.GetInventory(), r.Action.Host
	if inventory != "" {
		// Ansible would only warn, and carry on without it.
		if _, err := os.Stat(r.inFolder(inventory)); err != nil {
			return nil, errors.New("its inventory is missing: " + err.Error())
		}
		command.Args = append(command.Args, "--inventory="+inventory)
	}
	if inventory == "" || host != nil {
		command.Args = append(command.Args, "--inventory="+r.path("inventory.json"))
	}
	if inventory != "" && host != nil {
		command.Args = append(command.Args, "--limit="+host.GetAddress())
	}
	if tags := r.Work.GetTags(); len(tags) > 0 {
		command.Args = append(command.Args, "--tags="+strings.Join(tags, ","))
	}
	command.Args = append(command.Args, "--", cmp.Or(r.Work.GetPlaybook(), r.path("role.json")))
	command.Env = []string{
		"ANSIBLE_CALLBACK_PLUGINS=" + r.Dir + ":" + cmp.Or(os.Getenv("ANSIBLE_CALLBACK_PLUGINS"), usualCallbacks),
		"ANSIBLE_HOST_KEY_CHECKING=true",
		// Whatever a killed run leaves is then removed with the rest.
		"ANSIBLE_LOCAL_TEMP=" + r.path("tmp"),
	}
	if r.Environment.Secrets.Any() {
		// Otherwise a module's arguments go through a file on the host.
		command.Env = append(command.Env, "ANSIBLE_PIPELINING=true")
	}
	return command, cmp.Or(os.Mkdir(r.Dir, 0o700),
		os.WriteFile(r.path("tutti.py"), callback, 0o600),
		r.write("variables.json", r.variables()), r.write("inventory.json", r.inventory()), r.write("role.json", r.rolePlaybook()))
}

// object is a mapping in one of Ansible's files.
type object = map[string]any

func (r Run) inventory() object {
	name, variables := "localhost", object{"ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}"}
	if host := r.Action.Host; host != nil {
		// Without the space, Ansible would strip the first quote and the last.
		name, variables = host.GetAddress(), object{"ansible_connection": "ssh", "ansible_ssh_args": text{" " + remote.Quote(r.SSH...)}}
	}
	return object{"all": object{"hosts": object{name: variables}}}
}

func (r Run) rolePlaybook() []object {
	role := r.Work.GetRole()
	// Ansible looks beside the playbook, which is elsewhere.
	if beside := r.inFolder(filepath.Join("roles", role)); isFolder(beside) {
		role = beside
	}
	return []object{{"hosts": "all", "roles": []string{role}}}
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (r Run) inFolder(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.Action.Directory, path)
}

func (r Run) path(name string) string { return filepath.Join(r.Dir, name) }

func (r Run) write(name string, document any) error {
	data, err := json.Marshal(document)
	if err != nil {
		return err
	}
	return os.WriteFile(r.path(name), data, 0o600)
}

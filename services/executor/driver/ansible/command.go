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
	"github.com/tutti-mesh/tutti/services/executor/driver"
	"github.com/tutti-mesh/tutti/services/executor/driver/ssh"
)

//go:embed tutti.py
var callback []byte

// usualCallbacks is where Ansible looks unless it is told otherwise.
const usualCallbacks = "~/.ansible/plugins/callback:/usr/share/ansible/plugins/callback"

// run is one run of ansible-playbook.
type run struct {
	driver.Job
	work *tuttiv1.Ansible
	// ssh is the options that lead to the action's host, if it has one.
	ssh []string
	// dir is an absolute path, for the run's own files. They hold none of the secrets that it is given.
	dir string
}

// command writes the files that the command needs. Its Env has only what it adds to the action's.
func (r run) command() (*exec.Cmd, error) {
	command := exec.Command("ansible-playbook", "--extra-vars=@"+r.path("variables.json"))
	inventory := r.work.GetInventory()
	if inventory != "" {
		if _, err := os.Stat(r.inFolder(inventory)); err != nil {
			return nil, errors.New("its inventory is missing: " + err.Error())
		}
		command.Args = append(command.Args, "--inventory="+inventory)
	}
	if inventory == "" || r.Host != nil {
		command.Args = append(command.Args, "--inventory="+r.path("inventory/hosts.json"))
	}
	if inventory != "" && r.Host != nil {
		command.Args = append(command.Args, "--limit="+r.Host.GetAddress())
	}
	if user := r.Host.GetUser(); user != "" {
		// Unlike an option of ssh, this gives way to a play's remote_user.
		command.Args = append(command.Args, "--user="+user)
	}
	if tags := r.work.GetTags(); len(tags) > 0 {
		command.Args = append(command.Args, "--tags="+strings.Join(tags, ","))
	}
	command.Args = append(command.Args, "--", cmp.Or(r.work.GetPlaybook(), r.path("role.json")))
	command.Env = []string{
		"ANSIBLE_CALLBACK_PLUGINS=" + r.dir + ":" + cmp.Or(os.Getenv("ANSIBLE_CALLBACK_PLUGINS"), usualCallbacks),
		"ANSIBLE_HOST_KEY_CHECKING=true",
		// Ansible would only warn, and carry on without it.
		"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED=true",
		// Whatever a killed run leaves is then removed with the rest.
		"ANSIBLE_LOCAL_TEMP=" + r.path("tmp"),
	}
	if r.Environment.Secrets.Any() {
		// Otherwise a module's arguments go through a file on the host.
		command.Env = append(command.Env, "ANSIBLE_PIPELINING=true")
	}
	return command, cmp.Or(os.MkdirAll(r.path("inventory/host_vars"), 0o700), os.WriteFile(r.path("tutti.py"), callback, 0o600),
		r.write("variables.json", r.variables()), r.writeInventory(), r.writeRole())
}

// object is a mapping in one of Ansible's files.
type object = map[string]any

// writeInventory says how to reach the host. Beside the action's own inventory it doesn't list it, so that a
// host that is missing there doesn't run without its groups' variables.
func (r run) writeInventory() error {
	name, variables := "localhost", object{"ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}"}
	if r.Host != nil {
		// Without the space, Ansible would strip the first quote and the last.
		name, variables = r.Host.GetAddress(), object{"ansible_connection": "ssh", "ansible_ssh_args": text{" " + ssh.Quote(r.ssh...)}}
	}
	if r.work.GetInventory() == "" {
		return r.write("inventory/hosts.json", object{"all": object{"hosts": object{name: variables}}})
	}
	return cmp.Or(r.write("inventory/hosts.json", object{"all": object{"hosts": object{}}}),
		r.write("inventory/host_vars/"+filepath.Base(name)+".json", variables))
}

// writeRole writes a playbook for the role. Ansible looks for roles and variables beside that, so it is led to the type's folder.
func (r run) writeRole() error {
	role := r.work.GetRole()
	if beside := r.inFolder(filepath.Join("roles", role)); isFolder(beside) {
		role = beside
	}
	err := r.write("role.json", []object{{"hosts": "all", "roles": []string{role}}})
	for _, folder := range []string{"group_vars", "host_vars"} {
		if isFolder(r.inFolder(folder)) {
			err = cmp.Or(err, os.Symlink(r.inFolder(folder), r.path(folder)))
		}
	}
	return err
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (r run) inFolder(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.Directory, path)
}

func (r run) path(name string) string { return filepath.Join(r.dir, name) }

func (r run) write(name string, document any) error {
	data, err := json.Marshal(document)
	if err != nil {
		return err
	}
	return os.WriteFile(r.path(name), data, 0o600)
}

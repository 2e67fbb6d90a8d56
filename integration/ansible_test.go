//go:build ci

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// ansibleRig keeps Ansible's own files out of the user's home.
func ansibleRig(r rig) rig {
	r.env = append(r.env, "ANSIBLE_HOME="+r.dir+"/ansible", "ANSIBLE_REMOTE_TEMP="+r.dir+"/ansible", "ANSIBLE_GATHERING=explicit", "LC_ALL=C.UTF-8")
	return r
}

func TestAnsiblePlaybookTakesTextAndPublishesItsStats(t *testing.T) {
	t.Parallel()
	const secret = `correct"horse {{ 6 * 7 }} é`
	r := ansibleRig(newRig(t, plainTCP))
	r.env = append(r.env, "DB_PASSWORD="+secret)
	r.declare("run: {playbook: db.yml, tags: [start]}", "params: {password: {env: DB_PASSWORD}}")
	r.write("db.yml", `
- hosts: all
  tasks:
    - fail:
      tags: [stop]
    - tags: [start]
      block:
        - copy: {dest: "{{ playbook_dir }}/got", content: "{{ greeting }}|{{ max_size }}|{{ password }}|{{ tutti_component }}"}
        - debug: {var: password}
        - shell: cp -r .tutti/runs during.state; `+rigArguments+`
        - set_stats: {data: {sql: {port: 5432}, host: "{{ greeting[5:16] }}", unrelated: [1]}}
`)
	r.edit("web.yaml", "'env; env | grep ^TUTTI_USE | sort >received'", "{playbook: shop.yml}")
	r.write("shop.yml", `
- hosts: localhost
  tasks:
    - copy: {dest: "{{ playbook_dir }}/received", content: "{{ tutti_use.sql.host }}:{{ tutti_providers.sql['data/db'].port }}"}
`)
	r.do(0, rigApply...)
	r.wantFile("got", rigGreeting+"|1.10|"+secret+"|db")
	r.wantFile("received", "{{ 6 * 7 }}:5432")
	expectText(t, r.do(0, "logs", "db"), `"password": "***"`)
	expectText(t, r.read("arguments"), "ansible-playbook")
	r.wantNoSecret("horse", r.read("arguments"))
}

func TestAnsibleRoleRunsOnTheHostsOfSeveralComponentsAtOnce(t *testing.T) {
	h := newSSHHost(t)
	h.rig = ansibleRig(h.rig)
	h.check(os.MkdirAll(filepath.Join(h.dir, "roles", "db", "tasks"), 0o700))
	h.write("roles/db/tasks/main.yml", fmt.Sprintf(`
- shell: cd %q; [ "$SSH_CONNECTION" ] && touch {{ tutti_component }}.up && until [ -e db.up -a -e spare.up ]; do sleep 0.1; done
- set_stats: {data: {host: "{{ tutti_component }}@{{ inventory_hostname }}"}, per_host: true}
`, h.dir))
	h.declare("run: {role: db}, timeout: 1m", h.key()+"}\n      spare: {type: database, "+h.key())
	h.edit("web.yaml", "sql: data/db.sql", "sql: [data/db.sql, data/spare.sql]")
	h.edit("web.yaml", "env; env | grep ^TUTTI_USE | sort", "echo $TUTTI_USE_SQL $TUTTI_USE_SQL_HOST")
	h.do(0, rigApply...)
	h.wantFile("received", "data/db data/spare db@127.0.0.1 spare@127.0.0.1\n")
	h.wantTidy(1)
}

func TestAnsibleInventoryIsLimitedToTheComponentsHost(t *testing.T) {
	h := newSSHHost(t)
	h.rig = ansibleRig(h.rig)
	h.write("hosts.ini", "[databases]\n127.0.0.1 colour=red\nother colour=blue ansible_connection=local\n")
	h.write("db.yml", "- hosts: databases\n  tasks:\n    - raw: test -n \"$SSH_CONNECTION\"\n    - set_stats: {data: {colour: '{{ colour }}'}}")
	h.declare("run: {playbook: db.yml, inventory: hosts.ini}", h.key())
	h.trust("other")
	expectText(t, h.do(1, rigApply...), "its host key has changed")
	h.trust("host")
	h.do(0, "resume", "--retry")
	expectText(t, h.read("received"), "TUTTI_USE_SQL_COLOUR=red\n")
}

func TestAnsibleFailuresSayWhy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ playbook, want string }{
		"task":     {"- hosts: all\n  tasks: [{fail: {msg: no room}}]", "no room"},
		"no hosts": {"- hosts: databases\n  tasks: [{ping: }]", "start failed: no task ran"},
		"secret":   {"- hosts: all\n  tasks: [{set_stats: {data: {url: 'me:{{ password }}'}}}]", "it would publish the secret of the param password"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := ansibleRig(newRig(t, plainTCP))
			r.write("db.yml", c.playbook)
			r.write("db.pass", "correct-horse\n")
			r.declare("run: {playbook: db.yml}", "params: {password: {file: db.pass}}")
			said := r.do(1, rigApply...)
			expectText(t, said, c.want)
			r.wantNoSecret("horse", said)
		})
	}
}

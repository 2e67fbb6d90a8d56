//go:build ci

package integration

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// sshHost is a real sshd on loopback, with keys of its own. The test accepts each connection and
// hands it over as inetd would, so that it can count connections and cut them.
type sshHost struct {
	rig
	listener net.Listener
	user     string

	mu       sync.Mutex
	accepted []*net.TCPConn
	open     int
	// drops is how many more connections it closes at once, as sshd does past MaxStartups.
	drops int
}

// sshKeys has a name that ssh would split and expand, if it were let.
const sshKeys = "my 100% keys"

func newSSHHost(t *testing.T) *sshHost {
	t.Helper()
	t.Parallel()
	h := &sshHost{rig: newRig(t, plainTCP)}
	me, err := user.Current()
	h.check(err)
	if h.user = me.Username; me.Uid == "0" {
		// As root, sshd insists on the folder that its service would make.
		h.check(os.MkdirAll("/run/sshd", 0o755))
	}
	h.listener, err = net.Listen("tcp", "127.0.0.1:0")
	h.check(err)
	for _, folder := range []string{sshKeys, "tmp"} {
		h.check(os.Mkdir(filepath.Join(h.dir, folder), 0o700))
	}
	for _, key := range []string{"host", "other", sshKeys + "/id"} {
		run(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(h.dir, key)), 0)
	}
	h.write("authorized", h.read(sshKeys+"/id.pub"))
	h.trust("host")
	h.write("sshd_config", fmt.Sprintf("HostKey %[1]s/host\nAuthorizedKeysFile %[1]s/authorized\nStrictModes no\nUsePAM no\n"+
		"SetEnv TMPDIR=%[1]s/tmp HOME=%[1]s\nSubsystem sftp internal-sftp\n", h.dir))
	// A test may replace the rig while the host serves.
	dir := h.dir
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := h.listener.Accept(); err == nil; conn, err = h.listener.Accept() {
			serving.Go(func() { h.serve(conn.(*net.TCPConn), dir) })
		}
	})
	t.Cleanup(func() {
		_ = h.listener.Close()
		h.cut()
		serving.Wait()
	})
	return h
}

func (h *sshHost) serve(conn *net.TCPConn, dir string) {
	defer conn.Close()
	h.mu.Lock()
	if h.drops--; h.drops >= 0 {
		h.mu.Unlock()
		return
	}
	h.accepted, h.open = append(h.accepted, conn), h.open+1
	h.mu.Unlock()
	if socket, err := conn.File(); err == nil {
		sshd := exec.Command("/usr/sbin/sshd", "-i", "-f", filepath.Join(dir, "sshd_config"), "-E", filepath.Join(dir, "sshd.log"))
		sshd.Stdin, sshd.Stdout = socket, socket
		_, _ = sshd.Run(), socket.Close()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open--
}

func (h *sshHost) cut() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, conn := range h.accepted {
		_, _ = conn.CloseWrite(), conn.CloseRead()
	}
}

func (h *sshHost) connections() (accepted, open int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.accepted), h.open
}

func (h *sshHost) trust(key string) {
	h.write(sshKeys+"/known", fmt.Sprintf("[127.0.0.1]:%d %s", h.listener.Addr().(*net.TCPAddr).Port, h.read(key+".pub")))
}

// key is a component's `host`, with the test's folder as the remote one.
func (h *sshHost) key() string {
	return fmt.Sprintf("host: {address: '%s@%s', key: %[3]s/id, known_hosts: %[3]s/known, folder: %q}", h.user, h.listener.Addr(), sshKeys, h.dir)
}

func (h *sshHost) script(script, transition string) {
	h.write("db.sh", script)
	h.declare("run: [sh, db.sh], "+transition, h.key())
}

// wantTidy checks that no connection is left, and no file on the host.
func (h *sshHost) wantTidy(connections int) {
	h.t.Helper()
	eventually(h.t, "the connections end", func(context.Context) bool { _, open := h.connections(); return open == 0 })
	if accepted, _ := h.connections(); accepted != connections {
		h.t.Errorf("there were %d connections, want %d", accepted, connections)
	}
	if left, _ := filepath.Glob(filepath.Join(h.dir, "tmp", "tutti*")); len(left) > 0 {
		h.t.Errorf("the host is left with %v", left)
	}
}

func TestSSHPassesValuesAsTextAndPublishes(t *testing.T) {
	const secret = "correct'horse$battery"
	h := newSSHHost(t)
	h.env = []string{"DB_PASSWORD=" + secret}
	h.write("db.sh", `cat; printf %s "$1|$TUTTI_PARAM_GREETING|$TUTTI_PARAM_PASSWORD|${SSH_CONNECTION%% *}" >got; `+rigArguments+`
echo "out $TUTTI_PARAM_PASSWORD"; printf err >&2; printf 'host=far away' >"$TUTTI_OUTPUT"`)
	h.declare(`run: [sh, db.sh, "$HOME; '*"]`, h.key()+", params: {password: {env: DB_PASSWORD}}")
	h.do(0, rigApply...)
	h.wantFile("got", "$HOME; '*|"+rigGreeting+"|"+secret+"|127.0.0.1")
	expectText(t, h.read("received"), "TUTTI_USE_SQL_HOST=far away\n")
	expectText(t, h.do(0, "logs", "db"), ")\n  | out ***\n  | err\n  succeeded")
	h.wantNoSecret("horse", h.read("arguments"))
	h.wantTidy(1)
}

func TestSSHSharesConnectionsAndRunsLocalCommandsHere(t *testing.T) {
	const machines = 12
	h := newSSHHost(t)
	system := fmt.Sprintf(`
types:
  machine:
    places: [a, b, c, d]
    initial: a
    running: d
    behaviors:
      deploy:
        meet: {from: a, to: b, run: 'touch $TUTTI_COMPONENT.up; until [ $(ls *.up | wc -l) = %d ]; do sleep 0.1; done', timeout: 1m}
        there: {from: b, to: c, run: '[ "$SSH_CONNECTION" ]'}
        here: {from: c, to: d, run: {local: '[ "$ONLY_HERE" ]'}}
sites:
  web:
    components:
`, machines)
	for i := range machines {
		system += fmt.Sprintf("      m%d: {type: machine, %s}\n", i, h.key())
	}
	h.write("system.yaml", system)
	h.env = []string{"ONLY_HERE=yes", "SSH_CONNECTION="}
	h.do(0, "apply", "system.yaml", "--goals", "deploy.yaml", "--yes")
	h.wantTidy(2)
}

func TestSSHFailsPlainlyWhereNothingHasRun(t *testing.T) {
	h := newSSHHost(t)
	h.script("touch ran; echo no >&2; exit 255", "")
	h.write(sshKeys+"/known", "")
	expectText(t, h.do(1, rigApply...), "start failed: can't connect to 127.0.0.1: its host key is unknown")
	h.trust("other")
	expectText(t, h.do(1, "resume", "--retry"), "start failed: can't connect to 127.0.0.1: its host key has changed")
	h.trust("host")
	h.write("authorized", "")
	expectText(t, h.do(1, "resume", "--retry"), "Permission denied")
	h.write("authorized", h.read(sshKeys+"/id.pub"))
	h.edit("data.yaml", `folder: "`, `folder: "/missing`)
	expectText(t, h.do(1, "resume", "--retry", "data.yaml", "web.yaml"), "start failed: its folder is missing on its host")
	if h.exists("ran") {
		t.Fatal("the action has run")
	}
	// This is also the status of ssh's own errors.
	h.edit("data.yaml", "/missing", "")
	expectText(t, h.do(1, "resume", "--retry", "data.yaml", "web.yaml"), "start failed: exit status 255\n  | no")
	h.check(h.listener.Close())
	expectText(t, h.do(1, "resume", "--retry"), "start failed: can't connect to 127.0.0.1: ssh: connect to host")
}

func TestSSHTimeoutEndsTheRemoteGroupPolitely(t *testing.T) {
	h := newSSHHost(t)
	h.script(rigFamily, "timeout: 8s")
	expectText(t, h.do(1, rigApply...), "start failed: it timed out after 8s\n  | working")
	h.wantFile("tidied", "")
	h.wantChildGone()
	h.wantTidy(1)
}

func TestSSHTimeoutBindsAnOrphan(t *testing.T) {
	h := newSSHHost(t)
	h.script(rigFamily, "timeout: 8s")
	h.orphanAt("child")
	expectText(t, h.do(1, "resume"), "start failed: it timed out after 8s")
	h.wantFile("tidied", "")
	h.wantChildGone()
}

func TestSSHCancelKillsWhatWillNotEnd(t *testing.T) {
	h := newSSHHost(t)
	h.script(`sh -c 'trap "" TERM; echo $$ >pid; mv pid child; `+rigHold+`' & wait`, "grace: 1s")
	apply := h.begin(h.here(rigApply...))
	h.awaitFile("child")
	h.check(apply.cmd.Process.Signal(os.Interrupt))
	expectText(t, apply.end(1).stderr, "start was cut off: the change was stopped")
	h.wantChildGone()
	h.wantTidy(1)
}

func TestSSHActionMayEndItsOwnGroup(t *testing.T) {
	h := newSSHHost(t)
	h.script("sleep 60 & trap '' TERM; kill 0", "")
	h.do(0, rigApply...)
	h.wantTidy(1)
}

func TestSSHDaemonHoldsNothingUp(t *testing.T) {
	h := newSSHHost(t)
	h.script(rigDaemon, "")
	h.do(0, rigApply...)
	h.wantTidy(1)
	h.release()
	h.awaitFile("survived")
	expectText(t, h.do(0, "logs", "db"), "  | started\n  succeeded after")
}

func TestSSHLostConnectionIsUnknownUntilACheckThereSays(t *testing.T) {
	h := newSSHHost(t)
	h.script("echo $$ >pid; mv pid child; "+rigHold,
		`check: '[ "$SSH_CONNECTION" ] && ! kill -0 $(cat child) && echo host=checked >$TUTTI_OUTPUT || exit 2'`)
	apply := h.begin(h.here(rigApply...))
	h.awaitFile("child")
	h.cut()
	apply.end(0)
	if logs := h.logged("db"); len(logs) != 2 || logs[0].Outcome != "cut_off" || logs[0].Error != "the connection was lost" {
		t.Errorf("the logs are %+v", logs)
	}
	expectText(t, h.read("received"), "TUTTI_USE_SQL_HOST=checked\n")
	h.wantTidy(2)
}

func TestSSHOrphanGoesOnAndIsRejoined(t *testing.T) {
	h := newSSHHost(t)
	h.script("echo once >>begun; "+rigHold+`; echo more; echo host=late >"$TUTTI_OUTPUT"`, "")
	h.orphanAt("begun")
	h.release()
	h.do(0, "resume")
	h.wantFile("begun", "once\n")
	expectText(t, h.read("received"), "TUTTI_USE_SQL_HOST=late\n")
}

func TestSSHIsWhereAWaitLooksUnlessItIsLocal(t *testing.T) {
	h := newSSHHost(t)
	h.check(os.Mkdir(filepath.Join(h.dir, "far"), 0o700))
	h.write("far/there", "")
	h.write("here", "")
	h.chainOf(strings.Replace(h.key(), fmt.Sprintf("folder: %q", h.dir), fmt.Sprintf("folder: %q", h.dir+"/far"), 1),
		"a: wait: {file: there, timeout: 1m}", "b: wait: {file: here, local: true, timeout: 1m}",
		`c: wait: {command: 'test -n "$SSH_CONNECTION"', timeout: 1m}`, "d: wait: {file: here, timeout: 2s}")
	expectText(t, h.do(1, rigApply...), "data/db deploy: d failed: it timed out")
}

func TestRollbackTakesAComponentBackToItsHost(t *testing.T) {
	h := newSSHHost(t)
	declare := func(folder, onChange string) {
		h.check(os.MkdirAll(filepath.Join(h.dir, folder), 0o700))
		h.write("app.yaml", "types: {app: {places: [absent, up], initial: absent, running: up, destructive: [], behaviors: {"+
			"deploy: {put: {from: absent, to: up, run: touch app}}, remove: {wipe: {from: up, to: absent, run: rm app}}, "+
			"move: {copy: {from: up, to: up, run: 'echo ${PWD##*/} >>../moves; [ ! -e broken ]'}}}}}\n"+
			"sites: {web: {components: {app: {type: app, "+strings.TrimSuffix(h.key(), `"}`)+"/"+folder+`"`+onChange+"}}}}}")
	}
	h.write("up.yaml", "components: [{forall: running}]")
	apply := []string{"apply", "app.yaml", "--goals", "up.yaml", "--yes"}
	declare("old", "")
	h.do(0, apply...)
	declare("new", "")
	h.do(0, apply...)
	expectText(t, h.do(0, "rollback", "app.yaml", "--yes"), "The files still have other values for the host of web/app")
	if !h.exists("old/app") || h.exists("new/app") {
		t.Fatal("the app isn't on its old host alone")
	}

	// A move that failed half way is made again, the other way.
	declare("new", ", on_change: move")
	h.write("new/broken", "")
	h.do(1, apply...)
	h.do(0, "resolve", "app", "--at", "up")
	h.do(0, "rollback", "--yes")
	h.wantFile("moves", "new\nold\n")
}

//go:build ci

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// oneAction is the site data, whose component runs a command as it is deployed. It starts nothing.
func oneAction(t *testing.T, script string) *servedMesh {
	t.Helper()
	m := newServedMesh(t, t.TempDir(), plainTCP)
	m.write("data.yaml", `
types:
  app:
    places: [absent, running]
    initial: absent
    running: running
    behaviors: {deploy: {start: {from: absent, to: running, timeout: 60s, run: sh start.sh}}}
sites: {data: {components: {app: {type: app}}}}`)
	m.write("start.sh", script)
	m.write("goals.yaml", "{components: [{forall: running}]}")
	return m
}

func TestAsProcessOneItReapsOrphansAndPassesOnSignalsAndTheExitCode(t *testing.T) {
	t.Parallel()
	apply := func(script string, wantCode int) result {
		cmd := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc",
			binary, "apply", "data.yaml", "--goals", "goals.yaml", "--yes")
		cmd.Dir = oneAction(t, script).dir
		return run(t, cmd, wantCode)
	}
	// A zombie stays in /proc until it is reaped.
	apply(`(sleep 600 & echo $! >orphan); kill "$(cat orphan)"; while [ -e "/proc/$(cat orphan)" ]; do sleep 0.05; done`, 0)
	stopped := apply(`kill -TERM 1; exec sleep 600`, 1)
	expectText(t, stopped.stdout+stopped.stderr, "Stopping")
}

func TestAStoreOnAReadOnlyMountIsRead(t *testing.T) {
	t.Parallel()
	m := oneAction(t, "true")
	data := m.add("data")
	m.start()
	data.run(0, "apply", "--goals", "goals.yaml", "--yes")
	readOnly := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-ec",
			`mount --bind -o ro data.state data.state; exec "$@" --state data.state`, "sh", binary}, args...)...)
		cmd.Dir, cmd.SysProcAttr = m.dir, &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		return run(t, cmd, 0).stdout
	}
	check := func() {
		t.Helper()
		expectText(t, readOnly("status"), "running")
		expectText(t, readOnly("backup", "copy"), "Its sites: data")
	}
	check()
	// All that was stored is now in the log, which a snapshot may have without its index.
	data.kill()
	check()
	if err := os.Remove(filepath.Join(m.dir, "data.state", "tutti.db-shm")); err != nil {
		t.Fatal(err)
	}
	check()
	run(t, command(t, m.dir, "apply", "data.yaml", "--goals", "goals.yaml", "--yes", "--state", "data.state"), 0)
	check()
}

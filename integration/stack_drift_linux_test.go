//go:build ci

package integration

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

var stackReplicas = []string{"app1", "app2", "app3"}

// kill is `kill -9` for the process of the stack's own that a file names. It returns what the file had.
func (s *stack) kill(pidFile string) (before string) {
	s.t.Helper()
	before = s.read("run/" + pidFile)
	line, _, _ := strings.Cut(before, "\n")
	pid, err := strconv.Atoi(line)
	s.check(err)
	s.check(syscall.Kill(pid, syscall.SIGKILL))
	eventually(s.t, "the process has ended", func(context.Context) bool { return syscall.Kill(pid, 0) != nil })
	return before
}

// works checks that each replica answers through the proxy, and that a note has outlived it all.
func (s *stack) works() {
	s.t.Helper()
	visitors := startVisitors(s.t, "127.0.0.1:"+s.port("18080"))
	visitors.awaitReplicas("app1 v1", "app2 v1", "app3 v1")
	visitors.once(http.MethodGet, "through crashes")
	visitors.stop()
}

func (s *stack) deployWithANote() {
	s.applyAll("up", "data", "web", "edge")
	v := &visitors{t: s.t, address: "127.0.0.1:" + s.port("18080")}
	v.once(http.MethodPut, "through crashes")
}

func (s *stack) awaitWell() {
	s.t.Helper()
	s.mesh.site("data").awaitSeen("db", "running healthy")
	for _, replica := range stackReplicas {
		s.mesh.site("web").awaitSeen(replica, "serving healthy")
	}
	s.mesh.site("edge").awaitSeen("proxy", "open healthy")
}

func TestTheStackBringsBackWhatIsKilled(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	for _, site := range []string{"data", "web", "edge"} {
		s.edit(site, "reconcile: on", "reconcile: {backoff: 500ms}")
	}
	// Web notices first: that its replicas fail with the database, and that one has died with the proxy.
	s.edit("web", "interval: 2s, timeout: 30s}", "interval: 2s, timeout: 30s, failures: 2}")
	s.edit("data", "failures: 2}", "failures: 5}")
	s.edit("edge", "failures: 2}", "failures: 4}")
	s.serve()
	s.deployWithANote()
	s.awaitWell()
	data, web, edge := s.mesh.site("data"), s.mesh.site("web"), s.mesh.site("edge")
	defer func() {
		for _, site := range s.mesh.sites {
			if t.Failed() {
				t.Log(site.run(0, "status").stdout, site.run(0, "audit").stdout)
			}
		}
	}()

	// A replica and the proxy, with no help at all.
	s.kill("app2/pid")
	s.kill("proxy/pid")
	for site, notice := range map[*servedSite]string{web: "web/app2 fails its probe", edge: "edge/proxy fails its probe"} {
		eventually(t, notice, func(context.Context) bool { return strings.Contains(site.run(0, "audit").stdout, notice) })
	}
	s.awaitWell()
	s.works()

	// The halts keep a replica and the database down until their loss has spread. Without its own,
	// web would ask for its replicas at once, and a failure isn't recorded while a change holds them.
	data.run(0, "halt")
	web.run(0, "halt")
	s.kill("app1/pid")
	eventually(t, "edge has heard", func(context.Context) bool {
		return strings.Contains(edge.run(0, "audit").stdout, "web/app1.http is failing")
	})
	s.kill("db/data/postmaster.pid")
	eventually(t, "web has heard", func(context.Context) bool {
		return data.seen("db").Place == "crashed" && strings.Contains(web.run(0, "audit").stdout, "data/db.sql is failing")
	})
	web.run(0, "halt", "--lift")
	eventually(t, "web asks for its replicas", func(context.Context) bool {
		return strings.Contains(web.run(0, "changes", "list", "--open").stdout, "the reconciler")
	})
	data.run(0, "halt", "--lift")
	s.awaitWell()
	s.works()

	// The database alone, with no help.
	before := s.kill("db/data/postmaster.pid")
	eventually(t, "it is noticed again", func(context.Context) bool {
		return strings.Count(data.run(0, "audit", "--limit", "0").stdout, "data/db fails its probe") == 2
	})
	s.awaitWell()
	s.works()
	if s.read("run/db/data/postmaster.pid") == before {
		t.Error("PostgreSQL hasn't been started again")
	}

	s.applyAll("down", "edge", "web", "data")
	if left := s.processes(); len(left) > 0 {
		t.Errorf("the processes %v are left", left)
	}
	s.checkThatThePasswordIsNowhere()
}

func TestTheStackIsRefreshedAndRepairedInOneProcess(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	s.deployWithANote()
	failing := func() (names []string) {
		for name, c := range decode[struct {
			Components map[string]struct{ Probe string }
		}](t, s.run("", 0, "refresh", "--output", "json")).Components {
			if c.Probe != "passed" {
				names = append(names, name)
			}
		}
		return slices.Sorted(slices.Values(names))
	}
	s.kill("db/data/postmaster.pid")
	if got := failing(); !slices.Equal(got, []string{"data/db", "web/app1", "web/app2", "web/app3"}) {
		t.Fatalf("these fail: %q", got)
	}
	s.run("", 0, "apply", "--yes")
	if got := failing(); len(got) > 0 {
		t.Errorf("these still fail: %q", got)
	}
	s.works()
	s.applyAll("down", "data")
}

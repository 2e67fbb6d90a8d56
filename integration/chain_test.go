package integration

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// chain is the three served sites of testdata/chain. Data and web aren't neighbours.
type chain struct {
	*servedMesh
	data, api, web *servedSite
}

// chainUpgrade is what db-v2.yaml runs, in the only order that is safe.
var chainUpgrade = []string{"shop-stop v1", "api-stop v1", "db-migrate v2", "db-start v2", "api-start v2", "shop-start v2"}

// newChain starts nothing, so that a test may change the files first.
func newChain(t *testing.T, transport transport) *chain {
	t.Helper()
	t.Parallel()
	return copyChain(t, transport)
}

func copyChain(t *testing.T, transport transport) *chain {
	t.Helper()
	c := &chain{servedMesh: newServedMesh(t, t.TempDir(), transport)}
	c.check(os.CopyFS(c.dir, os.DirFS("testdata/chain")))
	c.data, c.api, c.web = c.add("data", "api"), c.add("api", "data", "web"), c.add("web", "api")
	for _, s := range c.sites {
		s.paths = append(s.paths, "types.yaml")
	}
	return c
}

func startChain(t *testing.T, transport transport) *chain {
	t.Helper()
	c := newChain(t, transport)
	c.start()
	return c
}

func (c *chain) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// setConsent takes effect when the site next starts.
func (c *chain) setConsent(s *servedSite, consent string) {
	c.t.Helper()
	file, err := os.ReadFile(filepath.Join("testdata/chain", s.name+".yaml"))
	c.check(err)
	c.write(s.name+".yaml", string(file)+"    consent: "+consent+"\n")
}

// ran lists the actions that have started, at all sites.
func (c *chain) ran() []string {
	log, _ := os.ReadFile(filepath.Join(c.dir, "log")) // There is none before the first action.
	return strings.FieldsFunc(string(log), func(r rune) bool { return r == '\n' })
}

func (c *chain) wantRan(actions ...string) {
	c.t.Helper()
	if ran := c.ran(); !slices.Equal(ran, actions) {
		c.t.Fatalf("the actions were %q, want %q", ran, actions)
	}
}

func (c *chain) awaitAction(action string) {
	c.t.Helper()
	eventually(c.t, action+" starts", func(context.Context) bool { return slices.Contains(c.ran(), action) })
}

// gate keeps an action, such as `db-migrate`, from ending until it is opened.
func (c *chain) gate(action string) (open func()) {
	c.t.Helper()
	path := filepath.Join(c.dir, action+".gate")
	c.check(syscall.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	c.check(err)
	c.t.Cleanup(func() { _ = pipe.Close() })
	return func() {
		_, err := pipe.WriteString("\n")
		c.check(err)
		c.check(os.Remove(path))
	}
}

// background is a command that runs beside its test.
type background struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr string
	exited         chan struct{}
}

func (c *chain) begin(cmd *exec.Cmd) *background {
	c.t.Helper()
	dir := c.t.TempDir()
	s := &background{c.t, cmd, filepath.Join(dir, "stdout"), filepath.Join(dir, "stderr"), make(chan struct{})}
	create := func(path string) *os.File {
		file, err := os.Create(path)
		c.check(err)
		c.t.Cleanup(func() { _ = file.Close() })
		return file
	}
	cmd.Stdout, cmd.Stderr = create(s.stdout), create(s.stderr)
	c.check(cmd.Start())
	go func() {
		_ = cmd.Wait() // end gives the exit code.
		close(s.exited)
	}()
	c.t.Cleanup(func() {
		if <-s.exited; c.t.Failed() {
			c.t.Logf("%v:\n%s%s", cmd.Args[1:], s.output().stdout, s.output().stderr)
		}
	})
	return s
}

func (s *background) output() result {
	stdout, _ := os.ReadFile(s.stdout)
	stderr, _ := os.ReadFile(s.stderr)
	return result{stdout: string(stdout), stderr: string(stderr)}
}

func (s *background) await(text string) {
	s.t.Helper()
	eventually(s.t, "the command says "+text, func(context.Context) bool {
		return strings.Contains(s.output().stdout+s.output().stderr, text)
	})
}

func (s *background) end(wantCode int) result {
	s.t.Helper()
	eventually(s.t, "the command ends", func(ctx context.Context) bool {
		select {
		case <-s.exited:
			return true
		case <-ctx.Done():
			return false
		}
	})
	if code := s.cmd.ProcessState.ExitCode(); code != wantCode {
		s.t.Fatalf("%v exits %d, want %d", s.cmd.Args[1:], code, wantCode)
	}
	return s.output()
}

// finish follows a change at a site until it has finished there.
func (c *chain) finish(s *servedSite, id string) {
	c.t.Helper()
	c.begin(s.command("changes", "watch", id)).end(0)
}

// says checks a command's two outputs for some texts, with each run of white space taken as one blank.
func (c *chain) says(r result, texts ...string) {
	c.t.Helper()
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(r.stdout+r.stderr), " "), text) {
			c.t.Errorf("the command doesn't say %q:\n%s%s", text, r.stdout, r.stderr)
		}
	}
}

// changeReport is what the tests read of the JSON of `apply` and of `changes`.
type changeReport struct {
	ID, Change, State, Origin, Outcome, Result, Reason string

	RequestedBy string `json:"requested_by"`
	Blockers    []struct{ Kind, Site, Change, Until string }
	Events      []struct{ Component, Behavior, Event, Name string }
	Components  map[string]struct{ From struct{ Version string } }
	Repairs     []struct{ Sites []string }
	Conflict    struct {
		Goals    []string
		Branches []struct {
			Site string
			Own  bool
		}
	}
}

func (c *chain) report(s *servedSite, wantCode int, args ...string) changeReport {
	c.t.Helper()
	return decode[changeReport](c.t, c.begin(s.command(append(args, "--output", "json")...)).end(wantCode))
}

func (c *chain) awaitState(s *servedSite, id, state string) {
	c.t.Helper()
	eventually(c.t, "the change "+id+" is "+state+" at "+s.name, func(context.Context) bool {
		return c.report(s, 0, "changes", "show", id).State == state
	})
}

func (c *chain) wantWebBlocks(change changeReport, kind string) {
	c.t.Helper()
	if b := change.Blockers; len(b) != 1 || b[0].Kind != kind || b[0].Site != "web" {
		c.t.Fatalf("the blockers are %+v, want %s at web", b, kind)
	}
}

//go:build ci

package integration

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/statestore/pgtest"
)

// shortLease is as short as a busy machine can keep.
const shortLease = "--lease=6s"

// pair is the chain with all three sites in one database, and a standby for data with a folder of its own.
type pair struct {
	*chain
	server          *pgtest.Server
	active, standby *process
}

func newPair(t *testing.T, transport transport) *pair {
	t.Helper()
	p := &pair{chain: newChain(t, transport), server: pgtest.Start(t)}
	p.env = []string{"TUTTI_STORE=" + p.server.URL}
	p.active, p.standby = p.data.processes[0], p.data.newProcess(serviceNames)
	p.data.flags = []string{shortLease}
	// Sites stop before their database does.
	t.Cleanup(func() {
		for _, s := range p.sites {
			s.kill()
			if strings.Contains(s.log(), pgtest.Password) {
				t.Errorf("site %s logs the password", s.name)
			}
		}
	})
	return p
}

// startAll tells api both of data's addresses.
func (p *pair) startAll() {
	p.t.Helper()
	args := p.api.processes[0].args()
	args[slices.Index(args, "data="+p.active.address)] += "," + p.standby.address
	p.api.processes[0].launch(nil, args...)
	p.start()
}

func (p *pair) standBy() *background {
	p.t.Helper()
	cmd := command(p.t, p.dir, append(p.standby.args(), "--standby", "--state", "standby.state")...)
	cmd.Env = append(os.Environ(), p.env...)
	waiting := p.begin(cmd)
	waiting.await("standing by")
	return waiting
}

// awaitTakeover has the tests' commands go to the standby from then on.
func (p *pair) awaitTakeover(standby *background) {
	p.t.Helper()
	standby.await("msg=serving")
	p.data.processes = []*process{p.standby}
}

func (p *pair) wantFenced(why string) {
	p.t.Helper()
	eventually(p.t, "the old process ends", func(context.Context) bool { return !p.active.running() })
	if code := p.active.cmd.ProcessState.ExitCode(); code != 1 {
		p.t.Errorf("the old process exits %d", code)
	}
	p.says(result{stderr: p.active.log()}, "tutti: can't use the store in postgres://tutti@", "this process is fenced", why)
}

// holdWatched is holdUpgrade with a migration that never ends, and says whether that is still alive.
func (p *pair) holdWatched() (id string, alive func() bool) {
	p.t.Helper()
	gate := filepath.Join(p.dir, "db-migrate.gate")
	p.check(syscall.Mkfifo(gate, 0o600))
	p.data.run(0, "apply", "--goals", "db-v2.yaml", "--yes", "--detach", "--id", "upgrade")
	pipe, err := os.OpenFile(gate, os.O_WRONLY, 0)
	p.check(err)
	p.t.Cleanup(func() { _ = pipe.Close() })
	p.check(os.Remove(gate))
	return "upgrade", func() bool {
		_, err := pipe.WriteString(".")
		return err == nil
	}
}

func TestAStandbyTakesOverInTheMiddleOfAChange(t *testing.T) {
	p := newPair(t, mutualTLS)
	p.startAll()
	second := append(p.standby.args(), "--store", p.server.URL)
	p.says(p.here(1, second...), "another tutti process is changing it", "(process ")
	standby := p.standBy()

	id, release := p.holdUpgrade()
	p.active.kill()
	release()
	p.awaitTakeover(standby)
	p.retryMigration(id)
	p.finish(p.web, id)
}

func TestAFrozenSiteIsFencedWhenItThaws(t *testing.T) {
	p := newPair(t, plainTCP)
	p.startAll()
	standby := p.standBy()
	id, alive := p.holdWatched()
	p.active.signal(syscall.SIGSTOP)
	p.awaitTakeover(standby)
	// Its peers leave the frozen process by themselves.
	p.retryMigration(id)
	audit, ran := p.data.run(0, "audit").stdout, p.ran()

	p.active.signal(syscall.SIGCONT)
	if p.wantFenced("another process has taken over"); alive() {
		t.Error("its action outlives it")
	}
	if after := p.data.run(0, "audit").stdout; after != audit {
		t.Errorf("the audit log went from\n%s\nto\n%s", audit, after)
	}
	p.wantRan(ran...)
}

// cuttable relays connections to an address. Once it is cut it swallows all, as a partition does.
type cuttable struct {
	net.Listener
	cut atomic.Bool
}

func newCuttable(t *testing.T, address string) *cuttable {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	c := &cuttable{Listener: listener}
	var relays sync.WaitGroup
	t.Cleanup(relays.Wait)
	context.AfterFunc(t.Context(), func() { _ = listener.Close() })
	relays.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", address)
			if err != nil {
				_ = near.Close()
				continue
			}
			context.AfterFunc(t.Context(), func() { _, _ = near.Close(), far.Close() })
			relays.Go(func() { _, _ = io.Copy(unlessCut{far, &c.cut}, near) })
			relays.Go(func() { _, _ = io.Copy(unlessCut{near, &c.cut}, far) })
		}
	})
	return c
}

type unlessCut struct {
	to  io.Writer
	cut *atomic.Bool
}

func (w unlessCut) Write(data []byte) (int, error) {
	if w.cut.Load() {
		return len(data), nil
	}
	return w.to.Write(data)
}

func TestASiteThatIsCutOffMakesWayForItsStandby(t *testing.T) {
	p := newPair(t, plainTCP)
	wire := newCuttable(t, p.server.Address)
	p.standby.address = p.active.address
	p.active.launch(nil, append(p.active.args(), "--store", p.server.URLThrough(wire.Addr().String()))...)
	p.start()
	standby := p.standBy()
	eventually(t, "the site knows of its standby", func(context.Context) bool { return strings.Contains(p.active.log(), "a standby is waiting") })
	id, alive := p.holdWatched()

	wire.cut.Store(true)
	if p.awaitTakeover(standby); alive() {
		t.Error("the standby begins while the old action is alive")
	}
	p.wantFenced("lost touch with the database")
	p.retryMigration(id)
}

func TestAStandbyReplacesTheStoreOfASplitSiteAtItsAddress(t *testing.T) {
	p := newPair(t, plainTCP)
	p.active = p.data.split().process("statestore")
	p.standby.services, p.standby.address = p.active.services, p.active.address
	p.start()
	standby := p.standBy()
	id, release := p.holdUpgrade()
	p.active.signal(syscall.SIGSTOP)
	standby.await("waiting for the address")
	release()
	p.active.signal(syscall.SIGCONT)
	p.wantFenced("another process has taken over")
	p.awaitFinished(p.data, id)
	p.wantRan(chainUpgrade...)
}

func TestAStandbyNeedNotWaitForASiteThatStops(t *testing.T) {
	p := newPair(t, plainTCP)
	p.data.flags = []string{"--lease=1h"}
	p.startAll()
	impatient := p.standBy()
	p.check(impatient.cmd.Process.Signal(syscall.SIGTERM))
	impatient.end(0)

	standby := p.standBy()
	p.active.terminate()
	p.awaitTakeover(standby)
	p.api.awaitPeer("data", (*tuttiv1.Peer).GetUp)
	p.begin(p.data.command("apply", "--goals", "db-v2.yaml", "--yes")).end(0)
	p.wantRan(chainUpgrade...)
}

func TestSitesOutliveARestartOfTheirDatabase(t *testing.T) {
	p := newPair(t, plainTCP)
	p.api.split()
	p.start()
	id, release := p.holdUpgrade()
	p.server.Stop()
	p.says(p.data.run(1, "status"), "can't use the store in postgres://")
	release()
	eventually(t, "the site misses its database", func(context.Context) bool { return strings.Contains(p.active.log(), "the database is away") })
	p.wantRan(chainUpgrade[:3]...)
	p.server.Resume()
	for _, s := range p.sites {
		p.awaitFinished(s, id)
	}
	p.wantRan(chainUpgrade...)
}

func (p *pair) awaitFinished(s *servedSite, id string) {
	p.t.Helper()
	changes := tuttiv1.NewChangeServiceClient(s.conn())
	eventually(p.t, "the change finishes at "+s.name, func(ctx context.Context) bool {
		shown, _ := changes.ShowChange(ctx, &tuttiv1.ShowChangeRequest{ChangeId: id})
		return shown.GetChange().GetState() == tuttiv1.ChangeState_CHANGE_STATE_FINISHED
	})
}

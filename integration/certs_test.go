package integration

import (
	"crypto/x509"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
)

func (m *servedMesh) certs(wantCode int, verb string, args ...string) result {
	m.t.Helper()
	return run(m.t, command(m.t, m.dir, slices.Concat([]string{"certs", verb, "certs"}, args)...), wantCode)
}

func TestKeysArePrivateAndNeverOverwrittenSilently(t *testing.T) {
	t.Parallel()
	m := newServedMesh(t, t.TempDir(), plainTCP)
	expectText(t, m.certs(2, "issue", "data").stderr, "there is no authority in certs")
	for _, bad := range []string{"alice@data", "alice@data:site", "@data:site", "alice@data:root", "../data", "../x@data:admin", "data:admin"} {
		expectText(t, m.certs(2, "init", bad).stderr, "is neither a SITE nor a NAME@SITE:ROLE")
	}
	expectText(t, m.certs(0, "init", "data", "alice@data:admin").stdout, "certs/alice@data: admin alice@data, until ")
	for _, private := range []string{".", "authority.key", "data", "data/tls.key", "alice@data/tls.key"} {
		if info, err := os.Stat(filepath.Join(m.dir, "certs", private)); err != nil || info.Mode()&fs.FileMode(0o077) != 0 {
			t.Errorf("%s is not private: %v, %v", private, info, err)
		}
	}

	keys := func() string { return m.read("certs/authority.key") + m.read("certs/data/tls.key") }
	before := keys()
	expectText(t, m.certs(1, "init").stderr, "won't overwrite certs/authority.key")
	expectText(t, m.certs(1, "issue", "web", "data").stderr, "won't overwrite certs/data/tls.key")
	if listed := decode[struct{ Certificates []struct{ Folder string } }](t, m.certs(0, "list", "-o", "json")); keys() != before || len(listed.Certificates) != 2 {
		t.Errorf("a refused command has changed a key, or left %v", listed)
	}
	if m.certs(0, "issue", "data", "--replace"); keys() == before {
		t.Error("--replace has kept the key")
	}
}

func TestWhoeverDialsASiteChecksThatItIsThatSite(t *testing.T) {
	t.Parallel()
	m, data, web := servedExample(t, mutualTLS)
	data.start()
	expectText(t, run(t, data.commandBy("admin@web", "status"), 1).stderr, "valid for data.tutti, not web.tutti")
	expectText(t, run(t, command(t, m.dir, "status", "--server", data.address()), 1).stderr, "with --tls")

	// Site web is told that both mail and Data are at the address of data.
	web.flags = []string{"--peer", "mail=" + data.address(), "--peer", "Data=" + data.address()}
	m.start()
	expectText(t, web.awaitPeer("mail", isDown).GetError(), "valid for data.tutti, not mail.tutti")
	expectText(t, web.awaitPeer("Data", isDown).GetError(), "the server is site data, not site Data")
}

// shownCertificate is the one that the site shows to a new connection.
func (s *servedSite) shownCertificate(holder string) *x509.Certificate {
	t := s.mesh.t
	t.Helper()
	var server peer.Peer
	if _, err := healthpb.NewHealthClient(s.process("planner").dial(holder)).Check(t.Context(), &healthpb.HealthCheckRequest{}, grpc.Peer(&server)); err != nil {
		t.Fatal(err)
	}
	return server.AuthInfo.(credentials.TLSInfo).State.PeerCertificates[0]
}

func TestACertificateIsReplacedWithoutARestart(t *testing.T) {
	t.Parallel()
	m, data, _ := servedExample(t, mutualTLS)
	data.start()
	first := data.shownCertificate("viewer@data")
	m.certs(0, "issue", "data", "--replace", "--days", "2")
	second := data.shownCertificate("viewer@data")
	if !second.NotAfter.Before(first.NotAfter) {
		t.Errorf("the site shows a certificate that lasts until %v", second.NotAfter)
	}

	for _, file := range []string{"tls.key", "tls.crt"} {
		m.write("certs/data/"+file, m.read("certs/web/"+file))
		if !data.shownCertificate("viewer@data").Equal(second) {
			t.Errorf("with the %s of another site, it gives up its certificate", file)
		}
	}
	expectText(t, data.log(), "it is that of site web, not of site data")
}

func TestTheAuthorityIsReplacedWithoutARestart(t *testing.T) {
	t.Parallel()
	m, data, web := servedExample(t, mutualTLS)
	m.start()
	m.certs(0, "rotate")
	m.certs(0, "issue", "--replace", "data", "admin@data:admin", "viewer@data:viewer")
	expectText(t, m.certs(1, "retire").stderr, "certs/operator@data")
	// Both authorities count meanwhile, also on a new connection between the sites.
	web.kill()
	data.awaitPeer("web", isDown)
	m.start()
	run(t, data.commandBy("operator@data", "status"), 0)

	m.certs(0, "issue", "--replace", "web", "admin@web:admin", "operator@web:operator", "viewer@web:viewer")
	if err := os.Rename(m.certificate("operator@data"), m.certificate("../leaver")); err != nil {
		t.Fatal(err)
	}
	m.certs(0, "retire")
	run(t, data.commandBy("../leaver", "status"), 1)
	web.kill()
	data.awaitPeer("web", isDown)
	m.start()
	web.run(0, "apply", "--goals", "run-shop.yaml", "--yes")
}

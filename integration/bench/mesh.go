package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.yaml.in/yaml/v4"
	"golang.org/x/sync/errgroup"
)

// The ports of each site. Its address is one of 127.0.0.0/8, which needs Linux.
const (
	sitePort, metricsPort, delayedPort = ":7400", ":7401", ":7402"
	startLimit                         = time.Minute
)

// mesh is a system with each site in a process of its own.
type mesh struct {
	*bench
	dir string
	// delay, if any, is added to each direction of each link between sites, which then use mutual TLS.
	delay time.Duration
	// hosts and peers are by site.
	hosts map[string]string
	peers map[string][]string
	stops []func()
}

var remotePort = regexp.MustCompile(`([\w-]+)/[\w-]+\.`)

// serve starts a system's sites, and waits until all have greeted each other.
func (m *mesh) serve(system string) (err error) {
	if m.dir, err = os.MkdirTemp(m.bench.dir, "mesh"); err != nil {
		return err
	}
	if err := m.writeFiles(system); err != nil {
		return err
	}
	sites := slices.Sorted(maps.Keys(m.hosts))
	if m.delay > 0 {
		if err := m.secure(sites); err != nil {
			return err
		}
	}
	// A hub goes first, so that the others don't spend their time calling it in vain.
	slices.SortStableFunc(sites, func(a, b string) int { return cmp.Compare(len(m.peers[b]), len(m.peers[a])) })
	for _, site := range sites {
		if err := m.start(site); err != nil {
			return err
		}
	}
	for _, site := range sites {
		if err := m.await("site "+site+" has greeted its peers", func() bool { return m.greeted(site) }); err != nil {
			return err
		}
	}
	return nil
}

// writeFiles gives each site a file with the types and its own components.
func (m *mesh) writeFiles(system string) error {
	type file struct {
		Types yaml.Node
		Sites map[string]yaml.Node
	}
	var whole file
	if err := yaml.Unmarshal([]byte(system), &whole); err != nil {
		return err
	}
	for i, site := range slices.Sorted(maps.Keys(whole.Sites)) {
		text, err := yaml.Marshal(file{whole.Types, map[string]yaml.Node{site: whole.Sites[site]}})
		if err = cmp.Or(err, os.WriteFile(filepath.Join(m.dir, site+".yaml"), text, 0o600)); err != nil {
			return err
		}
		m.hosts[site] = fmt.Sprintf("127.74.%d.%d", i/250, 1+i%250)
		for _, match := range remotePort.FindAllStringSubmatch(string(text), -1) {
			if other := match[1]; other != site && !slices.Contains(m.peers[site], other) {
				m.peers[site], m.peers[other] = append(m.peers[site], other), append(m.peers[other], site)
			}
		}
	}
	return nil
}

func (m *mesh) secure(sites []string) error {
	_, err := m.once(m.dir, 0, m.tutti, "certs", "init", "certs")
	for _, site := range sites {
		_, unissued := m.once(m.dir, 0, m.tutti, "certs", "issue", "certs", site, "admin@"+site+":admin")
		err = errors.Join(err, unissued, m.relay(m.hosts[site]))
	}
	return err
}

func (m *mesh) start(site string) error {
	host, peerPort := m.hosts[site], sitePort
	args := []string{"serve", site + ".yaml", "--site", site, "--state", site + ".state", "--listen", host + sitePort, "--metrics", host + metricsPort}
	if m.delay > 0 {
		args, peerPort = append(args, "--tls", "certs/"+site), delayedPort
	}
	for _, peer := range m.peers[site] {
		args = append(args, "--peer", peer+"="+m.hosts[peer]+peerPort)
	}
	cmd := exec.Command(m.tutti, args...)
	cmd.Dir = m.dir
	if err := cmd.Start(); err != nil {
		return err
	}
	m.stops = append(m.stops, func() {
		_ = cmd.Process.Signal(syscall.SIGKILL) // It may have ended already.
		_ = cmd.Wait()
	})
	return m.await("site "+site+" listens", func() bool {
		conn, err := net.Dial("tcp", host+sitePort)
		return err == nil && conn.Close() == nil
	})
}

func (m *mesh) greeted(site string) bool {
	s, err := m.once(m.dir, 0, m.tutti, m.at(site, "peers", "--output", "json")...)
	return err == nil && strings.Count(string(s.stdout), `"state": "up"`) == len(m.peers[site])
}

func (m *mesh) await(what string, holds func() bool) error {
	ctx, cancel := context.WithTimeout(m.ctx, startLimit)
	defer cancel()
	for again := time.Tick(10 * time.Millisecond); !holds(); <-again {
		if ctx.Err() != nil {
			return fmt.Errorf("it never happens that %s", what)
		}
	}
	return nil
}

// at is a client's command line for one site.
func (m *mesh) at(site string, args ...string) []string {
	if args = append(args, "--server", m.hosts[site]+sitePort); m.delay > 0 {
		return append(args, "--tls", "certs/admin@"+site)
	}
	return args
}

// Close ends all the mesh's processes.
func (m *mesh) Close() {
	for _, stop := range m.stops {
		stop()
	}
}

// relay passes a host's delayed port on to its site.
func (m *mesh) relay(host string) error {
	listener, err := net.Listen("tcp", host+delayedPort)
	if err != nil {
		return err
	}
	m.stops = append(m.stops, func() { _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", host+sitePort); err != nil {
				_ = near.Close()
			} else {
				go m.forward(far, near)
				go m.forward(near, far)
			}
		}
	}()
	return nil
}

// forward delays each piece by itself, so that many are under way at once, as on a long line.
func (m *mesh) forward(to io.WriteCloser, from io.Reader) {
	type piece struct {
		due   time.Time
		bytes []byte
	}
	line := make(chan piece, 1024)
	var writer errgroup.Group
	writer.Go(func() error {
		for p := range line {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.bytes) // If that end has gone, the other direction notices.
		}
		return to.Close()
	})
	buffer := make([]byte, 64<<10)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		line <- piece{time.Now().Add(m.delay), slices.Clone(buffer[:n])}
	}
	close(line)
	_ = writer.Wait()
}

package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// latency plans on 20 served sites that are far apart. Only the first asks for anything.
func latency(b *bench) error {
	const sites, delay = 20, 50 * time.Millisecond
	header("Mesh", "Sites on the longest path", "`planning_ms`", "Round trips for each")
	for _, c := range []struct {
		name, system, origin, component string
		path                            int
	}{
		{"a chain", b.cases.Linear(sites, 1).System, "s0", "c0", sites},
		{"OpenStack", b.cases.OpenStack(sites - 1).System, "master", "mariadb", 2},
	} {
		err := b.withMesh(c.system, delay, "behaviors: [{component: "+c.component+", behavior: update}]", func(m *mesh) error {
			a, err := b.plan(3, m.dir, 0, m.at(c.origin, "plan", "--goals", "goals.yaml")...)
			trips := float64(a.planning) / float64(2*delay) / float64(c.path)
			row(c.name, strconv.Itoa(c.path), milliseconds(a.planning), b.judge(fmt.Sprintf("%.1f", trips), trips <= 4))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) withMesh(system string, delay time.Duration, goals string, do func(*mesh) error) error {
	m := &mesh{bench: b, delay: delay, hosts: map[string]string{}, peers: map[string][]string{}}
	defer m.Close()
	if err := m.serve(system); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(m.dir, "goals.yaml"), []byte(goals), 0o600); err != nil {
		return err
	}
	return do(m)
}

// leaf changes one worker of a served OpenStack, among 10 sites and among 1,000. Updating its nova
// concerns that site alone, and installing its database again reaches the master, which all sites use.
func leaf(b *bench) error {
	const worker = "worker0"
	changes := []struct{ name, goals string }{
		{"nova", "behaviors: [{component: nova, behavior: update}]"},
		{"mariadb", "{behaviors: [{component: mariadb, behavior: uninstall}], components: [{forall: running}]}"},
	}
	header("Sites", "Component", "Whole `tutti apply`", "Against 10 sites", "Other workers that heard anything")
	among10 := map[string]time.Duration{}
	for _, sites := range []int{10, 1000} {
		err := b.withMesh(b.cases.OpenStack(sites-1).System, 0, "", func(m *mesh) error {
			for _, change := range changes {
				if err := os.WriteFile(filepath.Join(m.dir, "goals.yaml"), []byte(change.goals), 0o600); err != nil {
					return err
				}
				a, err := b.plan(21, m.dir, 0, m.at(worker, "apply", "--goals", "goals.yaml", "--yes")...)
				if err != nil {
					return err
				}
				heard, err := m.hearers(worker, "master")
				if err != nil {
					return err
				}
				among10[change.name] = cmp.Or(among10[change.name], a.wall)
				ratio := a.wall.Seconds() / among10[change.name].Seconds()
				row(strconv.Itoa(sites), change.name, milliseconds(a.wall), b.judge(times(ratio), ratio <= 2), b.judge(strconv.Itoa(heard), heard == 0))
			}
			// Else the count above could be of a metric that is never set.
			if all, err := m.hearers(); err != nil || all != 2 {
				return cmp.Or(err, fmt.Errorf("%d sites have heard of the changes, not the worker and the master", all))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

var received = regexp.MustCompile(`(?m)^tutti_messages_received_total\{.*\} [1-9]`)

// hearers counts the sites, but for some, whose metrics show that they have had a message about a change.
func (m *mesh) hearers(but ...string) (count int, err error) {
	for site, host := range m.hosts {
		if slices.Contains(but, site) {
			continue
		}
		response, err := http.Get("http://" + host + metricsPort + "/metrics")
		if err != nil {
			return 0, err
		}
		text, err := io.ReadAll(response.Body)
		if err = cmp.Or(err, response.Body.Close()); err != nil {
			return 0, err
		}
		if received.Match(text) {
			count++
		}
	}
	return count, nil
}

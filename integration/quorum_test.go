package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Core restarts the disks of two replicas, at sites that don't know each other. The shop needs either.
func TestAQuorumsMembersTakeTurnsThroughTheirUsersSite(t *testing.T) {
	c := newCrashSite(t)
	site := func(name, components string, peers ...string) *servedSite {
		c.write(name+".yaml", fmt.Sprintf("sites: {%s: {components: {%s}}}", name, components))
		return c.add(name, peers...)
	}
	core := site("core", "east_disk: {type: database, state: running}, west_disk: {type: database, state: running}", "east", "west")
	site("east", "east: {type: app, state: running, connect: {in: core/east_disk.out}}", "core", "web")
	site("west", "west: {type: app, state: running, connect: {in: core/west_disk.out}}", "core", "web")
	web := site("web", "shop: {type: app, state: running, connect: {in: {to: [east/east.out, west/west.out], at_least: 1}}}", "east", "west")
	c.write("update.yaml", "behaviors: [{forall: update}]")
	c.startWithTypes()

	gates := []func(){c.gate("east-start"), c.gate("west-start")}
	client := c.begin(core.command("apply", "--goals", "update.yaml", "--yes"))
	var first, second string
	eventually(t, "a replica starts again", func(context.Context) bool {
		if first, second = "east", "west"; slices.Contains(c.ran(), "west-start begins") {
			first, second = second, first
		}
		return slices.Contains(c.ran(), first+"-start begins")
	})
	// With the shop's site down, the news has no way to go, and its sender forgets it too.
	web.kill()
	for _, open := range gates {
		open()
	}
	c.awaitAction(first + "-start ends")
	c.site(first).kill()
	c.wantSteps(second + "-stop")
	c.start()
	client.end(0)

	replicas := slices.DeleteFunc(c.ran(), func(line string) bool { return strings.Contains(line, "_disk") || strings.HasSuffix(line, "works") })
	var want []string
	for _, action := range []string{first + "-stop", first + "-start", second + "-stop", second + "-start"} {
		want = append(want, action+" begins", action+" ends")
	}
	if !slices.Equal(replicas, want) {
		t.Errorf("the log has %q, want %q", replicas, want)
	}
}

// Only the user's site knows that the shop can run without the spare, and would reject it at v2.
func TestASpareAsksItsUsersSiteBeforeItComesUp(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	files := map[string]string{
		"types.yaml": `types:
  db: &daemon
    places: [absent, up]
    initial: absent
    running: up
    versions: [v1, v2]
    provides: {sql: [up]}
    behaviors: {deploy: {start: {from: absent, to: up}}}
  shop: {<<: *daemon, uses: {db: {places: [up], version: same}}}`,
		"data.yaml":  "sites: {data: {components: {main: {type: db, state: running}, spare: {type: db}}}}",
		"web.yaml":   "sites: {web: {components: {shop: {type: shop, state: running, connect: {db: {to: [data/main.sql, data/spare.sql], at_least: 1}}}}}}",
		"goals.yaml": "{site: data, components: [{component: spare, version: v2}]}",
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	mesh := newServedMesh(t, dir, plainTCP)
	for _, site := range []*servedSite{mesh.add("data", "web"), mesh.add("web", "data")} {
		site.paths = append(site.paths, "types.yaml")
	}
	mesh.start()
	for mode, got := range map[string]result{
		"served":         mesh.site("data").run(3, "plan", "--goals", "goals.yaml"),
		"in one process": run(t, command(t, dir, "plan", "types.yaml", "data.yaml", "web.yaml", "--goals", "goals.yaml"), 3),
	} {
		if !strings.Contains(got.stdout, "web/shop") {
			t.Errorf("%s, the conflict doesn't name the user:\n%s", mode, got.stdout)
		}
	}
}

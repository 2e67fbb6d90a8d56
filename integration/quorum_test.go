package integration

import (
	"context"
	"fmt"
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

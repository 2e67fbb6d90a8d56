package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tutti-mesh/tutti/integration/shapes"
)

const conflictCode = 3

// ballet has the CPU time that Ballet takes for a known case, on a machine with two cores.
var ballet = map[string]time.Duration{
	"openstack/update-1": 5900 * time.Millisecond, "openstack/update-10": 46400 * time.Millisecond,
	"topologies/c-provider-update": 9000 * time.Millisecond, "topologies/linear-update": 22900 * time.Millisecond,
	"topologies/circular-update": 21400 * time.Millisecond, "topologies/stratified-update": 13100 * time.Millisecond,
}

// small plans the assemblies of the Ballet papers.
func small(b *bench) error {
	header("Case", "Components", "Whole process", "Target", "`planning_ms`", "Messages")
	for _, family := range []string{"openstack", "sensors", "topologies"} {
		dirs, _ := filepath.Glob(filepath.Join(string(b.cases), family, "*")) // The pattern is valid.
		for _, dir := range dirs {
			name, code := family+"/"+filepath.Base(dir), 0
			if strings.HasSuffix(name, "conflict") {
				code = conflictCode
			}
			a, err := b.plan(21, dir, code, "plan", "system.yaml", "--goals", "goals.yaml", "--state", filepath.Join(b.dir, "none"))
			system, unread := os.ReadFile(filepath.Join(dir, "system.yaml"))
			if err = cmp.Or(err, unread); err != nil {
				return err
			}
			components, target := strings.Count(string(system), "type: "), cmp.Or(ballet[name]/100, 100*time.Millisecond)
			row(name, strconv.Itoa(components), b.judge(milliseconds(a.wall), a.wall <= target), target.String(),
				b.judge(milliseconds(a.planning), components > 20 || a.planning <= 10*time.Millisecond), strconv.Itoa(a.Stats.Messages))
		}
	}
	return nil
}

// curve is one shape at growing sizes, of which the last is ten times the first.
type curve struct {
	name   string
	shares []float64
	plans  []answer
}

// large plans each shape at its full size and at smaller ones, and explains its conflict.
func large(b *bench) error {
	const perSite, limit = 100, 5 * time.Second
	header("Shape", "Time", "Memory", "Against a tenth: time", "Memory", "Conflict, against the plan")
	var curves []curve
	for _, shape := range []struct {
		name string
		size int
		at   func(int) shapes.Case
	}{
		{"OpenStack, 1,000 worker sites", 1000, b.cases.OpenStack},
		{"linear, 10,000 components", 10000, func(n int) shapes.Case { return b.cases.Linear(n, perSite) }},
		{"c-provider, 10,000 components", 10000, func(n int) shapes.Case { return b.cases.CProvider(n, perSite) }},
		{"stratified, 10,000 components", 10000, func(n int) shapes.Case { return b.cases.Stratified(n, perSite) }},
		{"c-user, 1,000 providers", 1000, b.cases.CUser},
	} {
		c := curve{name: shape.name, shares: []float64{0.1, 0.2, 0.5, 1}}
		var commands []command
		var dir string
		for _, share := range c.shares {
			dir = filepath.Join(b.dir, fmt.Sprint("shape-", share))
			if err := shape.at(int(share * float64(shape.size))).Write(dir); err != nil {
				return err
			}
			commands = append(commands, command{dir, 0, planArgs("goals.yaml")})
		}
		answers, err := b.inTurns(shapeRuns, append(commands, command{dir, conflictCode, planArgs("conflict.yaml")})...)
		if err != nil {
			return err
		}
		c.plans = answers[:len(commands)]
		conflict := answers[len(commands)]
		tenth, full := c.plans[0], c.plans[len(c.plans)-1]
		slower, larger, explained := full.wall.Seconds()/tenth.wall.Seconds(), full.mebibytes/tenth.mebibytes, conflict.wall.Seconds()/full.wall.Seconds()
		row(shape.name, b.judge(seconds(full.wall), full.wall <= limit), b.judge(fmt.Sprintf("%.0f MiB", full.mebibytes), full.mebibytes <= 1024),
			b.judge(times(slower), slower <= 13), b.judge(times(larger), larger <= 13), b.judge(times(explained), explained <= 3))
		curves = append(curves, c)
	}
	return cmp.Or(leastWork(b, limit), os.WriteFile(b.plot, plotGrowth(curves), 0o644))
}

func leastWork(b *bench, limit time.Duration) error {
	header("Shape", "Time", "Work", "The least there is")
	for _, shape := range []struct {
		name string
		shapes.Case
		least float64
	}{
		// Servers and controllers climb four versions. A node may lag three behind, so it is upgraded once.
		{"Kubernetes, 3 API servers and 500 nodes", b.cases.Kubernetes(500), 3*4*40 + 3*20 + 500*125},
		// Each is stopped, patched, started and synced.
		{"rolling patch, 90 of 100 replicas", b.cases.RollingPatch(100, 90), 100 * (3 + 10 + 5 + 30)},
	} {
		dir := filepath.Join(b.dir, "shape")
		if err := shape.Write(dir); err != nil {
			return err
		}
		a, err := b.plan(shapeRuns, dir, 0, planArgs("goals.yaml")...)
		if err != nil {
			return err
		}
		row(shape.name, b.judge(seconds(a.wall), a.wall <= limit),
			b.judge(fmt.Sprintf("%.0f s", a.Score.WorkSeconds), a.Score.WorkSeconds == shape.least), fmt.Sprintf("%.0f s", shape.least))
	}
	return nil
}

const shapeRuns = 7

func planArgs(goals string) []string { return []string{"plan", "system.yaml", "--goals", goals} }

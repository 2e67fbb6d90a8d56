package main

import (
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/tutti-mesh/tutti/integration/shapes"
)

// fleetRuns is few, since the larger fleets take seconds each.
const fleetRuns = 3

// fleetTargets has the two sizes, and the time that each may take.
var fleetTargets = [2]struct {
	n     int
	limit time.Duration
}{{100, 5 * time.Second}, {1000, time.Minute}}

// fleets plans each shape of replicated services at two sizes.
func fleets(b *bench) error {
	header("Shape", "N", "Time", "Memory", "Moved", "Against a tenth", "Largest knot", "Estimate", "Proven best")
	for _, shape := range shapes.Fleets {
		if err := fleet(b, shape); err != nil {
			return fmt.Errorf("%s: %w", shape.Name, err)
		}
	}
	return nil
}

func fleet(b *bench, shape shapes.FleetShape) error {
	var wanted []*shapes.Fleet
	var commands []command
	for _, target := range fleetTargets {
		f := shape.At(shapes.FleetSize{N: target.n, Replicas: 3, Spare: 1})
		c := command{filepath.Join(b.dir, fmt.Sprint("fleet-", target.n)), 0, planArgs("goals.yaml")}
		if f.Pins != nil {
			c.wantCode = conflictCode
		}
		if err := f.Case().Write(c.dir); err != nil {
			return err
		}
		wanted, commands = append(wanted, f), append(commands, c)
	}
	answers, err := b.inTurns(fleetRuns, commands...)
	if err != nil {
		return err
	}
	for i, a := range answers {
		target, want := fleetTargets[i], wanted[i]
		if score := [4]float64{a.Score.Stopped, a.Score.Changed, a.Score.Disturbed, a.Score.WorkSeconds}; !want.Accepts(score) {
			return fmt.Errorf("at N = %d the score is %v, and the operator's plan has %v", target.n, score, want.Score)
		}
		var growth, moved, estimate, proven string
		if slower := a.wall.Seconds() / answers[0].wall.Seconds(); i > 0 {
			growth = b.judge(times(slower), slower <= 20)
		}
		if want.Pins == nil {
			// All were running, so each that moves is disturbed.
			moved, proven = fmt.Sprint(a.Score.Disturbed), map[bool]string{true: "yes", false: "no"}[a.ProvenBest]
			estimate = b.judge(fmt.Sprintf("%.0f s", a.EstimatedSeconds), want.Seconds == 0 || a.EstimatedSeconds <= want.Seconds)
		}
		row(shape.Name, strconv.Itoa(target.n), b.judge(seconds(a.wall), a.wall <= target.limit),
			b.judge(fmt.Sprintf("%.0f MiB", a.mebibytes), a.mebibytes <= 2048), moved, growth, strconv.Itoa(a.Stats.LargestKnot), estimate, proven)
	}
	return nil
}

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// sample is one whole process.
type sample struct {
	wall time.Duration
	// mebibytes is its peak resident memory.
	mebibytes float64
	stdout    []byte
}

// once runs a program in a folder, and fails unless it exits with the wanted code.
func (b *bench) once(dir string, wantCode int, program string, args ...string) (sample, error) {
	cmd := exec.CommandContext(b.ctx, program, args...)
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	began := time.Now()
	err := cmd.Run()
	s := sample{wall: time.Since(began), stdout: stdout.Bytes()}
	if cmd.ProcessState.ExitCode() != wantCode {
		return s, fmt.Errorf("%s %s should exit %d: %w\n%s", program, strings.Join(args, " "), wantCode, cmp.Or(err, errors.New("it succeeded")), stderr.Bytes())
	}
	if s.mebibytes = float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024; runtime.GOOS == "darwin" {
		s.mebibytes /= 1024
	}
	return s, nil
}

// answer is the medians of several runs of a command that plans.
type answer struct {
	wall, planning time.Duration
	mebibytes      float64
	// These are the same in each.
	Stats struct {
		PlanningMS  float64 `json:"planning_ms"`
		Messages    int
		LargestKnot int `json:"largest_knot"`
	}
	Score struct {
		Stopped, Changed, Disturbed float64
		WorkSeconds                 float64 `json:"work_seconds"`
	}
	EstimatedSeconds float64 `json:"estimated_seconds"`
	ProvenBest       bool    `json:"proven_best"`
}

// command is one of tutti's that plans.
type command struct {
	dir      string
	wantCode int
	args     []string
}

// plan runs tutti several times, with JSON as its output.
func (b *bench) plan(runs int, dir string, wantCode int, args ...string) (answer, error) {
	answers, err := b.inTurns(runs, command{dir, wantCode, args})
	return answers[0], err
}

// inTurns is plan for commands that are compared, so that all meet the same machine.
func (b *bench) inTurns(runs int, commands ...command) ([]answer, error) {
	answers, n := make([]answer, len(commands)), len(commands)
	walls, plannings, peaks := make([][]time.Duration, n), make([][]time.Duration, n), make([][]float64, n)
	for range runs {
		for i, c := range commands {
			s, err := b.once(c.dir, c.wantCode, b.tutti, append(c.args, "--output", "json")...)
			if err = cmp.Or(err, json.Unmarshal(s.stdout, &answers[i])); err != nil {
				return answers, err
			}
			walls[i], peaks[i] = append(walls[i], s.wall), append(peaks[i], s.mebibytes)
			plannings[i] = append(plannings[i], time.Duration(answers[i].Stats.PlanningMS*float64(time.Millisecond)))
		}
	}
	for i := range answers {
		answers[i].wall, answers[i].planning, answers[i].mebibytes = median(walls[i]), median(plannings[i]), median(peaks[i])
	}
	return answers, nil
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// header and row print a Markdown table.
func header(columns ...string) {
	fmt.Println()
	row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

// judge marks a figure that misses its target.
func (b *bench) judge(figure string, met bool) string {
	if met {
		return figure
	}
	b.missed++
	return "**" + figure + "**"
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

func times(ratio float64) string { return fmt.Sprintf("%.1f×", ratio) }

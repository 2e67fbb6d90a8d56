// Bench measures a tutti binary against the targets of docs/performance.md, and prints a table for
// each group of them. Run it with `make bench`, on a machine that is otherwise idle.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/tutti-mesh/tutti/integration/shapes"
)

// bench is one run of the benchmarks.
type bench struct {
	ctx context.Context
	// tutti is the binary, and dir a folder that is deleted afterwards.
	tutti, dir string
	cases      shapes.Cases
	// plot is where the picture of growth goes.
	plot   string
	missed int
}

var groups = []struct {
	name string
	run  func(*bench) error
}{
	{"small", small},
	{"large", large},
	{"fleets", fleets},
	{"verifying", verifying},
	{"executing", executing},
	{"latency", latency},
	{"leaf", leaf},
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root := flag.String("root", ".", "the repository, with bin/tutti built")
	only := flag.String("only", "", "run only the groups that match this `REGEXP`")
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	if *root, err = filepath.Abs(*root); err != nil {
		return err
	}
	b := &bench{
		ctx: ctx, tutti: filepath.Join(*root, "bin", "tutti"),
		cases: shapes.Cases(filepath.Join(*root, "testdata", "cases")), plot: filepath.Join(*root, "docs", "growth.svg"),
	}
	if b.dir, err = os.MkdirTemp("", "tutti-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	for _, group := range groups {
		if wanted.MatchString(group.name) {
			fmt.Printf("\n## %s\n", group.name)
			if err := group.run(b); err != nil {
				return fmt.Errorf("%s: %w", group.name, err)
			}
		}
	}
	fmt.Printf("\nTargets missed: %d\n", b.missed)
	return nil
}

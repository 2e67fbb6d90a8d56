package integration

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// manual has the text of every page, by its path in the repository.
func manual(t *testing.T) map[string]string {
	t.Helper()
	pages := map[string]string{}
	for _, pattern := range []string{"README.md", "docs/*.md", "deploy/examples/README.md", "deploy/examples/*/README.md"} {
		paths, _ := fs.Glob(os.DirFS(root), pattern)
		for _, path := range paths {
			text, err := os.ReadFile(filepath.Join(root, path))
			if err != nil {
				t.Fatal(err)
			}
			pages[path] = string(text)
		}
	}
	return pages
}

func TestPagesDoWhatTheyShow(t *testing.T) {
	t.Parallel()
	for path, page := range manual(t) {
		// That one starts from running sites, and has tests of its own.
		if !strings.Contains(page, "```console\n") || path == "docs/api.md" {
			continue
		}
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			r := &reader{newServedMesh(t, t.TempDir(), plainTCP), map[string]string{}}
			if err := os.CopyFS(filepath.Join(r.dir, "deploy", "examples"), checkedIn("deploy", "examples")); err != nil {
				t.Fatal(err)
			}
			r.follow(page)
		})
	}
}

func TestReferencesShowValidFiles(t *testing.T) {
	t.Parallel()
	pages, m := manual(t), newServedMesh(t, t.TempDir(), plainTCP)
	blocks := func(page string) (yaml []string) {
		for _, block := range codeBlock.FindAllStringSubmatch(pages[page], -1) {
			if block[1] == "yaml" {
				yaml = append(yaml, block[2])
			}
		}
		return yaml
	}
	files := blocks("docs/files.md")
	m.write("system.yaml", strings.Join(files[:len(files)-1], "---\n"))
	m.write("goals.yaml", files[len(files)-1])
	m.write("properties.yaml", blocks("docs/verify.md")[0])
	m.write("steps.yaml", blocks("docs/service.md")[0])
	m.write("probes.yaml", blocks("docs/drift.md")[0])
	run(t, command(t, m.dir, "plan", "system.yaml", "--goals", "goals.yaml"), 0)
	run(t, command(t, m.dir, "validate", filepath.Join(root, "deploy/examples/replicas/system.yaml"), "properties.yaml"), 0)
	run(t, command(t, m.dir, "validate", "steps.yaml"), 0)
	run(t, command(t, m.dir, "validate", "probes.yaml"), 0)
}

var (
	subcommandLine = regexp.MustCompile(`(?m)^  ([a-z]+) {2,}[A-Z]`)
	flagLine       = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[a-z-]+)`)
	mention        = regexp.MustCompile("(?m)(?:^ *|[$`;] ?)(?:bin/)?(tutti [a-z][^`#|;&\n]*)")
	mentionedFlag  = regexp.MustCompile(`[ \[](--[a-z-]+)`)
)

// helpTexts has the help of every command, by its full name.
func helpTexts(t *testing.T, name string, all map[string]string) map[string]string {
	t.Helper()
	all[name] = run(t, command(t, t.TempDir(), append(strings.Fields(name)[1:], "--help")...), 0).stdout
	_, usage, _ := strings.Cut(all[name], "\nUsage:")
	for _, sub := range subcommandLine.FindAllStringSubmatch(usage, -1) {
		if sub[1] != "help" && sub[1] != "completion" {
			helpTexts(t, name+" "+sub[1], all)
		}
	}
	return all
}

func flagsIn(help string) (flags []string) {
	for _, flag := range flagLine.FindAllStringSubmatch(help, -1) {
		flags = append(flags, flag[1:]...)
	}
	return slices.DeleteFunc(flags, func(flag string) bool { return flag == "" })
}

func TestEveryCommandHasAnExampleAndEveryMentionFitsOne(t *testing.T) {
	t.Parallel()
	helps, texts := helpTexts(t, "tutti", map[string]string{}), manual(t)
	for name, help := range helps {
		_, examples, has := strings.Cut(help, "\nExamples:\n")
		if texts["the help of "+name], _, _ = strings.Cut(examples, "\n\n"); !has {
			t.Errorf("the help of %s has no example", name)
		}
	}
	for source, text := range texts {
		for _, m := range mention.FindAllStringSubmatch(text, -1) {
			words := append(strings.Fields(m[1]), "")
			help, known := helps[strings.Join(words[:3], " ")]
			if !known {
				help, known = helps[strings.Join(words[:2], " ")]
			}
			if !known && words[1] != "completion" {
				t.Errorf("%s has %q, which is no command", source, m[1])
			}
			for _, flag := range mentionedFlag.FindAllStringSubmatch(m[1], -1) {
				if !slices.Contains(flagsIn(help), flag[1]) {
					t.Errorf("%s has %q, and that command has no %s", source, m[1], flag[1])
				}
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	link, heading, punctuation := regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	pages, linked := manual(t), map[string]bool{}
	for path, page := range pages {
		for _, l := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
			target := path
			if l[1] != "" {
				target = filepath.Join(filepath.Dir(path), l[1])
			}
			_, err := os.Stat(filepath.Join(root, target))
			if err != nil || l[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), func(h []string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == l[2]
			}) {
				t.Errorf("%s links to %s#%s, which isn't there", path, l[1], l[2])
			}
			linked[target] = linked[target] || path == "README.md"
		}
	}
	for path := range pages {
		if strings.HasPrefix(path, "docs/") && !linked[path] {
			t.Errorf("the README doesn't list %s", path)
		}
	}
}

func TestTheSystemdUnitServesASite(t *testing.T) {
	t.Parallel()
	r := &reader{servedMesh: newServedMesh(t, t.TempDir(), plainTCP)}
	unit, err := os.ReadFile(filepath.Join(root, "deploy", "systemd", "tutti@.service"))
	if err != nil {
		t.Fatal(err)
	}
	r.enter("tutti init etc/tutti/data", "")
	r.write("etc/tutti/data/serve.yaml", "paths: data.yaml")
	start := regexp.MustCompile(`(?m)^ExecStart=/usr/local/bin/(.*)`).FindSubmatch(unit)[1]
	address := reserveAddress(t)
	r.serve(strings.NewReplacer("%i", "data", "%S", "var/lib", "/etc", "etc").Replace(string(start)) + " --listen " + address)
	r.enter("tutti status --server "+address, "data/db absent")
	run(t, exec.CommandContext(t.Context(), "test", "-f", filepath.Join(r.dir, "var/lib/tutti/data/tutti.db")), 0)
}

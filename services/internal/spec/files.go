package spec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/tidwall/jsonc"
	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

var extensions = []string{".yaml", ".yml", ".json"}

// IsSystemFile reports whether a file's name is that of one that a system's folder stands for.
func IsSystemFile(name string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}

// file is one input file.
type file struct {
	*loader
	// name is the path as the user gave it.
	name string
	// directory is the absolute path of its folder.
	directory string
}

// absolute takes ".." as the system does. filepath.Abs takes it for the parent of a link by which the shell came here.
func absolute(path string) (string, error) {
	if first, _, _ := strings.Cut(filepath.Clean(path), string(filepath.Separator)); first != ".." {
		return filepath.Abs(path)
	}
	working, err := syscall.Getwd()
	return filepath.Join(working, path), err
}

// fileSet notices a file that is named twice, by any path.
type fileSet map[string]bool

// add reports whether the file is new.
func (s fileSet) add(path string) bool {
	if whole, err := absolute(path); err == nil {
		path = whole
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	seen := s[path]
	s[path] = true
	return !seen
}

// systemDocuments reads the paths of a system. Goals may lie in a system's folder, often several
// that exclude each other, so those are passed over and only listed. Saved plans and lists of steps are passed over too.
func (l *loader) systemDocuments(paths, goalFiles []string) (documents []node, unused []string) {
	seen, asked := fileSet{}, fileSet{}
	for _, name := range goalFiles {
		asked.add(name)
	}
	for queue := slices.Clone(paths); len(queue) > 0; queue = queue[1:] {
		names, folder := l.filesAt(queue[0])
		for _, name := range names {
			if !seen.add(name) {
				continue
			}
			isAsked := !asked.add(name)
			parsed, whole := l.parse(name)
			l.incomplete = l.incomplete || !whole && !isAsked
			for _, document := range parsed {
				switch {
				case isSavedPlan(document):
					if !folder && !isAsked {
						document.report("this is a saved plan, which is read from a file named with --plan")
					}
				case folder && isSteps(document):
				case !isGoals(document) && (!isAsked || isSystem(document)):
					documents, queue = append(documents, document), append(queue, l.included(document)...)
				case isAsked:
				case folder:
					unused = append(unused, name)
				default:
					document.report("these are goals, which are read from a file named with --goals")
				}
			}
		}
	}
	return documents, slices.Compact(unused)
}

// included lists the files and folders that a document asks to be read with it.
func (l *loader) included(document node) (paths []string) {
	for _, item := range document.peek("include").items() {
		path := item.pathBeside()
		if _, err := os.Stat(path); err == nil {
			paths = append(paths, path)
		} else if l.incomplete = true; path != "" {
			item.report("can't include %s: %v", path, errors.Unwrap(err))
		}
	}
	return paths
}

// pathBeside reads a path that is relative to the file, and keeps it as short as the user gave that.
func (n node) pathBeside() string {
	path, ok := n.text()
	if !ok || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(n.file.name), path)
}

func (l *loader) goalDocuments(goalFiles []string) []node {
	var documents []node
	seen := fileSet{}
	for _, name := range goalFiles {
		if seen.add(name) {
			parsed, _ := l.parse(name)
			documents = append(documents, parsed...)
		}
	}
	return documents
}

var systemSections = []string{"include", "types", "sites", "properties"}

func isSystem(document node) bool {
	return slices.ContainsFunc(systemSections, func(section string) bool { return document.peek(section).present() })
}

// DeclaresSites reports whether a file has sites, or includes others. It reports no fault of the file.
func DeclaresSites(name string) bool {
	documents, _ := newLoader().parse(name)
	return slices.ContainsFunc(documents, func(document node) bool {
		return document.peek("sites").present() || document.peek("include").present()
	})
}

func isSavedPlan(document node) bool {
	return !isSystem(document) && document.peek("plan").is(yaml.MappingNode) && document.peek("goals").is(yaml.MappingNode)
}

// isGoals looks at the shapes of the values too, since `site` may be a slip for `sites`.
func isGoals(document node) bool {
	isList := func(section string) bool { return document.peek(section).is(yaml.SequenceNode) }
	return !isSystem(document) && (document.peek("site").is(yaml.ScalarNode) || slices.ContainsFunc(goalSections, isList))
}

// filesAt lists a file, or the files directly in a folder.
func (l *loader) filesAt(path string) (names []string, folder bool) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, false
	}
	entries, err := os.ReadDir(path)
	for _, e := range entries {
		if !e.IsDir() && !strings.HasPrefix(e.Name(), ".") && IsSystemFile(e.Name()) {
			names = append(names, filepath.Join(path, e.Name()))
		}
	}
	if err == nil && len(names) == 0 {
		err = errors.New("the folder has no .yaml, .yml or .json file (its subfolders are not read)")
	}
	if err != nil {
		l.reportUnreadable(path, err)
		l.incomplete = true
	}
	return names, true
}

// onlyDocument reads a file of a kind that has one document. It is absent if the file is empty or unreadable.
func (l *loader) onlyDocument(path, what string) node {
	documents, whole := l.parse(path)
	if documents = slices.DeleteFunc(documents, node.empty); !whole || len(documents) == 0 {
		return node{}
	}
	if len(documents) > 1 {
		documents[1].report("%s is one document", what)
		return node{}
	}
	return documents[0]
}

// parse returns a file's documents, and whether it could read them all.
func (l *loader) parse(name string) (documents []node, whole bool) {
	f := &file{loader: l, name: name}
	documents, err := f.documents()
	if err != nil {
		l.reportUnreadable(name, err)
	}
	return documents, err == nil
}

func (f *file) documents() (documents []node, err error) {
	if f.directory, err = absolute(filepath.Dir(f.name)); err != nil {
		return nil, err
	}
	content, err := readLimited(f.name)
	if err != nil {
		return nil, err
	}
	if content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content); err != nil {
		return nil, err
	}
	// Editors allow comments in JSON.
	if strings.EqualFold(filepath.Ext(f.name), ".json") {
		content = jsonc.ToJSON(content)
	}
	return f.decode(content)
}

func (f *file) decode(content []byte) (documents []node, err error) {
	if root := parseJSON(content); root != nil {
		return []node{f.node(root, "a document")}, nil
	}
	stream, err := yaml.NewLoader(bytes.NewReader(asVersion11(content)), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth))))
	if err != nil {
		return nil, err
	}
	aliases := newExpansion()
	for {
		// A Node keeps positions and leaves scalars as text, and loading one is linear.
		var document yaml.Node
		if err := stream.Load(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return documents, describeSyntax(err, content)
		}
		if err := checkTags(&document); err != nil {
			return documents, err
		}
		if _, err := aliases.measure(&document); err != nil {
			return documents, err
		}
		for _, root := range document.Content {
			documents = append(documents, f.node(root, "a document"))
		}
	}
}

// describeSyntax quotes the line on which the faulty construct starts. That shows what an editor
// hides, such as a tab or a no-break space.
func describeSyntax(err error, content []byte) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return err
	}
	wanted, number := cmp.Or(syntax.ContextMark.Line, syntax.Mark.Line), 0
	for line := range bytes.Lines(content) {
		if number++; number == wanted {
			where := cmp.Or(syntax.ContextMsg, "reading")
			syntax.Message += fmt.Sprintf(" (%s on line %d: %s)", where, number, quote(strings.Trim(string(line), " \r\n")))
		}
	}
	return syntax
}

func (l *loader) reportUnreadable(name string, err error) {
	at, message := &tuttiv1.Source{File: name}, err.Error()
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		message = pathError.Err.Error()
	}
	if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
		at.Line, at.Column, message = uint32(syntax.Mark.Line), uint32(syntax.Mark.Column), syntax.Message
	}
	l.report(at, "%s", message)
	if errors.Is(err, fs.ErrNotExist) {
		siblings, _ := filepath.Glob(filepath.Join(filepath.Dir(name), "*"))
		l.problems[len(l.problems)-1].Suggestion = nearest(name, slices.DeleteFunc(siblings, func(s string) bool { return s == name }))
	}
}

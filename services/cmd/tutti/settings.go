package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v4"
)

const (
	configFlag     = "config"
	pathAnnotation = "path"
)

// markAsPath has a flag's values in a file start in that file's folder.
func markAsPath(flag *pflag.Flag) { flag.Annotations = map[string][]string{pathAnnotation: nil} }

func isList(flag *pflag.Flag) bool {
	_, list := flag.Value.(pflag.SliceValue)
	return list
}

// fillSettings gives each flag that isn't set the value of its variable, or else that of its key
// in the file which the flag `config` names.
func fillSettings(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) { err = errors.Join(err, fillFromEnvironment(flags, flag)) })
	if path := flags.Lookup(configFlag).Value.String(); err == nil && path != "" {
		return fillFromFile(flags, path)
	}
	return err
}

func fillFromEnvironment(flags *pflag.FlagSet, flag *pflag.Flag) error {
	variable := "TUTTI_" + strings.ToUpper(flag.Name)
	values := []string{os.Getenv(variable)}
	if values[0] == "" {
		return nil
	}
	if isList(flag) {
		values = strings.Split(values[0], ",")
	}
	if err := fill(flags, flag, values); err != nil {
		return fmt.Errorf("%s: %w", variable, err)
	}
	return nil
}

func fillFromFile(flags *pflag.FlagSet, path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(content, &document); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if len(document.Content) == 0 {
		return nil
	}
	root := document.Content[0]
	if root.Kind != yaml.MappingNode {
		return fmt.Errorf("%s:%d: the settings must be a map", path, root.Line)
	}
	seen := map[string]bool{}
	for i := 0; i < len(root.Content); i += 2 {
		key, value := root.Content[i], root.Content[i+1]
		switch flag := flags.Lookup(key.Value); {
		case flag == nil || flag.Name == configFlag:
			err = fmt.Errorf("there is no setting %q", key.Value)
		case seen[key.Value]:
			err = fmt.Errorf("%s is set twice", key.Value)
		default:
			err = fillFromNode(flags, flag, value, filepath.Dir(path))
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", path, key.Line, err)
		}
		seen[key.Value] = true
	}
	return nil
}

func fillFromNode(flags *pflag.FlagSet, flag *pflag.Flag, node *yaml.Node, folder string) error {
	if node.Kind != yaml.ScalarNode && !isList(flag) {
		return fmt.Errorf("%s takes one value", flag.Name)
	}
	values, err := valuesOf(node)
	if err != nil {
		return fmt.Errorf("%s %w", flag.Name, err)
	}
	if _, isPath := flag.Annotations[pathAnnotation]; isPath {
		for i, value := range values {
			if value != "" && !filepath.IsAbs(value) {
				values[i] = filepath.Join(folder, value)
			}
		}
	}
	return fill(flags, flag, values)
}

// valuesOf reads a node as repeated flags would give it: a map's entries are `KEY=VALUE`.
func valuesOf(node *yaml.Node) (values []string, err error) {
	items := node.Content
	if node.Kind != yaml.MappingNode && node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	for i, item := range items {
		switch {
		case item.Kind != yaml.ScalarNode || item.ShortTag() == "!!null":
			return nil, errors.New("has a value that is missing, or isn't plain text")
		case node.Kind == yaml.MappingNode && i%2 == 1:
			values[len(values)-1] += "=" + item.Value
		default:
			values = append(values, item.Value)
		}
	}
	return values, nil
}

func fill(flags *pflag.FlagSet, flag *pflag.Flag, values []string) error {
	if flag.Changed {
		return nil
	}
	for _, value := range values {
		if err := flags.Set(flag.Name, value); err != nil {
			return err
		}
	}
	return nil
}

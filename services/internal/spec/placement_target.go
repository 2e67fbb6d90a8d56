package spec

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

func (r *placementReader) readComponent(service string, n node) {
	f := n.fields("a service's component", "type", "params", "connect")
	f.need("type").name()
	f.get("params").definitions("param")
	for _, port := range f.get("connect").definitions("port") {
		for _, provider := range port.value.items() {
			// One with a site is a component that the placer doesn't move.
			if text, ok := provider.text(); ok && !strings.Contains(text, "/") {
				name, _, _ := strings.Cut(text, ".")
				r.serviceNames.check(name, provider)
			}
		}
	}
	r.components[service] = f
}

// The target's form is that of a system file.
type (
	targetFile struct {
		Sites map[string]targetSite `yaml:"sites"`
	}
	targetSite struct {
		Components map[string]targetComponent `yaml:"components"`
	}
	targetComponent struct {
		Type     string                `yaml:"type"`
		Replaces string                `yaml:"replaces"`
		Host     *yaml.Node            `yaml:"host,omitempty"`
		Params   map[string]*yaml.Node `yaml:"params,omitempty"`
		Connect  map[string][]string   `yaml:"connect,omitempty"`
	}
)

// CheckTarget says why there can be no target assembly, if that is so.
func (p *Placement) CheckTarget() error {
	var problems []Problem
	for _, service := range p.Pipeline.GetServices() {
		if _, ok := p.components[service.GetName()]; !ok {
			problems = append(problems, ErrorAt(service.GetSource(), `to be part of an assembly, service %s needs "component"`, service.GetName()).Problems...)
		}
	}
	if problems != nil {
		return &Error{Problems: problems}
	}
	return nil
}

// Target writes a placement as a system file. Each component's name includes its host, so a service
// that moves is a new component: a plan starts it, reconnects its users, and removes the old one.
func (p *Placement) Target(placement *tuttiv1.Placement) ([]byte, error) {
	target, fullNames := targetFile{map[string]targetSite{}}, map[string]string{}
	// A site that is left with nothing is written too, as that is how it learns of it.
	for _, host := range p.hosts {
		target.Sites[host.site] = targetSite{map[string]targetComponent{}}
	}
	for _, s := range placement.GetServices() {
		fullNames[s.GetName()] = p.hosts[s.GetHost()].site + "/" + s.GetName() + "-on-" + s.GetHost()
	}
	if len(slices.Compact(slices.Sorted(maps.Values(fullNames)))) < len(fullNames) {
		return nil, errors.New("two components would have one name; rename a service or host with -on- in its name")
	}
	for _, s := range placement.GetServices() {
		f, unchanged := p.components[s.GetName()], strings.NewReplacer()
		c := targetComponent{Replaces: model.Whatever, Host: p.hosts[s.GetHost()].ssh.copied(unchanged), Params: map[string]*yaml.Node{}, Connect: map[string][]string{}}
		c.Type, _ = f.get("type").text()
		for _, param := range f.get("params").entries() {
			c.Params[param.name] = param.value.copied(unchanged)
		}
		for name, value := range s.GetSettings() {
			c.Params[name] = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
		}
		for _, port := range f.get("connect").entries() {
			for _, provider := range port.value.items() {
				text, _ := provider.text()
				if name, _, _ := strings.Cut(text, "."); fullNames[name] != "" {
					text = fullNames[name] + text[len(name):]
				}
				c.Connect[port.name] = append(c.Connect[port.name], text)
			}
		}
		site, name, _ := strings.Cut(fullNames[s.GetName()], "/")
		target.Sites[site].Components[name] = c
	}
	text, err := yaml.Dump(target)
	return append([]byte("# Written by 'tutti place'. It is replaced at the next placement.\n"), text...), err
}

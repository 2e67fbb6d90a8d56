package spec

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

var (
	boundPattern     = regexp.MustCompile(`^\s*([^<>=]*[^<>=\s])\s*(<=|>=|<|>)\s*([^<>=]+)$`)
	objectivePattern = regexp.MustCompile(`(?i)^\s*(min|max)imi[sz]e\s+(.*\S)\s*$`)

	sloKinds = map[string]tuttiv1.SloKind{
		"<": tuttiv1.SloKind_SLO_KIND_BELOW, "<=": tuttiv1.SloKind_SLO_KIND_AT_MOST,
		">": tuttiv1.SloKind_SLO_KIND_ABOVE, ">=": tuttiv1.SloKind_SLO_KIND_AT_LEAST,
		"min": tuttiv1.SloKind_SLO_KIND_MINIMIZE, "max": tuttiv1.SloKind_SLO_KIND_MAXIMIZE,
	}
)

func (r *placementReader) readService(e entry) {
	f := e.value.fields("a service", "from", "hosts", "settings", "choose", "metrics", "like", "time", "footprint", "links", "slos", "component")
	choose, _ := f.get("choose").keyword("best", "lowest")
	service := &tuttiv1.PipelineService{
		Name: e.name, Source: e.key.source(), Inputs: r.serviceNames.some(f.get("from")), Hosts: r.hostNames.some(f.get("hosts")),
		LowestSettings: choose == "lowest", Like: r.serviceNames.one(f.get("like")), Links: map[string]string{},
	}
	if f.has("hosts") && f.get("hosts").empty() || f.get("hosts").is(yaml.SequenceNode) && len(f.get("hosts").items()) == 0 {
		f.get("hosts").report("hosts names none; leave it out to allow all")
	}
	service.Time, _ = f.get("time").text()
	for _, setting := range f.get("settings").definitions("setting") {
		service.Settings = append(service.Settings, r.readSetting(setting))
	}
	for _, resource := range f.get("footprint").entries() {
		service.Footprints = append(service.Footprints, readFootprint(resource))
	}
	for _, link := range f.get("links").entries() {
		target, _ := link.value.text()
		if strings.EqualFold(target, "none") {
			target = ""
		}
		service.Links[link.name] = target
	}
	for _, slo := range f.get("slos").definitions("SLO") {
		service.Slos = append(service.Slos, readSLO(slo))
	}
	r.readMetrics(e.name, f.get("metrics"))
	if f.has("component") {
		r.readComponent(e.name, f.get("component"))
	}
	r.Pipeline.Services = append(r.Pipeline.Services, service)
}

func (r *placementReader) readSetting(e entry) *tuttiv1.ServiceSetting {
	setting := &tuttiv1.ServiceSetting{Name: e.name}
	for _, item := range e.value.items() {
		value, _ := item.text()
		if _, ok := finite(value); !ok && !slices.Contains(r.labelled, e.name) {
			r.labelled = append(r.labelled, e.name)
		}
		setting.Values = append(setting.Values, value)
	}
	if setting.Values == nil && !e.value.is(yaml.MappingNode) {
		e.key.report("%s needs at least one value", e.value.label)
	}
	return setting
}

// readFootprint takes an amount, amounts by device, or the name of a column.
func readFootprint(e entry) *tuttiv1.Footprint {
	footprint := &tuttiv1.Footprint{Resource: e.name, Source: e.value.source()}
	if e.value.is(yaml.MappingNode) {
		footprint.ByDevice = e.value.amounts()
	} else if text, ok := e.value.text(); ok && strings.ContainsAny(text[:1], "0123456789.+-") {
		footprint.Amount = e.value.amount()
	} else {
		footprint.Column = text
	}
	return footprint
}

func readSLO(e entry) *tuttiv1.Slo {
	slo := &tuttiv1.Slo{Name: e.name, Source: e.value.source()}
	text, ok := e.value.text()
	if parts := boundPattern.FindStringSubmatch(text); parts != nil {
		slo.Variable, slo.Kind, slo.Limit = parts[1], sloKinds[parts[2]], strings.TrimSpace(parts[3])
	} else if parts := objectivePattern.FindStringSubmatch(text); parts != nil {
		slo.Variable, slo.Kind = parts[2], sloKinds[strings.ToLower(parts[1])]
	} else if ok {
		e.value.report(`%s must be a bound, such as "latency < 40", or an objective, such as "minimize power", not %s`, e.value.label, quote(text))
	}
	return slo
}

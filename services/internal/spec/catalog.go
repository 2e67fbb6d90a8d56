package spec

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

const maxAttributes = 100

// catalog is what a site publishes, from all the files that say so.
type catalog struct {
	// written has each `catalog` of the files. They are read once all components are known.
	written []node
	def     *tuttiv1.Catalog
	// components has those of all the templates, by their short names.
	components []*component
}

func (l *loader) readCatalog(s *site) {
	var setting node
	services := map[string]node{}
	for _, n := range s.catalog.written {
		s.catalog.def = cmp.Or(s.catalog.def, &tuttiv1.Catalog{})
		def, f := s.catalog.def, n.fields("catalog", "transfer_optimization", "services")
		if written := f.get("transfer_optimization"); written.present() {
			if setting.present() {
				written.reportTwice("the transfer optimization of site "+s.name, setting)
			}
			setting, def.Optimization = written, readOptimization(written)
		}
		for _, e := range f.get("services").definitions("service") {
			if first := services[e.name]; first.present() {
				e.key.reportTwice("the service "+e.name, first)
				continue
			}
			services[e.name], def.Services = e.key, append(def.Services, l.readManagedService(s, e))
		}
		slices.SortFunc(def.Services, func(a, b *tuttiv1.ManagedService) int { return cmp.Compare(a.GetName(), b.GetName()) })
	}
}

func readOptimization(n node) tuttiv1.TransferOptimization {
	word := "off"
	if on, isSwitch := n.switched(); on {
		word = "on"
	} else if !isSwitch {
		word, _ = n.keyword("off", "on", "audit")
	}
	return enumOf[tuttiv1.TransferOptimization](tuttiv1.TransferOptimization_value, "TRANSFER_OPTIMIZATION_", word)
}

// findRendered stands in for the component of an instance, which no file has, or returns nil. Whether
// there is such an instance, and whether its port is open, is for its site to say.
func (l *loader) findRendered(name, port string) (found *component) {
	id, rendered := model.InstanceOf(name)
	if s := l.sites[model.SiteOf(name)]; rendered && s != nil && l.components[name] == nil {
		for _, c := range s.catalog.components {
			if model.RenderedName(s.name, id, c.def.GetName()) == name && (found == nil || c.typ.provides.has(port)) {
				found = &component{def: &tuttiv1.Component{Name: name}, typ: c.typ}
			}
		}
	}
	return found
}

// enumOf returns the value that a keyword names, or the zero one.
func enumOf[Enum ~int32](values map[string]int32, prefix, word string) Enum {
	return Enum(values[prefix+strings.ToUpper(strings.ReplaceAll(word, " ", "_"))])
}

func (l *loader) readManagedService(s *site, e entry) *tuttiv1.ManagedService {
	owner := "service " + e.name
	f := e.value.fields(owner, "description", "open_to", "attributes", "components", "goals", "purge", "atomic_actions", "lifecycle")
	service := &tuttiv1.ManagedService{Name: e.name}
	service.Description, _ = f.get("description").text()
	if f.has("open_to") {
		service.Access = &tuttiv1.Access{Sites: readSiteNames(f.get("open_to"), aTeam)}
	}
	attributes := newNames(owner, "attribute")
	for _, written := range f.get("attributes").definitions("attribute") {
		attributes.define(written.name, written.key)
		service.Attributes = append(service.Attributes, readAttribute(written))
	}
	e.key.checkCount(owner, len(attributes.list), "attributes", maxAttributes)
	service.Lifecycle = readLifecycle(f.need("lifecycle"))
	(&template{service: service, attributes: attributes}).read(l, s, f)
	return service
}

func readAttribute(e entry) *tuttiv1.Attribute {
	a := &tuttiv1.Attribute{Name: e.name}
	if !e.value.is(yaml.MappingNode) {
		a.Type = readAttributeType(e.value, "text", "integer", "boolean")
		return a
	}
	problems := len(e.key.file.problems)
	f := e.value.fields("attribute "+e.name, "type", "description", "default", "fixed", "choices", "min", "max", "pattern", "secret")
	a.Description, _ = f.get("description").text()
	a.Fixed, a.Type = f.get("fixed").boolean(), tuttiv1.AttributeType_ATTRIBUTE_TYPE_CHOICE
	if f.has("type") || !f.has("choices") {
		a.Type = readAttributeType(f.need("type"), "text", "integer", "boolean", "choice")
	}
	if a.GetType() != tuttiv1.AttributeType_ATTRIBUTE_TYPE_UNSPECIFIED {
		readRestrictions(a, f)
	}
	if written := f.get("default"); written.present() && len(e.key.file.problems) == problems {
		if !written.is(yaml.ScalarNode) || written.blank() {
			written.report(`default must be a single value, which may be ""`)
		} else if value, err := model.AttributeValue(a, written.yaml.Value); err != nil {
			written.report("%v", err)
		} else {
			a.Default = &value
		}
	}
	return a
}

func readAttributeType(n node, words ...string) tuttiv1.AttributeType {
	word, _ := n.keyword(words...)
	return enumOf[tuttiv1.AttributeType](tuttiv1.AttributeType_value, "ATTRIBUTE_TYPE_", word)
}

func readRestrictions(a *tuttiv1.Attribute, f fields) {
	only := func(key, kind string) node {
		if f.has(key) && a.GetType() != enumOf[tuttiv1.AttributeType](tuttiv1.AttributeType_value, "ATTRIBUTE_TYPE_", kind) {
			f.byKey[key].key.report("%s is for an attribute of the type %s", key, kind)
			return node{}
		}
		return f.get(key)
	}
	least := math.MinInt
	if n, ok := only("min", "integer").integer(least, math.MaxInt); ok {
		least, a.Min = n, new(int64(n))
	}
	if n, ok := only("max", "integer").integer(least, math.MaxInt); ok {
		a.Max = new(int64(n))
	}
	if pattern, ok := only("pattern", "text").text(); ok {
		if _, err := regexp.Compile(pattern); err != nil {
			f.get("pattern").report("%v", err)
		}
		a.Pattern = pattern
	}
	if a.Secret = only("secret", "text").boolean(); a.GetSecret() && f.has("default") && f.get("default").yaml.Value != "" {
		f.get("default").report(`the default of a secret can only be "", since the files would give it away`)
	}
	for _, item := range only("choices", "choice").items() {
		if choice, ok := item.text(); ok {
			a.Choices = append(a.Choices, choice)
		}
	}
	if a.GetType() == tuttiv1.AttributeType_ATTRIBUTE_TYPE_CHOICE && len(a.GetChoices()) == 0 {
		f.reportMissing(`"choices"`)
	}
}

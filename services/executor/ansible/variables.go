package ansible

import (
	"fmt"
	"maps"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/values"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// text is a string that Ansible never takes for a template.
type text struct {
	Value string `json:"__ansible_unsafe"`
}

func (r Run) variables() object {
	action := r.Action
	uses, providers := object{}, object{}
	for _, input := range action.Inputs {
		first, all := map[string]text{}, map[string]map[string]text{}
		for _, provider := range input.Providers {
			published := map[string]text{}
			for key, value := range provider.GetValues() {
				published[identifier(key)] = text{value}
			}
			if all[provider.GetPort().GetComponent()] = published; len(first) == 0 {
				first = published
			}
		}
		uses[identifier(input.Port)], providers[identifier(input.Port)] = first, all
	}
	params := r.params(values.ParamPrefix, action.Params)
	variables := maps.Clone(params)
	maps.Copy(variables, object{
		"tutti_site":       text{model.SiteOf(action.Start.Component)},
		"tutti_component":  text{model.ShortName(action.Start.Component)},
		"tutti_behavior":   text{action.Behavior},
		"tutti_transition": text{action.Start.Name},
		"tutti_version":    text{action.Version},
		"tutti_params":     params,
		"tutti_old_params": r.params(values.FormerPrefix, action.Former),
		"tutti_step":       text{action.Transition.GetStep()},
		"tutti_args":       r.params(values.ArgumentPrefix, action.Transition.GetArguments()),
		"tutti_use":        uses,
		"tutti_providers":  providers,
	})
	return variables
}

// params leaves each secret in the environment. What a lookup returns is never taken for a template either.
func (r Run) params(prefix string, settings []*tuttiv1.Setting) object {
	params := object{}
	for _, setting := range settings {
		name, variable := identifier(setting.GetName()), prefix+values.Variable(setting.GetName())
		if !model.IsSecret(setting.GetValue()) {
			params[name] = text{setting.GetValue().GetText()}
		} else if r.Environment.Has(variable) {
			params[name] = fmt.Sprintf("{{ lookup('env', '%s') | string }}", variable)
		}
	}
	return params
}

func identifier(name string) string { return strings.ReplaceAll(name, "-", "_") }

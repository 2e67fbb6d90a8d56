package ansible

import (
	"fmt"
	"maps"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/values"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/secret"
)

// text is a string that Ansible never takes for a template.
type text struct {
	Value string `json:"__ansible_unsafe"`
}

func (r run) variables() object {
	action := r.Action
	uses, providers := object{}, object{}
	for _, input := range action.Inputs {
		first, all := object{}, object{}
		for i, provider := range input.Providers {
			published := object{}
			for key, value := range provider.GetValues() {
				published[identifier(key)] = literal(value, value == "true" || value == "false")
				if secret.IsSealed(value) {
					published[identifier(key)] = lookup(values.UseVariable(input.Port, key, i))
				}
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
		"tutti_site":        text{model.SiteOf(action.Start.Component)},
		"tutti_component":   text{model.ShortName(action.Start.Component)},
		"tutti_behavior":    text{action.Behavior},
		"tutti_transition":  text{action.Start.Name},
		"tutti_version":     text{action.Version},
		"tutti_old_version": text{action.FormerVersion},
		"tutti_place":       text{action.Place},
		"tutti_params":      params,
		"tutti_old_params":  r.params(values.FormerPrefix, action.Former),
		"tutti_step":        text{action.Transition.GetStep()},
		"tutti_args":        r.params(values.ArgumentPrefix, action.Transition.GetArguments()),
		"tutti_use":         uses,
		"tutti_providers":   providers,
	})
	return variables
}

func (r run) params(prefix string, settings []*tuttiv1.Setting) object {
	params := object{}
	for _, setting := range settings {
		name, variable := identifier(setting.GetName()), prefix+values.Variable(setting.GetName())
		if !model.IsSecret(setting.GetValue()) {
			params[name] = literal(setting.GetValue().GetText(), setting.GetBoolean())
		} else if r.Environment.Has(variable) {
			params[name] = lookup(variable)
		}
	}
	return params
}

// literal is a boolean where it was written as one, since any text counts as true in a condition.
func literal(value string, boolean bool) any {
	if boolean {
		return strings.EqualFold(value, "true")
	}
	return text{value}
}

// lookup leaves a secret in the environment. What it returns is never taken for a template either.
func lookup(variable string) string {
	return fmt.Sprintf("{{ lookup('env', '%s') | string }}", variable)
}

func identifier(name string) string { return strings.ReplaceAll(name, "-", "_") }

// Package values turns params and providers' values into an action's variables, reads what the
// action publishes, and keeps secrets out of both that and its output.
package values

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// These begin the names of the variables that hold values.
const (
	ParamPrefix    = "TUTTI_PARAM_"
	FormerPrefix   = "TUTTI_OLD_PARAM_"
	ArgumentPrefix = "TUTTI_ARG_"
	stepVariable   = "TUTTI_STEP"
	placeVariable  = "TUTTI_PLACE"
	formerVersion  = "TUTTI_OLD_VERSION"
	usePrefix      = "TUTTI_USE_"
	// Callback is also the whole name of the one with the token.
	Callback = "TUTTI_CALLBACK"
)

// maxVariableBytes is where Linux refuses to start a program.
const maxVariableBytes = 128 << 10

// Variable is how a param, a port or a key is written in the name of a variable.
func Variable(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }

// Environment is what an action is told.
type Environment struct {
	// Variables holds NAME=VALUE.
	Variables []string
	Secrets   Secrets

	// meanings says what each variable stands for.
	meanings map[string]string
}

// Resolve reads an action's secrets, and names its values.
func Resolve(action game.Action) (*Environment, error) {
	e := &Environment{meanings: map[string]string{}, Variables: []string{
		"TUTTI_SITE=" + model.SiteOf(action.Start.Component),
		"TUTTI_COMPONENT=" + model.ShortName(action.Start.Component),
		"TUTTI_BEHAVIOR=" + action.Behavior,
		"TUTTI_TRANSITION=" + action.Name(),
		"TUTTI_VERSION=" + action.Version,
	}}
	if action.Place != "" {
		e.Variables = append(e.Variables, placeVariable+"="+action.Place)
	}
	if action.FormerVersion != "" {
		e.Variables = append(e.Variables, formerVersion+"="+action.FormerVersion)
	}
	if action.Token != "" {
		e.Variables = append(e.Variables, Callback+"="+action.Token)
		e.Secrets.Add(Callback, action.Token)
	}
	if step := action.Transition.GetStep(); step != "" {
		e.Variables = append(e.Variables, stepVariable+"="+step)
	}
	for _, argument := range action.Transition.GetArguments() {
		if err := e.set(ArgumentPrefix+Variable(argument.GetName()), argument.GetValue().GetText(), "the argument "+argument.GetName()); err != nil {
			return nil, err
		}
	}
	for _, param := range action.Params {
		text, err := e.Secrets.resolve(param)
		if declared := model.SettingOf(&tuttiv1.Setup{Params: action.Declared}, param.GetName()); err != nil && declared != nil {
			text, err = e.Secrets.resolve(declared)
		}
		if err == nil {
			err = e.set(ParamPrefix+Variable(param.GetName()), text, "the param "+param.GetName())
		}
		if err != nil {
			return nil, err
		}
	}
	for _, param := range action.Former {
		// A secret that has been replaced may be gone for good, and no edit of the files could mend that.
		if text, err := e.Secrets.resolve(param); err == nil {
			if err := e.set(FormerPrefix+Variable(param.GetName()), text, "the old param "+param.GetName()); err != nil {
				return nil, err
			}
		}
	}
	for _, input := range action.Inputs {
		if err := e.addInput(input); err != nil {
			return nil, err
		}
	}
	return e, nil
}

// addInput gives each variable of a port one line for each provider.
func (e *Environment) addInput(input game.Input) error {
	if len(input.Providers) == 0 {
		return nil
	}
	names, columns := make([]string, len(input.Providers)), map[string][]string{}
	for i, provider := range input.Providers {
		names[i] = provider.GetPort().GetComponent()
		if key := model.Lacks(input.Needy, provider.GetValues()); key != "" {
			return fmt.Errorf("it needs the value %s of %s, which has published none", key, model.PortOf(provider.GetPort()))
		}
		for _, key := range slices.Sorted(maps.Keys(provider.GetValues())) {
			value := provider.GetValues()[key]
			if err := checkValue(key, value); err != nil {
				return fmt.Errorf("%s has published a bad value: %w", names[i], err)
			}
			if columns[Variable(key)] == nil {
				columns[Variable(key)] = make([]string, len(names))
			}
			columns[Variable(key)][i] = value
		}
	}
	port := usePrefix + Variable(input.Port)
	for _, key := range slices.Sorted(maps.Keys(columns)) {
		if err := e.set(port+"_"+key, strings.Join(columns[key], "\n"), "a value at the port "+input.Port); err != nil {
			return err
		}
	}
	return e.set(port, strings.Join(names, "\n"), "the providers of the port "+input.Port)
}

func (e *Environment) set(name, value, meaning string) error {
	if other, taken := e.meanings[name]; taken {
		return fmt.Errorf("%s would hold both %s and %s: rename one", name, other, meaning)
	}
	if strings.ContainsRune(value, 0) {
		return fmt.Errorf("%s has a NUL byte, which no variable can hold", meaning)
	}
	if len(name)+len("=")+len(value) >= maxVariableBytes {
		return fmt.Errorf("%s is too long: a variable holds less than %d KiB", meaning, maxVariableBytes>>10)
	}
	e.meanings[name] = meaning
	e.Variables = append(e.Variables, name+"="+value)
	return nil
}

// Has reports whether a variable of a value is set.
func (e *Environment) Has(name string) bool { return e.meanings[name] != "" }

// IsValue reports whether a variable is one that only Resolve may set.
func IsValue(name string) bool {
	return strings.HasPrefix(name, ParamPrefix) || strings.HasPrefix(name, FormerPrefix) || strings.HasPrefix(name, usePrefix) ||
		strings.HasPrefix(name, Callback) || strings.HasPrefix(name, ArgumentPrefix) || name == stepVariable || name == placeVariable || name == formerVersion
}

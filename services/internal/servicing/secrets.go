package servicing

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// secrets visits the arguments that are given as secrets, or that their steps declare to be.
func secrets(t *tuttiv1.Type, calls []*tuttiv1.StepCall) iter.Seq2[*tuttiv1.StepParameter, *tuttiv1.Argument] {
	return func(yield func(*tuttiv1.StepParameter, *tuttiv1.Argument) bool) {
		for _, call := range calls {
			step, _ := lookUp(t, call)
			for _, a := range call.GetArgs() {
				i := slices.IndexFunc(step.GetParameters(), func(p *tuttiv1.StepParameter) bool { return p.GetName() == a.GetName() })
				if i >= 0 && (step.GetParameters()[i].GetSecret() || a.GetSecret() != nil) && !yield(step.GetParameters()[i], a) {
					return
				}
			}
		}
	}
}

// OpenSecrets lists the secrets that a runbook spells out, which would be stored with its files.
func OpenSecrets(t *tuttiv1.Type, calls []*tuttiv1.StepCall) (problems []Problem) {
	for _, a := range secrets(t, calls) {
		if a.GetSecret() == nil {
			problems = append(problems, Problem{
				Source: a.GetSource(), Message: "the argument " + a.GetName() + " is a secret, so say where it is, as in {secret: {env: NAME}}",
			})
		}
	}
	return problems
}

// Seal returns a caller's steps with their secrets encrypted. The caller has to bring each one's text,
// or it could have the site read any file or variable, or run any command.
func Seal(t *tuttiv1.Type, calls []*tuttiv1.StepCall, seal func(string) (string, error)) ([]*tuttiv1.StepCall, error) {
	calls = proto.CloneOf(&tuttiv1.Runbook{Steps: calls}).GetSteps()
	for p, a := range secrets(t, calls) {
		if model.IsSecret(a.GetSecret()) {
			return nil, Problem{Source: a.GetSource(), Message: fmt.Sprintf("the secret %s must be given as text: only a runbook can have the site read one", a.GetName())}
		}
		text, invalid := Value(p, a)
		sealed, err := seal(text)
		if err = cmp.Or(invalid, err); err != nil {
			return nil, err
		}
		a.Value = &tuttiv1.Argument_Secret{Secret: &tuttiv1.Value{Kind: &tuttiv1.Value_Sealed{Sealed: sealed}}}
	}
	return calls, nil
}

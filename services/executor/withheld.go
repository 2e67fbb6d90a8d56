package executor

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/executor/values"
	"github.com/tutti-mesh/tutti/services/internal/lock"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/secret"
)

// withheld knows the secrets of all of the process's sites. No command inherits a variable that holds
// one, and all are masked in what any command prints.
type withheld struct {
	stores  []tuttiv1.StateStoreServiceClient
	secrets *values.Reader

	mu lock.Mutex
	// change is the last one for which the stores were asked.
	change string
	names  map[string]bool
}

// Withhold keeps the secrets that a site declares from the commands that don't have them as params.
// Call it for each site before anything runs.
func (c *Commands) Withhold(store tuttiv1.StateStoreServiceClient) {
	c.withheld.stores = append(c.withheld.stores, store)
}

// inherited returns the variables of this process that an action gets.
func (w *withheld) inherited(ctx context.Context, action game.Action) ([]string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// Probes come between all actions, and would have the stores read for each.
	if w.change == "" || w.change != action.Change && action.Place == "" {
		for _, store := range w.stores {
			site, err := persist(ctx, context.Background(), store.GetSite, &tuttiv1.GetSiteRequest{})
			if err != nil {
				return nil, fmt.Errorf("can't learn which variables are secrets: %w", err)
			}
			for _, component := range site.GetAssembly().GetComponents() {
				w.add(component.GetParams(), component.GetFormer().GetParams())
				w.learn(ctx, component)
			}
		}
		w.change = action.Change
	}
	w.add(action.Params, action.Former, action.Declared)
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return w.names[name] || values.IsValue(name)
	}), nil
}

func (w *withheld) add(settings ...[]*tuttiv1.Setting) {
	if w.names == nil {
		w.names = map[string]bool{}
	}
	for _, setting := range slices.Concat(settings...) {
		w.names[setting.GetValue().GetEnv()] = true
	}
}

// learn reads a component's secrets for their masks. A command's is known once it has run, as it does for each plan.
func (w *withheld) learn(ctx context.Context, c *tuttiv1.Component) {
	for _, setting := range slices.Concat(c.GetParams(), c.GetFormer().GetParams()) {
		if value := setting.GetValue(); model.IsSecret(value) && value.GetCommand() == nil {
			_, _ = w.secrets.Read(ctx, value, time.Time{})
		}
	}
	for _, published := range slices.Concat(c.GetCondition().GetPublished(), c.GetCondition().GetReceived()) {
		for _, value := range published.GetValues() {
			if secret.IsSealed(value) {
				_, _ = w.secrets.Read(ctx, values.Sealed(value), time.Time{})
			}
		}
	}
}

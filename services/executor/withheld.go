package executor

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/executor/values"
	"github.com/tutti-mesh/tutti/services/internal/lock"
)

// withheld knows which of this process's variables hold secrets. No command inherits those: it
// could print another component's, which it has no mask for.
type withheld struct {
	stores []tuttiv1.StateStoreServiceClient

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

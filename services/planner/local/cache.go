package local

import (
	"context"
	"sync"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// memoLimit bounds each memo of a long-lived planner.
const memoLimit = 1 << 12

// memo remembers the results of a pure function. It is safe for concurrent use.
type memo[K comparable, V any] struct {
	mu      sync.Mutex
	results map[K]V
}

// get doesn't keep a result that cancellation may have cut short.
func (m *memo[K, V]) get(ctx context.Context, key K, compute func() V) V {
	m.mu.Lock()
	result, known := m.results[key]
	m.mu.Unlock()
	if known {
		return result
	}
	result = compute()
	if ctx.Err() == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.results == nil || len(m.results) >= memoLimit {
			m.results = map[K]V{}
		}
		m.results[key] = result
	}
	return result
}

// Cache keeps one graph, and so one set of solved questions, for each distinct life cycle.
// It changes no answer. The zero value is ready, and safe for concurrent use.
type Cache struct {
	types   memo[string, compiled[model.Type]]
	graphs  memo[string, compiled[Graph]]
	ofTypes memo[*model.Type, compiled[Graph]]
}

type compiled[T any] struct {
	value *T
	err   error
}

// Compile is model.Compile, once for each distinct type.
func (c *Cache) Compile(def *tuttiv1.Type) (*model.Type, error) {
	key, err := proto.MarshalOptions{Deterministic: true}.Marshal(def)
	if err != nil {
		return nil, err
	}
	result := c.types.get(context.Background(), string(key), func() (t compiled[model.Type]) {
		t.value, t.err = model.Compile(def)
		return t
	})
	return result.value, result.err
}

// GraphOf is Graph for a type that is compiled already, and so needn't be looked through again.
func (c *Cache) GraphOf(ctx context.Context, t *model.Type) (*Graph, error) {
	result := c.ofTypes.get(ctx, t, func() (g compiled[Graph]) {
		g.value, g.err = c.Graph(ctx, t.Def)
		return g
	})
	return result.value, result.err
}

// Graph returns the graph of a type's life cycle.
func (c *Cache) Graph(ctx context.Context, def *tuttiv1.Type) (*Graph, error) {
	bare := Bare(def)
	key, err := proto.MarshalOptions{Deterministic: true}.Marshal(bare)
	if err != nil {
		return nil, err
	}
	result := c.graphs.get(ctx, string(key), func() compiled[Graph] {
		t, err := model.Compile(bare)
		if err != nil {
			return compiled[Graph]{err: err}
		}
		return compiled[Graph]{value: newGraph(t)}
	})
	return result.value, result.err
}

// Bare copies the port-level life cycle of a type. It lists what to keep, not what to leave out,
// so that nothing added to a type later reaches a mediator by accident.
func Bare(def *tuttiv1.Type) *tuttiv1.Type {
	bare := &tuttiv1.Type{
		Places: def.GetPlaces(), Initial: def.GetInitial(), Running: def.GetRunning(), Versions: def.GetVersions(), Stops: def.GetStops(),
		Upgrade: &tuttiv1.Upgrade{By: def.GetUpgrade().GetBy(), Paths: def.GetUpgrade().GetPaths()},
	}
	for _, p := range def.GetProvides() {
		bare.Provides = append(bare.Provides, &tuttiv1.ProvidePort{Name: p.GetName(), Places: p.GetPlaces()})
	}
	for _, p := range def.GetUses() {
		bare.Uses = append(bare.Uses, &tuttiv1.UsePort{Name: p.GetName(), Places: p.GetPlaces(), Version: p.GetVersion(), OnChange: p.GetOnChange()})
	}
	for _, b := range def.GetBehaviors() {
		behavior := &tuttiv1.Behavior{Name: b.GetName()}
		for _, t := range b.GetTransitions() {
			behavior.Transitions = append(behavior.Transitions, &tuttiv1.Transition{
				Name: t.GetName(), From: t.GetFrom(), To: t.GetTo(), Needs: t.GetNeeds(), Takes: t.GetTakes(), Publishes: t.GetPublishes(),
			})
		}
		bare.Behaviors = append(bare.Behaviors, behavior)
	}
	return bare
}

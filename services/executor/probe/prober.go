// Package probe runs a site's health probes, on request and on their intervals, and has the store
// record what they find. docs/drift.md has the rules.
package probe

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/lock"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Target is a component with a probe, as the store had it at one moment.
type Target struct {
	Component *tuttiv1.Component
	Type      *tuttiv1.Type

	revision uint64
	// excuse is why it isn't probed now, if it isn't.
	excuse string
}

func (t Target) name() string { return t.Component.GetName() }

func (t Target) health() *tuttiv1.Health { return t.Component.GetCondition().GetHealth() }

// Runner runs a probe to its end, which comes early once the context is done.
type Runner interface {
	Probe(context.Context, Target) *tuttiv1.ProbeResult
}

// Config is what a prober is made of. The clients are those of its own site.
type Config struct {
	Site   string
	Store  tuttiv1.StateStoreServiceClient
	Peer   tuttiv1.PeerServiceClient
	Run    Runner
	Logger *slog.Logger
	// Meter may be nil.
	Meter metric.Meter
	Now   func() time.Time
}

// Prober probes one site's components.
type Prober struct {
	Config
	metrics *metrics
	// bell wakes the schedule, if there is one.
	bell lock.Bell

	mu sync.Mutex
	// seats is by component.
	seats map[string]*seat
}

// seat keeps a component's runs apart, and in the order in which they are recorded.
type seat struct {
	// taken has a value from before a run until it is recorded, and guards the tally.
	taken chan struct{}
	tally tally
	// wanted asks the schedule for a run as soon as the seat is free.
	wanted atomic.Bool
}

// New returns a prober that runs nothing yet.
func New(config Config) *Prober {
	return &Prober{Config: config, metrics: newMetrics(config.Meter, config.Site), bell: lock.NewBell(), seats: map[string]*seat{}}
}

func (p *Prober) seat(component string) *seat {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.seats[component] == nil {
		p.seats[component] = &seat{taken: make(chan struct{}, 1)}
	}
	return p.seats[component]
}

// targets reads the site, and lists its components that have a probe, by name. With names, it lists those.
func (p *Prober) targets(ctx context.Context, names ...string) (targets []Target, err error) {
	site, err := p.Store.GetSite(ctx, &tuttiv1.GetSiteRequest{})
	if err != nil {
		return nil, err
	}
	types, holders, all := map[string]*tuttiv1.Type{}, model.Holders(site.GetReservations()), map[string]Target{}
	for _, t := range site.GetAssembly().GetTypes() {
		types[t.GetName()] = t
	}
	for _, c := range site.GetAssembly().GetComponents() {
		t := types[c.GetType()]
		all[c.GetName()] = Target{c, t, site.GetRevision(), model.WhyNotProbed(c, t, holders[c.GetName()])}
		if len(names) == 0 && t.GetProbe() != nil {
			targets = append(targets, all[c.GetName()])
		}
	}
	for _, name := range names {
		target, known := all[model.FullName(p.Site, name)]
		if !known {
			return nil, status.Errorf(codes.InvalidArgument, "site %s has no component %s", p.Site, name)
		}
		if target.Type.GetProbe() == nil {
			return nil, status.Errorf(codes.InvalidArgument, "%s can't be probed: its type %s has no probe", target.name(), target.Type.GetName())
		}
		targets = append(targets, target)
	}
	slices.SortFunc(targets, func(a, b Target) int { return cmp.Compare(a.name(), b.name()) })
	return slices.CompactFunc(targets, func(a, b Target) bool { return a.name() == b.name() }), nil
}

// Refresh runs probes once, and records whatever they find.
func (p *Prober) Refresh(ctx context.Context, components []string, actor string) ([]*tuttiv1.ProbeResult, error) {
	targets, err := p.seated(ctx, components)
	if err != nil {
		return nil, err
	}
	results, err := p.sweep(ctx, targets, actor, func(target Target, result *tuttiv1.ProbeResult, _ time.Time) *tuttiv1.ProbeFinding {
		p.seat(target.name()).tally = tally{}
		return &tuttiv1.ProbeFinding{Result: result, Revision: target.revision}
	}, func([]*tuttiv1.ProbeResult) {})
	return byComponent(results), err
}

// Peek runs probes once, and records nothing.
func (p *Prober) Peek(ctx context.Context, components []string) ([]*tuttiv1.ProbeResult, error) {
	targets, err := p.seated(ctx, components)
	if err != nil {
		return nil, err
	}
	found := make(chan *tuttiv1.ProbeResult, len(targets))
	results, err := p.sweep(ctx, targets, "", func(_ Target, result *tuttiv1.ProbeResult, _ time.Time) *tuttiv1.ProbeFinding {
		found <- result
		return nil
	}, func([]*tuttiv1.ProbeResult) {})
	for len(found) > 0 {
		results = append(results, <-found)
	}
	return byComponent(results), err
}

func byComponent(results []*tuttiv1.ProbeResult) []*tuttiv1.ProbeResult {
	slices.SortFunc(results, func(a, b *tuttiv1.ProbeResult) int { return cmp.Compare(a.GetComponent(), b.GetComponent()) })
	return results
}

// seated is targets, once it has taken their seats.
func (p *Prober) seated(ctx context.Context, components []string) ([]Target, error) {
	targets, err := p.targets(ctx, components...)
	if len(targets) == 0 {
		return nil, err
	}
	names := make([]string, len(targets))
	for i, target := range targets {
		select {
		case p.seat(target.name()).taken <- struct{}{}:
			names[i] = target.name()
		case <-ctx.Done():
			p.vacate(names[:i]...)
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
	// A run that it has waited for may have moved the component.
	if targets, err = p.targets(ctx, names...); err != nil {
		p.vacate(names...)
	}
	return targets, err
}

func (p *Prober) vacate(components ...string) {
	for _, name := range components {
		seat := p.seat(name)
		if <-seat.taken; seat.wanted.Load() {
			p.bell.Ring()
		}
	}
}

// judge returns what is to be recorded of a run that began at a time, if anything.
type judge func(Target, *tuttiv1.ProbeResult, time.Time) *tuttiv1.ProbeFinding

// sweep probes targets whose seats are taken, and vacates those. A slow probe holds up no other, and
// what is found while the store is busy goes there together. `recorded` hears of that before the seats are free.
func (p *Prober) sweep(ctx context.Context, targets []Target, actor string, counts judge, recorded func([]*tuttiv1.ProbeResult)) (results []*tuttiv1.ProbeResult, failure error) {
	found := make(chan *tuttiv1.ProbeFinding, len(targets))
	var runs sync.WaitGroup
	for _, target := range targets {
		if target.excuse != "" {
			results = append(results, &tuttiv1.ProbeResult{
				Component: target.name(), Outcome: model.ProbeSkipped, Reason: target.excuse, Place: target.Component.GetState().GetPlace(),
			})
			p.vacate(target.name())
			continue
		}
		runs.Go(func() {
			if finding := p.run(ctx, target, counts); finding != nil {
				found <- finding
			} else {
				p.vacate(target.name())
			}
		})
	}
	go func() {
		runs.Wait()
		close(found)
	}()
	for first := range found {
		findings := []*tuttiv1.ProbeFinding{first}
		for len(found) > 0 {
			findings = append(findings, <-found)
		}
		response, err := p.Store.RecordHealth(ctx, &tuttiv1.RecordHealthRequest{Findings: findings, Actor: actor})
		recorded(response.GetResults())
		for _, finding := range findings {
			p.vacate(finding.GetResult().GetComponent())
		}
		results, failure = append(results, response.GetResults()...), cmp.Or(failure, err)
	}
	return results, cmp.Or(failure, status.FromContextError(ctx.Err()).Err())
}

func (p *Prober) run(ctx context.Context, target Target, counts judge) *tuttiv1.ProbeFinding {
	began := p.Now()
	result := p.Run.Probe(ctx, target)
	if ctx.Err() != nil {
		return nil
	}
	p.metrics.count(ctx, result)
	return counts(target, result, began)
}

// Package driver is the origin's side of a change: it starts each stage when the one before has
// ended, and picks what to try next. It solves nothing, and sees only reports, never a life cycle.
package driver

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Leader runs one stage among the sites, and returns once it has ended.
type Leader interface {
	Lead(ctx context.Context, call *tuttiv1.Call) (*tuttiv1.Report, error)
}

// Driver negotiates one change. It is not safe for concurrent use.
type Driver struct {
	origin string
	leader Leader

	// teams lists the sites that have goals in the request, and dropped the goals that they gave up.
	teams, dropped []string
	round, trials  uint32
	stats          *tuttiv1.Stats
	// accepted is the trial whose plan the sites hold, if the last question had one.
	accepted *trial
}

// Answer holds a plan, or the proof that there is none.
type Answer struct {
	Plan  *tuttiv1.Plan
	Proof *tuttiv1.Proof
}

// New returns the driver of a change that starts at the origin.
func New(origin string, leader Leader) *Driver {
	return &Driver{origin: origin, leader: leader, stats: &tuttiv1.Stats{}}
}

// Undecided reports whether an error means that a budget ran out.
func Undecided(err error) bool {
	return status.Code(err) == codes.DeadlineExceeded || status.Code(err) == codes.ResourceExhausted
}

// Plan finds the best plan that it can for the goals of the origin and of the sites that joined it.
func (d *Driver) Plan(ctx context.Context, joined, drop []string) (Answer, error) {
	d.teams, d.dropped, d.stats, d.accepted = distinct(joined, []string{d.origin}), drop, &tuttiv1.Stats{}, nil
	for _, id := range drop {
		if !slices.Contains(d.teams, model.SiteOf(id)) {
			return Answer{}, status.Errorf(codes.PermissionDenied, "only team %s can drop the goal %s", model.SiteOf(id), id)
		}
	}
	t, err := d.negotiate(ctx, question{variation: &tuttiv1.Variation{Without: drop}, best: true})
	if err != nil {
		return Answer{}, err
	}
	if t.plan != nil {
		d.accepted = t
	}
	return Answer{t.plan, t.proof}, nil
}

// Probe returns the proof that a variation of the request has no plan, or nil where it has one.
func (d *Driver) Probe(ctx context.Context, variation *tuttiv1.Variation) (*tuttiv1.Proof, error) {
	d.accepted = nil
	varied := &tuttiv1.Variation{Without: slices.Clone(d.dropped)}
	proto.Merge(varied, variation)
	t, err := d.negotiate(ctx, question{variation: varied})
	if err != nil {
		return nil, err
	}
	return t.proof, nil
}

var errNoPlan = status.Error(codes.FailedPrecondition, "the change has no plan")

// Why returns a component's refusal to stay as it is, or nil where the plan doesn't move it.
func (d *Driver) Why(ctx context.Context, component string) (*tuttiv1.Proof, error) {
	if d.accepted == nil {
		return nil, errNoPlan
	}
	site := model.SiteOf(component)
	if !slices.Contains(d.accepted.reached, site) {
		return nil, nil
	}
	proof, err := d.accepted.trace(ctx, []string{site}, component)
	if err != nil || len(proof.GetRefusals()) == 0 {
		return nil, err
	}
	return proof, nil
}

// Commit has every site store its part, and then run it. The origin's own record is the decision:
// it is written only once all have prepared, and before any other site's.
func (d *Driver) Commit(ctx context.Context) error {
	t := d.accepted
	if t == nil {
		return errNoPlan
	}
	d.accepted = nil
	decide := func(commit bool) *tuttiv1.Stage {
		return &tuttiv1.Stage{Kind: &tuttiv1.Stage_Decide_{Decide: &tuttiv1.Stage_Decide{Commit: commit}}}
	}
	prepare := &tuttiv1.Stage{Kind: &tuttiv1.Stage_Prepare_{Prepare: &tuttiv1.Stage_Prepare{Origin: d.origin}}}
	if _, err := t.run(ctx, prepare, t.reached); err != nil {
		// What a failed abort leaves prepared is settled later, by the origin having no commit.
		_, _ = t.run(ctx, decide(false), t.reached)
		return err
	}
	if _, err := t.run(ctx, decide(true), []string{d.origin}); err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(t.reached), func(site string) bool { return site == d.origin })
	if _, err := t.run(ctx, decide(true), others); err != nil {
		return err
	}
	_, err := t.run(ctx, &tuttiv1.Stage{Kind: &tuttiv1.Stage_Launch_{Launch: &tuttiv1.Stage_Launch{}}}, t.reached)
	return err
}

// Stats counts the messages and mediations since Plan was last called.
func (d *Driver) Stats() *tuttiv1.Stats { return proto.CloneOf(d.stats) }

// lead runs a stage that starts at some sites.
func (d *Driver) lead(ctx context.Context, trial *tuttiv1.Trial, stage *tuttiv1.Stage, sites []string) (*tuttiv1.Report, error) {
	call := &tuttiv1.Call{Round: d.round + 1, First: true, Trial: trial, Stage: stage}
	for _, site := range distinct(sites) {
		call.Turns = append(call.Turns, &tuttiv1.Turn{Site: site})
	}
	report, err := d.leader.Lead(ctx, call)
	if err != nil {
		// The stage may still be dying out, and its rounds must not be mistaken for later ones.
		d.round += abandonedRounds
		return nil, err
	}
	d.round = max(call.GetRound(), report.GetRound())
	d.count(report)
	if len(report.GetFailures()) > 0 {
		d.round++ // Mail may be waiting for the round that was never called.
		f := slices.MinFunc(report.GetFailures(), func(a, b *tuttiv1.Failure) int { return cmp.Compare(a.GetSite(), b.GetSite()) })
		return nil, status.Errorf(codes.Code(f.GetCode()), "site %s: %s", f.GetSite(), f.GetMessage())
	}
	return report, nil
}

const abandonedRounds = 1 << 20

func (d *Driver) count(report *tuttiv1.Report) {
	d.stats.Messages += report.GetMessages()
	for _, m := range report.GetMediations() {
		d.stats.LargestKnot = max(d.stats.GetLargestKnot(), uint32(len(m.GetKnot())))
		if len(sitesOf(m.GetKnot())) > 1 {
			d.stats.Mediations++
		}
	}
}

func sitesOf(names []string) []string {
	sites := make([]string, len(names))
	for i, name := range names {
		sites[i] = model.SiteOf(name)
	}
	return distinct(sites)
}

// distinct joins lists into a sorted one with no repeats.
func distinct(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

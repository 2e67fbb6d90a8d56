package oracle

import (
	"cmp"
	"fmt"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// PlanChecker checks plans. It searches for none, so it also suits systems too large for a Judge.
type PlanChecker struct {
	// Unfinished lets a plan end with uses unserved that were so at its start.
	Unfinished bool

	components components
	request    request
}

// NewPlanChecker fails if the system is invalid.
func NewPlanChecker(system System) (*PlanChecker, error) {
	all, err := newComponents(system.Assemblies)
	if err != nil {
		return nil, err
	}
	r, err := newRequest(all, system.Goals)
	if err != nil {
		return nil, err
	}
	return &PlanChecker{components: all, request: r}, nil
}

// step is a behavior of a plan, known to be legal.
type step struct {
	run     *run
	version int
}

// CheckPlan returns the plan's score if every execution of it is safe and meets the goals, and
// if it states its own score and estimate rightly. It does not ask whether a better plan exists.
// A plan that permits too many executions yields ErrTooLarge.
func (p *PlanChecker) CheckPlan(plan *tuttiv1.Plan) (Score, error) {
	steps, o, err := p.read(plan)
	if err != nil {
		return Score{}, err
	}
	estimate, err := o.criticalPath()
	if err != nil {
		return Score{}, err
	}
	score, err := p.checkExecutions(steps, o)
	if err != nil {
		return Score{}, err
	}
	if stated := plan.GetEstimate().AsDuration(); stated != estimate {
		return Score{}, fmt.Errorf("the estimate is %v, but the critical path takes %v", stated, estimate)
	}
	s := plan.GetScore()
	if stated := (Score{int(s.GetStopped()), int(s.GetChanged()), int(s.GetDisturbed()), s.GetWork().AsDuration()}); stated != score {
		return Score{}, fmt.Errorf("the stated score is %+v, but the steps score %+v", stated, score)
	}
	return score, nil
}

// read returns the steps of each component, and the order of their events.
func (p *PlanChecker) read(plan *tuttiv1.Plan) ([][]step, *order, error) {
	steps, err := p.readSteps(plan)
	if err != nil {
		return nil, nil, err
	}
	o, err := newOrder(p.components, steps, plan)
	return steps, o, err
}

// readSteps returns the steps of each component.
func (p *PlanChecker) readSteps(plan *tuttiv1.Plan) ([][]step, error) {
	steps := make([][]step, len(p.components))
	listed := map[*component]bool{}
	for _, site := range plan.GetSites() {
		for _, part := range site.GetComponents() {
			c, err := p.components.named(part.GetComponent())
			if err != nil {
				return nil, err
			}
			if listed[c] || c.site != site.GetSite() {
				return nil, fmt.Errorf("%s must be listed at most once, under its own site", c.name)
			}
			listed[c] = true
			if steps[c.index], err = p.stepsOf(c, part); err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	return steps, nil
}

func (p *PlanChecker) stepsOf(c *component, part *tuttiv1.ComponentPlan) ([]step, error) {
	place, version := c.start.place(), c.start.version
	if err := c.checkStated(part.GetFrom(), place, version); err != nil {
		return nil, fmt.Errorf("before its steps: %w", err)
	}
	var steps []step
	for _, written := range part.GetSteps() {
		name := written.GetBehavior()
		i := slices.IndexFunc(c.runs[place], func(r *run) bool { return c.behaviors[r.behavior] == name })
		if i < 0 {
			return nil, fmt.Errorf("%s does not apply in %s", name, c.places[place])
		}
		r := c.runs[place][i]
		if !p.request.permits(c, r.behavior) {
			return nil, fmt.Errorf("%s is destructive, and not allowed", name)
		}
		next := slices.Index(c.versions, cmp.Or(written.GetVersion(), c.versions[version]))
		if next < 0 || !c.versionsFor(r, version).has(next) {
			return nil, fmt.Errorf("%s may not go from version %q to %q", name, c.versions[version], written.GetVersion())
		}
		steps = append(steps, step{r, next})
		place, version = r.end, next
	}
	if err := c.checkStated(part.GetTo(), place, version); err != nil {
		return nil, fmt.Errorf("after its steps: %w", err)
	}
	return steps, nil
}

func (l *lifecycle) checkStated(stated *tuttiv1.State, place, version int) error {
	if stated != nil && (stated.GetPlace() != l.places[place] || stated.GetVersion() != l.versions[version]) {
		return fmt.Errorf("it is in %s at version %q, not in %s at %q", l.places[place], l.versions[version], stated.GetPlace(), stated.GetVersion())
	}
	return nil
}

// checkExecutions follows every execution once for each rule, among only the components that the
// rule reads. That loses nothing: the other components' events can always be fitted in between.
func (p *PlanChecker) checkExecutions(steps [][]step, o *order) (Score, error) {
	scripts := make([]script, len(p.components))
	for i, c := range p.components {
		var err error
		if scripts[i], err = newScript(c, steps[i], o); err != nil {
			return Score{}, err
		}
	}
	var score Score
	views := p.components.startViews()
	for _, c := range p.components {
		effects, err := p.checkGoals(c, scripts, o)
		if err != nil {
			return Score{}, err
		}
		score = score.plus(effects)
		for _, s := range steps[c.index] {
			score.Work += s.run.work
		}
		for _, d := range c.uses {
			err := o.explore(d.parties, scripts, func(scenes []*scene) error {
				for i, party := range d.parties {
					views[party.index] = scenes[i].state.view
				}
				ended := !slices.ContainsFunc(scenes, func(s *scene) bool { return len(s.cues) > 0 })
				if !d.served(views) || ended && !p.Unfinished && !d.current(views).whole(views) {
					return fmt.Errorf("%s is active and unserved", d)
				}
				return nil
			})
			if err != nil {
				return Score{}, err
			}
		}
	}
	return score, nil
}

// checkGoals returns the component's side effects.
func (p *PlanChecker) checkGoals(c *component, scripts []script, o *order) (Score, error) {
	var effects Score
	err := o.explore(components{c}, scripts, func(scenes []*scene) error {
		if len(scenes[0].cues) > 0 {
			return nil
		}
		last := scenes[0].state
		for _, g := range p.request.goals {
			if g.component == c && !g.metBy(last) {
				return fmt.Errorf("the plan misses %s", g.id())
			}
		}
		effects = p.request.sideEffects(c, last)
		return nil
	})
	return effects, err
}

package game

import (
	"fmt"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Action is the work of one transition in a plan.
type Action struct {
	// Start is the event that begins it.
	Start      model.EventID
	Behavior   string
	Transition *tuttiv1.Transition
	// Version is the one that counts during the run.
	Version string
	// Directory is where its command starts.
	Directory string
}

// node is an event of this site, or one of another site that this one waits for.
type node struct {
	id       model.EventID
	behavior string
	remote   bool
	// task is set on a start and on its end.
	task *task
	// reaches is set on the enter that ends a run.
	reaches *tuttiv1.State

	// follows comes from the component's life cycle, and awaits from the plan's order.
	follows, awaits []*node
	next            []*node
	// listeners are the other sites that wait for it.
	listeners []string

	// missing counts what it still needs: earlier events and, for an end, its action's success.
	missing  int
	happened bool
	obstacle *tuttiv1.Obstacle
}

func (n *node) precede(later *node) {
	n.next = append(n.next, later)
	later.missing++
}

// task is an action and how it has fared.
type task struct {
	Action
	start, end *node

	succeeded bool
	failure   *tuttiv1.JournalEntry
}

// board is the graph of a site's part of a plan.
type board struct {
	site string
	// local is in the order of the plan's components, and each component's in one that can happen.
	local []*node
	tasks []*task
	byID  map[model.EventID]*node
}

func newBoard(assembly *tuttiv1.Assembly, plan *tuttiv1.SitePlan) (*board, error) {
	types := map[string]*model.Type{}
	for _, def := range assembly.GetTypes() {
		t, err := model.Compile(def)
		if err != nil {
			return nil, fmt.Errorf("type %s: %w", def.GetName(), err)
		}
		types[def.GetName()] = t
	}
	typeOf := map[string]*model.Type{}
	for _, c := range assembly.GetComponents() {
		typeOf[c.GetName()] = types[c.GetType()]
	}
	b := &board{site: plan.GetSite(), byID: map[model.EventID]*node{}}
	for _, c := range plan.GetComponents() {
		if err := b.addComponent(c, typeOf[c.GetComponent()]); err != nil {
			return nil, err
		}
	}
	for _, edge := range plan.GetOrder() {
		if err := b.addEdge(model.EventOf(edge.GetBefore()), model.EventOf(edge.GetAfter())); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func (b *board) addComponent(plan *tuttiv1.ComponentPlan, t *model.Type) error {
	if t == nil {
		return fmt.Errorf("site %s has no component %s", b.site, plan.GetComponent())
	}
	moves, err := t.Follow(model.StateOf(plan.GetFrom()), plan.GetSteps())
	if err != nil {
		return fmt.Errorf("%s: %w", plan.GetComponent(), err)
	}
	var previous *node
	for step, move := range moves {
		nodes := b.addRun(plan.GetComponent(), step, move, t.Def.GetDirectory())
		if previous != nil {
			follow(previous, nodes[0])
		}
		previous = nodes[len(nodes)-1]
		previous.reaches = move.End().Proto()
	}
	return nil
}

func (b *board) addRun(component string, step int, move model.Move, directory string) []*node {
	behavior := move.Run.Behavior.GetName()
	nodes := make([]*node, len(move.Run.Events))
	for i, event := range move.Run.Events {
		n := &node{id: model.EventID{Component: component, Step: step, Kind: event.Kind, Name: event.Name}, behavior: behavior}
		nodes[i], b.byID[n.id] = n, n
		for _, token := range event.Takes {
			follow(nodes[move.Run.Tokens[token].From], n)
		}
		if event.Kind == model.End {
			start := n.follows[0]
			n.task = &task{Action: Action{start.id, behavior, event.Transition, move.To, directory}, start: start, end: n}
			start.task = n.task
			n.missing++
			b.tasks = append(b.tasks, n.task)
		}
	}
	b.local = append(b.local, nodes...)
	return nodes
}

func follow(earlier, later *node) {
	earlier.precede(later)
	later.follows = append(later.follows, earlier)
}

func (b *board) addEdge(before, after model.EventID) error {
	for _, id := range []model.EventID{before, after} {
		if model.SiteOf(id.Component) == b.site && b.byID[id] == nil {
			return fmt.Errorf("the plan orders %s, which none of its behaviors has", id)
		}
	}
	earlier := b.byID[before]
	if site := model.SiteOf(after.Component); site != b.site {
		if earlier == nil || earlier.remote {
			return fmt.Errorf("the order of %s before %s doesn't concern site %s", before, after, b.site)
		}
		if !slices.Contains(earlier.listeners, site) {
			earlier.listeners = append(earlier.listeners, site)
		}
		return nil
	}
	if earlier == nil {
		earlier = &node{id: before, remote: true}
		b.byID[before] = earlier
	}
	later := b.byID[after]
	earlier.precede(later)
	later.awaits = append(later.awaits, earlier)
	return nil
}

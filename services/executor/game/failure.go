package game

import (
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

func (g *Game) fail(t *task, report Report) {
	t.failure = g.record(report.Kind, t.start)
	t.failure.Error, t.failure.Output = report.Error, report.Output
	g.obstruct(t)
}

// obstruct blocks the end of an action that has failed or was cut off.
func (g *Game) obstruct(t *task) {
	g.block(t.end, &tuttiv1.Obstacle{Event: t.Start.Proto(), Behavior: t.Behavior, Kind: t.failure.GetKind()})
}

// block gives up an event and all that follows it, and tells the sites that wait for any of them.
func (g *Game) block(first *node, obstacle *tuttiv1.Obstacle) {
	for nodes := []*node{first}; len(nodes) > 0; nodes = nodes[1:] {
		n := nodes[0]
		if n.happened || n.obstacle != nil {
			continue
		}
		n.obstacle = obstacle
		if !n.remote {
			g.open--
		}
		for _, site := range n.listeners {
			news := g.newsFor(site)
			news.Blocked = append(news.Blocked, &tuttiv1.BlockedEvent{Event: n.id.Proto(), Obstacle: obstacle})
		}
		nodes = append(nodes, n.next...)
	}
}

func (g *Game) result() *tuttiv1.PartResult {
	result := &tuttiv1.PartResult{Finished: !slices.ContainsFunc(g.local, pending)}
	for _, t := range g.tasks {
		if t.failure != nil {
			result.Failures = append(result.Failures, t.failure)
		}
	}
	for _, n := range g.local {
		if holdup := n.holdup(); holdup != nil {
			result.Holdups = append(result.Holdups, holdup)
		}
	}
	return result
}

func pending(n *node) bool { return !n.happened }

// holdup returns nil unless only the plan's order keeps the event from happening.
func (n *node) holdup() *tuttiv1.Holdup {
	if n.happened || slices.ContainsFunc(n.follows, pending) || n.id.Kind == model.End && !n.task.succeeded {
		return nil
	}
	for _, awaited := range n.awaits {
		if awaited.obstacle != nil {
			return &tuttiv1.Holdup{Event: n.id.Proto(), Awaited: awaited.id.Proto(), Obstacle: awaited.obstacle}
		}
	}
	return nil
}

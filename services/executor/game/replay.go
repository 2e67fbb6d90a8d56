package game

import (
	"fmt"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

func (g *Game) replay(journal []*tuttiv1.JournalEntry) error {
	for _, entry := range journal {
		id := model.EventOf(entry.GetEvent())
		n := g.byID[id]
		if n == nil || n.remote || entry.GetKind() != model.Happened && id.Kind != model.Start {
			return fmt.Errorf("the journal's entry for %s doesn't fit the plan", id)
		}
		g.observe(entry.GetTime())
		switch entry.GetKind() {
		case model.Happened:
			g.happen(n)
			if id.Kind == model.Start {
				n.task.failure = nil
			}
		case model.Succeeded:
			g.succeed(n.task)
		default:
			n.task.failure = entry
		}
	}
	return nil
}

// takeUp deals with the actions that have started and not succeeded.
func (g *Game) takeUp(retry bool) {
	for _, t := range g.tasks {
		if !t.start.happened || t.end.happened || t.succeeded {
			continue
		}
		if t.failure == nil {
			t.failure = g.record(model.CutOff, t.start)
			t.failure.Error = "tutti ended while it ran"
		}
		if retry {
			g.record(model.Happened, t.start)
			g.launch(t)
		} else {
			g.obstruct(t)
		}
	}
}

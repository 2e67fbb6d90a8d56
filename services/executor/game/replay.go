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
		if n == nil || entry.GetKind() != model.Happened && id.Kind != model.Start || entry.GetKind() == model.Signalled && n.task.gate == nil {
			return fmt.Errorf("the journal's entry for %s doesn't fit the plan", id)
		}
		g.observe(entry.GetTime())
		g.recall(entry.GetValues())
		switch entry.GetKind() {
		case model.Happened:
			g.happenHere(n, entry)
		case model.Succeeded:
			g.succeed(n.task)
		case model.Signalled:
			n.task.gate.take(entry)
		case model.Aborted:
			g.abort(n.task)
		default:
			g.trouble(n.task, entry)
		}
	}
	for _, t := range g.tasks {
		if t.gate == nil && t.start.happened && !t.end.happened && !t.succeeded && t.failure == nil {
			g.assign(t, Rejoin)
		}
		g.decide(t)
	}
	return nil
}

package statestore

import (
	"database/sql"
	"maps"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

func (s *Server) timings(tx *sql.Tx) ([]*tuttiv1.PastRuns, error) {
	return queryMessages[tuttiv1.PastRuns](tx, `SELECT timing FROM timings WHERE site = $1 ORDER BY component, type, behavior, transition`, s.site)
}

// learn takes the times in the journal of a part that has ended. Until then they cost an action nothing.
func (s *Server) learn(tx *sql.Tx, journal []*tuttiv1.JournalEntry, courses map[string]*course) error {
	stored, err := s.timings(tx)
	if err != nil {
		return err
	}
	timings, changed := model.TimingsOf(stored), map[*tuttiv1.PastRuns]bool{}
	for _, entry := range journal {
		if c := courses[entry.GetEvent().GetComponent()]; c != nil && entry.GetTook() != nil {
			run := model.Timed{Type: c.def.GetType(), Component: c.def.GetName(), Behavior: entry.GetBehavior(), Transition: entry.GetEvent().GetName()}
			for _, t := range timings.Learn(run, entry.GetTook().AsDuration()) {
				changed[t] = true
			}
		}
	}
	return execEach(tx, `INSERT INTO timings (site, component, type, behavior, transition, timing) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (site, component, type, behavior, transition) DO UPDATE SET timing = excluded.timing`,
		slices.Collect(maps.Keys(changed)), func(_ int, t *tuttiv1.PastRuns) []any {
			return []any{s.site, t.GetComponent(), t.GetType(), t.GetBehavior(), t.GetTransition(), blob{t}}
		})
}

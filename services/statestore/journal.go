package statestore

import (
	"context"
	"database/sql"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// AppendJournal implements the RPC.
func (s *Server) AppendJournal(_ context.Context, request *tuttiv1.AppendJournalRequest) (*tuttiv1.AppendJournalResponse, error) {
	return &tuttiv1.AppendJournalResponse{}, s.writePart(request.GetChangeId(), func(tx *sql.Tx, p part) error {
		switch p.phase {
		case unknown:
			return s.noSuchChange(request.GetChangeId())
		case committed:
		default:
			return status.Errorf(codes.FailedPrecondition, "the change %s isn't under way at site %s", request.GetChangeId(), s.site)
		}
		if err := p.append(tx, int(request.GetPosition()), request.GetEntries()); err != nil {
			return err
		}
		if err := s.rest(tx, request.GetEntries()); err != nil {
			return err
		}
		return s.setResult(tx, p, request.GetResult())
	})
}

func (p part) append(tx *sql.Tx, position int, entries []*tuttiv1.JournalEntry) error {
	var length int
	if err := tx.QueryRow(`SELECT coalesce(max(position) + 1, 0) FROM journal WHERE part = ?`, p.number).Scan(&length); err != nil {
		return err
	}
	if length != position {
		return status.Errorf(codes.Aborted, "the journal has %d entries, not %d", length, position)
	}
	return execEach(tx, `INSERT INTO journal (part, position, entry) VALUES (?, ?, ?)`,
		entries, func(i int, entry *tuttiv1.JournalEntry) []any { return []any{p.number, position + i, blob{entry}} })
}

// rest moves the components whose runs these entries end.
func (s *Server) rest(tx *sql.Tx, entries []*tuttiv1.JournalEntry) error {
	var arrivals []*tuttiv1.JournalEntry
	for _, entry := range entries {
		if entry.GetReached() != nil {
			arrivals = append(arrivals, entry)
		}
	}
	if len(arrivals) == 0 {
		return nil
	}
	err := execEach(tx, `UPDATE components SET place = ?, version = ? WHERE site = ? AND name = ?`,
		arrivals, func(_ int, entry *tuttiv1.JournalEntry) []any {
			return []any{entry.GetReached().GetPlace(), entry.GetReached().GetVersion(), s.site, entry.GetEvent().GetComponent()}
		})
	if err != nil {
		return err
	}
	return s.raiseRevision(tx)
}

func (s *Server) setResult(tx *sql.Tx, p part, result *tuttiv1.PartResult) error {
	_, err := tx.Exec(`UPDATE parts SET result = ?1 WHERE number = ?2 AND result IS NOT ?1`, blob{result}, p.number)
	if err != nil || !result.GetFinished() {
		return err
	}
	record, err := p.record(tx)
	if err != nil {
		return err
	}
	if err := s.letGoalsStand(tx, record.GetPlan()); err != nil {
		return err
	}
	return p.advance(tx, finished)
}

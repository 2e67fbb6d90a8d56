package statestore

import (
	"database/sql"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

func (s *Server) revision(tx *sql.Tx) (revision uint64, err error) {
	err = tx.QueryRow(`SELECT coalesce(max(revision), 0) FROM revisions WHERE site = $1`, s.site).Scan(&revision)
	return revision, err
}

// revise makes stale every plan so far that needs one of the components.
func (s *Server) revise(tx *sql.Tx, components []string) error {
	if len(components) == 0 {
		return nil
	}
	revision, err := s.revision(tx)
	if err != nil {
		return err
	}
	return execEach(tx, `INSERT INTO revisions (site, component, revision) VALUES ($1, $2, $3)
		ON CONFLICT (site, component) DO UPDATE SET revision = excluded.revision`,
		components, func(_ int, name string) []any { return []any{s.site, name, revision + 1} })
}

func (s *Server) checkFresh(tx *sql.Tx, plan *tuttiv1.SitePlan) error {
	revision, err := s.revision(tx)
	if err != nil {
		return err
	}
	if plan.GetRevision() > revision {
		return status.Errorf(codes.Aborted, "the plan was made on another state than that of site %s; plan again", s.site)
	}
	revised, err := queryColumn[string](tx,
		`SELECT component FROM revisions WHERE site = $1 AND revision > $2 ORDER BY component`, s.site, plan.GetRevision())
	needed := model.Claims(plan)
	for _, name := range revised {
		if _, stale := needed[name]; stale {
			return status.Errorf(codes.Aborted, "the state of %s has moved since the plan was made; plan again", name)
		}
	}
	return err
}

// differing lists the items that only one of two lists has.
func differing[T comparable](a, b []T) []T {
	return append(without(a, b), without(b, a)...)
}

func without[T comparable](items, unwanted []T) (rest []T) {
	drop := make(map[T]bool, len(unwanted))
	for _, item := range unwanted {
		drop[item] = true
	}
	for _, item := range items {
		if !drop[item] {
			rest = append(rest, item)
		}
	}
	return rest
}

package statestore

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// GetSite implements the RPC.
func (s *Server) GetSite(context.Context, *tuttiv1.GetSiteRequest) (*tuttiv1.GetSiteResponse, error) {
	site := &tuttiv1.GetSiteResponse{Assembly: cmp.Or(s.declared, &tuttiv1.Assembly{Site: s.site})}
	err := s.read(func(tx *sql.Tx) (err error) {
		if site.Assembly, _, err = s.currentAssembly(tx); err != nil {
			return err
		}
		if site.StandingGoals, err = s.standingGoals(tx); err != nil {
			return err
		}
		if site.Revision, err = s.revision(tx); err != nil {
			return err
		}
		if site.Reservations, err = s.reservations(tx); err != nil {
			return err
		}
		if site.Evicted, err = s.evicted(tx); err != nil {
			return err
		}
		if site.Borders, err = queryColumn[string](tx, `SELECT neighbour FROM borders WHERE site = $1 ORDER BY neighbour`, s.site); err != nil {
			return err
		}
		if site.Halted, err = s.halted(tx); err != nil {
			return err
		}
		site.OpenChanges, err = queryColumn[string](tx,
			`SELECT change FROM parts WHERE site = $1 AND phase <> $2 ORDER BY number`, s.site, released)
		return err
	})
	if err != nil {
		return nil, err
	}
	return site, nil
}

// AdoptAssembly implements the RPC.
func (s *Server) AdoptAssembly(context.Context, *tuttiv1.AdoptAssemblyRequest) (*tuttiv1.AdoptAssemblyResponse, error) {
	return &tuttiv1.AdoptAssemblyResponse{}, s.write(s.adopt)
}

// Establish is for a served site's start. It creates the store, takes its lock and adopts the declared
// assembly. Plans that were made before are stale where the files have changed a component's links.
func (s *Server) Establish() error {
	err := s.db.write(func(tx *sql.Tx) error {
		before, err := s.storedAssembly(tx)
		if err != nil {
			return err
		}
		if before != nil && s.declared != nil {
			if err := s.revise(tx, relinked(linksOf(before), linksOf(s.declared), s.site)); err != nil {
				return err
			}
		}
		return s.adopt(tx)
	})
	if err != nil {
		return s.db.describe(err)
	}
	return nil
}

func (s *Server) adopt(tx *sql.Tx) error {
	before, err := s.storedAssembly(tx)
	if err != nil || s.declared == nil || proto.Equal(before, s.declared) {
		return err
	}
	now, undeclared, err := s.currentAssembly(tx)
	if err != nil {
		return err
	}
	_, err = tx.Exec(`INSERT INTO sites (name, assembly) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET assembly = excluded.assembly`, s.site, blob{s.declared})
	if err != nil {
		return err
	}
	err = execEach(tx, `INSERT INTO components (site, name, type, place, version) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (site, name) DO UPDATE SET type = excluded.type, place = excluded.place, version = excluded.version`,
		now.GetComponents(), func(_ int, c *tuttiv1.Component) []any {
			return []any{s.site, c.GetName(), c.GetType(), c.GetState().GetPlace(), c.GetState().GetVersion()}
		})
	if err != nil {
		return err
	}
	return s.forgetAbsent(tx, undeclared, before.GetTypes())
}

// forgetAbsent deletes those components that rest in their initial place. The others may still be
// running, so the store goes on saying so.
func (s *Server) forgetAbsent(tx *sql.Tx, undeclared []*tuttiv1.Component, types []*tuttiv1.Type) error {
	initial := map[string]string{}
	for _, t := range types {
		initial[t.GetName()] = t.GetInitial()
	}
	return execEach(tx, `DELETE FROM components WHERE site = $1 AND name = $2 AND place = $3
		AND name NOT IN (SELECT component FROM reservations)`,
		undeclared, func(_ int, c *tuttiv1.Component) []any { return []any{s.site, c.GetName(), initial[c.GetType()]} })
}

// storedAssembly returns nil for a site that was never adopted.
func (s *Server) storedAssembly(tx *sql.Tx) (*tuttiv1.Assembly, error) {
	found, err := queryMessages[tuttiv1.Assembly](tx, `SELECT assembly FROM sites WHERE name = $1`, s.site)
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// definitions returns the assembly with the states that its files give.
func (s *Server) definitions(tx *sql.Tx) (*tuttiv1.Assembly, error) {
	if s.declared != nil {
		return s.declared, nil
	}
	stored, err := s.storedAssembly(tx)
	return cmp.Or(stored, &tuttiv1.Assembly{Site: s.site}), err
}

// currentAssembly returns the assembly with the stored states and borders, and the stored components that it lacks.
func (s *Server) currentAssembly(tx *sql.Tx) (*tuttiv1.Assembly, []*tuttiv1.Component, error) {
	definitions, err := s.definitions(tx)
	if err != nil {
		return nil, nil, err
	}
	assembly := proto.CloneOf(definitions)
	if assembly.Inbound, err = s.inbound(tx, definitions); err != nil {
		return nil, nil, err
	}
	stored, err := queryRows(tx, func(rows *sql.Rows) (*tuttiv1.Component, error) {
		c := &tuttiv1.Component{State: &tuttiv1.State{}}
		return c, rows.Scan(&c.Name, &c.Type, &c.State.Place, &c.State.Version)
	}, `SELECT name, type, place, version FROM components WHERE site = $1 ORDER BY name`, s.site)
	if err != nil {
		return nil, nil, err
	}
	declared := map[string]*tuttiv1.Component{}
	for _, c := range assembly.GetComponents() {
		declared[c.GetName()] = c
	}
	for _, c := range stored {
		if d := declared[c.GetName()]; d != nil {
			d.State = prevailing(c.GetState(), d.GetState())
		}
	}
	return assembly, slices.DeleteFunc(stored, func(c *tuttiv1.Component) bool { return declared[c.GetName()] != nil }), nil
}

// prevailing is the stored state, except that the files decide the version of a type that has
// gained or lost its versions.
func prevailing(stored, declared *tuttiv1.State) *tuttiv1.State {
	if stored.GetVersion() == "" || declared.GetVersion() == "" {
		return &tuttiv1.State{Place: stored.GetPlace(), Version: declared.GetVersion()}
	}
	return stored
}

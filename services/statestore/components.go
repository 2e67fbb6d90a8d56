package statestore

import (
	"database/sql"
	"slices"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// row is a component as it is, whatever its files ask for.
type row struct {
	*tuttiv1.Component
	// departedType is set once it has left the files.
	departedType *tuttiv1.Type
}

func scanRow(rows *sql.Rows) (row, error) {
	var encoded sql.RawBytes
	state := &tuttiv1.State{}
	if err := rows.Scan(&state.Place, &state.Version, &encoded); err != nil {
		return row{}, err
	}
	var stored tuttiv1.Assembly
	if err := proto.Unmarshal(encoded, &stored); err != nil {
		return row{}, err
	}
	r := row{Component: &tuttiv1.Component{Condition: &tuttiv1.Condition{}}}
	for _, c := range stored.GetComponents() {
		proto.Merge(r.Component, c)
	}
	for _, t := range stored.GetTypes() {
		r.departedType = t
	}
	r.State = state
	return r, nil
}

// rows returns the site's, by name.
func (s *Server) rows(tx *sql.Tx) (map[string]row, error) {
	all, err := queryRows(tx, scanRow, `SELECT place, version, component FROM components WHERE site = $1`, s.site)
	byName := make(map[string]row, len(all))
	for _, r := range all {
		byName[r.GetName()] = r
	}
	return byName, err
}

func (s *Server) putRows(tx *sql.Tx, rows []row) error {
	return execEach(tx, `INSERT INTO components (site, name, type, place, version, component) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (site, name) DO UPDATE SET type = excluded.type, place = excluded.place, version = excluded.version, component = excluded.component`,
		rows, func(_ int, r row) []any {
			stored := &tuttiv1.Assembly{Components: []*tuttiv1.Component{proto.CloneOf(r.Component)}}
			stored.Components[0].State = nil
			if r.departedType != nil {
				stored.Types = []*tuttiv1.Type{r.departedType}
			}
			return []any{s.site, r.GetName(), r.GetType(), r.GetState().GetPlace(), r.GetState().GetVersion(), blob{stored}}
		})
}

func (s *Server) deleteRows(tx *sql.Tx, names []string) error {
	key := func(_ int, name string) []any { return []any{s.site, name} }
	if err := execEach(tx, `DELETE FROM timings WHERE site = $1 AND component = $2`, names, key); err != nil {
		return err
	}
	return execEach(tx, `DELETE FROM components WHERE site = $1 AND name = $2`, names, key)
}

// tombstone is the row of a component that the site no longer has.
func tombstone(c *tuttiv1.Component) row {
	return row{Component: &tuttiv1.Component{Name: c.GetName(), Group: c.GetGroup(), State: c.GetState(), Condition: &tuttiv1.Condition{Removed: true}}}
}

// addStoredLinks adds to sites' inbound links those that other sites' components still have, whatever their files say now.
func addStoredLinks(assemblies []*tuttiv1.Assembly, rows []row) {
	bySite, known := map[string]*tuttiv1.Assembly{}, map[model.Link]bool{}
	var renames []*tuttiv1.Rename
	// A component in its initial place follows its files.
	initial := map[string]string{}
	for _, assembly := range slices.DeleteFunc(slices.Clone(assemblies), func(a *tuttiv1.Assembly) bool { return a == nil }) {
		bySite[assembly.GetSite()], renames = assembly, append(renames, assembly.GetRenames()...)
		types := typesOf(assembly)
		for _, c := range assembly.GetComponents() {
			initial[c.GetName()] = types[c.GetType()].GetInitial()
		}
		for _, link := range assembly.GetInbound() {
			known[model.LinkOf(link)] = true
		}
	}
	now := model.RenamesOf(renames)
	for _, r := range rows {
		if model.IsAbsent(r.Component, initial[now.Name(r.GetName())]) {
			continue
		}
		for _, link := range model.Providers(r.Component) {
			link = now.Link(link)
			if provider := bySite[model.SiteOf(link.Provider.Component)]; provider != nil && provider.GetSite() != model.SiteOf(link.User.Component) && !known[link] {
				// The user's type may have left the files too, so it is taken to have a version rule.
				provider.Inbound = append(provider.Inbound, link.Inbound(true))
			}
		}
	}
}

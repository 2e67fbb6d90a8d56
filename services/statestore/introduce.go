package statestore

import (
	"cmp"
	"database/sql"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// Introduce is for sites that share a process, and so don't greet each other. It adds to their
// assemblies what greetings would tell them. It also finds twins and replacements at different sites, which greetings can't.
func (db *Database) Introduce(assemblies []*tuttiv1.Assembly) error {
	sites := map[string]*Server{}
	for _, assembly := range assemblies {
		if assembly != nil {
			sites[assembly.GetSite()] = New(Config{Site: assembly.GetSite(), Database: db, Declared: assembly})
		}
	}
	var rows []row
	err := db.read(func(tx *sql.Tx) (err error) {
		rows, err = queryRows(tx, scanRow, `SELECT place, version, component FROM components ORDER BY site, name`)
		return err
	})
	if err != nil {
		return db.describe(err)
	}
	addStoredLinks(assemblies, rows)
	if err := passHandovers(sites, rows); err != nil {
		return err
	}
	findReplacements(sites, rows)
	return nil
}

// passHandovers asks the old site of each rename between two, and gives the new one its answer.
func passHandovers(sites map[string]*Server, rows []row) error {
	stored := map[string]row{}
	for _, r := range rows {
		stored[r.GetName()] = r
	}
	asked := map[string]*Server{}
	for _, name := range slices.Sorted(maps.Keys(sites)) {
		for _, c := range sites[name].declared.GetComponents() {
			if !awaitsHandover(c, stored[c.GetName()]) {
				continue
			}
			h := &tuttiv1.Handover{From: c.GetRenamedFrom(), To: c.GetName()}
			if old := sites[model.SiteOf(h.GetFrom())]; stored[h.GetFrom()].Component == nil {
				h.Answer = &tuttiv1.Handover_Unknown{Unknown: true}
				sites[name].hear(h)
			} else if old != nil {
				asked[old.site] = old
				old.hear(h)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		err := asked[name].read(func(tx *sql.Tx) error {
			r, err := asked[name].roster(tx)
			if err != nil {
				return err
			}
			said, err := asked[name].handovers(tx, r)
			for _, h := range said {
				if h.GetAnswer() != nil {
					sites[model.SiteOf(h.GetTo())].hear(h)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) hear(h *tuttiv1.Handover) { s.declared.Handovers = append(s.declared.Handovers, h) }

// findReplacements looks only if something has left the files, since there may be thousands of sites.
func findReplacements(sites map[string]*Server, rows []row) {
	declared := map[string]bool{}
	for _, s := range sites {
		for _, c := range s.declared.GetComponents() {
			declared[c.GetName()], declared[c.GetRenamedFrom()] = true, true
		}
	}
	if len(sites) < 2 || !slices.ContainsFunc(rows, func(r row) bool { return r.exists() && !declared[r.GetName()] }) {
		return
	}
	var assemblies []*tuttiv1.Assembly
	isNew, departed := map[string]bool{}, map[string][]*tuttiv1.Predecessor{}
	for _, name := range slices.Sorted(maps.Keys(sites)) {
		// A site whose files don't fit its rows says so itself, when it is asked for anything.
		_ = sites[name].read(func(tx *sql.Tx) error {
			r, err := sites[name].roster(tx)
			if err != nil {
				return err
			}
			assemblies = append(assemblies, r.assembly)
			for _, c := range r.assembly.GetComponents() {
				isNew[c.GetName()] = r.isNew(c)
			}
			return sites[name].listDeparted(tx, r, departed)
		})
	}
	for _, twin := range model.Twins(assemblies, func(c *tuttiv1.Component) bool { return isNew[c.GetName()] }) {
		if old := sites[model.SiteOf(twin.GetFrom())].declared; model.Crosses(twin.GetFrom(), twin.GetTo()) {
			old.Twins = append(old.Twins, twin)
		}
	}
	replaced := replacedBy(assemblies, isNew, departed)
	for _, name := range slices.Sorted(maps.Keys(replaced)) {
		for _, p := range departed[replaced[name]] {
			if own := sites[model.SiteOf(name)].declared; model.Crosses(p.GetName(), name) {
				p = proto.CloneOf(p)
				p.Successor, own.Predecessors = name, append(own.Predecessors, p)
			}
		}
	}
}

// replacedBy says what components replace: what their files name, or else a departed provider that a user drops for them.
func replacedBy(assemblies []*tuttiv1.Assembly, isNew map[string]bool, departed map[string][]*tuttiv1.Predecessor) map[string]string {
	stated, implied := map[string]string{}, map[string]string{}
	for _, assembly := range assemblies {
		for _, c := range assembly.GetComponents() {
			if cmp.Or(c.GetReplaces(), model.Whatever) != model.Whatever {
				stated[c.GetName()] = c.GetReplaces()
			}
			for _, was := range c.GetFormer().GetConnections() {
				wanted := model.ConnectionOf(model.SetupOf(c), was.GetPort())
				dropped := slices.DeleteFunc(providersOnlyIn(was, wanted), func(name string) bool { return departed[name] == nil })
				gained := slices.DeleteFunc(providersOnlyIn(wanted, was), func(name string) bool { return !isNew[name] })
				for i := range min(len(dropped), len(gained)) {
					implied[gained[i]] = dropped[i]
				}
			}
		}
	}
	maps.Copy(implied, stated)
	return implied
}

func providersOnlyIn(c, other *tuttiv1.Connection) (components []string) {
	for _, p := range c.GetProviders() {
		if !model.Lists(other, model.PortOf(p)) {
			components = append(components, p.GetComponent())
		}
	}
	return components
}

// listDeparted adds the site's components that await their removal, by their own names and by those of all their copies.
func (s *Server) listDeparted(tx *sql.Tx, r *roster, departed map[string][]*tuttiv1.Predecessor) error {
	if !slices.ContainsFunc(r.assembly.GetComponents(), func(c *tuttiv1.Component) bool { return c.GetCondition().GetDeparted() }) {
		return nil
	}
	site, err := r.compile()
	if err != nil {
		return err
	}
	goals, err := s.standingGoals(tx)
	standing := model.ByComponent(goals)
	for _, c := range site.Components {
		if model.AwaitsRemoval(c.Def, c.Type.Def.GetInitial()) {
			for _, name := range []string{c.Name, c.Def.GetGroup()} {
				departed[name] = append(departed[name], model.PredecessorOf(c, standing[c.Name]))
			}
		}
	}
	return err
}

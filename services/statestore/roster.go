package statestore

import (
	"cmp"
	"database/sql"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// roster is a site's files laid over its rows.
type roster struct {
	// assembly has the declared components and the departed ones.
	assembly *tuttiv1.Assembly
	// renaming lists the rows that the files give another name.
	renaming []*tuttiv1.Rename

	rows    map[string]row
	types   map[string]*tuttiv1.Type
	renames model.Renames
	// screens holds the inbound links whose users screen their providers.
	screens map[model.Link]bool
	// added holds the declared components that have no row.
	added map[string]bool
	// leaving has the new names of the rows that go to other sites, and lagging a site that still uses the old one.
	leaving model.Renames
	lagging map[string]string
	// relocated says that the rows have other paths than are stored.
	relocated bool
}

func (s *Server) roster(tx *sql.Tx) (*roster, error) {
	definitions, err := s.definitions(tx)
	if err != nil {
		return nil, err
	}
	borders, err := s.borders(tx)
	if err != nil {
		return nil, err
	}
	rows, err := s.rows(tx)
	if err != nil {
		return nil, err
	}
	adopted := definitions
	if len(rows) > 0 && s.declared != nil {
		if adopted, err = s.storedAssembly(tx); err != nil {
			return nil, err
		}
	}
	r, relocation := newRoster(definitions, borders, rows), s.relocation(adopted.GetHome())
	if r.relocated = relocation.moved(); r.relocated {
		for _, stored := range rows {
			relocation.apply([]*tuttiv1.Type{stored.departedType}, stored.Component)
		}
	}
	unclaimed, err := r.addDeclared(adopted)
	if err != nil {
		return nil, err
	}
	r.addDeparted(unclaimed, adopted)
	r.markReplacements(definitions.GetTwins())
	evicted, err := s.evicted(tx)
	links := r.linksIn(borders, evicted)
	r.assembly.Inbound = r.inbound(links)
	return r, cmp.Or(err, r.retype(typesOf(adopted), links))
}

func newRoster(definitions *tuttiv1.Assembly, borders []*tuttiv1.Assembly, rows map[string]row) *roster {
	r := &roster{
		rows: rows, screens: map[model.Link]bool{}, types: typesOf(definitions), renames: model.RenamesOf(definitions.GetRenames()),
		added: map[string]bool{}, leaving: model.Renames{}, lagging: map[string]string{},
	}
	// It shares with the definitions whatever it doesn't change.
	r.assembly = &tuttiv1.Assembly{
		Site: definitions.GetSite(), Types: slices.Clone(definitions.GetTypes()), Inbound: slices.Clip(definitions.GetInbound()),
		Consent: definitions.GetConsent(), Renames: definitions.GetRenames(), Reconcile: definitions.GetReconcile(), Properties: definitions.GetProperties(),
		Handovers: slices.Clip(definitions.GetHandovers()), Predecessors: definitions.GetPredecessors(),
	}
	for _, c := range definitions.GetComponents() {
		r.assembly.Components = append(r.assembly.Components, proto.CloneOf(c))
	}
	for _, border := range borders {
		maps.Copy(r.renames, model.RenamesOf(border.GetRenames()))
		r.assembly.Handovers = append(r.assembly.Handovers, border.GetHandovers()...)
	}
	r.markLeaving()
	// The peer service needs those that take a link from one site to another.
	for _, from := range slices.Sorted(maps.Keys(r.renames)) {
		rename := &tuttiv1.Rename{From: from, To: r.renames[from]}
		if model.Crosses(from, rename.GetTo()) && !slices.ContainsFunc(definitions.GetRenames(), func(own *tuttiv1.Rename) bool { return proto.Equal(own, rename) }) {
			r.assembly.Renames = append(slices.Clip(r.assembly.Renames), rename)
		}
	}
	return r
}

func typesOf(assembly *tuttiv1.Assembly) map[string]*tuttiv1.Type {
	types := map[string]*tuttiv1.Type{}
	for _, t := range assembly.GetTypes() {
		types[t.GetName()] = t
	}
	return types
}

// addDeclared gives each declared component what its row knows, and returns the other rows.
func (r *roster) addDeclared(adopted *tuttiv1.Assembly) (unclaimed map[string]row, err error) {
	unclaimed = maps.Clone(r.rows)
	stated := map[string]string{}
	for _, c := range adopted.GetComponents() {
		stated[c.GetName()] = c.GetState().GetVersion()
	}
	var added []*tuttiv1.Component
	maps.DeleteFunc(unclaimed, func(_ string, stored row) bool { return !stored.exists() })
	for _, c := range r.assembly.GetComponents() {
		t := r.types[c.GetType()]
		if r.rows[c.GetName()].GetCondition().GetRemoved() {
			c.State.Place = t.GetInitial()
		}
		stored, known := unclaimed[c.GetName()]
		delete(unclaimed, c.GetName())
		installed := known && !model.IsAbsent(stored.Component, t.GetInitial())
		if old, renamed := unclaimed[c.GetRenamedFrom()]; renamed {
			if installed && !model.Alike(old.Component, stored.Component) {
				return nil, status.Errorf(codes.InvalidArgument, "%s can't be renamed to %s, which exists too, and is in %s",
					old.GetName(), c.GetName(), stored.GetState().GetPlace())
			}
			// Of two that are alike, the later installation is the one that is there.
			if !installed {
				stored, known = old, true
			}
			delete(unclaimed, old.GetName())
			r.renaming = append(r.renaming, &tuttiv1.Rename{From: old.GetName(), To: c.GetName()})
		}
		var arriving *tuttiv1.Handover
		awaits := awaitsHandover(c, stored)
		if awaits {
			if arriving = r.arrival(c, t); arriving.GetRecord() != nil && !installed {
				stored, known = provisionalRow(c, arriving.GetRecord()), true
			}
		}
		if r.rename(c); known {
			r.recall(c, stored, t, stated[stored.GetName()])
		} else {
			c.Condition = &tuttiv1.Condition{Fresh: c.GetState().GetPlace() == t.GetInitial(), StatedVersion: new(c.GetVersion())}
			added, r.added[c.GetName()] = append(added, c), true
		}
		if c.Condition.Arriving = arriving; arriving != nil && !known {
			c.Condition.Provisional = true
		} else if awaits && arriving == nil {
			c.Condition.TakenFrom = c.GetRenamedFrom()
		}
	}
	r.addCopies(added)
	return unclaimed, nil
}

// recall fills in what a row knows of a declared component. `lastStated` is its version in the stored
// assembly, which counts where the row is from before rows had that.
func (r *roster) recall(c *tuttiv1.Component, stored row, t *tuttiv1.Type, lastStated string) {
	was := proto.CloneOf(stored.Component)
	was.Name = c.GetName()
	r.rename(was)
	c.State, c.Condition = prevailing(was.GetState(), c.GetState()), was.GetCondition()
	c.Condition.Departed = false
	if stopping := withStop(t, c); stopping != t {
		r.types[t.GetName()], r.assembly.Types[slices.Index(r.assembly.GetTypes(), t)] = stopping, stopping
	}
	former := model.SetupOf(was)
	former.Connections = slices.DeleteFunc(former.Connections, func(connection *tuttiv1.Connection) bool {
		return !slices.ContainsFunc(t.GetUses(), func(p *tuttiv1.UsePort) bool { return p.GetName() == connection.GetPort() })
	})
	model.Want(c, t.GetInitial(), former, model.SetupOf(c))
	stated := c.GetVersion()
	c.Condition.StatedVersion = cmp.Or(c.Condition.StatedVersion, &lastStated)
	if stated != "" && stated != c.GetCondition().GetStatedVersion() && model.IsAbsent(c, t.GetInitial()) {
		c.State.Version = stated
	}
	if stated == "" || stated == c.GetState().GetVersion() {
		c.Condition.StatedVersion = &stated
	}
}

// prevailing is the stored state, except that the files decide the version of a type that has
// gained or lost its versions.
func prevailing(stored, declared *tuttiv1.State) *tuttiv1.State {
	if stored.GetVersion() == "" || declared.GetVersion() == "" {
		return &tuttiv1.State{Place: stored.GetPlace(), Version: declared.GetVersion()}
	}
	return stored
}

// withStop returns a type in which the component can rest where it was left.
func withStop(t *tuttiv1.Type, c *tuttiv1.Component) *tuttiv1.Type {
	if stop := c.GetCondition().GetStop(); t != nil && stop != "" && !slices.Contains(t.GetStops(), stop) {
		t = proto.CloneOf(t)
		t.Stops = append(t.Stops, stop)
	}
	return t
}

// addDeparted adds the components that have left the files, each with the type that it last had.
func (r *roster) addDeparted(departed map[string]row, adopted *tuttiv1.Assembly) {
	last := typesOf(adopted)
	for _, name := range slices.Sorted(maps.Keys(departed)) {
		c := proto.CloneOf(departed[name].Component)
		t := proto.CloneOf(withStop(cmp.Or(departed[name].departedType, last[c.GetType()]), c))
		if c.Condition.Departed = true; model.IsFailing(c) && model.FailsToRemoved(t) {
			// Only its removal cleans up what is left of it.
			c.State.Place, c.Condition.Health, c.Condition.WasWhole = model.ProbedPlace(c, t), nil, false
		}
		if namesake := r.types[t.GetName()]; namesake != nil && !proto.Equal(namesake, t) {
			t.Name = model.FormerType(t.GetName(), name)
		}
		if c.Type = t.GetName(); r.types[t.GetName()] == nil {
			r.types[t.GetName()], r.assembly.Types = t, append(r.assembly.Types, t)
		}
		if c.Condition.MovesTo = r.leaving[name]; c.GetCondition().GetMovesTo() != "" {
			c.Connections = nil // It has them under its new name.
		}
		r.rename(c)
		r.assembly.Components = append(r.assembly.Components, c)
	}
}

// rename brings the names that a component refers to up to date.
func (r *roster) rename(c *tuttiv1.Component) {
	for _, connection := range c.GetConnections() {
		for _, provider := range connection.GetProviders() {
			provider.Component = r.renames.Name(provider.GetComponent())
		}
	}
	for _, values := range slices.Concat(c.GetCondition().GetPublished(), c.GetCondition().GetReceived()) {
		values.Port.Component = r.renames.Name(values.GetPort().GetComponent())
	}
}

// linksIn merges the declared links from other sites with the stored borders.
func (r *roster) linksIn(borders []*tuttiv1.Assembly, evicted []string) (links []model.Link) {
	all, declared := r.assembly.GetInbound(), map[string]bool{}
	for _, link := range all {
		declared[model.SiteOf(link.GetUser().GetComponent())] = true
	}
	for _, border := range borders {
		if !declared[border.GetSite()] {
			all = append(all, border.GetInbound()...)
		}
		for _, wire := range border.GetInbound() {
			if provider := wire.GetProvider().GetComponent(); r.leaving[provider] != "" {
				r.lagging[provider] = border.GetSite()
			}
		}
	}
	for _, wire := range all {
		if link := r.renames.Link(model.LinkOf(wire)); !slices.Contains(evicted, model.SiteOf(link.User.Component)) {
			links, r.screens[link] = append(links, link), wire.GetScreens()
		}
	}
	return links
}

// inbound leaves out the links to ports that the site doesn't have.
func (r *roster) inbound(links []model.Link) (inbound []*tuttiv1.Link) {
	typeOf := map[string]*tuttiv1.Type{}
	for _, c := range r.assembly.GetComponents() {
		typeOf[c.GetName()] = r.types[c.GetType()]
	}
	for _, link := range links {
		// A user that has come from another site has its link among the site's own.
		if provides(typeOf[link.Provider.Component], link.Provider.Port) && model.SiteOf(link.User.Component) != r.assembly.GetSite() {
			inbound = append(inbound, link.Inbound(r.screens[link]))
		}
	}
	return inbound
}

// compile refuses a type that no longer fits the place where one of its components is.
func (r *roster) compile() (*model.Site, error) {
	site, err := model.NewSite(r.assembly)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return site, nil
}

// rowOf is what the store keeps of one of the roster's components.
func rowOf(c *tuttiv1.Component, t *tuttiv1.Type) row {
	kept := row{Component: &tuttiv1.Component{
		Name: c.GetName(), Type: c.GetType(), State: c.GetState(), Access: c.GetAccess(),
		Group: c.GetGroup(), Instance: c.GetInstance(), Condition: c.GetCondition(),
	}}
	model.SetUp(kept.Component, cmp.Or(c.GetFormer(), model.SetupOf(c)))
	if c.GetCondition().GetDeparted() {
		kept.departedType = t
	}
	// These hold only for as long as the files, and other sites, say so.
	if condition := c.GetCondition(); condition.GetArriving() != nil || condition.GetTwin() != "" || condition.GetMovesTo() != "" {
		kept.Condition = proto.CloneOf(condition)
		kept.Condition.Arriving, kept.Condition.Twin, kept.Condition.MovesTo = nil, "", ""
	}
	return kept
}

// outdated returns the rows that have to be written for the store to agree with the roster.
func (r *roster) outdated() (rows []row) {
	for _, c := range r.assembly.GetComponents() {
		now := rowOf(c, r.types[c.GetType()])
		if c.GetCondition().GetMovesTo() != "" {
			stored := proto.CloneOf(r.rows[c.GetName()].Component)
			r.rename(stored)
			now.Connections, now.Condition.Published = stored.GetConnections(), r.rows[c.GetName()].GetCondition().GetPublished()
		}
		if r.relocated || !proto.Equal(now.Component, r.rows[c.GetName()].Component) {
			rows = append(rows, now)
		}
	}
	return rows
}

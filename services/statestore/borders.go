package statestore

import (
	"context"
	"database/sql"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// SaveBorder implements the RPC.
func (s *Server) SaveBorder(_ context.Context, request *tuttiv1.SaveBorderRequest) (*tuttiv1.SaveBorderResponse, error) {
	neighbour := request.GetSite()
	if neighbour == s.site {
		return nil, status.Errorf(codes.InvalidArgument, "site %s has no border with itself", s.site)
	}
	border := &tuttiv1.Assembly{Site: neighbour}
	for _, link := range linksOf(&tuttiv1.Assembly{Inbound: request.GetLinks()}) {
		if model.SiteOf(link.User.Component) != neighbour || model.SiteOf(link.Provider.Component) != s.site {
			return nil, status.Errorf(codes.InvalidArgument, "the link from %s to %s isn't one from site %s to site %s", link.User, link.Provider, neighbour, s.site)
		}
		border.Inbound = append(border.Inbound, link.Proto())
	}
	return &tuttiv1.SaveBorderResponse{}, s.writeLinks(func(tx *sql.Tx) error {
		evicted, err := s.evicted(tx)
		if err != nil {
			return err
		}
		if slices.Contains(evicted, neighbour) {
			return status.Errorf(codes.FailedPrecondition, "site %s has evicted site %s", s.site, neighbour)
		}
		_, err = tx.Exec(`INSERT INTO borders (site, neighbour, links) VALUES ($1, $2, $3)
			ON CONFLICT (site, neighbour) DO UPDATE SET links = excluded.links WHERE borders.links <> excluded.links`, s.site, neighbour, blob{border})
		return err
	})
}

// SaveEviction implements the RPC. It is safe to repeat.
func (s *Server) SaveEviction(_ context.Context, request *tuttiv1.SaveEvictionRequest) (*tuttiv1.SaveEvictionResponse, error) {
	gone := request.GetSite()
	if gone == s.site {
		return nil, status.Errorf(codes.InvalidArgument, "site %s can't evict itself", s.site)
	}
	return &tuttiv1.SaveEvictionResponse{}, s.writeLinks(func(tx *sql.Tx) error {
		if _, err := tx.Exec(`INSERT INTO evictions (site, evicted) VALUES ($1, $2) ON CONFLICT DO NOTHING`, s.site, gone); err != nil {
			return err
		}
		if _, err := tx.Exec(`DELETE FROM borders WHERE site = $1 AND neighbour = $2`, s.site, gone); err != nil {
			return err
		}
		return s.log(tx, auditLine{entry: request.GetAudit(), fact: "evicted " + gone})
	})
}

func (s *Server) evicted(tx *sql.Tx) ([]string, error) {
	return queryColumn[string](tx, `SELECT evicted FROM evictions WHERE site = $1 ORDER BY evicted`, s.site)
}

// writeLinks runs statements, and revises the components whose users they change.
func (s *Server) writeLinks(statements func(*sql.Tx) error) error {
	return s.write(func(tx *sql.Tx) error {
		definitions, err := s.definitions(tx)
		if err != nil {
			return err
		}
		var before, after tuttiv1.Assembly
		if before.Inbound, err = s.inbound(tx, definitions); err != nil {
			return err
		}
		if err := statements(tx); err != nil {
			return err
		}
		if after.Inbound, err = s.inbound(tx, definitions); err != nil {
			return err
		}
		return s.revise(tx, relinked(linksOf(&before), linksOf(&after), s.site))
	})
}

// inbound merges the declared links from other sites with the stored borders.
func (s *Server) inbound(tx *sql.Tx, definitions *tuttiv1.Assembly) (links []*tuttiv1.Link, err error) {
	evicted, err := s.evicted(tx)
	if err != nil {
		return nil, err
	}
	declared := map[string]bool{}
	for _, link := range definitions.GetInbound() {
		if site := model.SiteOf(link.GetUser().GetComponent()); !slices.Contains(evicted, site) {
			declared[site] = true
			links = append(links, link)
		}
	}
	borders, err := queryMessages[tuttiv1.Assembly](tx, `SELECT links FROM borders WHERE site = $1 ORDER BY neighbour`, s.site)
	if len(borders) == 0 {
		return links, err
	}
	provided := providePorts(definitions)
	for _, border := range borders {
		for _, link := range border.GetInbound() {
			if !declared[border.GetSite()] && provided[model.PortOf(link.GetProvider())] {
				links = append(links, link)
			}
		}
	}
	return links, nil
}

func providePorts(assembly *tuttiv1.Assembly) map[model.PortRef]bool {
	provides := map[string][]*tuttiv1.ProvidePort{}
	for _, t := range assembly.GetTypes() {
		provides[t.GetName()] = t.GetProvides()
	}
	ports := map[model.PortRef]bool{}
	for _, c := range assembly.GetComponents() {
		for _, port := range provides[c.GetType()] {
			ports[model.PortRef{Component: c.GetName(), Port: port.GetName()}] = true
		}
	}
	return ports
}

// linksOf lists an assembly's connections and inbound links, sorted and each once.
func linksOf(assembly *tuttiv1.Assembly) (links []model.Link) {
	for _, c := range assembly.GetComponents() {
		links = append(links, (&model.Component{Name: c.GetName(), Def: c}).Providers()...)
	}
	for _, link := range assembly.GetInbound() {
		links = append(links, model.LinkOf(link))
	}
	slices.SortFunc(links, model.Link.Compare)
	return slices.Compact(links)
}

// relinked lists a site's components that are at an end of a link that has come or gone.
func relinked(before, after []model.Link, site string) (components []string) {
	for _, link := range differing(before, after) {
		components = append(components, link.User.Component, link.Provider.Component)
	}
	return slices.DeleteFunc(components, func(name string) bool { return model.SiteOf(name) != site })
}

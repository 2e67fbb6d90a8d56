package console

import (
	"cmp"
	"context"
	"html/template"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/console/picture"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

type assembly struct {
	*page
	*picture.System
	Picture template.HTML
	Found   int
	Tallies []tally
	Halted  []string
	// Silent is the neighbours that don't answer.
	Silent []*tuttiv1.Peer
}

type tally struct {
	Tone  picture.Tone
	Count int
}

func assemblyPage(ctx context.Context, p *page) (string, any, error) {
	p.Heading, p.Section = "Assembly", "assembly"
	system, err := p.sites.Survey(ctx)
	if err != nil {
		return "", nil, err
	}
	a := assembly{page: p, System: system, Found: len(system.Find(p.View))}
	counts := map[picture.Tone]int{}
	for _, c := range system.Components {
		counts[c.Standing().Tone]++
	}
	for _, tone := range []picture.Tone{picture.Good, picture.Busy, picture.Waiting, picture.Bad, picture.Idle} {
		a.Tallies = append(a.Tallies, tally{tone, counts[tone]})
	}
	for _, site := range system.Sites {
		if site.GetHalted() {
			a.Halted = append(a.Halted, site.GetSite())
		}
	}
	if a.Silent, err = p.sites.silentPeers(ctx); err == nil {
		a.Picture, err = draw(picture.Assembly(system, p.View))
	}
	return "assembly.html", a, err
}

type component struct {
	*page
	*picture.Component
	Picture template.HTML
	Ports   []port
	Logs    logs
	// Reconciling is nil unless its site is bringing it back.
	Reconciling *tuttiv1.Reconciliation
}

type port struct {
	Name             string
	Provides, Active bool
	// Ends are the ports that it is connected to, of which a use port needs AtLeast.
	Ends    []end
	AtLeast int
	Picks   bool
	Values  map[string]string
}

type end struct {
	model.PortRef
	// Known is false for a neighbour's, and Active then means nothing.
	Known, Active bool
}

func componentPage(ctx context.Context, p *page) (string, any, error) {
	name := p.query.Get("name")
	p.Heading, p.Section = name, "assembly"
	system, err := p.sites.Survey(ctx)
	if err != nil {
		return "", nil, err
	}
	c := component{page: p, Component: system.Component(name)}
	if c.Component == nil {
		return "", nil, status.Errorf(codes.NotFound, "there is no component %s", name)
	}
	for _, provided := range c.Type.GetProvides() {
		c.Ports = append(c.Ports, portOf(system, c.Component, provided.GetName(), true))
	}
	for _, used := range c.Type.GetUses() {
		c.Ports = append(c.Ports, portOf(system, c.Component, used.GetName(), false))
	}
	site, err := tuttiv1.NewSiteServiceClient(p.sites[model.SiteOf(name)]).GetStatus(ctx, &tuttiv1.GetStatusRequest{})
	if err != nil {
		return "", nil, err
	}
	for _, r := range site.GetReconciliations() {
		if r.GetComponent() == name && r.GetPhase() != tuttiv1.ReconcilePhase_RECONCILE_PHASE_UNSPECIFIED {
			c.Reconciling = r
		}
	}
	c.Logs = p.sites.logs(ctx, name, "", func(*tuttiv1.Attempt) bool { return true })
	c.Picture, err = draw(picture.LifeCycle(c.Component, time.Now()))
	return "component.html", c, err
}

func portOf(system *picture.System, c *picture.Component, name string, provides bool) port {
	own := model.PortRef{Component: c.Name, Port: name}
	connection := model.ConnectionOf(&tuttiv1.Setup{Connections: c.GetConnections()}, name)
	p := port{
		Name: name, Provides: provides, Active: c.Active(name), Values: model.PublicationOf(c.GetStatus().GetPublished(), own).GetValues(),
		AtLeast: int(connection.GetAtLeast()), Picks: connection.GetPicks(),
	}
	for _, link := range system.Links {
		near, far := link.User, link.Provider
		if provides {
			near, far = far, near
		}
		if other := system.Component(far.Component); near == own {
			p.Ends = append(p.Ends, end{far, other != nil, other.Active(far.Port)})
		}
	}
	slices.SortFunc(p.Ends, func(a, b end) int { return cmp.Compare(a.Component, b.Component) })
	return p
}

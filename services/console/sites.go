package console

import (
	"context"
	"maps"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/console/picture"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// pageSize is the most that a site gives at once.
const pageSize = 1000

// Sites leads to the public API of each site within reach, by its name.
type Sites map[string]grpc.ClientConnInterface

// gather asks some sites at once, and joins their answers in that order.
func gather[T any](s Sites, names []string, ask func(name string, conn grpc.ClientConnInterface) ([]T, error)) ([]T, error) {
	answers := make([][]T, len(names))
	var group errgroup.Group
	for i, name := range names {
		group.Go(func() (err error) {
			answers[i], err = ask(name, s[name])
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(answers...), err
}

func (s Sites) names() []string { return slices.Sorted(maps.Keys(s)) }

// Survey reads all components.
func (s Sites) Survey(ctx context.Context) (*picture.System, error) {
	surveys, err := gather(s, s.names(), func(_ string, conn grpc.ClientConnInterface) ([]*tuttiv1.SurveyResponse, error) {
		whole, err := survey(ctx, tuttiv1.NewSurveyServiceClient(conn))
		return []*tuttiv1.SurveyResponse{whole}, err
	})
	return picture.NewSystem(surveys), err
}

// survey asks for pages, since a large survey lacks the published values otherwise.
func survey(ctx context.Context, site tuttiv1.SurveyServiceClient) (*tuttiv1.SurveyResponse, error) {
	request := &tuttiv1.SurveyRequest{PageSize: math.MaxInt32}
	whole, err := site.Survey(ctx, request)
	for page := whole; page.GetNextPageToken() != ""; {
		request.PageToken = page.GetNextPageToken()
		if page, err = site.Survey(ctx, request); err == nil {
			proto.Merge(whole, page)
		}
	}
	return whole, err
}

// changes lists each change once, the newest first, and as its origin has it if that is within reach.
func (s Sites) changes(ctx context.Context, request *tuttiv1.ListChangesRequest) ([]*tuttiv1.Change, error) {
	all, err := gather(s, s.names(), func(name string, conn grpc.ClientConnInterface) ([]*tuttiv1.Change, error) {
		page, err := tuttiv1.NewChangeServiceClient(conn).ListChanges(ctx, request)
		return slices.DeleteFunc(page.GetChanges(), func(c *tuttiv1.Change) bool { return s.teller(c, name) != name }), err
	})
	slices.SortStableFunc(all, func(a, b *tuttiv1.Change) int {
		return b.GetRequestedAt().AsTime().Compare(a.GetRequestedAt().AsTime())
	})
	return all, err
}

// teller is the site that knows most of a change which another has.
func (s Sites) teller(c *tuttiv1.Change, other string) string {
	if s[c.GetOrigin()] != nil {
		return c.GetOrigin()
	}
	return other
}

// Story is all that the sites within reach can tell of a change.
type Story struct {
	picture.Record
	// Audit is what was asked and decided, the oldest first.
	Audit []*tuttiv1.AuditEntry
}

// Story reads a change, its journals and its audit entries. It starts nothing.
func (s Sites) Story(ctx context.Context, id string) (*Story, error) {
	change, teller, err := s.find(ctx, id)
	if err != nil {
		return nil, err
	}
	story, involved := &Story{Record: picture.Record{Change: change}}, []string{teller}
	for _, part := range change.GetPlan().GetSites() {
		if site := part.GetSite(); site != teller && s[site] != nil {
			involved = append(involved, site)
		}
	}
	story.Entries, err = gather(s, involved, func(name string, conn grpc.ClientConnInterface) ([]*tuttiv1.JournalEntry, error) {
		now, entries, err := entriesSoFar(ctx, conn, id)
		if name == teller && err == nil {
			story.Change = now
		}
		// The origin has other sites' entries too, though not for long.
		return slices.DeleteFunc(entries, func(e *tuttiv1.JournalEntry) bool {
			site := model.SiteOf(e.GetEvent().GetComponent())
			return site != name && s[site] != nil
		}), err
	})
	if err != nil {
		return nil, err
	}
	return story, story.readAudit(ctx, tuttiv1.NewSiteServiceClient(s[teller]))
}

func (s Sites) find(ctx context.Context, id string) (change *tuttiv1.Change, teller string, err error) {
	for _, name := range s.names() {
		shown, err := tuttiv1.NewChangeServiceClient(s[name]).ShowChange(ctx, &tuttiv1.ShowChangeRequest{ChangeId: id})
		if status.Code(err) != codes.NotFound && (err != nil || s.teller(shown.GetChange(), name) == name) {
			return shown.GetChange(), name, err
		}
	}
	return nil, "", status.Errorf(codes.NotFound, "there is no change %s", id)
}

// entriesSoFar has nothing from a site that the change has yet to reach.
func entriesSoFar(ctx context.Context, conn grpc.ClientConnInterface, id string) (change *tuttiv1.Change, entries []*tuttiv1.JournalEntry, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := tuttiv1.NewChangeServiceClient(conn).WatchChange(ctx, &tuttiv1.WatchChangeRequest{ChangeId: id})
	// The change comes with the last of the entries so far.
	for err == nil && change == nil {
		var response *tuttiv1.WatchChangeResponse
		response, err = stream.Recv()
		change, entries = response.GetChange(), append(entries, response.GetEntries()...)
	}
	if status.Code(err) == codes.NotFound {
		err = nil
	}
	return change, entries, err
}

func (s *Story) readAudit(ctx context.Context, site tuttiv1.SiteServiceClient) error {
	for request := (&tuttiv1.ListAuditRequest{ChangeId: s.Change.GetId(), PageSize: pageSize}); ; {
		page, err := site.ListAudit(ctx, request)
		for _, entry := range page.GetEntries() {
			if entry.GetKind() == tuttiv1.AuditKind_AUDIT_KIND_COMMITTED {
				s.Committed = entry.GetTime().AsTime()
			}
			if entry.GetKind() != tuttiv1.AuditKind_AUDIT_KIND_RAN {
				s.Audit = slices.Insert(s.Audit, 0, entry)
			}
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return err
		}
	}
}

// silentPeers lists the neighbours of a served site that don't answer.
func (s Sites) silentPeers(ctx context.Context) ([]*tuttiv1.Peer, error) {
	return gather(s, s.names(), func(_ string, conn grpc.ClientConnInterface) (silent []*tuttiv1.Peer, err error) {
		for request := (&tuttiv1.ListPeersRequest{PageSize: pageSize}); ; {
			page, err := tuttiv1.NewSiteServiceClient(conn).ListPeers(ctx, request)
			silent = append(silent, slices.DeleteFunc(page.GetPeers(), func(p *tuttiv1.Peer) bool { return p.GetError() == "" || p.GetEvicted() })...)
			if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
				return silent, err
			}
		}
	})
}

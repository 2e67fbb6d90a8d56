package executor_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace/noop"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/rpc"
)

var (
	powered = model.EventID{Component: "grid/mains", Kind: model.Enter, Name: "on"}
	leaving = model.EventID{Component: "a/lamp", Kind: model.Leave, Name: "off"}
	shining = model.EventID{Component: "a/lamp", Kind: model.Enter, Name: "on"}
	reading = model.EventID{Component: "b/reader", Kind: model.Leave, Name: "idle"}
)

func lamp(command string) *tuttiv1.Assembly {
	return &tuttiv1.Assembly{
		Components: []*tuttiv1.Component{{Name: "a/lamp", Type: "lamp"}},
		Types: []*tuttiv1.Type{{Name: "lamp", Initial: "off", Behaviors: []*tuttiv1.Behavior{{
			Name: "deploy", Transitions: []*tuttiv1.Transition{{Name: "light", From: "off", To: "on", Action: shell(command)}},
		}}}},
	}
}

// site is an executor between a store and a peer service that note what they are asked. Its one
// change lights a lamp after the mains are on, and before a reader starts.
type site struct {
	tuttiv1.UnimplementedStateStoreServiceServer
	tuttiv1.UnimplementedPeerServiceServer

	t      *testing.T
	server *executor.Server
	client tuttiv1.ExecutorServiceClient
	// The action reports on started, and ends with what it gets from ending.
	started chan struct{}
	ending  chan error

	mu       sync.Mutex
	stored   *tuttiv1.GetChangeResponse
	diskFull bool
	log      []string
}

func newSite(t *testing.T) *site {
	t.Helper()
	network, err := rpc.NewNetwork([]string{"a"}, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(network.Close)
	conn := network.Conn("a")
	s := &site{t: t, client: tuttiv1.NewExecutorServiceClient(conn), started: make(chan struct{}, 10), ending: make(chan error, 10)}
	s.stored = &tuttiv1.GetChangeResponse{Change: &tuttiv1.ChangeRecord{
		Id: "c", Phase: tuttiv1.ChangePhase_CHANGE_PHASE_COMMITTED, Assembly: lamp("as planned"),
		Plan: &tuttiv1.SitePlan{
			Site:       "a",
			Components: []*tuttiv1.ComponentPlan{{Component: "a/lamp", From: &tuttiv1.State{Place: "off"}, Steps: []*tuttiv1.Step{{Behavior: "deploy"}}}},
			Order:      []*tuttiv1.Edge{{Before: powered.Proto(), After: leaving.Proto()}, {Before: shining.Proto(), After: reading.Proto()}},
		},
	}}
	s.server = executor.New(executor.Config{
		Site: "a", Store: tuttiv1.NewStateStoreServiceClient(conn), Peer: tuttiv1.NewPeerServiceClient(conn),
		Run: s.run, Tracer: noop.Tracer{}, Now: time.Now,
	})
	t.Cleanup(s.server.Close)
	tuttiv1.RegisterExecutorServiceServer(network.Server("a"), s.server)
	tuttiv1.RegisterStateStoreServiceServer(network.Server("a"), s)
	tuttiv1.RegisterPeerServiceServer(network.Server("a"), s)
	network.Serve()
	return s
}

func (s *site) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *site) run(ctx context.Context, action game.Action) ([]byte, error) {
	s.locked(func() { s.log = append(s.log, "run "+action.Transition.GetAction().GetShell()) })
	s.started <- struct{}{}
	select {
	case err := <-s.ending:
		return []byte("flicker"), err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *site) GetSite(context.Context, *tuttiv1.GetSiteRequest) (*tuttiv1.GetSiteResponse, error) {
	return &tuttiv1.GetSiteResponse{Assembly: lamp("as declared")}, nil
}

func (s *site) GetChange(context.Context, *tuttiv1.GetChangeRequest) (stored *tuttiv1.GetChangeResponse, _ error) {
	s.locked(func() { stored = proto.CloneOf(s.stored) })
	return stored, nil
}

func (s *site) AppendJournal(_ context.Context, request *tuttiv1.AppendJournalRequest) (*tuttiv1.AppendJournalResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.diskFull {
		return nil, status.Error(codes.Unavailable, "the disk is full")
	}
	s.stored.Journal, s.stored.Change.Result = append(s.stored.Journal, request.GetEntries()...), request.GetResult()
	s.log = append(s.log, "store"+words(request.GetEntries()))
	return &tuttiv1.AppendJournalResponse{}, nil
}

func (s *site) Send(_ context.Context, request *tuttiv1.SendRequest) (*tuttiv1.SendResponse, error) {
	for _, envelope := range request.GetEnvelopes() {
		verb := "release "
		if len(envelope.GetProgress().GetHappened()) == 0 {
			verb = "block "
		}
		s.locked(func() { s.log = append(s.log, verb+envelope.GetTo()) })
	}
	return &tuttiv1.SendResponse{}, nil
}

func words(entries []*tuttiv1.JournalEntry) (text string) {
	for _, entry := range entries {
		word := map[tuttiv1.EntryKind]string{
			model.Happened: model.KindName(entry.GetEvent().GetKind()), model.Failed: "failed", model.CutOff: "cut-off",
		}
		text += " " + word[entry.GetKind()]
	}
	return text
}

// start tells the executor that the mains are on before it has heard of the change.
func (s *site) start(retry bool) {
	s.t.Helper()
	_, err := s.client.ReceiveProgress(s.t.Context(), &tuttiv1.ReceiveProgressRequest{Envelopes: []*tuttiv1.Envelope{{
		From: "grid", To: "a", ChangeId: "c",
		Body: &tuttiv1.Envelope_Progress{Progress: &tuttiv1.Progress{Happened: []*tuttiv1.EventRef{powered.Proto()}}},
	}}})
	must(s.t, err)
	_, err = s.client.Start(s.t.Context(), &tuttiv1.StartRequest{ChangeId: "c", Retry: retry})
	must(s.t, err)
}

func (s *site) watch(skip uint32) tuttiv1.ExecutorService_WatchClient {
	s.t.Helper()
	stream, err := s.client.Watch(s.t.Context(), &tuttiv1.WatchRequest{ChangeId: "c", Skip: skip})
	must(s.t, err)
	return stream
}

func readToEnd(stream tuttiv1.ExecutorService_WatchClient) (seen string, result *tuttiv1.PartResult, err error) {
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return seen, result, nil
		} else if err != nil {
			return seen, result, err
		}
		seen, result = seen+words(response.GetEntries()), response.GetResult()
	}
}

// expect waits for the part to end, and checks what it has done since the last time.
func (s *site) expect(want ...string) *tuttiv1.PartResult {
	s.t.Helper()
	_, result, err := readToEnd(s.watch(0))
	must(s.t, err)
	s.locked(func() {
		if !slices.Equal(s.log, want) {
			s.t.Errorf("it did %q, want %q", s.log, want)
		}
		s.log = nil
	})
	return result
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachEventIsStoredBeforeItIsActedOnOrTold(t *testing.T) {
	s := newSite(t)
	s.start(false)
	<-s.started
	s.start(false)
	s.ending <- nil
	s.expect("store leave start", "run as declared", "store end enter", "release b")

	s.start(true)
	s.expect("release b")
}

func TestWatchReplaysThenFollows(t *testing.T) {
	s := newSite(t)
	s.start(false)
	<-s.started
	stream := s.watch(0)
	if first, err := stream.Recv(); err != nil || words(first.GetEntries()) != " leave start" {
		t.Fatalf("it replays %v, %v", first, err)
	}
	s.ending <- nil
	if seen, result, err := readToEnd(stream); seen != " end enter" || !result.GetFinished() {
		t.Errorf("it follows with%s, %v, %v", seen, result, err)
	}
	if seen, result, err := readToEnd(s.watch(1)); seen != " start end enter" || !result.GetFinished() {
		t.Errorf("afterwards it replays%s, %v, %v", seen, result, err)
	}
}

func TestAFailedActionWaitsForARetry(t *testing.T) {
	s := newSite(t)
	s.ending <- errors.New("no bulb")
	s.start(false)
	s.expect("store leave start", "run as declared", "store failed", "block b")

	s.start(false)
	failures := s.expect("store", "block b").GetFailures()
	if len(failures) != 1 || failures[0].GetError() != "no bulb" || string(failures[0].GetOutput()) != "flicker" {
		t.Errorf("its failures are %v", failures)
	}

	s.ending <- nil
	s.start(true)
	s.expect("store start", "run as declared", "store end enter", "release b")
}

func TestStoppingAndClosingRecordActionsAsCutOff(t *testing.T) {
	stop := func(s *site) {
		_, err := s.client.Stop(t.Context(), &tuttiv1.StopRequest{ChangeId: "c"})
		must(t, err)
	}
	for _, end := range []func(*site){stop, func(s *site) { s.server.Close() }} {
		s := newSite(t)
		s.start(false)
		<-s.started
		end(s)
		s.expect("store leave start", "run as declared", "store cut-off", "block b")
	}
}

func TestNothingRunsThatCannotBeStored(t *testing.T) {
	s := newSite(t)
	s.locked(func() { s.diskFull = true })
	s.start(false)
	if _, _, err := readToEnd(s.watch(0)); status.Convert(err).Message() != "the disk is full" || len(s.started) > 0 {
		t.Fatalf("Watch ends with %v, after %d actions", err, len(s.started))
	}
	s.locked(func() { s.diskFull = false })
	s.ending <- nil
	s.start(false)
	s.expect("store leave start", "run as declared", "store end enter", "release b")
}

func TestAChangeThatIsOnlyPreparedDoesNotStart(t *testing.T) {
	s := newSite(t)
	s.locked(func() { s.stored.Change.Phase = tuttiv1.ChangePhase_CHANGE_PHASE_PREPARED })
	if _, err := s.client.Start(t.Context(), &tuttiv1.StartRequest{ChangeId: "c"}); status.Code(err) != codes.FailedPrecondition {
		t.Errorf("got %v", err)
	}
}

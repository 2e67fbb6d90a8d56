package peer_test

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/rpc"
	"github.com/tutti-mesh/tutti/services/peer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// receiver stands for the planner and the executor of site b.
type receiver struct {
	tuttiv1.UnimplementedPlannerServiceServer
	tuttiv1.UnimplementedExecutorServiceServer

	got chan string
	// refusals are the executor's answers, before it starts to take envelopes.
	refusals chan error
}

func (r *receiver) ReceiveGossip(_ context.Context, request *tuttiv1.ReceiveGossipRequest) (*tuttiv1.ReceiveGossipResponse, error) {
	for _, e := range request.GetEnvelopes() {
		r.got <- "gossip " + e.GetChangeId() + " from " + e.GetFrom()
	}
	return &tuttiv1.ReceiveGossipResponse{}, nil
}

func (r *receiver) ReceiveProgress(_ context.Context, request *tuttiv1.ReceiveProgressRequest) (*tuttiv1.ReceiveProgressResponse, error) {
	select {
	case err := <-r.refusals:
		return nil, err
	default:
	}
	for _, e := range request.GetEnvelopes() {
		r.got <- "progress " + e.GetChangeId() + " from " + e.GetFrom()
	}
	return &tuttiv1.ReceiveProgressResponse{}, nil
}

func (r *receiver) expect(t *testing.T, want ...string) {
	t.Helper()
	for _, w := range want {
		if got := <-r.got; got != w {
			t.Fatalf("received %q, want %q", got, w)
		}
	}
}

// lossy loses one request in three, and the answer to another.
type lossy struct {
	tuttiv1.PeerServiceClient
	calls atomic.Int32
}

func (l *lossy) Deliver(ctx context.Context, request *tuttiv1.DeliverRequest, _ ...grpc.CallOption) (*tuttiv1.DeliverResponse, error) {
	switch l.calls.Add(1) % 3 {
	case 0:
		return l.PeerServiceClient.Deliver(ctx, request)
	case 1:
		_, _ = l.PeerServiceClient.Deliver(ctx, request)
	}
	return nil, status.Error(codes.Unavailable, "lost")
}

// twoSites returns the peer service of a, and what b receives.
func twoSites(t *testing.T, losing bool) (tuttiv1.PeerServiceClient, *receiver) {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	network, err := rpc.NewNetwork([]string{"a", "b"}, quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(network.Close)
	b := &receiver{got: make(chan string, 10_000), refusals: make(chan error, 1)}
	tuttiv1.RegisterPlannerServiceServer(network.Server("b"), b)
	tuttiv1.RegisterExecutorServiceServer(network.Server("b"), b)
	toB := tuttiv1.NewPeerServiceClient(network.Conn("b"))
	if losing {
		toB = &lossy{PeerServiceClient: toB}
	}
	for _, site := range []string{"a", "b"} {
		server := peer.New(peer.Config{
			Site: site, Logger: quiet,
			Find:     func(site string) (tuttiv1.PeerServiceClient, bool) { return toB, site == "b" || site == "misrouted" },
			Planner:  tuttiv1.NewPlannerServiceClient(network.Conn(site)),
			Executor: tuttiv1.NewExecutorServiceClient(network.Conn(site)),
		})
		t.Cleanup(server.Close)
		tuttiv1.RegisterPeerServiceServer(network.Server(site), server)
	}
	network.Serve()
	return tuttiv1.NewPeerServiceClient(network.Conn("a")), b
}

func gossip(to, id string) *tuttiv1.Envelope {
	return &tuttiv1.Envelope{To: to, ChangeId: id, Body: &tuttiv1.Envelope_Gossip{Gossip: &tuttiv1.Gossip{}}}
}

func progress(to, id string) *tuttiv1.Envelope {
	return &tuttiv1.Envelope{From: "forged", To: to, ChangeId: id, Body: &tuttiv1.Envelope_Progress{Progress: &tuttiv1.Progress{}}}
}

func send(t *testing.T, from tuttiv1.PeerServiceClient, envelopes ...*tuttiv1.Envelope) {
	t.Helper()
	if _, err := from.Send(t.Context(), &tuttiv1.SendRequest{Envelopes: envelopes}); err != nil {
		t.Fatal(err)
	}
}

func TestEachEnvelopeArrivesOnceAndInOrderInSpiteOfLosses(t *testing.T) {
	a, b := twoSites(t, true)
	var want []string
	for i := range 1500 {
		id := strconv.Itoa(i)
		send(t, a, gossip("b", id))
		want = append(want, "gossip "+id+" from a")
		if i%100 == 0 {
			send(t, a, progress("b", id))
			want = append(want, "progress "+id+" from a")
		}
	}
	b.expect(t, want...)
	send(t, a, gossip("b", "last"))
	b.expect(t, "gossip last from a")
}

func TestABatchCarriesOnWhereAServiceWasDown(t *testing.T) {
	a, b := twoSites(t, false)
	b.refusals <- status.Error(codes.Unavailable, "restarting")
	send(t, a, gossip("b", "1"), progress("b", "2"), gossip("b", "3"))
	b.expect(t, "gossip 1 from a", "progress 2 from a", "gossip 3 from a")
}

func TestAnEnvelopeThatIsNeverTakenHoldsUpNothing(t *testing.T) {
	a, b := twoSites(t, false)
	b.refusals <- status.Error(codes.InvalidArgument, "malformed")
	send(t, a, progress("b", "1"), gossip("b", "2"))
	b.expect(t, "gossip 2 from a")
}

func TestASiteThatRefusesHoldsUpNoOther(t *testing.T) {
	a, b := twoSites(t, false)
	send(t, a, gossip("misrouted", "1"), gossip("b", "2"))
	b.expect(t, "gossip 2 from a")
}

func TestAnUnknownSiteIsNamedAndNothingIsQueued(t *testing.T) {
	a, b := twoSites(t, false)
	_, err := a.Send(t.Context(), &tuttiv1.SendRequest{Envelopes: []*tuttiv1.Envelope{gossip("b", "1"), gossip("mars", "2")}})
	if status.Code(err) != codes.NotFound || !strings.Contains(err.Error(), "no site named mars") {
		t.Fatalf("got %v", err)
	}
	send(t, a, gossip("b", "3"))
	b.expect(t, "gossip 3 from a")
}

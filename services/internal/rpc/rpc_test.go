package rpc_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/rpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// probe runs one handler for a unary call and for a stream.
type probe struct {
	tuttiv1.UnimplementedExecutorServiceServer
	handle func(context.Context)
}

func (p probe) Start(ctx context.Context, _ *tuttiv1.StartRequest) (*tuttiv1.StartResponse, error) {
	p.handle(ctx)
	return &tuttiv1.StartResponse{}, nil
}

func (p probe) Watch(request *tuttiv1.WatchRequest, stream tuttiv1.ExecutorService_WatchServer) error {
	p.handle(stream.Context())
	return stream.Send(&tuttiv1.WatchResponse{Entries: []*tuttiv1.JournalEntry{{Behavior: request.GetChangeId()}}})
}

// call makes a unary call and a streaming one, and returns their errors and the server's log.
func call(ctx context.Context, t *testing.T, level slog.Level, id string, handle func(context.Context)) ([2]error, string) {
	t.Helper()
	var log bytes.Buffer
	network := rpc.NewNetwork([]string{"a"}, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: level})))
	tuttiv1.RegisterExecutorServiceServer(network.Server("a"), probe{handle: handle})
	network.Serve()
	client := tuttiv1.NewExecutorServiceClient(network.Conn("a"))
	_, unary := client.Start(ctx, &tuttiv1.StartRequest{ChangeId: id})
	stream, streaming := client.Watch(ctx, &tuttiv1.WatchRequest{ChangeId: id})
	if streaming == nil {
		_, streaming = stream.Recv()
	}
	network.Close()
	return [2]error{unary, streaming}, log.String()
}

func TestAPanicIsLoggedAndKeptFromTheClient(t *testing.T) {
	errs, log := call(t.Context(), t, slog.LevelError, "c", func(context.Context) { panic("secret") })
	for _, err := range errs {
		if s := status.Convert(err); s.Code() != codes.Internal || s.Message() != "internal error" {
			t.Errorf("the client got %v", err)
		}
	}
	if strings.Count(log, "cause=secret") != 2 || !strings.Contains(log, "rpc_test.go") {
		t.Errorf("the log lacks the panics or their stacks:\n%s", log)
	}
}

func TestAnInvalidRequestReachesNoHandler(t *testing.T) {
	errs, _ := call(t.Context(), t, slog.LevelError, "", func(context.Context) { t.Error("the handler ran") })
	for _, err := range errs {
		if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), "change_id") {
			t.Errorf("the client got %v", err)
		}
	}
}

func TestCallsAreLoggedOnlyWhenAskedFor(t *testing.T) {
	for level, want := range map[slog.Level]int{slog.LevelError: 0, slog.LevelInfo: 2} {
		if _, log := call(t.Context(), t, level, "c", func(context.Context) {}); strings.Count(log, "site=a") != want {
			t.Errorf("at %v, want %d calls in the log:\n%s", level, want, log)
		}
	}
}

func TestTheTraceContextCrossesCalls(t *testing.T) {
	caller := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled})
	errs, _ := call(trace.ContextWithSpanContext(t.Context(), caller), t, slog.LevelError, "c", func(ctx context.Context) {
		if got := trace.SpanContextFromContext(ctx); !got.Equal(caller.WithRemote(true)) {
			t.Errorf("the handler is in %v", got)
		}
	})
	if errs != [2]error{} {
		t.Error(errs)
	}
}

func TestMessagesMayExceedTheDefaultLimit(t *testing.T) {
	if errs, _ := call(t.Context(), t, slog.LevelError, strings.Repeat("x", 6<<20), func(context.Context) {}); errs != [2]error{} {
		t.Error(errs)
	}
}

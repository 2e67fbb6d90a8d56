package rpc

import (
	"context"

	middleware "github.com/grpc-ecosystem/go-grpc-middleware/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/tutti-mesh/tutti/services/internal/telemetry"
)

// These interceptors carry the trace context and start no span: one for each internal call would
// bury the spans that tell a change's story.

func sendTrace(ctx context.Context) context.Context {
	for key, value := range telemetry.Inject(ctx) {
		ctx = metadata.AppendToOutgoingContext(ctx, key, value)
	}
	return ctx
}

func continueTrace(ctx context.Context) context.Context {
	carrier := map[string]string{}
	for _, key := range []string{"traceparent", "tracestate"} {
		if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
			carrier[key] = values[0]
		}
	}
	return telemetry.Extract(ctx, carrier)
}

func sendTraceUnary(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	return invoke(sendTrace(ctx), method, request, reply, conn, options...)
}

func sendTraceStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	return open(sendTrace(ctx), desc, conn, method, options...)
}

func continueTraceUnary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	return handle(continueTrace(ctx), request)
}

func continueTraceStream(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	wrapped := middleware.WrapServerStream(stream)
	wrapped.WrappedContext = continueTrace(stream.Context())
	return handle(server, wrapped)
}

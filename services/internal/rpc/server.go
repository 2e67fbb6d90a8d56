// Package rpc builds the gRPC servers and connections through which services meet.
package rpc

import (
	"context"
	"log/slog"
	"runtime/debug"

	"buf.build/go/protovalidate"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	validation "github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/protovalidate"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/ratelimit"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// MaxMessageBytes leaves room for the plan of the largest system that the files may describe.
const MaxMessageBytes = 256 << 20

// newServer returns a server that continues its callers' traces, passes them through the common
// interceptors, checks access if it has a guard, limits people's calls, validates requests, and keeps
// pages small, in that order.
func newServer(logger *slog.Logger, access *guard, options ...grpc.ServerOption) *grpc.Server {
	common := newInterceptors(logger)
	unary := []grpc.UnaryServerInterceptor{continueTraceUnary, common.unary}
	stream := []grpc.StreamServerInterceptor{continueTraceStream, common.stream}
	if access != nil {
		unary, stream = append(unary, access.unary), append(stream, access.stream)
	}
	limit := newPace()
	unary, stream = append(unary, ratelimit.UnaryServerInterceptor(limit)), append(stream, ratelimit.StreamServerInterceptor(limit))
	unary = append(unary, validation.UnaryServerInterceptor(protovalidate.GlobalValidator), refuseNUL, fitPage)
	return grpc.NewServer(append([]grpc.ServerOption{
		grpc.ChainUnaryInterceptor(unary...),
		grpc.ChainStreamInterceptor(append(stream, validation.StreamServerInterceptor(protovalidate.GlobalValidator))...),
		grpc.MaxRecvMsgSize(MaxMessageBytes),
	}, options...)...)
}

// interceptors is what every call passes on its way to a handler.
type interceptors struct {
	unary  grpc.UnaryServerInterceptor
	stream grpc.StreamServerInterceptor
}

// newInterceptors logs calls and survives panics. A logger at the level Error gets the panics only.
func newInterceptors(logger *slog.Logger) interceptors {
	onPanic := recovery.WithRecoveryHandlerContext(func(ctx context.Context, cause any) error {
		logger.ErrorContext(ctx, "panic", "cause", cause, "stack", string(debug.Stack()))
		return status.Error(codes.Internal, "internal error")
	})
	chain := interceptors{recovery.UnaryServerInterceptor(onPanic), recovery.StreamServerInterceptor(onPanic)}
	// The logging interceptor formats its fields even when nobody reads them.
	if logger.Enabled(context.Background(), slog.LevelWarn) {
		calls, onFinish := callLogger(logger), logging.WithLogOnEvents(logging.FinishCall)
		chain = chain.behind(logging.UnaryServerInterceptor(calls, onFinish), logging.StreamServerInterceptor(calls, onFinish))
	}
	return chain
}

func (inner interceptors) behind(unary grpc.UnaryServerInterceptor, stream grpc.StreamServerInterceptor) interceptors {
	return interceptors{
		func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			return unary(ctx, request, info, func(ctx context.Context, request any) (any, error) { return inner.unary(ctx, request, info, handle) })
		},
		func(server any, s grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			return stream(server, s, info, func(server any, s grpc.ServerStream) error { return inner.stream(server, s, info, handle) })
		},
	}
}

func callLogger(logger *slog.Logger) logging.LoggerFunc {
	return func(ctx context.Context, level logging.Level, message string, fields ...any) {
		logger.Log(ctx, slog.Level(level), message, fields...)
	}
}

// NewClient returns a connection whose calls carry their trace context. It connects at its first call.
func NewClient(target string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient(target, append([]grpc.DialOption{
		grpc.WithChainUnaryInterceptor(sendTraceUnary),
		grpc.WithChainStreamInterceptor(sendTraceStream),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessageBytes)),
	}, options...)...)
}

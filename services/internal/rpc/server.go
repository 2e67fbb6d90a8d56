// Package rpc builds the gRPC servers and connections through which services meet.
package rpc

import (
	"context"
	"log/slog"
	"runtime/debug"

	"buf.build/go/protovalidate"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	validation "github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/protovalidate"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// maxMessageBytes leaves room for a plan of many thousand components.
const maxMessageBytes = 1 << 30

// newServer returns a server that continues its callers' traces, logs calls, survives panics, checks
// access if it has a guard, and validates requests, in that order. A logger at the level Error gets
// the panics only.
func newServer(logger *slog.Logger, access *guard, options ...grpc.ServerOption) *grpc.Server {
	unary := []grpc.UnaryServerInterceptor{continueTraceUnary}
	stream := []grpc.StreamServerInterceptor{continueTraceStream}
	// The logging interceptor formats its fields even when nobody reads them.
	if logger.Enabled(context.Background(), slog.LevelWarn) {
		calls, onFinish := callLogger(logger), logging.WithLogOnEvents(logging.FinishCall)
		unary = append(unary, logging.UnaryServerInterceptor(calls, onFinish))
		stream = append(stream, logging.StreamServerInterceptor(calls, onFinish))
	}
	onPanic := recovery.WithRecoveryHandlerContext(func(ctx context.Context, cause any) error {
		method, _ := grpc.Method(ctx)
		logger.ErrorContext(ctx, "panic", "method", method, "cause", cause, "stack", string(debug.Stack()))
		return status.Error(codes.Internal, "internal error")
	})
	unary, stream = append(unary, recovery.UnaryServerInterceptor(onPanic)), append(stream, recovery.StreamServerInterceptor(onPanic))
	if access != nil {
		unary, stream = append(unary, access.unary), append(stream, access.stream)
	}
	unary = append(unary, validation.UnaryServerInterceptor(protovalidate.GlobalValidator))
	stream = append(stream, validation.StreamServerInterceptor(protovalidate.GlobalValidator))
	return grpc.NewServer(append([]grpc.ServerOption{
		grpc.ChainUnaryInterceptor(unary...),
		grpc.ChainStreamInterceptor(stream...),
		grpc.MaxRecvMsgSize(maxMessageBytes),
	}, options...)...)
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
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
	}, options...)...)
}

package rpc

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/tutti-mesh/tutti/services/internal/pki"
)

const (
	// ReconnectPause is the longest between two attempts to connect, unless Reconnect says otherwise.
	ReconnectPause = 200 * time.Millisecond
	// pingInterval is the least that gRPC allows.
	pingInterval = 10 * time.Second
	// silenceLimit ends a connection whose pings or packets go unanswered, and an attempt to make
	// one. TCP alone would take minutes to find that a partition has healed.
	silenceLimit = 3 * time.Second
	// defaultDeadline bounds a call that has no deadline, and would wait for a service for ever.
	defaultDeadline = 30 * time.Second
)

// Reconnect has the pauses between attempts to connect grow up to a limit.
func Reconnect(longest time.Duration) grpc.DialOption {
	return grpc.WithConnectParams(grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: longest},
		MinConnectTimeout: silenceLimit,
	})
}

// Dial returns a connection to a site. With a keyring it uses mutual TLS, and accepts no other site.
// Calls fail at once while the site is down.
func Dial(address, site string, keyring *pki.Keyring, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	// gRPC's own resolver would keep a restarted container's old address for 30 s.
	return NewClient("passthrough:///"+address, append([]grpc.DialOption{
		grpc.WithTransportCredentials(transport(keyring, site)),
		Reconnect(ReconnectPause),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval, Timeout: silenceLimit}),
		grpc.WithNoProxy(),
	}, options...)...)
}

// DialService is Dial for another process of the caller's own site. Calls wait for it to start.
func DialService(address, site string, keyring *pki.Keyring) (*grpc.ClientConn, error) {
	return Dial(address, site, keyring,
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)), grpc.WithChainUnaryInterceptor(ensureDeadline))
}

func ensureDeadline(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	if _, has := ctx.Deadline(); !has {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultDeadline)
		defer cancel()
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

package executor

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// lastPatience is how long a closing executor waits for each call to its store.
const lastPatience = 5 * time.Second

// persist repeats a call to the store for as long as the store's process is away.
func persist[Request, Response any](
	ctx, closing context.Context, call func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (Response, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(closing, func() { time.AfterFunc(lastPatience, cancel) })()
	pauses := &backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, Multiplier: 2, MaxInterval: time.Second}
	for {
		response, err := call(ctx, request)
		if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded && code != codes.Canceled {
			return response, err
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return response, err
		}
	}
}

package rpc

import (
	"context"
	"errors"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/tutti-mesh/tutti/services/internal/pki"
)

// Caller names who makes the call in ctx: `NAME@SITE` for a person, `SITE` for a site's service,
// and `local` where there is no TLS.
func Caller(ctx context.Context) string {
	id, err := identify(ctx)
	if err != nil {
		return "local"
	}
	return id.String()
}

func identify(ctx context.Context) (pki.Identity, error) {
	if remote, ok := peer.FromContext(ctx); ok {
		if info, ok := remote.AuthInfo.(credentials.TLSInfo); ok && len(info.State.VerifiedChains) > 0 {
			return pki.IdentityOf(info.State.VerifiedChains[0][0])
		}
	}
	return pki.Identity{}, errors.New("the caller has no certificate")
}

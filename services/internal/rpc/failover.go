package rpc

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/tutti-mesh/tutti/services/internal/pki"
)

// DialAny is Dial for a site that is at one of several addresses. It stays with the first that
// answers, until that connection breaks.
func DialAny(addresses []string, site string, keyring *pki.Keyring, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	var all resolver.State
	for _, address := range addresses {
		all.Addresses = append(all.Addresses, resolver.Address{Addr: address})
	}
	// It stands in for the resolver that Dial names.
	fixed := manual.NewBuilderWithScheme("passthrough")
	fixed.InitialState(all)
	return Dial(addresses[0], site, keyring, append(options, grpc.WithResolvers(fixed))...)
}

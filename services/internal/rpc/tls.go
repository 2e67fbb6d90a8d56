package rpc

import (
	"context"
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tutti-mesh/tutti/services/internal/pki"
)

// mutualTLS shakes hands with whatever its keyring holds at that moment.
type mutualTLS struct {
	credentials.TransportCredentials

	keyring *pki.Keyring
	// site is the one that a client must find at the other end.
	site string
}

// transport is plain TCP where there is no keyring.
func transport(keyring *pki.Keyring, site string) credentials.TransportCredentials {
	if keyring == nil {
		return insecure.NewCredentials()
	}
	return mutualTLS{credentials.NewTLS(nil), keyring, site}
}

func (m mutualTLS) ClientHandshake(ctx context.Context, _ string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(m.keyring.ClientConfig(m.site)).ClientHandshake(ctx, pki.ServerName(m.site), conn)
}

func (m mutualTLS) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(m.keyring.ServerConfig()).ServerHandshake(conn)
}

func (m mutualTLS) Clone() credentials.TransportCredentials { return m }

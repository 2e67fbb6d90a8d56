package rpc

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
)

const (
	// Every site has six buffers, so they are small.
	bufferBytes = 8 << 10
	// A fixed window spares the pings with which gRPC measures a real network.
	windowBytes = 4 << 20
)

// Network connects the sites of one process in memory. Each has one server, and one connection
// that all its callers share. A site that is never called never connects.
type Network struct {
	nodes map[string]*node
}

type node struct {
	server   *grpc.Server
	listener *bufconn.Listener
	conn     *grpc.ClientConn
}

// NewNetwork makes a server for each site. Register their services, then call Serve.
func NewNetwork(sites []string, logger *slog.Logger) (*Network, error) {
	network := &Network{nodes: make(map[string]*node, len(sites))}
	for _, site := range sites {
		n, err := newNode(logger.With("site", site))
		if err != nil {
			network.Close()
			return nil, fmt.Errorf("connect to site %s: %w", site, err)
		}
		network.nodes[site] = n
	}
	return network, nil
}

func newNode(logger *slog.Logger) (*node, error) {
	listener := bufconn.Listen(bufferBytes)
	conn, err := NewClient("passthrough:///memory",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithReadBufferSize(bufferBytes), grpc.WithWriteBufferSize(bufferBytes),
		grpc.WithStaticStreamWindowSize(windowBytes), grpc.WithStaticConnWindowSize(windowBytes),
		grpc.WithIdleTimeout(0))
	if err != nil {
		return nil, err
	}
	server := newServer(logger, nil,
		grpc.ReadBufferSize(bufferBytes), grpc.WriteBufferSize(bufferBytes),
		grpc.StaticStreamWindowSize(windowBytes), grpc.StaticConnWindowSize(windowBytes),
		grpc.WaitForHandlers(true))
	return &node{server: server, listener: listener, conn: conn}, nil
}

// Has reports whether a site is on the network.
func (n *Network) Has(site string) bool { return n.nodes[site] != nil }

// Server is where a site's services register. The site must be on the network.
func (n *Network) Server(site string) grpc.ServiceRegistrar { return n.nodes[site].server }

// Conn leads to a site's services. The site must be on the network.
func (n *Network) Conn(site string) grpc.ClientConnInterface { return n.nodes[site].conn }

// Serve starts to answer calls, and returns.
func (n *Network) Serve() {
	for _, node := range n.nodes {
		// A listener in memory fails only by being closed.
		go func() { _ = node.server.Serve(node.listener) }()
	}
}

// Close cancels the calls under way, and waits for their handlers.
func (n *Network) Close() {
	for _, node := range n.nodes {
		_ = node.conn.Close()
	}
	for _, node := range n.nodes {
		node.server.Stop()
	}
}

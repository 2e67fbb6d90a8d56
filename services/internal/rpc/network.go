package rpc

import (
	"context"
	"log/slog"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Network connects the sites of one process in memory. A call goes through the generated client,
// the interceptors and the generated handler, as it does over a socket, and its messages are copied.
// Only HTTP/2 is left out, which costs ten times what a message of gossip takes to handle.
type Network struct {
	nodes map[string]*node

	serving chan struct{}
	life    context.Context
	end     context.CancelFunc
	// ending keeps a handler from starting while Close waits for them.
	ending   sync.RWMutex
	handlers sync.WaitGroup
}

// node is one site's server, and the connection to it.
type node struct {
	*Network
	interceptors
	services []service
}

type service struct {
	*grpc.ServiceDesc
	implementation any
}

// NewNetwork makes a server for each site. Register their services, then call Serve.
func NewNetwork(sites []string, logger *slog.Logger) (*Network, error) {
	n := &Network{nodes: make(map[string]*node, len(sites)), serving: make(chan struct{})}
	n.life, n.end = context.WithCancel(context.Background())
	for _, site := range sites {
		n.nodes[site] = &node{Network: n, interceptors: newInterceptors(logger.With("site", site), nil)}
	}
	return n, nil
}

// Has reports whether a site is on the network.
func (n *Network) Has(site string) bool { return n.nodes[site] != nil }

// Server is where a site's services register. The site must be on the network.
func (n *Network) Server(site string) grpc.ServiceRegistrar { return n.nodes[site] }

// Conn leads to a site's services. The site must be on the network.
func (n *Network) Conn(site string) grpc.ClientConnInterface { return n.nodes[site] }

// Serve starts to answer calls, and returns. Those made earlier have waited for it.
func (n *Network) Serve() { close(n.serving) }

// Close cancels the calls under way, and waits for their handlers.
func (n *Network) Close() {
	n.ending.Lock()
	n.end()
	n.ending.Unlock()
	n.handlers.Wait()
}

// RegisterService implements grpc.ServiceRegistrar.
func (n *node) RegisterService(desc *grpc.ServiceDesc, implementation any) {
	n.services = append(n.services, service{desc, implementation})
}

// Invoke implements grpc.ClientConnInterface.
func (n *node) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	request = proto.Clone(request.(proto.Message))
	var response any
	c := n.begin(ctx, method, func(ctx context.Context, s service, name string) (err error) {
		for _, m := range s.Methods {
			if m.MethodName == name {
				response, err = m.Handler(s.implementation, ctx, func(into any) error { return move(request, into) }, n.unary)
				return err
			}
		}
		return unimplemented(method)
	})
	if err := c.wait(); err != nil {
		return err
	}
	proto.Merge(reply.(proto.Message), response.(proto.Message))
	return nil
}

// move hands a copy that nobody else has over to an empty message, without copying it again.
func move(from, into any) error {
	from.(proto.Message).ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		into.(proto.Message).ProtoReflect().Set(field, value)
		return true
	})
	return nil
}

func unimplemented(method string) error { return status.Errorf(codes.Unimplemented, "unknown method %s", method) }

// call is a handler at work.
type call struct {
	ctx  context.Context
	done chan struct{}
	err  error
}

// begin runs a handler in a goroutine of its own, so that its caller can give up on one that hangs.
func (n *node) begin(ctx context.Context, method string, handle func(context.Context, service, string) error) *call {
	c := &call{ctx: ctx, done: make(chan struct{})}
	n.ending.RLock()
	defer n.ending.RUnlock()
	if n.life.Err() != nil {
		c.err = status.Error(codes.Canceled, "the connection is closed")
		close(c.done)
		return c
	}
	n.handlers.Go(func() {
		defer close(c.done)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(n.life, cancel)()
		select {
		case <-n.serving:
		case <-ctx.Done():
		}
		if c.err = ctx.Err(); c.err == nil {
			c.err = n.dispatch(ctx, method, handle)
		}
	})
	return c
}

func (n *node) dispatch(ctx context.Context, method string, handle func(context.Context, service, string) error) error {
	serviceName, name, _ := strings.Cut(method[1:], "/")
	for _, s := range n.services {
		if s.ServiceName == serviceName {
			return handle(ctx, s, name)
		}
	}
	return unimplemented(method)
}

// wait returns how the call has ended, as a status.
func (c *call) wait() error {
	select {
	case <-c.done:
		if s, ok := status.FromError(c.err); ok {
			return s.Err()
		}
		return status.FromContextError(c.err).Err()
	case <-c.ctx.Done():
		return status.FromContextError(c.ctx.Err()).Err()
	}
}

package main

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor"
	"github.com/tutti-mesh/tutti/services/explainer"
	"github.com/tutti-mesh/tutti/services/internal/rpc"
	"github.com/tutti-mesh/tutti/services/internal/telemetry"
	"github.com/tutti-mesh/tutti/services/peer"
	"github.com/tutti-mesh/tutti/services/planner"
	"github.com/tutti-mesh/tutti/services/statestore"
)

// stopGrace is how long a command has to end by itself when its change is stopped.
const stopGrace = 5 * time.Second

type storeMode = statestore.Mode

const (
	readOnly  = statestore.ReadOnly
	readWrite = statestore.ReadWrite
	scratch   = statestore.Scratch
)

type meshOptions struct {
	// assemblies is what the files declare. The store's other sites run on what it has of them.
	assemblies []*tuttiv1.Assembly
	stateDir   string
	mode       storeMode
	// simulate is the speed of a simulation, or 0 to run commands.
	simulate float64
}

// mesh is every site in one process. Their services meet through gRPC, as they would over a network.
type mesh struct {
	// sites is sorted.
	sites    []string
	database *statestore.Database
	network  *rpc.Network

	planners  []*planner.Server
	executors []*executor.Server
	peers     []*peer.Server
}

// shared is what the sites of a process have in common.
type shared struct {
	logger *slog.Logger
	tracer trace.Tracer
	cache  *planner.Cache
	run    executor.Runner
}

// openMesh starts the sites. Their spans go where the span in ctx goes.
func openMesh(ctx context.Context, options meshOptions) (*mesh, error) {
	logger, err := newLogger()
	if err != nil {
		return nil, err
	}
	common := shared{logger: logger, tracer: telemetry.Tracer(ctx), cache: planner.NewCache(), run: executor.Commands(stopGrace)}
	if options.simulate > 0 {
		common.run = executor.Simulation(options.simulate)
	}
	m := &mesh{}
	if m.database, err = statestore.Open(options.stateDir, options.mode); err != nil {
		return nil, err
	}
	stored, err := m.database.Sites()
	if err != nil {
		return nil, errors.Join(err, m.database.Close())
	}
	declared := map[string]*tuttiv1.Assembly{}
	for _, site := range stored {
		declared[site] = nil
	}
	for _, assembly := range options.assemblies {
		declared[assembly.GetSite()] = assembly
	}
	m.sites = slices.Sorted(maps.Keys(declared))
	if m.network, err = rpc.NewNetwork(m.sites, logger); err != nil {
		return nil, errors.Join(err, m.database.Close())
	}
	for _, site := range m.sites {
		m.register(site, declared[site], common)
	}
	m.network.Serve()
	return m, nil
}

// newLogger is quiet but for errors, unless TUTTI_LOG names a lower level.
func newLogger() (*slog.Logger, error) {
	level := slog.LevelError
	if name := os.Getenv("TUTTI_LOG"); name != "" && level.UnmarshalText([]byte(name)) != nil {
		return nil, usageErrorf("TUTTI_LOG must be debug, info, warn or error, not %q", name)
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})), nil
}

func (m *mesh) register(site string, declared *tuttiv1.Assembly, common shared) {
	post := tuttiv1.NewPeerServiceClient(m.network.Conn(site))
	plannerServer := planner.New(planner.Config{
		Site: site, Store: m.store(site), Peer: post, Executor: m.executor(site),
		Explainer: tuttiv1.NewExplainerServiceClient(m.network.Conn(site)),
		Cache:     common.cache, Tracer: common.tracer, Now: time.Now,
	})
	executorServer := executor.New(executor.Config{
		Site: site, Store: m.store(site), Peer: post, Run: common.run, Tracer: common.tracer, Now: time.Now,
	})
	peerServer := peer.New(peer.Config{
		Site: site, Find: m.findPeer, Planner: m.planner(site), Executor: m.executor(site), Logger: common.logger,
	})
	m.planners = append(m.planners, plannerServer)
	m.executors = append(m.executors, executorServer)
	m.peers = append(m.peers, peerServer)

	server := m.network.Server(site)
	tuttiv1.RegisterPlannerServiceServer(server, plannerServer)
	tuttiv1.RegisterExecutorServiceServer(server, executorServer)
	tuttiv1.RegisterPeerServiceServer(server, peerServer)
	tuttiv1.RegisterExplainerServiceServer(server, explainer.New(explainer.Config{Planner: m.planner(site)}))
	tuttiv1.RegisterStateStoreServiceServer(server, statestore.New(statestore.Config{Site: site, Database: m.database, Declared: declared}))
}

func (m *mesh) findPeer(site string) (tuttiv1.PeerServiceClient, bool) {
	if !m.network.Has(site) {
		return nil, false
	}
	return tuttiv1.NewPeerServiceClient(m.network.Conn(site)), true
}

func (m *mesh) planner(site string) tuttiv1.PlannerServiceClient {
	return tuttiv1.NewPlannerServiceClient(m.network.Conn(site))
}

func (m *mesh) executor(site string) tuttiv1.ExecutorServiceClient {
	return tuttiv1.NewExecutorServiceClient(m.network.Conn(site))
}

func (m *mesh) store(site string) tuttiv1.StateStoreServiceClient {
	return tuttiv1.NewStateStoreServiceClient(m.network.Conn(site))
}

// Close stops whatever still runs. Executors go first, since they need the others to record it.
func (m *mesh) Close() error {
	_ = forAll(m.executors, func(_ int, e *executor.Server) error {
		e.Close()
		return nil
	})
	for _, p := range m.planners {
		p.Close()
	}
	for _, p := range m.peers {
		p.Close()
	}
	m.network.Close()
	return m.database.Close()
}

// forAll works on all items at once, so that their writes share commits, and returns the first error.
func forAll[T any](items []T, do func(i int, item T) error) error {
	var group errgroup.Group
	for i, item := range items {
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}

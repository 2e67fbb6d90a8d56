package executor

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/executor/logs"
	"github.com/tutti-mesh/tutti/services/executor/probe"
	"github.com/tutti-mesh/tutti/services/executor/process"
	"github.com/tutti-mesh/tutti/services/executor/remote"
	"github.com/tutti-mesh/tutti/services/executor/values"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

const (
	// probesAtOnce limits them for the whole process. They take none of the actions' slots.
	probesAtOnce = 64
	// probeOutputBytes is how much is kept of the end of what one prints.
	probeOutputBytes = 2 << 10
	// These are a shell's statuses for a program that it can't run, or can't find.
	notRunnable, notFound = process.Exit(126), process.Exit(127)
)

// RunProbes implements the RPC.
func (s *Server) RunProbes(ctx context.Context, request *tuttiv1.RunProbesRequest) (*tuttiv1.RunProbesResponse, error) {
	if s.config.Probes == nil {
		return nil, status.Errorf(codes.FailedPrecondition, "the executor of site %s runs no commands", s.config.Site)
	}
	if !s.enlist() {
		return nil, s.errClosing()
	}
	defer s.playing.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.closing, cancel)()
	var results []*tuttiv1.ProbeResult
	var err error
	if request.GetDryRun() {
		results, err = s.config.Probes.Peek(ctx, request.GetComponents())
	} else {
		results, err = s.config.Probes.Refresh(ctx, request.GetComponents(), request.GetActor())
	}
	if s.closing.Err() != nil {
		return nil, s.errClosing()
	}
	return &tuttiv1.RunProbesResponse{Results: results}, err
}

// KeepProbing has the probes run on their intervals until Close. It returns at once.
func (s *Server) KeepProbing() {
	if s.config.Probes != nil && s.enlist() {
		go func() {
			defer s.playing.Done()
			s.config.Probes.KeepProbing(s.closing)
		}()
	}
}

// enlist has Close wait for one more, unless it has begun.
func (s *Server) enlist() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Err() == nil {
		s.playing.Add(1)
	}
	return s.closing.Err() == nil
}

// Probe implements probe.Runner. Its runs are too many for the logs, and would push the actions' out.
func (c *Commands) Probe(ctx context.Context, target probe.Target) *tuttiv1.ProbeResult {
	select {
	case c.probing <- struct{}{}:
		defer func() { <-c.probing }()
	case <-ctx.Done():
		return nil
	}
	a := c.attempt(probeAction(target), false)
	defer func() { _ = a.clear() }()
	// An earlier executor's run may still be alive, and its answer is out of date.
	_ = a.rejoin(ctx)
	result := &tuttiv1.ProbeResult{Component: a.Start.Component, Outcome: model.ProbePassed}
	environment, err := values.Resolve(a.Action)
	if err != nil {
		result.Outcome, result.Reason = model.ProbeBroken, text(err)
		return result
	}
	var output logs.Tail
	if _, err := a.run(ctx, environment, &output, ""); err != nil && !errors.As(err, new(badOutput)) {
		end := output.Tail()
		result.Outcome, result.Reason = probeOutcome(err), environment.Secrets.Mask(text(err))
		result.Output = strings.ToValidUTF8(string(end[max(0, len(end)-probeOutputBytes):]), "?")
	}
	return result
}

// probeOutcome blames the component only for what may be its fault: a slip in the files must not have it restarted.
func probeOutcome(err error) tuttiv1.ProbeOutcome {
	exit, exited := errors.AsType[process.Exit](err)
	if exited && exit != notRunnable && exit != notFound || errors.As(err, new(timeout)) || errors.Is(err, remote.ErrLost) || errors.Is(err, remote.ErrUnreachable) {
		return model.ProbeFailed
	}
	return model.ProbeBroken
}

// probeAction is a probe with the params and values that its component has now.
func probeAction(target probe.Target) game.Action {
	c, setup := target.Component, model.Applied(target.Component)
	action := game.Action{
		// No change has this id, so no action has the same files.
		Change: "(probe)", Start: model.EventID{Component: c.GetName(), Kind: model.Start, Name: "probe"},
		Transition: &tuttiv1.Transition{Action: target.Type.GetProbe().GetAction(), Timeout: target.Type.GetProbe().GetTimeout()},
		Version:    c.GetState().GetVersion(), Directory: target.Type.GetDirectory(), Host: c.GetHost(), Params: setup.GetParams(),
	}
	for _, connection := range setup.GetConnections() {
		input := game.Input{Port: connection.GetPort()}
		for _, port := range connection.GetProviders() {
			received := model.PublicationOf(c.GetCondition().GetReceived(), model.PortOf(port))
			input.Providers = append(input.Providers, &tuttiv1.Publication{Port: port, Values: received.GetValues()})
		}
		action.Inputs = append(action.Inputs, input)
	}
	return action
}

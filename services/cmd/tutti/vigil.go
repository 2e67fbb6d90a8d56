package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/render"
	"github.com/tutti-mesh/tutti/services/internal/rpc"
)

// vigil follows one instance, also across restarts of its catalog.
type vigil struct {
	// states are those to wait for. With none it waits until the instance is at rest.
	states []string
	// patient also waits for people.
	patient bool
	timeout time.Duration

	// next is the version of the first transfer that it hasn't seen.
	next      uint64
	status    *tuttiv1.InstanceStatus
	transfers []*tuttiv1.TransferRecord
}

func (v *vigil) addTimeoutFlag(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&v.timeout, "timeout", 0, "stop waiting after this long, with exit code 5 (default no limit)")
}

func (a *app) waitForInstanceCommand() *cobra.Command {
	v := vigil{patient: true}
	cmd := catalogCommandOf(&cobra.Command{
		Use:     "wait NAME",
		Short:   "Follow an instance until it is at rest, or in a state",
		Example: "  tutti instances wait orders --for up --timeout 10m",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, s shop, args []string) error {
		shown, err := s.ShowInstance(ctx, &tuttiv1.ShowInstanceRequest{Instance: args[0]})
		if err != nil {
			return err
		}
		instance := shown.GetStatus().GetInstance()
		service := model.ManagedServiceOf(&tuttiv1.Catalog{Services: s.offer.GetServices()}, instance.GetService())
		for _, state := range v.states {
			if service != nil && model.InstanceStateOf(service.GetLifecycle(), state) == nil {
				return usageErrorf("the life cycle of %s has no state %q; 'tutti catalog show %[1]s' lists them", service.GetName(), state)
			}
		}
		v.next = instance.GetVersion()
		return a.keepVigil(ctx, s, instance.GetId(), &v)
	})
	v.addTimeoutFlag(cmd)
	cmd.Flags().StringSliceVar(&v.states, "for", nil, "wait until it is in this `STATE`, or has passed through it; may be repeated")
	return cmd
}

// keepVigil shows transfers as they come, and then the instance.
func (a *app) keepVigil(ctx context.Context, s shop, id string, v *vigil) error {
	if v.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, v.timeout)
		defer cancel()
	}
	err := a.watchInstance(ctx, s, id, v)
	for status.Code(err) == codes.Unavailable {
		time.Sleep(rpc.ReconnectPause)
		err = a.watchInstance(ctx, s, id, v)
	}
	if status.Code(err) == codes.DeadlineExceeded && v.timeout > 0 {
		err = waitError{fmt.Errorf("%v has passed, and %s goes on without this command", v.timeout, id)}
	}
	if v.status == nil || isCancellation(err) {
		return err
	}
	instance := render.NewInstance(v.status)
	instance.SetTransfers(v.transfers)
	return cmp.Or(a.print(instance, instance.Outcome), err)
}

func (a *app) watchInstance(ctx context.Context, s shop, id string, v *vigil) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.WatchInstance(ctx, &tuttiv1.WatchInstanceRequest{Instance: id, FromVersion: v.next}, grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	for told := ""; ; {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		v.status, v.transfers = response.GetStatus(), append(v.transfers, response.GetTransfers()...)
		for _, t := range response.GetTransfers() {
			v.next = t.GetVersion() + 1
			fmt.Fprint(a.commentary(), render.TransferLine(t))
		}
		// A long history comes in several responses.
		if len(response.GetTransfers()) > 0 && v.next <= v.status.GetInstance().GetVersion() {
			continue
		}
		if over, err := v.verdict(); over {
			return err
		}
		if waiting := render.Waits(v.status); waiting != "" && waiting != told {
			told = waiting
			fmt.Fprint(a.commentary(), waiting)
		}
	}
}

// verdict says whether the wait is over, and how.
func (v *vigil) verdict() (over bool, _ error) {
	instance := v.status.GetInstance()
	switch {
	case slices.ContainsFunc(v.transfers, func(t *tuttiv1.TransferRecord) bool { return slices.Contains(v.states, t.GetDestination()) }):
		return true, nil
	case v.status.GetProblem() != "":
		return true, exitFailure
	case len(v.states) > 0:
		return instance.GetDeleted(), errors.New(instance.GetId() + " has ended in " + instance.GetState())
	case !v.status.GetAtRest():
		change := &tuttiv1.Change{Blockers: v.status.GetBlockers()}
		return !v.patient && (render.NeedsPatience(change) || slices.ContainsFunc(change.GetBlockers(), isHold)), exitWaiting
	}
	// The first setback is the cause of the others.
	var setback *tuttiv1.Setback
	for _, t := range v.transfers {
		setback = cmp.Or(setback, t.GetSetback())
	}
	switch setback = cmp.Or(setback, instance.GetSetback()); {
	case setback == nil:
		return true, nil
	case setback.GetConflict() != nil:
		return true, exitConflict
	case setback.GetUndecided():
		return true, exitUndecided
	}
	return true, exitFailure
}

func isHold(b *tuttiv1.Blocker) bool { return b.GetGate().GetWaiting().GetKind() == model.Hold }

package main

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/render"
)

func (a *app) instancesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "instances",
		Short: "Create, change, follow and delete instances of a site's managed services",
		Long: `Create, change, follow and delete instances of a site's managed services.

An instance is NAME for one of your team's. The publishing team reaches the others as TEAM/NAME.`,
		Example: "  tutti instances create database orders --set size=large --server 127.0.0.1:7400",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageErrorf("choose 'tutti instances list', or 'create', 'update', 'transfer', 'retry', 'delete', 'show', 'history' or 'wait' with a name")
		},
	}
	cmd.AddCommand(a.createInstanceCommand(), a.updateInstanceCommand(), a.transferInstanceCommand(), a.retryInstanceCommand(), a.deleteInstanceCommand(),
		a.listInstancesCommand(), a.showInstanceCommand(), a.instanceHistoryCommand(), a.waitForInstanceCommand())
	return cmd
}

// ordered is the answer to any call that changes an instance.
type ordered interface {
	GetStatus() *tuttiv1.InstanceStatus
}

// orderCommand completes a command that changes an instance, and then follows it until it is at rest.
func (a *app) orderCommand(cmd *cobra.Command, order func(ctx context.Context, s shop, args []string) (ordered, error)) *cobra.Command {
	var v vigil
	v.addTimeoutFlag(cmd)
	detach := cmd.Flags().Bool("detach", false, "return once the request is stored, and don't follow the instance")
	return catalogCommandOf(cmd, func(ctx context.Context, s shop, args []string) error {
		response, err := order(ctx, s, args)
		if err != nil {
			return err
		}
		if *detach {
			return a.printInstance(response.GetStatus())
		}
		instance := response.GetStatus().GetInstance()
		if v.next = instance.GetVersion(); cmd.Name() == "retry" {
			v.next++ // It is no transfer.
		}
		return a.keepVigil(ctx, s, instance.GetId(), &v)
	})
}

// versionedCommand is orderCommand for an instance that exists. Unless a version is given, it takes the one that it finds.
func (a *app) versionedCommand(cmd *cobra.Command, order func(ctx context.Context, s shop, args []string, version uint64) (ordered, error)) *cobra.Command {
	version := cmd.Flags().Uint64("if-version", 0, "refuse unless the instance is still at version `N`")
	return a.orderCommand(cmd, func(ctx context.Context, s shop, args []string) (ordered, error) {
		if !cmd.Flags().Changed("if-version") {
			shown, err := s.ShowInstance(ctx, &tuttiv1.ShowInstanceRequest{Instance: args[0]})
			if err != nil {
				return nil, err
			}
			*version = shown.GetStatus().GetInstance().GetVersion()
		}
		return order(ctx, s, args, *version)
	})
}

// attributeFlag is the values of --set and --set-file.
type attributeFlag map[string]string

func addAttributeFlag(cmd *cobra.Command) attributeFlag {
	values := attributeFlag{}
	set := func(read valueReader) func(string) error {
		return func(pair string) error {
			name, value, found := strings.Cut(pair, "=")
			if _, twice := values[name]; twice {
				return usageErrorf("%s is set twice", name)
			}
			value, err := read(value)
			if !found || !utf8.ValidString(name+value) {
				return usageErrorf("write NAME=VALUE, in UTF-8")
			}
			values[name] = value
			return err
		}
	}
	cmd.Flags().Func("set", "an attribute, as `NAME=VALUE`; may be repeated", set(asGiven))
	cmd.Flags().Func("set-file", "an attribute from a file, as `NAME=PATH`, which keeps a secret off the command line", set(fromFile))
	return values
}

func (a *app) createInstanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create SERVICE NAME",
		Short:   "Order an instance of a service",
		Example: "  tutti instances create database orders --set size=large",
		Args:    cobra.ExactArgs(2),
	}
	attributes := addAttributeFlag(cmd)
	return a.orderCommand(cmd, func(ctx context.Context, s shop, args []string) (ordered, error) {
		return s.CreateInstance(ctx, &tuttiv1.CreateInstanceRequest{Service: args[0], Instance: args[1], Attributes: attributes})
	})
}

func (a *app) updateInstanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update NAME",
		Short:   "Give some of an instance's attributes other values",
		Example: "  tutti instances update orders --set size=small --if-version 3",
		Args:    cobra.ExactArgs(1),
	}
	attributes := addAttributeFlag(cmd)
	return a.versionedCommand(cmd, func(ctx context.Context, s shop, args []string, version uint64) (ordered, error) {
		return s.UpdateInstance(ctx, &tuttiv1.UpdateInstanceRequest{Instance: args[0], Version: version, Attributes: attributes})
	})
}

func (a *app) transferInstanceCommand() *cobra.Command {
	return a.versionedCommand(&cobra.Command{
		Use:     "transfer NAME STATE",
		Short:   "Take the life cycle's api transfer to a state",
		Example: "  tutti instances transfer orders rolling_back",
		Args:    cobra.ExactArgs(2),
	}, func(ctx context.Context, s shop, args []string, version uint64) (ordered, error) {
		return s.TransferInstance(ctx, &tuttiv1.TransferInstanceRequest{Instance: args[0], Version: version, Target: args[1]})
	})
}

func (a *app) retryInstanceCommand() *cobra.Command {
	return a.versionedCommand(&cobra.Command{
		Use:     "retry NAME",
		Short:   "Try again for an instance's desired state",
		Example: "  tutti instances retry orders",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, s shop, args []string, version uint64) (ordered, error) {
		return s.RetryInstance(ctx, &tuttiv1.RetryInstanceRequest{Instance: args[0], Version: version})
	})
}

func (a *app) deleteInstanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete NAME",
		Short:   "Delete an instance, with all that it holds",
		Example: "  tutti instances delete orders --yes",
		Args:    cobra.ExactArgs(1),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "don't ask first")
	return a.versionedCommand(cmd, func(ctx context.Context, s shop, args []string, version uint64) (ordered, error) {
		if !*yes {
			if err := a.confirm(ctx, "Delete the instance "+args[0]+", with all that it holds?", "delete it"); err != nil {
				return nil, err
			}
		}
		return s.DeleteInstance(ctx, &tuttiv1.DeleteInstanceRequest{Instance: args[0], Version: version})
	})
}

func (a *app) listInstancesCommand() *cobra.Command {
	var most limit
	request := &tuttiv1.ListInstancesRequest{}
	cmd := catalogCommandOf(&cobra.Command{
		Use:     "list",
		Short:   "List your team's instances or, at the publishing site, all; the newest first",
		Example: "  tutti instances list --service database --live",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, s shop, _ []string) error {
		instances, err := s.instances(ctx, most, request)
		if err != nil {
			return err
		}
		list := render.NewInstances(cut(most, instances))
		return a.print(list, list.Text)
	})
	most.addTo(cmd)
	cmd.Flags().StringVar(&request.Service, "service", "", "only those of this `SERVICE`")
	cmd.Flags().BoolVar(&request.LiveOnly, "live", false, "leave out those that are deleted")
	return cmd
}

func (a *app) showInstanceCommand() *cobra.Command {
	return catalogCommandOf(&cobra.Command{
		Use:     "show NAME",
		Short:   "Show an instance's state, attributes, desired state and counts",
		Example: "  tutti instances show orders",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, s shop, args []string) error {
		shown, err := s.ShowInstance(ctx, &tuttiv1.ShowInstanceRequest{Instance: args[0]})
		if err != nil {
			return err
		}
		return a.printInstance(shown.GetStatus())
	})
}

func (a *app) printInstance(status *tuttiv1.InstanceStatus) error {
	instance := render.NewInstance(status)
	return a.print(instance, instance.Text)
}

func (a *app) instanceHistoryCommand() *cobra.Command {
	var most limit
	cmd := catalogCommandOf(&cobra.Command{
		Use:     "history NAME",
		Short:   "List an instance's transfers, the newest first. As JSON, each has the desired state after it",
		Example: "  tutti instances history orders --limit 0 --output json",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, s shop, args []string) error {
		transfers, err := pages(most, func(token string) ([]*tuttiv1.TransferRecord, string, error) {
			page, err := s.ListTransfers(ctx, &tuttiv1.ListTransfersRequest{Instance: args[0], PageSize: most.pageSize(), PageToken: token})
			return page.GetTransfers(), page.GetNextPageToken(), err
		})
		if err != nil {
			return err
		}
		history := render.NewHistory(cut(most, transfers))
		return a.print(history, history.Text)
	})
	most.addTo(cmd)
	return cmd
}

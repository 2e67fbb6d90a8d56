package catalog

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/secret"
)

// visitor is whoever makes a call. Without TLS it is the publishing team.
type visitor struct {
	site, team string
}

func (s *Server) visitor(ctx context.Context) visitor {
	return visitor{s.Site, cmp.Or(s.Team(ctx), s.Site)}
}

func (v visitor) guest() bool { return v.team != v.site }

func (v visitor) mayOrder(service *tuttiv1.ManagedService) bool {
	return !v.guest() || service.GetAccess() == nil || slices.Contains(service.GetAccess().GetSites(), v.team)
}

// instanceID refuses another customer's name before anything is looked up, and so gives nothing away.
func (v visitor) instanceID(name string) (string, error) {
	id := model.FullName(v.team, name)
	team, short, _ := strings.Cut(id, "/")
	switch {
	case !model.IsNamePart(short) || !model.IsNamePart(strings.ReplaceAll(team, "_", "-")):
		return "", status.Errorf(codes.InvalidArgument, "%.130q can't be an instance: write NAME or TEAM/NAME, where a name is up to %d ASCII letters, digits and -", name, model.MaxNamePart)
	case v.guest() && team != v.team:
		return "", status.Errorf(codes.PermissionDenied, "team %s can reach only its own instances", v.team)
	}
	return id, nil
}

// shown is a message as a visitor may see it. Nobody gets a secret. A guest gets neither the insides of
// components, nor the names of other customers' ones, which an explanation may well have.
func shown[M proto.Message](v visitor, message M) M {
	message, hide := proto.CloneOf(message), v.hider()
	_ = protorange.Range(message.ProtoReflect(), func(path protopath.Values) error { // It returns no error.
		last := path.Index(-1)
		switch value := last.Value.Interface().(type) {
		case protoreflect.Message:
			switch m := value.Interface().(type) {
			case *tuttiv1.AttributeSet:
				m.Values = secret.Hidden(m.GetValues())
			case *tuttiv1.Component:
				if v.guest() {
					m.Params, m.Host, m.Connections = nil, nil, nil
				}
			}
		case string:
			// The only maps are of the guest's own attributes and components.
			switch parent, hidden := path.Index(-2).Value, protoreflect.ValueOfString(hide(value)); last.Step.Kind() {
			case protopath.FieldAccessStep:
				parent.Message().Set(last.Step.FieldDescriptor(), hidden)
			case protopath.ListIndexStep:
				parent.List().Set(last.Step.ListIndex(), hidden)
			}
		}
		return nil
	})
	return message
}

func (v visitor) hider() func(string) string {
	component := regexp.MustCompile(regexp.QuoteMeta(v.site) + `/[\w-]+`)
	return func(text string) string {
		if secret.IsSealed(text) {
			return secret.Mask
		}
		return component.ReplaceAllStringFunc(text, func(name string) string {
			if id, rendered := model.InstanceOf(name); rendered && v.guest() && model.SiteOf(id) != v.team {
				return v.site + "/(hidden)"
			}
			return name
		})
	}
}

// refusal is an error as a visitor may see it.
func (v visitor) refusal(err error) error {
	if blockers := model.Blockers(err); len(blockers) > 0 {
		return model.Blocked(shown(v, &tuttiv1.InstanceStatus{Blockers: blockers}).GetBlockers()...)
	}
	return status.ErrorProto(shown(v, status.Convert(err).Proto()))
}

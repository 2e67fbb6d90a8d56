package statestore

import (
	"cmp"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// retype refuses a component that has been given another type, unless that is only a new name.
// It also looks at the components whose type has other ports than when it was adopted. They are
// shaken, since the invariant may no longer hold there. One that has lost a port with a user is
// refused: its link would be gone, and with it all that keeps the user safe.
func (r *roster) retype(adopted map[string]*tuttiv1.Type, inbound []model.Link) error {
	same := map[[2]*tuttiv1.Type]bool{}
	users := sync.OnceValue(func() map[string][]model.Link {
		byProvider := map[string][]model.Link{}
		for _, link := range slices.Concat(inbound, linksOf(&tuttiv1.Assembly{Components: r.assembly.GetComponents()})) {
			byProvider[link.Provider.Component] = append(byProvider[link.Provider.Component], link)
		}
		return byProvider
	})
	for _, c := range r.assembly.GetComponents() {
		stored := cmp.Or(r.rows[c.GetRenamedFrom()], r.rows[c.GetName()])
		was, is := adopted[stored.GetType()], r.types[c.GetType()]
		if was == nil || c.GetCondition().GetDeparted() || c.GetState().GetPlace() == is.GetInitial() && !model.IsFailing(c) {
			continue
		}
		if was.GetName() != is.GetName() && !proto.Equal(bare(was), bare(is)) {
			return status.Errorf(codes.InvalidArgument, "%s was installed as a %s, and its files now make it a %s. To replace it, give it a new name "+
				"too. To keep it, first apply the new type as an exact copy of the old one, and then edit that", c.GetName(), was.GetName(), is.GetName())
		}
		pair := [2]*tuttiv1.Type{was, is}
		if _, compared := same[pair]; !compared {
			same[pair] = was == is || proto.Equal(portsOf(was), portsOf(is))
		}
		if same[pair] {
			continue
		}
		c.Condition.Shaken, c.Condition.WasWhole = c.GetCondition().GetAdrift() == "", false
		for _, link := range users()[c.GetName()] {
			if port := link.Provider.Port; provides(was, port) && !provides(is, port) {
				return status.Errorf(codes.InvalidArgument, "the type %s no longer has the port %s, but %s is connected to %s; keep the port, beside any new one, until that user has moved",
					is.GetName(), port, link.User, link.Provider)
			}
		}
	}
	return nil
}

// bare is a type without its name, and without any word of where it is written.
func bare(t *tuttiv1.Type) *tuttiv1.Type {
	t = proto.CloneOf(t)
	t.Name, t.Directory, t.Stops = "", "", nil
	_ = protorange.Range(t.ProtoReflect(), func(path protopath.Values) error { // Nothing here fails.
		if m, isMessage := path.Index(-1).Value.Interface().(protoreflect.Message); isMessage {
			if source, isSource := m.Interface().(*tuttiv1.Source); isSource {
				source.Reset()
			}
		}
		return nil
	})
	return t
}

// portsOf is all of a type that the invariant asks about.
func portsOf(t *tuttiv1.Type) *tuttiv1.Type {
	ports := &tuttiv1.Type{}
	for _, p := range t.GetProvides() {
		ports.Provides = append(ports.Provides, &tuttiv1.ProvidePort{Name: p.GetName(), Places: p.GetPlaces()})
	}
	for _, p := range t.GetUses() {
		ports.Uses = append(ports.Uses, &tuttiv1.UsePort{Name: p.GetName(), Places: p.GetPlaces(), Version: p.GetVersion()})
	}
	return ports
}

func provides(t *tuttiv1.Type, port string) bool {
	return slices.ContainsFunc(t.GetProvides(), func(p *tuttiv1.ProvidePort) bool { return p.GetName() == port })
}

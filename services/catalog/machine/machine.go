// Package machine is the life cycle of instances, as pure functions: an instance and an event go in,
// and what to store comes out.
package machine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/catalog/template"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// The triggers.
const (
	Auto          = tuttiv1.Trigger_TRIGGER_AUTO
	ResourceBased = tuttiv1.Trigger_TRIGGER_RESOURCE_BASED
	OnCreate      = tuttiv1.Trigger_TRIGGER_ON_CREATE
	OnUpdate      = tuttiv1.Trigger_TRIGGER_ON_UPDATE
	OnDelete      = tuttiv1.Trigger_TRIGGER_ON_DELETE
	API           = tuttiv1.Trigger_TRIGGER_API
)

// Machine is the life cycle of one service at its site.
type Machine struct {
	Site         string
	Service      *tuttiv1.ManagedService
	Optimization tuttiv1.TransferOptimization
	// Seal encrypts a secret attribute, and always to the same text.
	Seal func(string) (string, error)
}

// Move is a transfer that an instance is about to take.
type Move struct {
	Transfer *tuttiv1.Transfer
	// From is the instance, with any attributes that come with the move.
	From *tuttiv1.Instance
	// Setback makes it take the error edge.
	Setback *tuttiv1.Setback
	// Renderings and Rounds are what its validation has cost.
	Renderings, Rounds uint32
}

// Ask is what a person wants of an instance.
type Ask struct {
	Trigger tuttiv1.Trigger
	Version uint64
	// Target is for API, and Attributes for OnUpdate.
	Target     string
	Attributes map[string]string
}

// Create returns the move into the initial state. An earlier instance of the name, if there was one,
// passes on its version, so that none of its versions is ever current again.
func (m Machine) Create(id string, earlier *tuttiv1.Instance, attributes map[string]string) (Move, error) {
	if earlier != nil && !earlier.GetDeleted() {
		return Move{}, status.Errorf(codes.AlreadyExists, "there is an instance %s already, in %s", id, earlier.GetState())
	}
	candidate, err := m.candidate(nil, attributes)
	if err != nil {
		return Move{}, status.Error(codes.InvalidArgument, err.Error())
	}
	return Move{
		Transfer: &tuttiv1.Transfer{Trigger: OnCreate, Target: &tuttiv1.TransferEdge{State: m.Service.GetLifecycle().GetInitial()}},
		From: &tuttiv1.Instance{
			Id: id, Service: m.Service.GetName(), Attributes: &tuttiv1.AttributeSets{Candidate: candidate},
			Version: earlier.GetVersion(), Revision: earlier.GetRevision(), ChangeId: earlier.GetChangeId(),
		},
	}, nil
}

// CheckVersion refuses a person who has last seen the instance before its latest transfer.
func CheckVersion(instance *tuttiv1.Instance, version uint64) error {
	if version != instance.GetVersion() {
		return status.Errorf(codes.Aborted, "version %d of %s is stale: it is at version %d, in %s", version, instance.GetId(), instance.GetVersion(), instance.GetState())
	}
	return nil
}

// Asked returns the move that a person asks for.
func (m Machine) Asked(instance *tuttiv1.Instance, ask Ask) (move Move, err error) {
	if err := CheckVersion(instance, ask.Version); err != nil {
		return move, err
	}
	if move = (Move{Transfer: m.transfer(instance, ask.Trigger, ask.Target), From: proto.CloneOf(instance)}); move.Transfer == nil {
		var ways []string
		for _, t := range m.Service.GetLifecycle().GetTransfers() {
			if t.GetSource() == instance.GetState() && byPerson(t) {
				ways = append(ways, wayOf(t.GetTrigger(), t.GetTarget().GetState()))
			}
		}
		return move, status.Errorf(codes.FailedPrecondition, "%s is in %s, which allows no %s (it allows: %s)",
			instance.GetId(), instance.GetState(), wayOf(ask.Trigger, ask.Target), orNone(ways))
	}
	if sets := move.From.GetAttributes(); ask.Trigger == OnUpdate {
		if sets.Candidate, err = m.candidate(cmp.Or(sets.GetCandidate(), sets.GetActive()), ask.Attributes); err != nil {
			return move, status.Error(codes.InvalidArgument, err.Error())
		}
	}
	return move, nil
}

func wayOf(trigger tuttiv1.Trigger, target string) string {
	if trigger == API {
		return fmt.Sprintf("transfer to %.60q", target)
	}
	return model.EnumName(trigger, "TRIGGER_ON_")
}

func byPerson(t *tuttiv1.Transfer) bool {
	return t.GetTrigger() != Auto && t.GetTrigger() != ResourceBased
}

// Due returns the move that an instance makes by itself, if there is one. A `resource_based` edge is
// taken whenever it leads elsewhere, and back to its source only in answer to news.
func (m Machine) Due(instance *tuttiv1.Instance) (move Move, due bool) {
	if t := m.transfer(instance, Auto, ""); t != nil {
		return Move{Transfer: t, From: instance}, true
	}
	if Busy(instance) {
		return move, false
	}
	move = Move{Transfer: m.transfer(instance, ResourceBased, ""), From: instance, Setback: instance.GetSetback()}
	if failing := instance.GetFailing(); move.Setback == nil && len(failing) > 0 {
		var reasons []string
		for _, name := range slices.Sorted(maps.Keys(failing)) {
			reasons = append(reasons, name+" fails its probe: "+failing[name])
		}
		move.Setback = &tuttiv1.Setback{Reason: strings.Join(reasons, "; ")}
	}
	edge := move.edge()
	return move, edge != nil && (edge.GetState() != instance.GetState() || instance.GetNews())
}

func (move Move) edge() *tuttiv1.TransferEdge {
	if move.Setback != nil {
		return move.Transfer.GetError()
	}
	return move.Transfer.GetTarget()
}

func (m Machine) transfer(instance *tuttiv1.Instance, trigger tuttiv1.Trigger, target string) *tuttiv1.Transfer {
	for _, t := range m.Service.GetLifecycle().GetTransfers() {
		if t.GetSource() == instance.GetState() && t.GetTrigger() == trigger && (trigger != API || t.GetTarget().GetState() == target) && !instance.GetDeleted() {
			return t
		}
	}
	return nil
}

func (m Machine) state(instance *tuttiv1.Instance) *tuttiv1.InstanceState {
	return model.InstanceStateOf(m.Service.GetLifecycle(), instance.GetState())
}

// Proposal is what a move that validates asks the planner about.
func (m Machine) Proposal(move Move) (*tuttiv1.DesiredState, error) {
	return m.render(move.From, move.Transfer.GetTarget().GetState(), m.state(move.From).GetValidateSelf())
}

// Pretends reports whether an instance in a state takes part in the validation of others as
// something that it isn't in the site's assembly.
func Pretends(state *tuttiv1.InstanceState) bool {
	exported := state.GetExportResources() && !state.GetPurgeResources()
	return state.GetValidateOthers() != noSet && (state.GetValidateOthers() != activeSet || !exported)
}

// Pretence is that something. It is nil for an instance that takes part as it is, or has no such set.
func (m Machine) Pretence(instance *tuttiv1.Instance) *tuttiv1.DesiredState {
	if !Pretends(m.state(instance)) {
		return nil
	}
	desired, _ := m.render(instance, instance.GetState(), m.state(instance).GetValidateOthers())
	return desired
}

// desired is nil in a state that exports nothing.
func (m Machine) desired(instance *tuttiv1.Instance) (*tuttiv1.DesiredState, error) {
	switch state := m.state(instance); {
	case state.GetPurgeResources():
		return m.render(instance, state.GetName(), noSet)
	case state.GetExportResources():
		return m.render(instance, state.GetName(), activeSet)
	}
	return nil, nil
}

// render purges where it has no set to render.
func (m Machine) render(instance *tuttiv1.Instance, state string, name tuttiv1.AttributeSetName) (*tuttiv1.DesiredState, error) {
	subject := template.Subject{Site: m.Site, Service: m.Service, ID: instance.GetId(), State: state}
	if name == noSet {
		return subject.Purge(), nil
	}
	set, err := setOf(instance, name)
	if err != nil {
		return nil, err
	}
	return subject.Render(set)
}

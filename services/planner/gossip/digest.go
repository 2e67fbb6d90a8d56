package gossip

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

// digestBytes is plenty to tell an edit by, and keeps large plans small.
const digestBytes = 12

// sign ties a part to its store, and to the commands, params and hosts that it would run with. The digests
// are keyed by the store's identity, so that no other site can try guesses against them.
func (s *Session) sign(part *tuttiv1.SitePlan) {
	mac := hmac.New(sha256.New, s.snapshot.Identity)
	if len(s.snapshot.Identity) > 0 {
		part.Store = mac.Sum(nil)[:digestBytes]
	}
	commands := map[*model.Type][]byte{}
	for name, moves := range model.Claims(part) {
		c := s.snapshot.Site.Component(name)
		if !moves || c == nil {
			continue
		}
		if commands[c.Type] == nil {
			commands[c.Type] = commandsOf(c.Type.Def)
		}
		mac.Reset()
		mac.Write(commands[c.Type])
		fmt.Fprintf(mac, "%q", model.HostText(c.Def.GetHost()))
		for _, param := range c.Def.GetParams() {
			// A plan shows no more of a secret than that it has changed.
			fmt.Fprintf(mac, "%q%q%t", param.GetName(), param.GetValue().GetText(), model.IsSecret(param.GetValue()))
		}
		if part.Digests == nil {
			part.Digests = map[string][]byte{}
		}
		part.Digests[name] = mac.Sum(nil)[:digestBytes]
	}
}

// commandsOf hashes all that a type runs, and nothing of where it is written.
func commandsOf(t *tuttiv1.Type) []byte {
	work := &tuttiv1.Behavior{Transitions: []*tuttiv1.Transition{{Action: t.GetProbe().GetAction()}}}
	for _, b := range t.GetBehaviors() {
		for _, tr := range b.GetTransitions() {
			work.Transitions = append(work.Transitions, &tuttiv1.Transition{
				Name: b.GetName() + "/" + tr.GetName(), Action: tr.GetAction(), Check: tr.GetCheck(), Gate: tr.GetGate(), TakesDown: tr.TakesDown,
			})
		}
	}
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(work) // It was decoded from the same form.
	sum := sha256.Sum256(encoded)
	return sum[:]
}

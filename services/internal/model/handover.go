package model

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// Crosses reports whether a rename is from one site to another.
func Crosses(from, to string) bool { return from != "" && SiteOf(from) != SiteOf(to) }

// IsHandover reports whether an edit is either site's side of such a rename.
func IsHandover(e *tuttiv1.Edit) bool {
	return e.GetKind() == HandOver || e.GetKind() == Rename && Crosses(e.GetName(), e.GetComponent())
}

// HandoverBetween reports whether a site may say this to another: the new site only names the two, and the old one answers.
func HandoverBetween(h *tuttiv1.Handover, sender, receiver string) bool {
	if h.GetAnswer() != nil {
		sender, receiver = receiver, sender
	}
	return SiteOf(h.GetTo()) == sender && SiteOf(h.GetFrom()) == receiver
}

func keyed(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// RecordOf is what a site tells the one that takes a component over. The identity of its store only makes the salt.
func RecordOf(c *tuttiv1.Component, t *tuttiv1.Type, standing []*tuttiv1.Goal, identity []byte) *tuttiv1.Handover_Record {
	was, salt := c.GetCondition(), keyed(identity, "handover of "+c.GetName())
	record := proto.CloneOf(&tuttiv1.Handover_Record{
		Type: TypeName(c), State: c.GetState(), Connections: c.GetConnections(), StandingGoals: standing,
		Condition: &tuttiv1.Condition{
			Shaken: was.GetShaken(), Published: was.GetPublished(), Unannounced: was.GetUnannounced(), Stop: was.GetStop(),
			Redo: was.GetRedo(), StrayedFrom: was.GetStrayedFrom(), StatedVersion: was.StatedVersion,
		},
		Salt: salt, Host: keyed(salt, HostText(c.GetHost())),
	})
	if IsFailing(c) {
		// The new site's own probe has to find that.
		record.State.Place, record.Condition.Stop = ProbedPlace(c, t), ""
	}
	record.Params = map[string][]byte{}
	for _, s := range c.GetParams() {
		if record.Params[s.GetName()] = nil; !s.GetDoubted() {
			record.Params[s.GetName()] = digestOf(salt, s)
		}
	}
	for _, g := range record.GetStandingGoals() {
		g.Source = nil
	}
	for _, connection := range record.GetConnections() {
		connection.Source = nil
	}
	return record
}

// digestOf says of a secret only that it is one. Two sites needn't keep it in the same place.
func digestOf(salt []byte, s *tuttiv1.Setting) []byte {
	return keyed(salt, fmt.Sprintf("%q%q%t", s.GetName(), s.GetValue().GetText(), IsSecret(s.GetValue())))
}

// Misfit says why a declared component can't take a record over, if it can't. Its site would never
// learn the old params or host, and so couldn't take it down by them.
func Misfit(c *tuttiv1.Component, t *tuttiv1.Type, record *tuttiv1.Handover_Record) string {
	const later = ": take it over as it is, and edit it afterwards"
	if record.GetType() != c.GetType() {
		return "that is of the type " + record.GetType() + later
	}
	compiled, err := Compile(t)
	if err == nil {
		_, err = NewComponent(&tuttiv1.Component{Name: "that", Type: c.GetType(), State: record.GetState()}, compiled)
	}
	if err != nil {
		return err.Error()
	}
	for _, g := range record.GetStandingGoals() {
		if check(g, compiled) != nil {
			return "the type " + c.GetType() + " lacks what the standing goal " + g.GetId() + " names" + later
		}
	}
	if record.GetState().GetPlace() == t.GetInitial() {
		return ""
	}
	sameMachine := c.GetHostChange() != nil && c.GetHostChange().GetBehavior() == ""
	if !sameMachine && !bytes.Equal(record.GetHost(), keyed(record.GetSalt(), HostText(c.GetHost()))) {
		return "that has another host" + later + ". If it is the same machine, write the host as a mapping with `on_change:` and nothing after it"
	}
	for _, s := range c.GetParams() {
		digest := record.GetParams()[s.GetName()]
		harmless := slices.ContainsFunc(t.GetParams(), func(p *tuttiv1.Param) bool { return p.GetName() == s.GetName() && p.GetHarmless() })
		if len(digest) > 0 && !harmless && !bytes.Equal(digest, digestOf(record.GetSalt(), s)) {
			return "that has another value for " + s.GetName() + later
		}
	}
	return ""
}

// ArrivalError says what keeps a component that is renamed from another site from being taken over now, if anything does.
func (c *Component) ArrivalError() error {
	switch h := c.Def.GetCondition().GetArriving(); {
	case h == nil || h.GetRecord() != nil:
		return nil
	case h.GetRefusal() != "":
		return fmt.Errorf("%s%s can't be renamed from %s: %s", position(passingGoal(c, "")), c.Name, h.GetFrom(), h.GetRefusal())
	case h.GetAwaits() != "":
		return Blocked(SiteDown(h.GetAwaits(), "it uses "+h.GetFrom()+", and has yet to tell site "+SiteOf(c.Name)+", which it must have as a peer"))
	default:
		return Blocked(Unanswered(h))
	}
}

// Unanswered is the blocker of a handover for which the old site's latest word is missing.
func Unanswered(h *tuttiv1.Handover) *tuttiv1.Blocker {
	return SiteDown(SiteOf(h.GetFrom()), "it has yet to tell site "+SiteOf(h.GetTo())+", which it must have as a peer, how "+h.GetFrom()+" is")
}

// HandoverEdit is the component's pending rename to or from another site, or nil.
func (c *Component) HandoverEdit() *tuttiv1.Edit {
	switch condition := c.Def.GetCondition(); {
	case condition.GetArriving() != nil:
		return &tuttiv1.Edit{Component: c.Name, Kind: Rename, Name: condition.GetArriving().GetFrom()}
	case condition.GetMovesTo() != "":
		return &tuttiv1.Edit{Component: c.Name, Kind: HandOver, Name: condition.GetMovesTo()}
	}
	return nil
}

package access

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/kqml"
)

// This file checks what a message claims about its origin.

// A Source is the link that a message came by.
type Source interface {
	Principal() Principal

	// Peer names the Bond executable at the other end, and is empty for any other agent.
	Peer() string

	// MayRelayFrom reports whether the link may bring messages from another executable than its
	// peer, as the members of a cluster relay for each other.
	MayRelayFrom(executable string) bool

	// HolderOf says who has a bare name here.
	HolderOf(name string) Holder
}

// A Holder is whoever has a name, as one link sees it.
type Holder uint8

// The holders.
const (
	Nobody Holder = iota
	ThisLink
	SomeoneElse
)

// CheckSender returns nil if the link may speak for the message's sender. It notes the outcome in
// the envelope, for [Gate.Caller].
func (g *Gate) CheckSender(from Source, env *envelope.Envelope) *failure.Error {
	claimed := env.Message.Get(OnBehalfOf)
	env.Delegated = !claimed.IsZero()
	err := CheckUnambiguous(env.Message)
	if err == nil && (env.Delegated || !isOwnSender(from, env)) {
		err = g.CheckIsRelay(from.Principal(), cmp.Or(claimed, env.Sender))
		if err != nil {
			g.reportFalseSender(from, env)
		}
	}
	env.Falsified = err != nil
	return err
}

// CheckIsRelay returns nil if p may speak for others, such as the one that it has claimed to.
func (g *Gate) CheckIsRelay(p Principal, claimed kqml.Value) *failure.Error {
	if g.guard.For(p, p.Name()) != nil {
		return nil
	}
	return failure.Denied.Errorf("%s may not speak for %s: it is not listed as a relay", p.Name(), failure.Brief(claimed))
}

// decisive are the parameters that a check reads.
var decisive = [...]string{kqml.Sender, kqml.Receiver, kqml.Content, kqml.Ontology, kqml.InReplyTo, OnBehalfOf}

// CheckUnambiguous refuses a message that has one of the checked parameters twice, as another agent
// might read the second.
func CheckUnambiguous(m kqml.Message) *failure.Error {
	var seen [len(decisive)]bool
	for key := range m.Params() {
		i := slices.IndexFunc(decisive[:], func(d string) bool { return len(d) == len(key) && strings.EqualFold(d, key) })
		if i < 0 {
			continue
		}
		if seen[i] {
			return failure.Denied.Errorf("the message has %s twice", key)
		}
		seen[i] = true
	}
	return nil
}

func isOwnSender(from Source, env *envelope.Envelope) bool {
	p := from.Principal()
	peer := from.Peer()
	sender := env.Sender.Text()
	name, host := names.Split(sender)
	switch {
	case env.Sender.IsZero(), strings.EqualFold(sender, p.Name()):
		return true
	case peer != "" && strings.EqualFold(cmp.Or(host, name), peer):
		return true
	case strings.Contains(sender, "@"):
		return from.MayRelayFrom(host)
	case peer != "" && env.IsReply(): // A peer's object signs a reply with a bare name.
		return true
	}
	holder := from.HolderOf(sender)
	return holder == ThisLink || holder == Nobody && peer == "" && p.MayName(sender)
}

// reportFalseSender logs the least that would have allowed the claim. An agent that uses a free name
// needs only that name, which is far less than the right to be a relay.
func (g *Gate) reportFalseSender(from Source, env *envelope.Envelope) {
	isPeer := from.Peer() != ""
	if isPeer && env.IsReply() {
		return // It is let in if it is waited for.
	}
	sender := env.Sender.Text()
	isFree := sender != "" && !strings.Contains(sender, "@") && from.HolderOf(sender) == Nobody
	var refused Denial
	switch {
	case env.Delegated:
		refused.SpeaksFor = env.Message.Get(OnBehalfOf).String()
	case isFree && !isPeer:
		refused.Name = sender
	default:
		refused.SpeaksFor = env.Sender.String()
	}
	Report(g.log, from.Principal(), refused)
}

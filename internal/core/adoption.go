package core

import (
	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/kqml"
)

// An adoption lets one link stand for an agent that opens a connection for each message.
type adoption struct {
	host  string // The nameless links of this host may speak for the agent.
	heard func(kqml.Message)

	// One reader delivers the messages of all those connections, so that they keep their
	// order even when a receiver has to be searched for.
	// It is in the channel while it is free.
	reader chan *linkReceiver
}

// Adopt is for an agent that opens a new connection for each message, as model
// is one. From now on, a message counts as having come by l if it comes from
// model's host on a nameless link, and its :sender is one of l's names. l takes
// on model's identity, and such a link must have it too.
//
// The function heard is called with each such message, and must not block.
func (l *Link) Adopt(model *Link, heard func(kqml.Message)) {
	l.principal.Store(model.principal.Load())
	a := &adoption{host: model.Host(), heard: heard, reader: make(chan *linkReceiver, 1)}
	a.reader <- &linkReceiver{Link: l}
	l.adoption.Store(a)
}

// speaker returns the link that a message from l counts as having come by. That is l, unless another
// has adopted the sender.
func (l *Link) speaker(sender kqml.Value) *Link {
	if sender.IsZero() || l.Peer() != "" || l.holder.Signature() != nil {
		return l
	}
	owner := l.exe.names.Lookup(sender.Text()).Agent
	if owner == nil {
		return l
	}
	a := owner.adoption.Load()
	if a == nil || a.host != l.Host() || !access.SameIdentity(l.Principal(), owner.Principal()) {
		return l
	}
	return owner
}

func (a *adoption) deliver(env *envelope.Envelope, receiver kqml.Value, step string) {
	a.heard(env.Message)
	reader := <-a.reader
	defer func() { a.reader <- reader }()
	reader.deliver(env, receiver, step)
	reader.flush()
}

package core

import (
	"bytes"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
)

// This file delivers messages in text between the objects of one executable.

// localRequest turns composed text into a job for o. It returns nil if the text was a reply that a
// slot has taken.
func localRequest(o *Object, text []byte) (*Job, error) {
	e := o.exe
	var env envelope.Envelope
	_, step, err := openLocal(e, text, &env)
	if err != nil {
		return nil, err
	}
	if takeReply(e, &e.slots.Local, &env) {
		return nil, nil
	}
	r := newRequest(o, nil, &env)
	r.span.nameStep(step)
	return &r.job, nil
}

// replyLocally delivers a reply to a local asker. It never blocks.
func replyLocally(e *Executable, text []byte) error {
	var env envelope.Envelope
	receiver, _, err := openLocal(e, text, &env)
	if err != nil {
		return err
	}
	if takeReply(e, &e.slots.Local, &env) {
		return nil
	}
	o := e.procedures
	if !receiver.IsZero() {
		o = e.lookup(receiver.String())
	}
	if o == nil {
		e.monitor.DeadLetter(receiver.String(), env.Message, e.unknownReceiver(receiver.String()))
		return failure.Unreachable.Errorf("the asker, %s, is gone", failure.Brief(receiver))
	}
	newRequest(o, nil, &env).offer()
	return nil
}

// openLocal reads a message into env, and shows it to any trace.
func openLocal(e *Executable, text []byte, env *envelope.Envelope) (receiver kqml.Value, step string, err error) {
	m, err := e.limits.parse(text)
	if err != nil {
		return receiver, "", err
	}
	step = e.monitor.trace(observe.Local, nil, m)
	return env.Open(m), step, nil
}

// returnFailure returns the failure of a local one-way call to the object that sent it.
func returnFailure(failed, sender *Object, reason *failure.Error) {
	m := reason.Message()
	m = m.With(kqml.Sender, kqml.Word(failed.name))
	m = m.With(kqml.Receiver, kqml.Word(sender.name))
	var env envelope.Envelope
	env.Open(m)
	sender.exe.monitor.trace(observe.Local, nil, m)
	newRequest(sender, nil, &env).offer()
}

// parse reads the text of a local message within the same limits as a link's.
func (l *Limits) parse(text []byte) (m kqml.Message, err error) {
	if l.Nesting == kqml.DefaultMaxDepth {
		m, err = kqml.ParseMessage(string(text))
	} else {
		r := kqml.NewReader(bytes.NewReader(text))
		r.MaxSize = len(text)
		r.MaxDepth = l.Nesting
		m, err = r.Read()
	}
	if err != nil {
		return m, failure.Limit.Errorf("%v", err)
	}
	return m, nil
}

package core

import (
	"context"

	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
)

// This file puts messages on a link. Taps and traces see each one, and one that cannot be
// queued becomes a dead letter.

// send queues a message for a caller, who waits while the queue is full.
func (l *Link) send(ctx context.Context, text []byte, isQuestion bool) error {
	l.exe.monitor.sending(l, text)
	if isQuestion && l.source.Asked() == 1 && l.wire.SendAlone(text) {
		return nil
	}
	full, err := l.wire.TrySend(text)
	switch {
	case !full && err == nil:
		return nil
	case isReleased(ctx):
		return l.wire.Force(text)
	case full && isImpatient(ctx):
		err = l.busyError()
	case full:
		handOver(ctx)
		ctx, cancel := l.exe.bounded(ctx)
		defer cancel()
		err = l.wire.Send(ctx, text)
	}
	if err != nil {
		l.undelivered(text, err)
	}
	return err
}

func (l *Link) busyError() *failure.Error {
	return failure.Busy.Errorf("the link to %s is busy: its queue limit is %d bytes", l.describe(), l.exe.limits.Queue)
}

// awaitRoom waits as send would, for a message that is to be sent later.
func (l *Link) awaitRoom(ctx context.Context) error {
	switch {
	case l.wire.IsClosed():
		return l.brokenError()
	case !l.wire.IsFull():
		return nil
	case isImpatient(ctx):
		return l.busyError()
	}
	handOver(ctx)
	ctx, cancel := l.exe.bounded(ctx)
	defer cancel()
	return l.wire.AwaitRoom(ctx, l.exe.limits.Queue)
}

// reply queues the answer to j. A failure always fits.
func (l *Link) reply(j *Job, text []byte, isFailure bool) error {
	if isFailure {
		l.force(text)
		return nil
	}
	l.exe.monitor.sending(l, text)
	err := l.wire.Reply(text, int(j.Size), func() { handOver(j) })
	if err != nil {
		l.undelivered(text, err)
	}
	return err
}

// force queues a short message past the limits, if the link is still open.
func (l *Link) force(text []byte) {
	l.exe.monitor.sending(l, text)
	_ = l.wire.Force(text)
}

func (l *Link) undelivered(text []byte, reason error) {
	m, _ := kqml.ParseMessage(string(text)) // If it cannot be read, the reason will do.
	l.exe.monitor.DeadLetter(l.describe(), m, reason)
}

package core

import (
	"context"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/stored"
)

// This file says what becomes of a durable object's replies and one-way sends, which wait in its
// turns until its state is stored.

// sendWhenStored is [Request.send] for a durable object.
func (r *Request) sendWhenStored(turns *stored.Turns, v envelope.Verb, text []byte) error {
	text = slices.Clone(text)
	isOwnTurn := r.job.running()
	release := func(undone *failure.Error, unstored error) {
		switch {
		case r.job.is(jobRetracted):
		case r.job.is(jobNotRun):
			// The refusal says nothing about the state.
			_ = r.send(v, text) // The asker may have gone.
		case unstored != nil:
			r.retract(unstored)
		case undone != nil && isOwnTurn:
			r.retract(undone)
		case undone != nil && r.job.is(jobSubscribed) && !v.IsFailure():
			// The event has not happened after all.
		case undone != nil && !r.job.is(jobSubscribed|jobStreamed):
			r.retract(errUndoneByAnother(r))
		default:
			if err := r.send(v, text); err != nil && !v.IsFailure() {
				r.retract(err)
			}
		}
	}
	if !turns.Hold(stored.Held{Release: release, Size: len(text) + jobOverhead}) {
		return r.send(v, text)
	}
	return nil
}

// errUndoneByAnother does not pass on the failure itself, which was meant for another asker.
func errUndoneByAnother(r *Request) *failure.Error {
	return failure.Failed.Errorf("%s answered during a turn that failed and was undone", r.job.object.name)
}

// retract sends a failure in place of the replies to r that are held.
func (r *Request) retract(cause error) {
	if r.env.IsReply() || r.job.flags.Or(jobFailed|jobRetracted)&jobRetracted != 0 {
		return
	}
	if r.key != nil {
		r.key.noteFailure()
	}
	r.span.noteFailure(cause)
	m := failure.OfHandler(cause).Message()
	text, _ := composeReply(nil, r.job.object, &r.env, envelope.Error, m, nil) // Only content can fail.
	_ = r.send(envelope.Error, text)                                           // The asker may have gone.
}

// A heldReceiver is where a held send is going.
type heldReceiver struct {
	shadow *Shadow // This is nil for a function given to Do.
	route  *route
}

// Is sees through shadows that spell one name differently.
func (r *heldReceiver) Is(receiver stored.Receiver) bool {
	other := receiver.(*heldReceiver)
	a, b := r.route, other.route
	switch {
	case r.shadow == other.shadow:
		return true
	case a.link == nil || b.link == nil:
		return a.object == b.object
	case a.link != b.link && (!a.toPeer() || !strings.EqualFold(a.link.Peer(), b.link.Peer())):
		return false
	}
	nameA, hostA := names.Split(a.receiver)
	nameB, hostB := names.Split(b.receiver)
	sameHost := hostA == "" || hostB == "" || strings.EqualFold(hostA, hostB)
	return sameHost && strings.EqualFold(nameA, nameB)
}

// holdSend keeps a one-way message until the turn that ctx belongs to is stored. Whatever can be
// checked is checked now, so that the handler learns of it. That includes the wait for room, as the
// release cannot wait.
func holdSend(ctx context.Context, turns *stored.Turns, out *outgoing, to *heldReceiver) error {
	e := to.shadow.exe
	if withheld := to.route.withheld(); withheld != nil {
		return withheld
	}
	text, err := out.compose(nil, to.route, senderOf(ctx, e), 0)
	if err != nil {
		return err
	}
	if err := awaitRoomToHold(ctx, turns, to.route); err != nil {
		return err
	}
	behalf := behalfOf(ctx, e)
	release := func(undone *failure.Error, unstored error) {
		if undone != nil || unstored != nil {
			return
		}
		if err := sendReleased(text, to.route, behalf); err != nil {
			m, _ := e.limits.parse(text) // If it cannot be read, the reason will do.
			e.monitor.DeadLetter(to.shadow.name, m, err)
			e.monitor.Warn("a one-way message failed", "receiver", to.shadow.name, "error", err)
		}
	}
	holdOrRelease(turns, stored.Held{Release: release, Size: len(text) + jobOverhead, To: to})
	return nil
}

// holdForward is holdSend for a request that is passed on. If the turn is undone, or the message cannot
// leave, the asker is told.
func (r *Request) holdForward(turns *stored.Turns, to *heldReceiver, size int, send func(context.Context) error) error {
	if to.route.link != nil {
		if err := awaitRoomToHold(&r.job, turns, to.route); err != nil {
			return err
		}
	}
	isOwnTurn := r.job.running()
	release := func(undone *failure.Error, unstored error) {
		switch {
		case unstored != nil:
			r.retract(unstored)
		case undone != nil && isOwnTurn:
			r.retract(undone)
		case undone != nil:
			r.retract(errUndoneByAnother(r))
		default:
			if err := send(releasedContext); err != nil {
				r.job.object.exe.monitor.DeadLetter(to.shadow.name, r.env.Message, err)
				r.retract(err)
			}
		}
	}
	holdOrRelease(turns, stored.Held{Release: release, Size: size + jobOverhead, To: to})
	return nil
}

func holdOrRelease(turns *stored.Turns, m stored.Held) {
	if !turns.Hold(m) {
		m.Release(nil, nil)
	}
}

// awaitRoomToHold waits while too much is waiting for the disk, or the receiver's queue is full.
func awaitRoomToHold(ctx context.Context, turns *stored.Turns, to *route) error {
	if err := turns.AwaitRoomForSend(ctx); err != nil {
		return err
	}
	if to.link != nil {
		return to.link.awaitRoom(ctx)
	}
	return to.object.awaitRoom(ctx)
}

// sendReleased queues a message that was held, without waiting.
func sendReleased(text []byte, to *route, behalf *Request) error {
	if withheld := to.withheld(); withheld != nil {
		return withheld
	}
	j, err := to.transmitText(releasedContext, text, behalf, false)
	if j == nil {
		return err
	}
	if refusal := j.push(); refusal != nil {
		return refusal
	}
	return nil
}

// releasedContext marks a message whose sender has already waited for room.
var releasedContext = context.WithValue(context.Background(), releasedKey{}, true)

type releasedKey struct{}

func isReleased(ctx context.Context) bool { return ctx.Value(releasedKey{}) != nil }

// releaseHeldSends lets everything go first that ctx's object has sent to a receiver, so that the
// message that follows does not overtake it.
func releaseHeldSends(ctx context.Context, shadow *Shadow, route *route) error {
	turns := Self(ctx).turns()
	if turns == nil {
		return nil
	}
	to := &heldReceiver{shadow, route}
	if err := turns.AwaitEarlierSends(ctx, to); err != nil {
		return err
	}
	if runningJob(ctx) != nil {
		turns.ReleaseEarly(to)
	}
	return nil
}

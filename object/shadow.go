package object

import (
	"context"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/kqml"
)

// A Shadow stands for an object or agent, here or elsewhere. When the link
// breaks or the object goes, its next use looks for the name again. It is safe
// for concurrent use and needs no closing.
//
// Its methods fill in :receiver, and :sender if the message has none.
type Shadow core.Shadow

func (s *Shadow) core() *core.Shadow { return (*core.Shadow)(s) }

// Name returns the name that the shadow was made for. For a service, it is that
// of the provider in use.
func (s *Shadow) Name() string { return s.core().Name() }

// Send sends m and opens no slot. It returns once m is queued, and waits while
// the queue is full. Any reply goes to the sending object's [Default] handler.
func (s *Shadow) Send(ctx context.Context, m kqml.Message) error {
	return public(s.core().Send(ctx, m))
}

// Ask sends m, with a :reply-with of its own choosing, and waits for the first
// reply. An error, sorry or deny is returned as a message and as an [*Error].
func (s *Shadow) Ask(ctx context.Context, m kqml.Message) (kqml.Message, error) {
	a, err := s.core().Ask(ctx, m)
	return a.Message, public(err)
}

// Start sends m like [Shadow.Ask], and returns a slot for the first reply.
func (s *Shadow) Start(ctx context.Context, m kqml.Message) (*Slot[kqml.Message], error) {
	return openSlot(ctx, s, m, slots.OneReply, wholeMessage)
}

// Open sends m like [Shadow.Ask], and returns a slot that stays for all the
// replies, until eos or a failure, or until ctx ends. If ctx has no deadline,
// each reply must come within [Limits].Wait; after a ready, that holds only while
// [Slot.Next] waits.
func (s *Shadow) Open(ctx context.Context, m kqml.Message) (*Slot[kqml.Message], error) {
	return openSlot(ctx, s, m, slots.ManyReplies, wholeMessage)
}

// Subscribe sends (subscribe :content content), and returns a slot for the
// replies that stays until ctx ends or the slot is closed. It does not wait for
// a first reply, which not every agent sends.
func (s *Shadow) Subscribe(ctx context.Context, content kqml.Value) (*Slot[kqml.Message], error) {
	return openSlot(ctx, s, kqml.NewMessage(kqml.Subscribe, content), slots.Subscription, wholeMessage)
}

func wholeMessage(a slots.Answer) (kqml.Message, error) { return a.Message, nil }

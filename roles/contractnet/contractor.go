package contractnet

import (
	"context"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/roles"
)

// A Contractor is a node's side of a protocol. Its functions run on one goroutine for each
// call, so several at once.
type Contractor[Task, Bid, Result any] struct {
	// Bid answers a call, or reports false to stay out of it.
	Bid func(ctx context.Context, task Task) (bid Bid, ok bool)

	// Accept, if not nil, may turn down an award, as when another has come since the bid.
	// If it does not, Perform follows.
	Accept func(task Task) bool

	// Perform does the task. Its ctx ends soon after the caller has given up or fallen silent.
	Perform func(ctx context.Context, task Task) (Result, error)
}

// Offer has the node answer the calls whose zone it is in.
func (p Protocol[Task, Bid, Result]) Offer(node *roles.Node, c Contractor[Task, Bid, Result]) error {
	if c.Bid == nil || c.Perform == nil {
		return fault.Errorf(object.ErrBadArgument, "a contractor needs Bid and Perform")
	}
	return p.role.Deploy(node, func(_ context.Context, caller roles.Initiator[kqml.Value]) (roles.Participant[kqml.Value], error) {
		return &bidder[Task, Bid, Result]{Contractor: c, caller: caller}, nil
	})
}

// A bidder is a contractor's participant in one call.
type bidder[Task, Bid, Result any] struct {
	Contractor[Task, Bid, Result]
	caller roles.Initiator[kqml.Value]
	task   Task
	hasBid bool
}

func (b *bidder[Task, Bid, Result]) Receive(ctx context.Context, m kqml.Value) (err error) {
	answer := step(stepDecline)
	switch word := m.At(0); {
	case word.Is(stepCall):
		if err := kqml.Unmarshal(m.At(1), &b.task); err != nil {
			return fault.Errorf(object.ErrBadArgument, "%.80s is not a task: %v", m.At(1), err)
		}
		var bid Bid
		bid, b.hasBid = b.Bid(ctx, b.task)
		if b.hasBid {
			answer, err = stepWith(stepBid, bid)
		}
	case !word.Is(stepAward):
		return fault.Errorf(object.ErrUnknownOperation, "a contractor does not understand %.80s", m)
	case b.hasBid && (b.Accept == nil || b.Accept(b.task)):
		b.hasBid = false
		answer, err = b.perform(ctx)
	}
	if err != nil {
		return err
	}
	return b.caller.Send(ctx, answer)
}

func (b *bidder[Task, Bid, Result]) perform(ctx context.Context) (kqml.Value, error) {
	_ = b.caller.Send(ctx, step(stepAccept)) // If the caller has gone, ctx says so.
	result, err := b.Perform(ctx, b.task)
	if err != nil {
		return kqml.Value{}, err
	}
	return stepWith(stepResult, result)
}

func (*bidder[Task, Bid, Result]) Exit(error) {}

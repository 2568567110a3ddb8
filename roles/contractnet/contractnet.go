// Package contractnet gives a task to the best bidder in a zone. Declare the protocol once:
//
//	var Hauling = contractnet.New[Load, Price, Receipt]("hauler")
//
// Contractors offer it, and any node may call for bids:
//
//	err := Hauling.Offer(truck, contractnet.Contractor[Load, Price, Receipt]{Bid: quote, Perform: haul})
//
//	won, err := Hauling.Call(ctx, office, nearby, load, contractnet.Terms[Price]{Compare: cmp.Compare[Price]})
//
// A task is performed by one contractor at most.
package contractnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/roles"
)

// These are the first words of the messages. (call TASK) gets (bid BID) or (decline). (award) gets
// (decline), or (accept) and later (result RESULT).
const (
	stepCall    = "call"
	stepBid     = "bid"
	stepDecline = "decline"
	stepAward   = "award"
	stepAccept  = "accept"
	stepResult  = "result"
)

func step(name string) kqml.Value { return kqml.List(kqml.Word(name)) }

func stepWith[T any](name string, payload T) (kqml.Value, error) {
	v, err := kqml.Marshal(payload)
	if err != nil {
		return v, fault.Errorf(object.ErrBadArgument, "cannot send a %T: %v", payload, err)
	}
	return kqml.List(kqml.Word(name), v), nil
}

// A Protocol is a contract net with its types.
type Protocol[Task, Bid, Result any] struct {
	role roles.Role[kqml.Value, kqml.Value]
}

// New declares a protocol. The name is that of the contractors' role.
func New[Task, Bid, Result any](name string) Protocol[Task, Bid, Result] {
	return Protocol[Task, Bid, Result]{roles.NewRole[kqml.Value, kqml.Value](name)}
}

// Terms say how bids are gathered and judged.
type Terms[Bid any] struct {
	// Compare is negative if a is the better bid. Ties, and all bids if it is nil, go by
	// the node's name.
	Compare func(a, b Bid) int

	// Wait is how long bidding lasts, unless all have answered sooner. Zero means 1 s.
	// With no bid yet, it also lasts until every node in the zone is accounted for.
	Wait time.Duration
}

// A Contract is a bid that has won, and what came of it.
type Contract[Bid, Result any] struct {
	Node   string
	Bid    Bid
	Result Result
}

type session = roles.Session[kqml.Value, kqml.Value]

// Call calls for bids, awards the task, and waits for the result for as long as ctx lasts.
// If the best bidder declines the award, the next gets it. The error is [object.ErrSorry] if
// nobody takes the task. After any other, the contract names a node that may have begun it.
func (p Protocol[Task, Bid, Result]) Call(ctx context.Context, node *roles.Node, zone roles.Zone, task Task, terms Terms[Bid]) (won Contract[Bid, Result], err error) {
	call, err := stepWith(stepCall, task)
	if err != nil {
		return won, err
	}
	s, err := p.role.Start(ctx, node, zone, call)
	if err != nil {
		return won, err
	}
	defer s.Close()
	bids, err := gather[Bid](ctx, s, cmp.Or(terms.Wait, time.Second))
	if err != nil {
		return won, err
	}
	ranking := slices.Sorted(maps.Keys(bids))
	if terms.Compare != nil {
		slices.SortStableFunc(ranking, func(a, b string) int { return terms.Compare(bids[a], bids[b]) })
	}
	s.Retain(ranking...)
	for _, bidder := range ranking {
		won = Contract[Bid, Result]{Node: bidder, Bid: bids[bidder]}
		declined, err := award(ctx, s, bidder, &won.Result)
		switch {
		case errors.Is(err, object.ErrSorry):
			// That code would say that nobody has taken the task, and invite a second call.
			return won, fault.Errorf(object.ErrFailed, "the contract with %s: %v", bidder, err)
		case err != nil:
			return won, fmt.Errorf("the contract with %s: %w", bidder, err)
		case !declined:
			return won, nil
		}
	}
	return Contract[Bid, Result]{}, fault.Errorf(object.ErrSorry, "nobody has taken the task: there were %d bids", len(bids))
}

func gather[Bid any](ctx context.Context, s *session, period time.Duration) (map[string]Bid, error) {
	bidding, cancel := context.WithTimeout(ctx, period)
	defer cancel()
	bids := map[string]Bid{}
	awaited := map[string]bool{}
	complete := false
	for !complete || len(awaited) > 0 {
		wait := bidding
		// The session bounds this wait, and says if the zone is unknown.
		if !complete && len(bids) == 0 {
			wait = ctx
		}
		event, err := s.Next(wait)
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			break
		}
		if err != nil {
			return nil, err
		}
		delete(awaited, event.Node)
		delete(bids, event.Node)
		var bid Bid
		switch {
		case event.Kind == roles.Complete:
			complete = true
		case event.Kind == roles.Entered:
			awaited[event.Node] = true
		case event.Message.At(0).Is(stepBid) && kqml.Unmarshal(event.Message.At(1), &bid) == nil:
			bids[event.Node] = bid
		}
	}
	return bids, nil
}

func award[Result any](ctx context.Context, s *session, bidder string, result *Result) (declined bool, err error) {
	if err := s.Send(ctx, bidder, step(stepAward)); errors.Is(err, object.ErrUnknownReceiver) {
		return true, nil // The bidder has gone since it bid.
	} else if err != nil {
		return false, err
	}
	for {
		event, err := s.Next(ctx)
		switch word := event.Message.At(0); {
		case err != nil:
			return false, err
		case event.Node != bidder:
		case event.Kind == roles.Left, word.Is(stepDecline):
			// A bidder that has left was closed before the award reached it.
			return true, nil
		case event.Err != nil:
			return false, event.Err
		case word.Is(stepAccept):
			s.Retain(bidder)
		case word.Is(stepResult):
			return false, kqml.Unmarshal(event.Message.At(1), result)
		}
	}
}

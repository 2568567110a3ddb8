package stored_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/stored"
	"github.com/bondkqml/bond/internal/testing/is"
)

// An account is a durable object, its keeper and its disk. The test says when a write is done.
type account struct {
	stored.Keeper
	turns             stored.Turns
	balance, captured int
	writes            []func(error)
	heldWork          int
	memory            *budget.Budget
	released          []string
}

func newAccount() *account {
	a := &account{memory: budget.New(1 << 20)}
	a.turns.Keeper = a
	a.turns.Host = a
	return a
}

func (a *account) Capture() error                { a.captured = a.balance; return nil }
func (a *account) Undo()                         { a.balance = a.captured }
func (a *account) Flush(done func(error))        { a.writes = append(a.writes, done) }
func (a *account) Name() string                  { return "account" }
func (a *account) AnnounceChanges()              {}
func (a *account) Limits() (int, *budget.Budget) { return 100, a.memory }
func (a *account) AddHeldWork(n int)             { a.heldWork += n }

func (a *account) Block(ctx context.Context) (context.Context, context.CancelFunc, bool) {
	return ctx, nil, false
}

type receiver string

func (r receiver) Is(other stored.Receiver) bool { return r == other }

func (a *account) send(to receiver, size int) {
	a.turns.Hold(stored.Held{Size: size, To: to, Release: func(undone *failure.Error, unstored error) {
		a.released = append(a.released, fmt.Sprint(to, " ", undone != nil, " ", unstored))
	}})
}

func TestMessagesLearnTheOutcomeOfTheirOwnTurn(t *testing.T) {
	a := newAccount()
	a.turns.Run(func() {
		a.balance = 5
		a.send("ann", 1)
	})
	a.turns.Run(func() {
		a.balance = 9
		a.send("bob", 1)
		a.turns.Fail(failure.Failed.Errorf("a bug"))
	})
	a.turns.Run(func() { a.send("eve", 1) })
	is.Equal(t, a.balance, 5)
	is.Equal(t, a.released, nil)
	is.Equal(t, a.heldWork, 3)

	a.writes[0](nil)
	a.writes[1](nil)
	a.writes[2](errors.New("disk full"))
	is.Equal(t, a.released, []string{"ann false <nil>", "bob true <nil>", "eve false disk full"})
	is.Equal(t, a.heldWork, 0)
	is.Equal(t, a.memory.Used(), 0)
}

func TestACallReleasesOnlyItsOwnTurnsSendsToItsReceiver(t *testing.T) {
	a := newAccount()
	a.turns.Run(func() { a.send("ann", 1) })
	a.turns.Run(func() {
		a.send("bob", 1)
		a.send("eve", 1)
		is.Failure(t, a.turns.AwaitEarlierSends(t.Context(), receiver("ann")), nil, "waiting for the disk")
		is.OK(t, a.turns.AwaitEarlierSends(t.Context(), receiver("bob")))
		a.turns.ReleaseEarly(receiver("bob"))
	})
	is.Equal(t, a.released, []string{"bob false <nil>"})
}

func TestOneTurnMayHoldOnlySoMuch(t *testing.T) {
	a := newAccount()
	a.turns.Run(func() {
		is.OK(t, a.turns.AwaitRoomForSend(t.Context()))
		a.send("ann", 100)
		is.Failure(t, a.turns.AwaitRoomForSend(t.Context()), nil, "may hold 100 bytes")
	})
}

// Package bank is a load for tests of what takes effect once. A [Book] has a family of accounts pay
// each other by keyed calls, posts and alarms, and afterwards audits them.
//
// The package's own tests run it in a simulation, and the soak runs it on real processes.
package bank

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// Family is the name of the accounts' kind.
const Family = "bank-account"

const errOverdrawn object.Code = "overdrawn"

// A payment is the argument of every operation. Its number is unique within a [Book].
type payment struct {
	Number, Amount int
	To             string        `kqml:",omitempty"`
	After          time.Duration `kqml:",omitempty"`
}

// Each operation answers with the place in the account's statement of the entry that it has made.
var (
	banking  = object.NewSubprotocol("banking")
	deposit  = object.Achieve[payment, int](banking, "deposit")
	transfer = object.Achieve[payment, int](banking, "transfer")
	credit   = object.Achieve[payment, int](banking, "credit")
	schedule = object.Achieve[payment, int](banking, "schedule")
	revoke   = object.Achieve[payment, int](banking, "revoke")
	fallDue  = object.Achieve[payment, int](banking, "fall-due", object.Private())

	askStatement = object.Ask[struct{}, statement](banking, "statement")

	accounts = checkpoint.NewFamily(Family)
)

// A Step is one of the things that can happen to a payment.
type Step string

const (
	deposited Step = "deposited" // It has come from outside the bank.
	scheduled Step = "scheduled" // Its alarm is set.
	revoked   Step = "revoked"   // Its alarm is cancelled.
	tooLate   Step = "too-late"  // Its alarm had rung when it was to be cancelled.
	bounced   Step = "bounced"   // The payer could not afford it.
	debited   Step = "debited"
	credited  Step = "credited"
)

// An Entry records one step of one payment.
type Entry struct {
	Number int
	Step   Step
}

type statement struct {
	Balance int
	Entries []Entry
}

// Rules say how accounts behave. The zero value is a sound bank.
type Rules struct {
	// WithoutOutbox has a transfer send its credit, and not post it. That loses money in a crash.
	WithoutOutbox bool

	// Witness, if not nil, sees each entry as a handler makes it, before it is stored. If it returns an
	// error, the handler fails.
	Witness func(ctx context.Context, e Entry) error
}

// Kind returns the accounts' kind, for a store.
func (r Rules) Kind() checkpoint.Kind {
	kind, err := object.NewKind(Family,
		object.Handle(deposit, (*account).deposit),
		object.Handle(transfer, (*account).transfer),
		object.Handle(credit, (*account).credit),
		object.Handle(schedule, (*account).schedule),
		object.Handle(revoke, (*account).revoke),
		object.Handle(fallDue, (*account).transfer),
		object.Handle(askStatement, (*account).statement))
	if err != nil {
		panic(err)
	}
	return checkpoint.Of[account]{Kind: kind, Family: accounts, Durable: true, Prepare: func(a *account) { a.rules = r }}
}

// An account never looks for a repeat itself. Whatever runs twice shows twice in its entries.
type account struct {
	Balance int
	Entries []Entry
	rules   Rules
}

func (a *account) enter(ctx context.Context, p payment, step Step) (place int, err error) {
	e := Entry{p.Number, step}
	a.Entries = append(a.Entries, e)
	if a.rules.Witness != nil {
		err = a.rules.Witness(ctx, e)
	}
	return len(a.Entries) - 1, err
}

func (a *account) deposit(ctx context.Context, p payment) (int, error) {
	a.Balance += p.Amount
	return a.enter(ctx, p, deposited)
}

func (a *account) credit(ctx context.Context, p payment) (int, error) {
	a.Balance += p.Amount
	return a.enter(ctx, p, credited)
}

func (a *account) transfer(ctx context.Context, p payment) (int, error) {
	if p.Amount > a.Balance {
		if _, err := a.enter(ctx, p, bounced); err != nil {
			return 0, err
		}
		return 0, errOverdrawn
	}
	a.Balance -= p.Amount
	if err := a.sendCredit(ctx, p); err != nil {
		return 0, err
	}
	return a.enter(ctx, p, debited)
}

func (a *account) sendCredit(ctx context.Context, p payment) error {
	payee := accounts.Get(object.Self(ctx).Executable(), p.To)
	if a.rules.WithoutOutbox {
		return credit.Send(ctx, payee, p)
	}
	return checkpoint.Post(ctx, credit, payee, p)
}

func (a *account) schedule(ctx context.Context, p payment) (int, error) {
	if err := checkpoint.SetAlarm(ctx, strconv.Itoa(p.Number), p.After, fallDue, p); err != nil {
		return 0, err
	}
	return a.enter(ctx, p, scheduled)
}

func (a *account) revoke(ctx context.Context, p payment) (int, error) {
	if slices.Contains(a.Entries, Entry{p.Number, debited}) || slices.Contains(a.Entries, Entry{p.Number, bounced}) {
		return a.enter(ctx, p, tooLate)
	}
	if err := checkpoint.CancelAlarm(ctx, strconv.Itoa(p.Number)); err != nil {
		return 0, err
	}
	return a.enter(ctx, p, revoked)
}

func (a *account) statement(context.Context, struct{}) (statement, error) {
	return statement{a.Balance, slices.Clone(a.Entries)}, nil
}

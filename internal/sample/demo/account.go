package demo

import (
	"context"
	"crypto/rand"
	"math"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// Accounts is the family whose objects are named as in account/ann.
var Accounts = checkpoint.NewFamily("account")

// ErrOverdrawn refuses a transfer of more than the balance.
const ErrOverdrawn object.Code = "overdrawn"

// The operations of an account. Each answers with the balance.
var (
	banking = object.NewSubprotocol("banking", object.Doc("An account that holds money."))

	Deposit = object.Achieve[DepositArgs, int64](banking, "deposit",
		object.Doc("Adds to the balance, and answers with that."))
	Transfer = object.Achieve[TransferArgs, int64](banking, "transfer",
		object.Doc("Moves money to another account, and answers with what is left."))
	DepositLater = object.Achieve[DepositLaterArgs, int64](banking, "deposit-later",
		object.Doc("Sets an alarm that makes a deposit, and answers with the balance before it."))
)

// DepositArgs is (deposit :amount 5).
type DepositArgs struct {
	Amount int64 `kqml:",required" doc:"How much; it cannot be negative."`
}

// TransferArgs is (transfer :to "bob" :amount 5).
type TransferArgs struct {
	To     string `kqml:",required" doc:"The id of the other account."`
	Amount int64  `kqml:",required" doc:"How much; it cannot be negative."`
}

// DepositLaterArgs is (deposit-later :amount 5 :after "2s").
type DepositLaterArgs struct {
	Amount int64         `kqml:",required" doc:"How much; it cannot be negative."`
	After  time.Duration `kqml:",required" doc:"How long from now."`
}

type account struct {
	Balance int64 `kqml:"balance,readonly"`
}

func checkAmount(amount int64) error {
	if amount < 0 {
		return object.ErrBadArgument.Errorf("an amount cannot be negative: %d", amount)
	}
	return nil
}

func (a *account) deposit(_ context.Context, d DepositArgs) (int64, error) {
	if err := checkAmount(d.Amount); err != nil {
		return 0, err
	}
	if d.Amount > math.MaxInt64-a.Balance {
		return 0, object.ErrBadArgument.Errorf("%d + %d does not fit in 64 bits", a.Balance, d.Amount)
	}
	a.Balance += d.Amount
	return a.Balance, nil
}

func (a *account) transfer(ctx context.Context, t TransferArgs) (int64, error) {
	if err := checkAmount(t.Amount); err != nil {
		return 0, err
	}
	if t.Amount > a.Balance {
		return 0, ErrOverdrawn.Errorf("the balance is %d, which is less than %d", a.Balance, t.Amount)
	}
	to := Accounts.Get(object.Self(ctx).Executable(), t.To)
	if err := checkpoint.Post(ctx, Deposit, to, DepositArgs{Amount: t.Amount}); err != nil {
		return 0, err
	}
	a.Balance -= t.Amount
	return a.Balance, nil
}

// refused takes back the money of a transfer that the other account would not have.
func (a *account) refused(ctx context.Context, r checkpoint.Refusal) error {
	var d DepositArgs
	if err := kqml.Unmarshal(r.Content, &d); err != nil {
		return err
	}
	_, err := a.deposit(ctx, d)
	return err
}

func (a *account) depositLater(ctx context.Context, d DepositLaterArgs) (int64, error) {
	if err := checkAmount(d.Amount); err != nil {
		return 0, err
	}
	// An alarm replaces any other of its name, and each of these deposits must be made.
	name := "deposit-" + rand.Text()
	return a.Balance, checkpoint.SetAlarm(ctx, name, d.After, Deposit, DepositArgs{Amount: d.Amount})
}

var (
	// This kind is sound.
	accountKind, _ = object.NewKind(Accounts.Name(),
		object.Handle(Deposit, (*account).deposit),
		object.Handle(Transfer, (*account).transfer),
		object.Handle(DepositLater, (*account).depositLater),
		object.HandleNotice(checkpoint.Refused, (*account).refused))

	// StoredAccount has a store host [Accounts].
	StoredAccount checkpoint.Kind = checkpoint.Of[account]{Kind: accountKind, Durable: true, Family: Accounts}
)

package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

const errClosedAccount object.Code = "closed-account"

type account struct {
	Balance  int `kqml:"balance"`
	Deposits []int
	Refusals []string
}

type amount struct{ N int }

var (
	accounts = checkpoint.NewFamily("account")
	banking  = object.NewSubprotocol("banking")
	deposit  = object.Achieve[amount, int](banking, "deposit")
	perform  = object.Achieve[amount, int](banking, "perform") // It runs the test's script.
	putOff   = object.Achieve[amount, int](banking, "defer")   // The test answers it.
	interest = object.Tell[amount](banking, "interest", object.Private())
)

// A bank is a server of accounts with a data directory, and a client.
type bank struct {
	*objecttest.Network
	t      *testing.T
	ctx    context.Context
	of     checkpoint.Of[account]
	config checkpoint.Config
	server host
	client *object.Executable

	script        func(ctx context.Context, a *account, n int) error
	beforeDeposit func(ctx context.Context, n int) error
	deferred      chan object.Reply[int]
}

func inBank(t *testing.T, test func(*testing.T, *bank), adjust ...func(*bank)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bank{Network: objecttest.NewNetwork(t, 1), t: t, ctx: context.Background(), deferred: make(chan object.Reply[int], 10)}
		b.of = checkpoint.Of[account]{Kind: b.kind(), Durable: true, Family: accounts}
		b.config = checkpoint.Config{Dir: t.TempDir(), Accept: []string{"account"}}
		for _, f := range adjust {
			f(b)
		}
		b.config.Kinds = []checkpoint.Kind{b.of}
		b.start()
		b.client = b.join("client")
		test(t, b)
	})
}

func (b *bank) kind() *object.Kind {
	add := func(a *account, ctx context.Context, args amount) (int, error) {
		a.Balance += args.N
		a.Deposits = append(a.Deposits, args.N)
		if b.beforeDeposit != nil {
			return a.Balance, b.beforeDeposit(ctx, args.N)
		}
		return a.Balance, nil
	}
	return is.Must(object.NewKind("account",
		object.Handle(deposit, add),
		object.HandleNotice(interest, func(a *account, ctx context.Context, args amount) error { return is.Err(add(a, ctx, args)) }),
		object.Handle(perform, func(a *account, ctx context.Context, args amount) (int, error) {
			err := b.script(ctx, a, args.N)
			return a.Balance, err
		}),
		object.HandleLater(putOff, func(a *account, _ context.Context, args amount, reply object.Reply[int]) error {
			a.Balance += args.N
			b.deferred <- reply
			return nil
		}),
		object.HandleNotice(checkpoint.Refused, func(a *account, _ context.Context, r checkpoint.Refusal) error {
			a.Refusals = append(a.Refusals, fmt.Sprint(r.Receiver, " ", r.Content, " ", string(r.Code)))
			return nil
		})))
}

func (b *bank) start() {
	b.server = stored(b.t, b.Start(object.Config{Name: "bank", Listen: []string{"tcp://bank:6200"}, Limits: quiet}), b.config)
}

// quiet spares the tests days of heartbeats.
var quiet = object.Limits{Heartbeat: time.Hour}

func (b *bank) join(name string) *object.Executable {
	return b.Start(object.Config{Name: name, Connect: []string{"tcp://bank:6200"}, Limits: quiet})
}

// restart stops the server, and starts it again after a time.
func (b *bank) restart(down time.Duration) {
	is.OK(b.t, b.server.Close())
	time.Sleep(down)
	b.start()
}

// crash goes on from what the disk had when it was called.
func (b *bank) crash() {
	synctest.Wait()
	b.config.Dir = is.CopyOf(b.t, b.config.Dir)
	b.Partition("bank")
	b.Cut("bank", "client")
	_ = b.server.Close() // What it does from here on is lost.
	b.Heal()
	b.start()
}

func (b *bank) account(id string) *object.Shadow { return accounts.Get(b.client, id) }

// state returns a copy of an account's, once all that can happen now has.
func (b *bank) state(id string) (copied account) {
	synctest.Wait()
	o := b.server.Object(storednames.MemberName("account", id))
	is.OK(b.t, o.Do(b.ctx, func(context.Context) error {
		copied = *o.State().(*account)
		return nil
	}))
	return copied
}

// run has an account's handler run a script.
func (b *bank) run(id string, script func(ctx context.Context, a *account) error) error {
	b.script = func(ctx context.Context, a *account, _ int) error { return script(ctx, a) }
	return is.Err(perform.Call(b.ctx, accounts.Get(b.server.Executable, id), amount{}))
}

func (b *bank) pending(id string) checkpoint.Pending {
	synctest.Wait()
	return is.Must(checkpoint.AskPending.Call(b.ctx, accounts.Get(b.server.Executable, id), none))
}

func (b *bank) stored() []string {
	return is.Must(inside.Executable(b.server.Executable).Store().(storednames.Families).Members("account", "", 1000))
}

// say sends a message as a plain agent does, and returns the answer.
func (b *bank) say(text string) string {
	agent := b.Dial("agent", "tcp://bank:6200")
	agent.Send(text)
	return agent.Receive().String()
}

var errBug = errors.New("a bug")

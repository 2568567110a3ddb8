package checkpoint_test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// post has one account post deposits to another, in one turn.
func (b *bank) post(from, to string, amounts ...int) error {
	return b.run(from, func(ctx context.Context, _ *account) error {
		for _, n := range amounts {
			if err := checkpoint.Post(ctx, deposit, accounts.Get(b.server.Executable, to), amount{n}); err != nil {
				return err
			}
		}
		return nil
	})
}

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i+1)
	}
	return all
}

func TestPostsArriveOnceAndInOrderThoughTheirReceiverFails(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		failures := map[int]int{}
		b.beforeDeposit = func(ctx context.Context, n int) error {
			failures[n]++
			switch {
			case n%7 == 0 && failures[n] < 3:
				return errBug
			case n%11 == 0 && failures[n] < 3: // A code that it only passes up is a failure too.
				return is.Err(object.Get[int](ctx, b.server.Local("resident"), "no-such"))
			}
			return nil
		}
		is.OK(t, b.post("ann", "bob", upTo(300)...))
		time.Sleep(time.Minute)
		is.Equal(t, b.state("bob").Deposits, upTo(300))
		is.Equal(t, b.state("ann").Refusals, nil)
		is.Equal(t, len(b.pending("ann").Outboxes), 0)
	})
}

func TestAPostIsUndoneWithItsTurn(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		is.Failure(t, b.run("ann", func(ctx context.Context, _ *account) error {
			is.OK(t, checkpoint.Post(ctx, deposit, accounts.Get(b.server.Executable, "bob"), amount{1}))
			is.OK(t, checkpoint.SetAlarm(ctx, "a", time.Second, deposit, amount{1}))
			return errBug
		}), object.ErrFailed)
		time.Sleep(time.Minute)
		is.Equal(t, b.stored(), nil)
	})
}

func TestARefusalIsFinalAndComesBackOnce(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		b.beforeDeposit = func(_ context.Context, n int) error {
			if n == 3 {
				return errClosedAccount
			}
			return nil
		}
		is.OK(t, b.post("ann", "bob", upTo(5)...))
		time.Sleep(time.Minute)
		is.Equal(t, b.state("bob").Deposits, upTo(5))
		is.Equal(t, b.state("ann").Refusals, []string{"account/bob (deposit :n 3) closed-account"})
		is.Mentions(t, b.say("(ask-one :receiver resident :reply-with q :content (dead-letters))"), "closed-account", "(deposit :n 3)")
		is.Mentions(t, b.say(`(tell :receiver account/ann :content (refused :receiver "x" :code "forged"))`), "(deny", "only account/ann itself")
	})
}

// A vault is a durable receiver on another server.
func (b *bank) vault(dir string) host {
	config := checkpoint.Config{Dir: dir, Kinds: []checkpoint.Kind{checkpoint.Of[account]{Kind: b.of.Kind, Durable: true}}}
	h := stored(b.t, b.join("far"), config)
	is.Must(h.store.Ensure(b.ctx, "vault", "account", nil))
	synctest.Wait()
	return h
}

func (b *bank) postToVault(vault *object.Shadow, n int) error {
	return b.run("ann", func(ctx context.Context, _ *account) error { return checkpoint.Post(ctx, deposit, vault, amount{n}) })
}

func TestAPostTakesEffectOnceHoweverLateItIsRepeated(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		dir := t.TempDir()
		far := b.vault(dir)
		b.beforeDeposit = func(context.Context, int) error {
			b.Partition("far") // The answer is lost.
			return nil
		}
		is.OK(t, b.postToVault(is.Must(b.server.Find(b.ctx, "vault")), 5))
		synctest.Wait()
		b.beforeDeposit = nil
		is.OK(t, far.Close())
		is.Failure(t, b.server.store.Remove("account/ann"), object.ErrBusy, "posts to vault")
		b.crash()
		is.OK(t, b.server.Close())
		b.Heal()

		time.Sleep(3 * 24 * time.Hour)
		far = b.vault(dir)
		time.Sleep(2 * time.Minute) // It deletes the keys that have expired.
		b.start()
		time.Sleep(time.Minute)
		is.Equal(t, len(b.pending("ann").Outboxes), 0)

		// A new object of the sender's name is another sender.
		is.OK(t, b.server.store.Remove("account/ann"))
		is.OK(t, b.postToVault(is.Must(b.server.Find(b.ctx, "vault")), 1))
		time.Sleep(time.Second)
		is.Equal(t, is.Must(object.Get[int](b.ctx, far.Local("vault"), "balance")), 6)
	})
}

func TestTheNewPostsOfARestoredSenderAreNotTakenForOld(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		far := b.vault(t.TempDir())
		post := func(n int) {
			time.Sleep(5 * time.Second)
			is.OK(t, b.postToVault(is.Must(b.server.Find(b.ctx, "vault")), n))
			time.Sleep(5 * time.Second)
		}
		post(1)
		backup := is.CopyOf(t, b.config.Dir)
		post(10)
		b.config.Dir = backup
		b.restart(0)
		post(100)
		is.Equal(t, is.Must(object.Get[int](b.ctx, far.Local("vault"), "balance")), 111)
	})
}

func TestAReceiverThatIsDownHoldsUpOnlyItsOwnPosts(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		far := b.vault(t.TempDir())
		vault := is.Must(b.server.Find(b.ctx, "vault"))
		is.OK(t, far.Close())
		is.OK(t, b.run("ann", func(ctx context.Context, _ *account) (err error) {
			for range 1000 {
				err = cmp.Or(err, checkpoint.Post(ctx, deposit, vault, amount{1}))
			}
			return err
		}))
		is.Failure(t, b.postToVault(vault, 1), object.ErrBusy, "the limit is 1000 posts")
		is.OK(t, b.post("ann", "bob", 7))
		is.Equal(t, b.state("bob").Balance, 7)

		time.Sleep(time.Minute)
		box := b.pending("ann").Outboxes[0]
		is.Equal(t, fmt.Sprint(box.Receiver, " ", box.Posts, " ", box.Content), "vault 1000 (deposit :n 1)")
		is.Equal(t, box.Failures > 5 && box.Failures < 20, true)
		is.Equal(t, b.server.store.Overdue(), checkpoint.Overdue{Posts: 1000})

		is.Equal(t, is.Must(checkpoint.DropPosts.Call(b.ctx, b.account("ann"), checkpoint.PostsTo{Receiver: "vault"})), 1000)
		is.Equal(t, len(b.state("ann").Refusals), 1000)
		is.Equal(t, b.server.store.Overdue(), checkpoint.Overdue{})
		is.OK(t, b.server.store.Remove("account/ann"))
	})
}

func TestAPostToAnOrdinaryObjectIsRetriedAfterItsFailure(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		plain := is.Must(b.client.Add("plain", b.of.Kind, new(account)))
		var runs atomic.Int32
		b.beforeDeposit = func(context.Context, int) error {
			if runs.Add(1) < 3 {
				return errBug
			}
			return nil
		}
		synctest.Wait()
		is.OK(t, b.postToVault(is.Must(b.server.Find(b.ctx, plain.Name())), 1))
		time.Sleep(time.Minute)
		is.Equal(t, runs.Load(), 3)
		is.Equal(t, len(b.pending("ann").Outboxes), 0)
	})
}

func TestWhatCannotBePosted(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		bob := accounts.Get(b.server.Executable, "bob")
		is.Failure(t, checkpoint.Post(b.ctx, deposit, bob, amount{}), nil, "only a running handler")
		synctest.Wait()
		is.Failure(t, b.postToVault(b.server.Peer("client").Shadow("x"), 1), object.ErrBadArgument, "found again by its name")
		is.Failure(t, b.post("ann", "", 1), object.ErrBadArgument, "cannot be empty")
		for text, want := range map[string]string{
			"(subscribe :content (x))":                               "one answer",
			`(tell :content "` + strings.Repeat("x", 300<<10) + `")`: "too large",
		} {
			is.Failure(t, b.run("ann", func(ctx context.Context, _ *account) error {
				return checkpoint.PostMessage(ctx, bob, is.Must(kqml.ParseMessage(text)))
			}), nil, want)
		}
		is.Equal(t, b.stored(), nil)
	})
}

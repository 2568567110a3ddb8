package checkpoint_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

const errWrongPIN object.Code = "wrong-pin"

// A till runs whatever script its test has set.
type till struct {
	Balance float64 `kqml:"balance"`
	Notes   map[string]string
}

type line struct{ Text string }

var (
	tilling = object.NewSubprotocol("tilling")
	play    = object.Achieve[line, string](tilling, "play")
	promise = object.Ask[struct{}, string](tilling, "promise") // A later script answers it.
	rang    = object.Emits[line](tilling, "rang")

	hearing = object.NewSubprotocol("hearing")
	hear    = object.Tell[line](hearing, "hear")
	query   = object.Achieve[line, string](hearing, "query")
)

// A shop is a durable till in alpha, and two listeners that are there too or in beta.
type shop struct {
	*objecttest.Network
	t          *testing.T
	ctx        context.Context
	alpha      host
	beta       *object.Executable
	config     checkpoint.Config
	till       *object.Object
	asker      *object.Shadow // This is the till, as seen from where the listeners are.
	near, next *object.Shadow

	script   func(ctx context.Context, state *till, text string) error
	promised []object.Reply[string]
	request  func(r *object.Request) error

	mu    sync.Mutex
	heard []string
}

func inShop(t *testing.T, limits object.Limits, test func(*testing.T, *shop)) {
	for _, place := range []string{"local", "remote"} {
		t.Run(place, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newShop(t, limits, place == "remote")) })
		})
	}
}

func newShop(t *testing.T, limits object.Limits, remote bool) *shop {
	s := &shop{Network: objecttest.NewNetwork(t, 1), t: t, ctx: context.Background()}
	kind := is.Must(object.NewKind("till",
		object.Handle(play, func(state *till, ctx context.Context, l line) (string, error) {
			return "done", s.script(ctx, state, l.Text)
		}),
		object.HandleLater(promise, func(_ *till, _ context.Context, _ struct{}, r object.Reply[string]) error {
			s.promised = append(s.promised, r)
			return nil
		}),
		object.Default(func(state *till, _ context.Context, r *object.Request) error {
			state.Balance--
			return s.request(r)
		})))
	s.config = checkpoint.Config{Dir: t.TempDir(), MaxBytes: 1 << 20, Kinds: []checkpoint.Kind{checkpoint.Of[till]{Kind: kind, Durable: true}}}
	s.alpha = stored(t, s.Start(object.Config{Name: "alpha", Limits: limits}), s.config)
	s.till = is.Must(s.alpha.store.Add(s.ctx, "till", "till", till{Balance: 100, Notes: map[string]string{"a": "b"}}))

	s.beta = s.alpha.Executable
	if remote {
		s.beta = s.Start(object.Config{Name: "beta", Connect: s.alpha.URLs(), Limits: limits})
	}
	listener := is.Must(object.NewKind("listener",
		object.HandleNotice(hear, func(_ any, ctx context.Context, l line) error { return s.note(ctx, l) }),
		object.HandleFunc(query, func(ctx context.Context, l line) (string, error) { return "heard", s.note(ctx, l) })))
	is.Must(s.beta.Add("near", listener, nil))
	is.Must(s.beta.Add("next", listener, nil))
	s.asker = is.Must(s.beta.Find(s.ctx, "till"))
	s.near = is.Must(s.alpha.Find(s.ctx, "near"))
	s.next = is.Must(s.alpha.Find(s.ctx, "next"))
	return s
}

func (s *shop) note(ctx context.Context, l line) error {
	switch l.Text {
	case "refuse":
		return errWrongPIN
	case "slowly":
		time.Sleep(time.Millisecond)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heard = append(s.heard, object.Self(ctx).Name()+":"+strings.TrimSpace(l.Text))
	return nil
}

// news returns what the listeners have heard since it was last called.
func (s *shop) news() string {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	heard := strings.Join(s.heard, " ")
	s.heard = nil
	return heard
}

func (s *shop) run(script func(context.Context, *till) error) error {
	s.script = func(ctx context.Context, state *till, _ string) error { return script(ctx, state) }
	return is.Err(play.Call(s.ctx, s.asker, line{}))
}

// balanceOnDisk opens a copy of the file, as a restart after a kill would.
func (s *shop) balanceOnDisk() float64 {
	config := s.config
	config.Dir = is.CopyOf(s.t, s.config.Dir)
	h := stored(s.t, bare(s.t, object.Config{}), config)
	defer h.Close()
	return is.Must(object.Get[float64](s.ctx, h.Local("till"), "balance"))
}

func (s *shop) hasBalance(want float64) {
	s.t.Helper()
	is.Equal(s.t, is.Must(object.Get[float64](s.ctx, s.asker, "balance")), want)
	is.Equal(s.t, s.balanceOnDisk(), want)
}

// overfill makes a state that the disk refuses.
func overfill(state *till) { state.Notes["large"] = strings.Repeat("x", 2<<20) }

func TestATurnThatFailsLeavesNoTrace(t *testing.T) {
	inShop(t, object.Limits{}, func(t *testing.T, s *shop) {
		events := is.Must(rang.Subscribe(s.ctx, s.asker))
		balances := is.Must(object.Watch[float64](s.ctx, s.asker, "balance"))
		is.Equal(t, is.Must(balances.Next(s.ctx)), 100)
		ended, cancel := context.WithCancel(s.ctx)
		cancel()

		for _, c := range []struct {
			want error
			end  func(context.Context, *till) error
		}{
			{object.ErrPanic, func(context.Context, *till) error { panic("a bug") }},
			{object.ErrFailed, func(context.Context, *till) error { return errors.New("plain") }},
			{object.ErrFailed, func(context.Context, *till) error { return hear.Send(ended, s.next, line{}) }},
			{errWrongPIN, func(ctx context.Context, _ *till) error { return is.Err(query.Call(ctx, s.next, line{"refuse"})) }},
			{errWrongPIN, func(ctx context.Context, _ *till) error {
				return fmt.Errorf("asking next: %w", is.Err(query.Call(ctx, s.next, line{"refuse"})))
			}},
			{object.ErrNameTaken, func(ctx context.Context, _ *till) error { return is.Err(s.alpha.store.Add(ctx, "till", "till", nil)) }},
			{object.ErrBadArgument, func(ctx context.Context, _ *till) error { return hear.Send(ctx, s.next, line{"\xff"}) }},
			{object.ErrFailed, func(_ context.Context, state *till) error {
				state.Balance = math.NaN()
				return errWrongPIN // It has decided, but that cannot be stored.
			}},
		} {
			is.Failure(t, s.run(func(ctx context.Context, state *till) error {
				state.Balance -= 10
				state.Notes["a"] = "changed"
				is.OK(t, hear.Send(ctx, s.near, line{"debited"}))
				is.OK(t, rang.Emit(ctx, line{"debited"}))
				return c.end(ctx, state)
			}), c.want)
			s.hasBalance(100)
			is.Equal(t, s.news(), "")
		}

		is.OK(t, s.run(func(ctx context.Context, state *till) error {
			is.Equal(t, state.Notes, map[string]string{"a": "b"})
			state.Balance--
			return rang.Emit(ctx, line{"first"})
		}))
		is.Equal(t, is.Must(events.Next(s.ctx)), line{"first"})
		is.Equal(t, is.Must(balances.Next(s.ctx)), 99)
	})
}

func TestATurnThatRefusesKeepsItsChanges(t *testing.T) {
	inShop(t, object.Limits{}, func(t *testing.T, s *shop) {
		failure := is.Err(query.Call(s.ctx, s.next, line{"refuse"}))
		for i, refusal := range []error{
			errWrongPIN, errWrongPIN.Errorf("try again"), fmt.Errorf("at the door: %w", errWrongPIN),
			fmt.Errorf("%w: %w", object.ErrBadArgument, failure), object.ErrSorry, object.ErrDenied.Errorf("no"),
		} {
			code, _ := errors.AsType[object.Code](refusal)
			is.Failure(t, s.run(func(ctx context.Context, state *till) error {
				state.Balance--
				is.OK(t, hear.Send(ctx, s.near, line{"counted"}))
				return refusal
			}), code)
			s.hasBalance(float64(99 - i))
			is.Equal(t, s.news(), "near:counted")
		}
	})
}

func TestNothingLeavesATurnThatTheDiskRefuses(t *testing.T) {
	inShop(t, object.Limits{}, func(t *testing.T, s *shop) {
		for _, outcome := range []error{nil, errWrongPIN} {
			is.Failure(t, s.run(func(ctx context.Context, state *till) error {
				state.Balance--
				overfill(state)
				is.OK(t, hear.Send(ctx, s.near, line{"debited"}))
				return outcome
			}), checkpoint.ErrFull)
			s.hasBalance(100)
			is.Equal(t, s.news(), "")
		}
	})
}

func TestDoIsATurnToo(t *testing.T) {
	inShop(t, object.Limits{}, func(t *testing.T, s *shop) {
		debit := func(outcome error) error {
			return s.till.Do(s.ctx, func(ctx context.Context) error {
				s.till.State().(*till).Balance--
				is.OK(t, hear.Send(ctx, s.near, line{fmt.Sprint(outcome)}))
				return outcome
			})
		}
		plain := errors.New("plain")
		is.Failure(t, debit(plain), plain)
		is.Failure(t, debit(errWrongPIN), errWrongPIN)
		s.hasBalance(99)
		is.Equal(t, s.news(), "near:wrong-pin")
	})
}

func TestAnAnswerGivenInAFailedTurnIsWithdrawn(t *testing.T) {
	inShop(t, object.Limits{}, func(t *testing.T, s *shop) {
		promised := is.Must(promise.Start(s.ctx, s.asker, none))
		is.Failure(t, s.run(func(context.Context, *till) error {
			is.OK(t, s.promised[0].Send("paid"))
			return errors.New("a private reason")
		}), object.ErrFailed, "a private reason")
		err := is.Err(promised.Next(s.ctx))
		is.Failure(t, err, object.ErrFailed, "undone")
		is.Equal(t, strings.Contains(err.Error(), "private"), false)

		question := kqml.MustParseMessage("(achieve :content (query :text forwarded))")
		for _, handler := range []func(*object.Request) error{
			func(r *object.Request) error {
				is.OK(t, r.Reply(kqml.MustParseMessage("(tell :content paid)")))
				return errors.New("after the reply")
			},
			func(r *object.Request) error {
				r.Fail(errors.New("given as the answer"))
				return nil
			},
			func(r *object.Request) error {
				is.OK(t, r.Forward(s.near, kqml.Message{}))
				return errors.New("after forwarding")
			},
		} {
			s.request = handler
			is.Failure(t, is.Err(s.asker.Ask(s.ctx, question)), object.ErrFailed)
			s.hasBalance(100)
			is.Equal(t, s.news(), "")
		}
		is.Equal(t, is.Must(object.AskStatus.Call(s.ctx, s.beta.Local("resident"), none)).DeadLetters, 0) // No question had two answers.

		s.request = func(r *object.Request) error { return r.Forward(s.near, kqml.Message{}) }
		is.Equal(t, is.Must(s.asker.Ask(s.ctx, question)).Content().Text(), "heard")
		s.hasBalance(99)
	})
}

func TestACallReleasesOnlyTheSendsToItsReceiverAndCommitsNothing(t *testing.T) {
	inShop(t, object.Limits{}, func(t *testing.T, s *shop) {
		sameReceiver := is.Must(s.alpha.Find(s.ctx, "NEAR@"+s.beta.Name()))
		is.Failure(t, s.run(func(ctx context.Context, state *till) error {
			state.Balance--
			is.OK(t, hear.Send(ctx, s.near, line{"1"}))
			is.OK(t, hear.Send(ctx, s.next, line{"held"}))
			is.OK(t, hear.Send(ctx, s.near, line{"2"}))
			is.Must(query.Call(ctx, sameReceiver, line{"3"}))
			is.OK(t, hear.Send(ctx, s.near, line{"4"}))
			is.Must(is.Must(query.Start(ctx, s.near, line{"5"})).Next(ctx))
			is.OK(t, hear.Send(ctx, s.near, line{"held"}))
			panic("a bug")
		}), object.ErrPanic)
		s.hasBalance(100)
		is.Equal(t, s.news(), "near:1 near:2 near:3 near:4 near:5")
	})
}

func TestATurnCanReadALongStream(t *testing.T) {
	inShop(t, object.Limits{}, func(t *testing.T, s *shop) {
		const length = 10_000 // This is more than the stream runs ahead.
		numbers := patterns.NewStream[struct{}, int](object.NewSubprotocol("numbering"), "numbers")
		kind := is.Must(object.NewKind("numberer", patterns.HandleStream(numbers, func(any, context.Context, struct{}) iter.Seq2[int, error] {
			return func(yield func(int, error) bool) {
				for i := 0; i < length && yield(1, nil); i++ {
				}
			}
		})))
		is.Must(s.beta.Add("numberer", kind, nil))
		numberer := is.Must(s.alpha.Find(s.ctx, "numberer"))
		is.OK(t, s.run(func(ctx context.Context, state *till) error {
			for n, err := range numbers.All(ctx, numberer, none) {
				if err != nil {
					return err
				}
				state.Balance += float64(n)
			}
			return nil
		}))
		s.hasBalance(100 + length)
	})
}

func TestDoDoesNotOvertakeAHeldSend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t, object.Limits{}, false)
		is.OK(t, s.run(func(ctx context.Context, _ *till) error {
			is.OK(t, hear.Send(ctx, s.near, line{"1"}))
			return s.alpha.Object("near").Do(ctx, func(ctx context.Context) error { return s.note(ctx, line{"2"}) })
		}))
		is.Equal(t, s.news(), "near:1 near:2")
	})
}

func TestOrderHoldsAcrossTurnsThatWaitForTheDisk(t *testing.T) {
	inShop(t, object.Limits{}, func(t *testing.T, s *shop) {
		var want []string
		s.script = func(ctx context.Context, state *till, text string) error {
			state.Balance++
			switch int(state.Balance) % 5 {
			case 0:
				return is.Err(query.Call(ctx, s.near, line{text}))
			case 2:
				return hear.Send(s.till.Context(), s.near, line{text})
			}
			return hear.Send(ctx, s.near, line{text})
		}
		for i := range 100 {
			is.OK(t, play.Send(s.ctx, s.asker, line{fmt.Sprint(i)}))
			want = append(want, fmt.Sprint("near:", i))
		}
		s.hasBalance(200)
		is.Equal(t, s.news(), strings.Join(want, " "))
	})
}

func TestAHandlerCanCommitHalfWay(t *testing.T) {
	inShop(t, object.Limits{}, func(t *testing.T, s *shop) {
		is.Failure(t, s.run(func(ctx context.Context, state *till) error {
			state.Balance = 90
			is.OK(t, hear.Send(ctx, s.near, line{"before"}))
			is.OK(t, object.Commit(ctx))
			is.Equal(t, s.balanceOnDisk(), 90)
			state.Balance = 80
			is.OK(t, hear.Send(ctx, s.near, line{"after"}))
			panic("a bug")
		}), object.ErrPanic)
		s.hasBalance(90)
		is.Equal(t, s.news(), "near:before")

		is.Failure(t, s.run(func(ctx context.Context, state *till) error {
			overfill(state)
			is.Failure(t, object.Commit(ctx), checkpoint.ErrFull)
			delete(state.Notes, "large")
			state.Balance = 70
			return nil
		}), checkpoint.ErrFull)
		s.hasBalance(90)
		is.Failure(t, object.Commit(s.till.Context()), nil, "running handler")
	})
}

func TestAHeldSendThatFailsIsADeadLetter(t *testing.T) {
	inShop(t, object.Limits{}, func(t *testing.T, s *shop) {
		is.OK(t, s.till.Do(s.ctx, func(ctx context.Context) error {
			is.OK(t, hear.Send(ctx, s.near, line{"lost"}))
			s.beta.Object("near").Remove()
			s.Cut("alpha", "beta")
			time.Sleep(time.Millisecond)
			return nil
		}))
		letters := is.Must(s.alpha.Local("resident").Ask(s.ctx, kqml.MustParseMessage("(ask-one :content (dead-letters))")))
		is.Mentions(t, letters.String(), `(hear :text "lost")`)
		is.Equal(t, s.news(), "")
	})
}

func TestHeldSendsWaitForASlowReceiverAndAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t, object.Limits{Queue: 4096}, false)
		s.script = func(ctx context.Context, state *till, _ string) error {
			state.Balance++
			return hear.Send(ctx, s.near, line{"slowly"})
		}
		for range 200 {
			is.Must(play.Call(s.ctx, s.asker, line{}))
			if backlog := s.alpha.Object("near").Backlog(); backlog > 2*4096 {
				t.Fatalf("the receiver has %d bytes queued", backlog)
			}
		}
		<-inside.Object(s.alpha.Object("near")).Idle()
		is.Equal(t, strings.Count(s.news(), "slowly"), 200)

		is.Failure(t, s.run(func(ctx context.Context, state *till) (err error) {
			state.Balance = 0
			for i := 0; i < 1000 && err == nil; i++ {
				err = hear.Send(ctx, s.near, line{"many"})
			}
			return err
		}), object.ErrLimit, "Commit")
		s.hasBalance(300)
		is.Equal(t, s.news(), "")
	})
}

func TestCloseDeliversTheSendsThatWaitForTheDisk(t *testing.T) {
	inShop(t, object.Limits{}, func(t *testing.T, s *shop) {
		s.script = func(ctx context.Context, state *till, text string) error {
			state.Balance++
			return hear.Send(ctx, s.near, line{text})
		}
		is.OK(t, play.Send(s.ctx, s.till.Shadow(), line{"last"}))
		is.OK(t, s.alpha.Close())
		is.Equal(t, s.news(), "near:last")
	})
}

func TestATurnIsUndoneWithoutADirectoryToo(t *testing.T) {
	fail := object.Achieve[struct{}, int](object.NewSubprotocol("failing"), "fail")
	kind := is.Must(object.NewKind("till", object.Handle(fail, func(state *till, _ context.Context, _ struct{}) (int, error) {
		state.Balance--
		return 0, errors.New("plain")
	})))
	h := open(t, checkpoint.Config{Kinds: []checkpoint.Kind{checkpoint.Of[till]{Kind: kind, Durable: true}}})
	shadow := is.Must(h.store.Add(t.Context(), "till", "till", nil)).Shadow()
	is.Failure(t, is.Err(fail.Call(t.Context(), shadow, none)), object.ErrFailed)
	is.Equal(t, is.Must(object.Get[float64](t.Context(), shadow, "balance")), 0)
}

func TestReadingAnObjectInItsFirstStateWritesNothing(t *testing.T) {
	type door struct {
		Position string `kqml:"position,readonly"`
	}
	swinging := object.NewSubprotocol("swinging", object.States("position", "shut", "open"))
	shut := object.Achieve[struct{}, bool](swinging, "shut", object.Leads("open", "shut"))
	kind := is.Must(object.NewKind("door", object.HandleFunc(shut, func(context.Context, struct{}) (bool, error) { return true, nil })))
	dir := t.TempDir()
	h := open(t, checkpoint.Config{Dir: dir, Kinds: []checkpoint.Kind{checkpoint.Of[door]{Kind: kind, Durable: true}}})
	shadow := is.Must(h.store.Add(t.Context(), "door", "door", nil)).Shadow()
	before := is.Must(os.ReadFile(filepath.Join(dir, "bond.db")))

	is.Equal(t, is.Must(object.Get[string](t.Context(), shadow, "position")), "shut")
	is.Failure(t, is.Err(shut.Call(t.Context(), shadow, none)), object.ErrOutOfTurn)
	is.Equal(t, bytes.Equal(is.Must(os.ReadFile(filepath.Join(dir, "bond.db"))), before), true)
}

func TestAHandlersOwnCodeDecidesThoughItWrapsAnUnsentCall(t *testing.T) {
	inShop(t, object.Limits{}, func(t *testing.T, s *shop) {
		s.script = func(ctx context.Context, state *till, _ string) error {
			state.Balance++
			cancelled, cancel := context.WithCancel(ctx)
			cancel()
			err := fmt.Errorf("%w: %w", errWrongPIN, is.Err(query.Call(cancelled, s.near, line{})))
			is.Equal(t, object.MayHaveRun(err), false)
			return err
		}
		is.Failure(t, is.Err(play.Call(s.ctx, s.asker, line{})), errWrongPIN)
		is.Equal(t, is.Must(object.Get[float64](s.ctx, s.asker, "balance")), 101)
	})
}

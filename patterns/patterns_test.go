package patterns_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	span struct {
		To     int
		FailAt int `kqml:"fail-at,omitempty"`
		Pad    int `kqml:",omitempty"`
	}
	number struct {
		N   int
		Pad string `kqml:",omitempty"`
	}
	numbers struct{ made, running atomic.Int64 }

	login  struct{ User string }
	bank   struct{ closed chan string }
	teller struct {
		User string `kqml:"user"`
		bank *bank
	}
)

var (
	ctx = context.Background()

	count       = patterns.NewStream[span, number](object.NewSubprotocol("counting"), "count")
	numbersKind = is.Must(object.NewKind("numbers", patterns.HandleStream(count, (*numbers).count)))

	logIn    = patterns.NewService[login](object.NewSubprotocol("banking"), "log-in")
	bankKind = is.Must(object.NewKind("bank", patterns.HandleClients(logIn, is.Must(object.NewKind("teller")), (*bank).accept)))
)

func (s *numbers) count(_ context.Context, a span) iter.Seq2[number, error] {
	return func(yield func(number, error) bool) {
		s.running.Add(1)
		defer s.running.Add(-1)
		for n := 1; n <= a.To; n++ {
			s.made.Add(1)
			if n == a.FailAt {
				yield(number{}, errors.New("out of fingers"))
				return
			}
			if !yield(number{n, strings.Repeat("x", a.Pad)}, nil) {
				return
			}
		}
	}
}

func (b *bank) accept(_ context.Context, l login) (*teller, error) {
	if l.User == "mallory" {
		return nil, errors.New("no such account")
	}
	return &teller{l.User, b}, nil
}

func (t *teller) Close() error {
	t.bank.closed <- t.User
	return nil
}

type world struct {
	*objecttest.Network
	alpha, caller *object.Executable
	numbers       *numbers
	bank          *bank
}

func (w *world) find(name string) *object.Shadow { return is.Must(w.caller.Find(ctx, name)) }

func inWorld(t *testing.T, remote bool, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Network: objecttest.NewNetwork(t, 1), numbers: &numbers{}, bank: &bank{make(chan string, 9)}}
		w.alpha = w.Start(object.Config{Name: "alpha"})
		is.Must(w.alpha.Add("numbers", numbersKind, w.numbers))
		is.Must(w.alpha.Add("bank", bankKind, w.bank))
		w.caller = w.alpha
		if remote {
			w.caller = w.Start(object.Config{Name: "beta", Connect: w.alpha.URLs()})
		}
		test(t, w)
	})
}

func nearAndFar(t *testing.T, test func(*testing.T, *world)) {
	t.Run("local", func(t *testing.T) { inWorld(t, false, test) })
	t.Run("remote", func(t *testing.T) { inWorld(t, true, test) })
}

func TestAgentsUseThePatterns(t *testing.T) {
	inWorld(t, false, func(_ *testing.T, w *world) { w.Play("testdata/agents.txt", w.alpha.URLs()[0]) })
}

func TestStreamsArriveWholeAndInOrder(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world) {
		for _, to := range []int{0, 1, 2048, 4096, 10_000} {
			got := 0
			for n, err := range count.All(ctx, w.find("numbers"), span{To: to}) {
				got++
				is.Equal(t, is.Must(n, err).N, got)
			}
			is.Equal(t, got, to)
		}
		var results []string
		for n, err := range count.All(ctx, w.find("numbers"), span{To: 5, FailAt: 3}) {
			results = append(results, fmt.Sprint(n.N, err))
		}
		for m, err := range patterns.StreamAll(ctx, w.find("numbers"), kqml.MustParse("(count :to 1)")) {
			results = append(results, is.Must(m, err).Content().String())
		}
		is.Equal(t, results, []string{"1 <nil>", "2 <nil>", "0 out of fingers", "(:n 1)"})
	})
}

func TestASlowLoopHoldsTheStreamBack(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world) {
		for pad, most := range map[int]int64{0: 4104, 1 << 20: 8} {
			w.numbers.made.Store(0)
			for n, err := range count.All(ctx, w.find("numbers"), span{To: 1e6, Pad: pad}) {
				is.OK(t, err)
				time.Sleep(time.Minute)
				if n.N == 3 {
					break
				}
			}
			time.Sleep(time.Second)
			is.Equal(t, w.numbers.made.Load() <= most && w.numbers.running.Load() == 0, true)
		}
	})
}

func TestAnAgentThatReadsSlowlyHoldsTheStreamBack(t *testing.T) {
	inWorld(t, false, func(t *testing.T, w *world) {
		ann := w.Dial("ann", w.alpha.URLs()[0])
		ann.Send("(stream-all :receiver numbers :content (count :to 300 :pad 100000))")
		time.Sleep(time.Minute)
		is.Equal(t, w.numbers.made.Load() < 30, true)
		for range 300 {
			is.Equal(t, ann.Receive().Verb(), kqml.Tell)
		}
		is.Equal(t, ann.Receive().Verb(), kqml.EOS)
	})
}

func TestStandbyWithAnAgentThatIsNotBond(t *testing.T) {
	inWorld(t, false, func(t *testing.T, w *world) {
		listener := is.Must(w.Host("old").Listen("old:1"))
		defer listener.Close()
		to := is.Must(inside.Maintain(w.alpha, "old:1", nil)).Shadow("old")
		old := objecttest.NewAgent(t, is.Must(listener.Accept()))
		got := make(chan string, 9)
		go func() {
			defer close(got)
			for m, err := range patterns.Standby(ctx, to, kqml.MustParseMessage("(stream-all :content (p ?x))")) {
				got <- fmt.Sprint(m.Content(), " ", err)
			}
		}()
		old.Receive() // the greeting
		standby := old.Receive()
		old.Send(fmt.Sprintf("(ready :in-reply-to %s :reply-with g7)", standby.Get(kqml.ReplyWith)))
		is.Mentions(t, old.Receive().String(), "(next", ":in-reply-to g7)")
		old.Send(fmt.Sprintf("(tell :in-reply-to %s :content (p 1))", standby.Content().Get(kqml.ReplyWith)))
		is.Equal(t, <-got, "(p 1) <nil>")
		is.Mentions(t, old.Receive().String(), "(next")
		is.Mentions(t, <-got, "timed out")
		is.Mentions(t, old.Receive().String(), "(discard", ":in-reply-to g7)")
	})
}

func TestEachClientHasItsOwnServingObject(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world) {
		opening, cancel := context.WithTimeout(ctx, time.Second)
		ann, bob := is.Must(logIn.Open(opening, w.find("bank"), login{"ann"})), is.Must(logIn.Open(ctx, w.find("bank"), login{"bob"}))
		cancel()
		is.Failure(t, is.Err(logIn.Open(ctx, w.find("bank"), login{"mallory"})), object.ErrDenied, "no such account")
		time.Sleep(time.Hour)
		is.Equal(t, is.Must(object.Get[string](ctx, ann.Shadow, "user")), "ann")
		ann.Close()
		is.Equal(t, <-w.bank.closed, "ann")
		is.Failure(t, is.Err(object.Get[string](ctx, ann.Shadow, "user")), object.ErrUnknownReceiver)
		is.Equal(t, is.Must(object.Get[string](ctx, bob.Shadow, "user")), "bob")
		w.Cut("alpha", "beta")
		if w.caller == w.alpha {
			is.OK(t, w.alpha.Close())
		}
		is.Equal(t, <-w.bank.closed, "bob")
	})
}

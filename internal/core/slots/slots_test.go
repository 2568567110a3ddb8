package slots_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// In these tests a question is a string.
type source = slots.Source[string]

type host struct {
	*slots.Table[string]
	discarded []string
}

func (h *host) Discard(question string, _ kqml.Value, _ slots.Mode) {
	h.discarded = append(h.discarded, question)
}

func (*host) Block(context.Context, string) (func(), error) { return func() {}, nil }
func (*host) ClosedError() error                            { return errors.New("closed") }

func (*host) Spawn(f func()) bool {
	go f()
	return true
}

func withTable(t *testing.T, test func(*testing.T, *host)) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(1 << 20)
		h := new(host)
		h.Table = slots.NewTable(slots.Config{Limit: 2, QueueLimit: 1000, Wait: time.Minute, Memory: memory}, h)
		test(t, h)
		is.Equal(t, h.Len(), 0)
		is.Equal(t, memory.Used(), 0)
	})
}

func result(n int64) slots.Answer { return slots.Answer{Content: kqml.Int(n), Kind: slots.Result} }

func TestOnlyTheSourceThatWasAskedMayAnswer(t *testing.T) {
	withTable(t, func(t *testing.T, h *host) {
		var asked, other source
		w := is.Must(h.BeginCall(t.Context(), &asked, "ann", "question", true))
		id, ours := slots.ParseLabel(slots.Label(w.ID()))
		is.Equal(t, ours && h.Issued(id), true)
		is.Equal(t, h.Deliver(&other, id, result(1)), false)
		is.Equal(t, h.Deliver(&asked, id, result(2)), true)
		is.Equal(t, h.Deliver(&asked, id, result(3)), false)
		is.Equal(t, h.AwaitCall(t.Context(), w), result(2))
	})
}

func TestACallEndsWithItsSourceOrItsDeadline(t *testing.T) {
	withTable(t, func(t *testing.T, h *host) {
		var silent, broken source
		first := is.Must(h.BeginCall(t.Context(), &silent, "ann", "", true))
		second := is.Must(h.BeginCall(t.Context(), &broken, "bob", "", true))
		is.Failure(t, is.Err(h.BeginCall(t.Context(), &silent, "ann", "", true)), nil, "the limit is 2")
		h.FailSource(&broken, io.ErrClosedPipe)
		is.Failure(t, h.AwaitCall(t.Context(), second).Err, io.ErrClosedPipe)
		is.Failure(t, is.Err(h.BeginCall(t.Context(), &broken, "bob", "", true)), io.ErrClosedPipe)
		is.Failure(t, h.AwaitCall(t.Context(), first).Err, nil, "no answer from ann within 1m0s")
	})
}

func TestASubscriptionIsRenewedWithAGap(t *testing.T) {
	withTable(t, func(t *testing.T, h *host) {
		var slot *slots.Slot[string]
		var sources []*source
		subscribe := func(context.Context) slots.Attempt {
			from := new(source)
			sources = append(sources, from)
			id := is.Must(slot.List(from, "news", false))
			h.Deliver(from, id, result(int64(len(sources))))
			return slots.Attempt{Err: slot.Sent(id, "news", nil)}
		}
		next := func() slots.Answer {
			a, _ := slot.Next(t.Context())
			return a
		}
		slot = h.NewSlot(slots.Options{
			Mode: slots.Subscription, Target: "ann", Renewal: slots.Renewal{Context: t.Context(), Relocatable: true, Attempt: subscribe},
		})
		is.OK(t, subscribe(t.Context()).Err)
		is.Equal(t, next(), result(1))
		h.FailSource(sources[0], failure.Unreachable.Errorf("the link broke"))
		is.Failure(t, next().Err, nil, "the subscription to ann was renewed")
		is.Equal(t, next(), result(2))
		synctest.Wait()
		slot.Close(io.EOF)
		is.Equal(t, h.discarded, []string{"news"})
	})
}

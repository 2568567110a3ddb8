//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// answerTimeout is the default Limits.Wait, and some more.
const answerTimeout = 40 * time.Second

// asks counts how questions ended.
type asks struct {
	replies, errors          atomic.Int64
	wrong, surplus, unending atomic.Int64
}

func (a *asks) ended(err error, right bool) {
	switch {
	case err != nil:
		a.errors.Add(1)
	case right:
		a.replies.Add(1)
	default:
		a.wrong.Add(1)
	}
}

func (a *asks) report() {
	replies := a.replies.Load()
	errors := a.errors.Load()
	wrong := a.wrong.Load()
	surplus := a.surplus.Load()
	unending := a.unending.Load()
	printRow("An ask ends in one reply or one error",
		fmt.Sprintf("%s replies and %s errors; %d wrong, %d answered twice, %d never ended", grouped(replies), grouped(errors), wrong, surplus, unending),
		verdict(replies > 0 && wrong+surplus+unending == 0))
}

func think(ctx context.Context) bool { return pause(ctx, rand.N(time.Second)) }

// token is usually short, and now and then longer than a link's buffers.
func token() kqml.Value {
	text := strconv.FormatUint(rand.Uint64(), 36)
	if rand.N(200) == 0 {
		text = strings.Repeat(text, 10_000)
	}
	return kqml.String(text)
}

// call is a Go program's use of one link.
func (m *mix) call(ctx context.Context, c *object.Connection, at place) {
	echo := c.Shadow("echo")
	sleeper := c.Shadow("sleeper")
	for think(ctx) {
		overdue := time.AfterFunc(2*answerTimeout, func() { fatalf("a call to %s never ended", at.name) })
		began := time.Now()
		ledger := ledgerName(at.name, rand.N(ledgersEach))
		switch n := rand.N(100); {
		case n < 70:
			sent := token()
			got, err := demo.Echo.Call(background, echo, demo.EchoArgs{Value: sent})
			m.asks.ended(err, got == sent)
		case n < 90:
			least := m.ledgers.begin(ledger)
			entries, err := enter.Call(background, c.Shadow(ledger), struct{}{})
			if !object.MayHaveRun(err) {
				m.ledgers.withdraw(ledger)
			}
			m.asks.ended(err, err == nil && m.ledgers.acknowledge(ledger, least, entries))
		case n < 95:
			got, err := demo.Sleep.Call(background, sleeper, demo.SleepArgs{MS: 2})
			m.asks.ended(err, got == "awake")
		default:
			watch(ctx, c.Shadow(ledger))
		}
		overdue.Stop()
		if time.Since(began) > answerTimeout {
			m.asks.unending.Add(1)
		}
	}
}

// watch holds a subscription for a while, through whatever happens.
func watch(ctx context.Context, ledger *object.Shadow) {
	ctx, cancel := context.WithTimeout(ctx, rand.N(4*time.Second))
	defer cancel()
	if slot, err := object.Watch[int64](ctx, ledger, "entries"); err == nil {
		for range slot.All(ctx) { //nolint:errcheck // only the traffic matters
		}
		slot.Close()
	}
}

// agent is a plain KQML agent's use of one link after another. It sees all that
// comes, so it can tell a second answer. Two thirds of its questions are relayed to
// other servers.
func (m *mix) agent(ctx context.Context, s *site, at place) {
	for think(ctx) {
		if conn, err := s.dialAgent(ctx, at); err == nil {
			m.converse(ctx, s, conn)
		}
	}
}

type question struct {
	text    string
	asked   time.Time
	isRight func(content kqml.Value) bool
}

func (m *mix) question(to place, label string) question {
	if rand.N(5) > 0 {
		sent := token()
		text := fmt.Sprintf("(ask-one :receiver echo@%s :reply-with %s :content (echo :value %s))\n", to.name, label, sent)
		return question{text, time.Now(), func(got kqml.Value) bool { return got == sent }}
	}
	ledger := ledgerName(to.name, rand.N(ledgersEach)) // for the directory to find
	least := m.ledgers.begin(ledger)
	return question{fmt.Sprintf("(achieve :receiver %s :reply-with %s :content (enter))\n", ledger, label), time.Now(), func(got kqml.Value) bool {
		entries, _ := got.Int()
		return m.ledgers.acknowledge(ledger, least, entries)
	}}
}

// converse asks without waiting, until the link breaks or ctx ends. A break is the
// error of all the questions that are open.
func (m *mix) converse(ctx context.Context, s *site, conn net.Conn) {
	var mu sync.Mutex
	open := map[string]question{}
	lasts, broke := context.WithCancel(ctx)
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		defer broke()
		for r := kqml.NewReader(conn); ; {
			answer, err := r.Read()
			if _, torn := errors.AsType[*kqml.SyntaxError](err); err != nil && !torn {
				return
			} else if torn {
				continue
			}
			mu.Lock()
			label := answer.Get(kqml.InReplyTo).String()
			q, asked := open[label]
			delete(open, label)
			mu.Unlock()
			if failure := object.ErrorOf(answer); asked {
				m.asks.ended(failure, failure == nil && q.isRight(answer.Content()))
			} else {
				log.Printf("an answer that was not due: %.200s", answer)
				m.asks.surplus.Add(1)
			}
		}
	}()
	waiting := func() int {
		mu.Lock()
		defer mu.Unlock()
		for label, q := range open {
			if time.Since(q.asked) > answerTimeout {
				log.Printf("no answer to %.100s", q.text)
				m.asks.unending.Add(1)
				delete(open, label)
			}
		}
		return len(open)
	}
	for n := 0; think(lasts); n++ {
		if label := "a" + strconv.Itoa(n); waiting() < 4 {
			q := m.question(s.place(rand.N(len(s.places))), label)
			mu.Lock()
			open[label] = q
			mu.Unlock()
			_ = conn.SetWriteDeadline(time.Now().Add(answerTimeout))
			_, _ = conn.Write([]byte(q.text)) // the reader sees a break
		}
	}
	eventually(2*answerTimeout, func() bool { return isClosed(gone) || waiting() == 0 })
	_ = conn.Close()
	<-gone
	m.asks.errors.Add(int64(len(open)))
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

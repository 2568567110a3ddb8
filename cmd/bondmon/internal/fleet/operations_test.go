package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

type loaf struct{ Milliseconds int }

var (
	bake     = object.Achieve[loaf, bool](object.NewSubprotocol("baking"), "bake")
	ovenKind = is.Must(object.NewKind("oven", object.HandleFunc(bake, func(_ context.Context, l loaf) (bool, error) {
		time.Sleep(time.Duration(l.Milliseconds) * time.Millisecond)
		if l.Milliseconds > 100 {
			return false, errors.New("it is burnt")
		}
		return true, nil
	})))
)

func addOvens(exe *object.Executable) error {
	return errors.Join(is.Err(exe.Add("oven-0", ovenKind, nil)), is.Err(exe.Add("oven-1", ovenKind, nil)))
}

func watchOne(t *testing.T, network *objecttest.Network, url string) (latest func() fleet.Executable) {
	f := is.Must(fleet.Watch([]string{url}, object.Config{Network: network.Host("monitor")}))
	t.Cleanup(f.Close)
	return func() fleet.Executable {
		all, _ := f.Snapshot()
		return all[0]
	}
}

func isBetween[N float64 | time.Duration](t *testing.T, got, low, high N) {
	t.Helper()
	if got < low || got > high {
		t.Errorf("got %v, want %v to %v", got, low, high)
	}
}

func TestAnOperationsFiguresFollowItsMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := objecttest.NewNetwork(t, 1)
		bakery := network.Start(object.Config{Name: "bakery"}, addOvens)
		latest := watchOne(t, network, bakery.URLs()[0])
		time.Sleep(5 * time.Second)
		is.Equal(t, len(latest().Operations.Items), 0) // Polling is not counted.

		// Each second has ten messages, of which one is slow and fails.
		for i := range 600 {
			l := loaf{Milliseconds: 10}
			if i%10 == 0 {
				l.Milliseconds = 910
			}
			_, _ = bake.Call(t.Context(), bakery.Local(fmt.Sprint("oven-", i%2)), l)
		}
		is.Equal(t, len(latest().Operations.Items), 1)
		busy := latest().Operations.Items[0]
		is.Equal(t, busy.OperationName, observe.OperationName{Kind: "oven", Subprotocol: "baking", Operation: "bake"})
		isBetween(t, busy.Rate, 9.5, 10.5)
		isBetween(t, busy.ErrorRate, 0.9, 1.1)
		isBetween(t, busy.Median, 8*time.Millisecond, 17*time.Millisecond)
		isBetween(t, busy.P99, 524*time.Millisecond, 1049*time.Millisecond)

		time.Sleep(40 * time.Second)
		idle := latest().Operations.Items[0]
		is.Equal(t, fmt.Sprint(idle.Count, idle.Errors, idle.Seconds, idle.Rate, idle.ErrorRate, idle.P99), "600 60 60 0 0 0s")

		bakery = network.Restart(bakery)
		time.Sleep(10 * time.Second)
		is.Must(bake.Call(t.Context(), bakery.Local("oven-0"), loaf{10}))
		time.Sleep(2 * time.Second)
		restarted := latest().Operations.Items[0]
		is.Equal(t, fmt.Sprint(restarted.Count, restarted.Errors), "1 0")
		isBetween(t, restarted.Rate, 0.05, 0.5)
	})
}

// An impostor is a plain agent that answers as a resident does.
type impostor struct {
	mu      sync.Mutex
	offered string       // This is the one operation that it describes.
	answer  kqml.Message // This is its answer to (operations).
	asked   int          // This counts those questions.
}

func watchImpostor(t *testing.T, i *impostor) (latest func() fleet.Executable) {
	network := objecttest.NewNetwork(t, 1)
	listener := is.Must(network.Host("odd").Listen("odd:6200"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			i.serve(conn)
		}
	}()
	return watchOne(t, network, "tcp://odd:6200")
}

func (i *impostor) serve(conn net.Conn) {
	defer conn.Close()
	reader := kqml.NewReader(conn)
	for {
		m, err := reader.Read()
		if err != nil {
			return
		}
		if label := m.Get(kqml.ReplyWith); !label.IsZero() {
			fmt.Fprintln(conn, i.answerTo(m.Content().At(0).Text()).With(kqml.InReplyTo, label))
		}
	}
}

func (i *impostor) answerTo(question string) kqml.Message {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch question {
	case "status":
		return kqml.NewMessage(kqml.Tell, kqml.MustParse("(:name odd)"))
	case "links", "dead-letters":
		return kqml.NewMessage(kqml.Tell, kqml.MustParse("(:items ())"))
	case "describe":
		return kqml.NewMessage(kqml.Tell, kqml.MustParse("(:name monitoring :operations ((:verb ask-one :name "+i.offered+")))"))
	case "operations":
		i.asked++
		return i.answer
	}
	return kqml.NewMessage(kqml.Sorry, kqml.List())
}

// give returns once the figures have been polled.
func (i *impostor) give(figures ...observe.OperationFigures) {
	i.mu.Lock()
	i.answer = kqml.NewMessage(kqml.Tell, is.Must(kqml.Marshal(figures)))
	i.mu.Unlock()
	time.Sleep(2 * time.Second)
}

func figuresOf(operation string, count int64) observe.OperationFigures {
	f := observe.OperationFigures{Count: count, Latencies: make([]int64, observe.LatencyBuckets)}
	f.Kind = "thing"
	f.Operation = operation
	f.Latencies[3] = count
	return f
}

func TestOperationsAreNotAskedForInVain(t *testing.T) {
	for offered, wantAsked := range map[string]int{"status": 0, "operations": 1} {
		synctest.Test(t, func(t *testing.T) {
			i := &impostor{offered: offered, answer: kqml.NewMessage(kqml.Deny, kqml.List())}
			latest := watchImpostor(t, i)
			time.Sleep(time.Minute)
			is.Equal(t, latest().State, fleet.Up)
			is.Equal(t, latest().Operations.Error != "", true)
			i.mu.Lock()
			defer i.mu.Unlock()
			is.Equal(t, i.asked, wantAsked)
		})
	}
}

func TestFiguresThatDoNotAddUpAreLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := &impostor{offered: "operations", answer: kqml.NewMessage(kqml.Tell, kqml.Word("nonsense"))}
		latest := watchImpostor(t, i)
		time.Sleep(2 * time.Second)
		isLeftOut := func(reason string) {
			t.Helper()
			is.Equal(t, latest().State, fleet.Up)
			is.Equal(t, len(latest().Operations.Items), 0)
			is.Mentions(t, latest().Operations.Error, reason)
		}
		isLeftOut("nonsense")
		for reason, spoil := range map[string]func(*observe.OperationFigures){
			"the count is -1":  func(f *observe.OperationFigures) { f.Count = -1 },
			"the count is 922": func(f *observe.OperationFigures) { f.Count = math.MaxInt64 },
			"6 of 5":           func(f *observe.OperationFigures) { f.Errors = 6 },
			"the time is":      func(f *observe.OperationFigures) { f.Time = -1 },
			"0 buckets":        func(f *observe.OperationFigures) { f.Latencies = nil },
			"1000 buckets":     func(f *observe.OperationFigures) { f.Latencies = make([]int64, 1000) },
			"does not add up":  func(f *observe.OperationFigures) { copy(f.Latencies, []int64{math.MaxInt64, math.MaxInt64, 2}) },
		} {
			f := figuresOf("go", 5)
			spoil(&f)
			i.give(f)
			isLeftOut(reason)
		}
		i.give(make([]observe.OperationFigures, 258)...)
		isLeftOut("the limit is 257")

		i.give(figuresOf("go", 5), figuresOf("go", 4))
		is.Equal(t, latest().Operations.Items[0].Count, 9)
		i.give(figuresOf("go", 2))
		is.Equal(t, latest().Operations.Items[0].Rate, 0) // A count that goes down makes no negative rate.
	})
}

func TestEverChangingNamesMakeFewLabels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := &impostor{offered: "operations", answer: kqml.NewMessage(kqml.Tell, kqml.List())}
		latest := watchImpostor(t, i)
		seen := map[observe.OperationName]bool{}
		for round := range 5 {
			var figures []observe.OperationFigures
			for n := range 200 {
				figures = append(figures, figuresOf(fmt.Sprint(round, "-", n, strings.Repeat("é", 200)), 1))
			}
			i.give(figures...)
			total := int64(0)
			for _, op := range latest().Operations.Items {
				seen[op.OperationName] = true
				total += op.Count
				is.Equal(t, len(op.Operation) < 110, true)
			}
			is.Equal(t, total, 200)
		}
		is.Equal(t, len(seen), 513)
	})
}

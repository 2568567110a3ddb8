package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// This file measures durable objects by id. The system plain is durable-64, measured again in the same run.

var (
	wallets = checkpoint.NewFamily("wallet")
	paying  = object.NewSubprotocol("paying")
	credit  = object.Achieve[text, int64](paying, "credit")
	payTo   = object.Achieve[payment, int64](paying, "pay-to")
	remind  = object.Achieve[reminder, struct{}](paying, "remind")

	counting     = object.NewSubprotocol("counting-credits")
	countCredits = object.Ask[struct{}, int64](counting, "credits")
)

type payment struct{ To, Text string }

type reminder struct{ At time.Time }

// storedCredits counts the credits whose turns have been stored.
var storedCredits atomic.Int64

func (n *storedNote) credit(_ context.Context, t text) (int64, error) {
	n.Writes++
	n.Text = t.Text
	return n.Writes, nil
}

func walletKind(counted bool) checkpoint.Kind {
	return checkpoint.Of[storedNote]{Durable: true, Family: wallets, Kind: must(object.NewKind("wallet",
		object.Handle(credit, func(n *storedNote, ctx context.Context, t text) (int64, error) {
			if counted { // A one-way send leaves only once the turn is stored.
				check(noteCredit.Send(ctx, tally, struct{}{}))
			}
			return n.credit(ctx, t)
		}),
		object.Handle(payTo, func(n *storedNote, ctx context.Context, p payment) (int64, error) {
			n.Writes++
			return n.Writes, checkpoint.Post(ctx, credit, wallets.Get(object.Self(ctx).Executable(), p.To), text{p.Text})
		}),
		object.HandleFunc(remind, func(ctx context.Context, r reminder) (struct{}, error) {
			return struct{}{}, checkpoint.SetAlarm(ctx, "reminder", time.Until(r.At), credit, text{payload})
		})))}
}

var (
	noteCredit = object.Tell[struct{}](counting, "note")
	tally      *object.Shadow
)

// hostWallets opens the store in the scratch folder. If counted is set, the object tally counts credits.
func hostWallets(config object.Config, counted bool) *object.Executable {
	config.Hold = true
	exe := startBond(config)
	must(checkpoint.Open(exe, checkpoint.Config{Dir: os.Getenv(scratchVariable), Kinds: []checkpoint.Kind{walletKind(counted)}}))
	tally = must(exe.Add("tally", must(object.NewKind("tally",
		object.HandleNotice(noteCredit, func(any, context.Context, struct{}) error {
			storedCredits.Add(1)
			return nil
		}),
		object.HandleFunc(countCredits, func(context.Context, struct{}) (int64, error) { return storedCredits.Load(), nil }),
	)), nil)).Shadow()
	exe.Accept()
	return exe
}

func serveWallets(counted bool) func() string {
	return func() string {
		return hostWallets(object.Config{Listen: []string{"tcp://127.0.0.1:0"}}, counted).URLs()[0]
	}
}

// againstPlain measures with a client of a server in another process.
func againstPlain(server string, measure func(client *object.Executable) float64) func(string) float64 {
	return func(system string) float64 {
		if system == "plain" {
			return durableRate("bond")
		}
		_, remove := scratch()
		defer remove()
		address, stop := startServer(server)
		defer stop()
		return measure(startBond(object.Config{Connect: []string{address}}))
	}
}

func writersRate(f func(caller int), span time.Duration) float64 { return rate(writers, span, f) }

func ownWallets(client *object.Executable) (own [writers]*object.Shadow) {
	for i := range own {
		own[i] = wallets.Get(client, strconv.Itoa(i))
	}
	return own
}

// keyedRate gives each call a random key, which is the worst case for the store.
func keyedRate(client *object.Executable) float64 {
	own := ownWallets(client)
	return warmed(writersRate, func(caller int) {
		must(credit.Call(object.WithKey(context.Background(), rand.Text()), own[caller], text{payload}))
	})
}

// transferRate counts the deposits that are stored. Each caller pays the other callers in turn.
func transferRate(client *object.Executable) float64 {
	ctx := context.Background()
	own := ownWallets(client)
	counter := must(client.Find(ctx, "tally"))
	var paid [writers]int
	pay := func(caller int) {
		paid[caller]++
		to := (caller + 1 + paid[caller]%(writers-1)) % writers
		must(payTo.Call(ctx, own[caller], payment{strconv.Itoa(to), payload}))
	}
	return warmed(func(f func(int), span time.Duration) float64 {
		before := must(countCredits.Call(ctx, counter, struct{}{}))
		began := time.Now()
		rate(writers, span, f)
		// The deposits that are still on their way count too, and so does the time that they take.
		total := int64(0)
		for _, n := range paid {
			total += int64(n)
		}
		for must(countCredits.Call(ctx, counter, struct{}{})) < total {
			time.Sleep(time.Millisecond)
		}
		return float64(total-before) / time.Since(began).Seconds()
	}, pay)
}

// firstCallRate numbers its objects, as orders are.
func firstCallRate(client *object.Executable) float64 {
	var last atomic.Int64
	return warmed(writersRate, func(int) {
		must(credit.Call(context.Background(), wallets.Get(client, strconv.FormatInt(last.Add(1), 10)), text{payload}))
	})
}

// randomFirstCallRate has ids that are scattered over the store's pages.
func randomFirstCallRate(client *object.Executable) float64 {
	return warmed(writersRate, func(int) {
		must(credit.Call(context.Background(), wallets.Get(client, strings.ToLower(rand.Text())), text{payload}))
	})
}

// setReminders leaves that many objects in the scratch folder's store, each with one alarm.
func setReminders(count int, at func() time.Time) {
	exe := hostWallets(object.Config{}, false)
	var next atomic.Int64
	var calling sync.WaitGroup
	for range 1000 {
		calling.Go(func() {
			for i := next.Add(1); i <= int64(count); i = next.Add(1) {
				must(remind.Call(context.Background(), wallets.Get(exe, strconv.FormatInt(i, 10)), reminder{at()}))
			}
		})
	}
	calling.Wait()
	check(exe.Close())
}

// alarmRate is of alarms that fall due at one moment, in as many passive objects.
func alarmRate(system string) float64 {
	if system == "plain" {
		return durableRate("bond")
	}
	const count = 10_000
	_, remove := scratch()
	defer remove()
	due := time.Now().Add(3 * time.Second)
	setReminders(count, func() time.Time { return due })
	exe := hostWallets(object.Config{}, true)
	if time.Now().After(due) {
		check(errors.New("the alarms fell due while they were being set"))
	}
	defer exe.Close()
	for storedCredits.Load() < count {
		time.Sleep(time.Millisecond)
	}
	return count / time.Since(due).Seconds()
}

// alarmHeap is the heap in use, in megabytes, once a store has started that has a million pending alarms,
// or none.
func alarmHeap(system string) float64 {
	_, remove := scratch()
	defer remove()
	if system == "bond" {
		setReminders(million, func() time.Time { return time.Now().Add(24 * time.Hour) })
	}
	exe := hostWallets(object.Config{}, false)
	defer exe.Close()
	time.Sleep(time.Second)
	runtime.GC()
	runtime.GC() // Passive objects go only once their clean-ups have run.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}

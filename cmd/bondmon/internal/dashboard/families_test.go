package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/cmd/bondmon/internal/dashboard"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

type (
	order  struct{ Notes int }
	remark struct{ Text string }
)

const markup = `<img src=x onerror="document.title='run'">`

var (
	orders    = checkpoint.NewFamily("order")
	ordering  = object.NewSubprotocol("ordering")
	noteOrder = object.Achieve[remark, int](ordering, "note")
	jamOrder  = object.Achieve[remark, int](ordering, "jam")
	failOrder = object.Achieve[remark, int](ordering, "fail")
	orderKind = is.Must(object.NewKind("order",
		object.Handle(noteOrder, func(o *order, _ context.Context, _ remark) (int, error) {
			o.Notes++
			return o.Notes, nil
		}),
		object.HandleFunc(jamOrder, jam),
		object.HandleFunc(failOrder, func(_ context.Context, r remark) (int, error) { return 0, errors.New(r.Text) })))
)

// jam leaves an order with an alarm that fails, one that waits, and two posts that fail.
func jam(ctx context.Context, r remark) (int, error) {
	other := orders.Get(object.Self(ctx).Executable(), "n00")
	return 0, errors.Join(
		checkpoint.SetAlarm(ctx, r.Text, 0, failOrder, r),
		checkpoint.RepeatAlarm(ctx, "remind", time.Hour, noteOrder, remark{"hourly"}),
		checkpoint.Post(ctx, failOrder, other, r),
		checkpoint.Post(ctx, failOrder, other, r))
}

// A shop is a lone executable with 20 passive orders.
type shop struct {
	*bond.Server
	store       *checkpoint.Store
	activations atomic.Int64
	url         string
}

func newShop(t *testing.T) *shop {
	s := new(shop)
	count := func(*order, context.Context, string) error {
		s.activations.Add(1)
		return nil
	}
	config := bond.Config{Config: object.Config{Name: "shop", Listen: []string{"tcp://127.0.0.1:0"}, Logger: slog.New(slog.DiscardHandler)}}
	config.Store.Dir = t.TempDir()
	config.Store.Kinds = []checkpoint.Kind{checkpoint.Of[order]{Kind: orderKind, Durable: true, Family: orders, Activate: count}}
	first := is.Must(bond.Start(config))
	for n := range 20 {
		is.Must(noteOrder.Call(t.Context(), orders.Get(first.Executable, fmt.Sprintf("n%02d", n)), remark{}))
	}
	is.OK(t, first.Close())

	s.Server = is.Must(bond.Start(config))
	t.Cleanup(func() { _ = s.Close() })
	s.store = checkpoint.In(s.Executable)
	_, s.url = startDashboard(t, s.Server, dashboard.Config{})
	return s
}

func TestAFamilyIsListedWithoutWakingIt(t *testing.T) {
	s := newShop(t)
	before := s.activations.Load()
	p := openTab(t, s.url)
	p.sees("nav", "Families")
	p.press("0")
	p.sees("#family tbody", "n00", "order/n14", "shop")
	p.click(`#family [aria-label="Next page"]`, "")
	p.sees("#family tbody", "n15", "n19")
	p.misses("#family tbody", "n14")
	p.fill("#family input", "n07")
	p.misses("#family tbody", "n06")
	p.sees("#family tbody tr:first-child", "n07")
	p.visit("executable/shop/order%2Fnobody")
	p.sees("#inspector", "has no object")
	is.Equal(t, s.activations.Load(), before)

	p.visit("executable/shop/order%2Fn03")
	p.sees("#inspector #alarms", "None is set")
	is.Equal(t, s.activations.Load(), before+1)
}

func TestOverdueAlarmsAndPostsAreShownAsText(t *testing.T) {
	s := newShop(t)
	is.Must(jamOrder.Call(t.Context(), orders.Get(s.Executable, markup), remark{markup}))
	is.Eventually(t, "both fail", func() bool { return s.store.Overdue() == checkpoint.Overdue{Alarms: 1, Posts: 2} })
	p := openTab(t, s.url)
	p.sees("nav", "overdue")
	p.visit("families")
	p.sees(".tile.warn", "Overdue alarms1", "Overdue posts2")
	p.click("#family button.link", markup)
	p.sees("#alarms", markup, "It has failed", "remind", "every 1 h")
	p.sees("#outbox", "order/n00", "2 posts", markup)
	is.Equal(t, p.text("main img"), "")

	p.click("#inspector a", "Its properties")
	p.sees("main.executable #outbox", "2 posts")
	_, metrics := get(s.url + "/metrics")
	is.Mentions(t, metrics, `bond_overdue_alarms{executable="shop"} 1`, `bond_overdue_posts{executable="shop"} 2`)

	is.Must(checkpoint.DropPosts.Call(t.Context(), orders.Get(s.Executable, markup), checkpoint.PostsTo{Receiver: "order/n00"}))
	p.click("#pending button", "Read again")
	p.sees("#outbox", "No post waits")
}

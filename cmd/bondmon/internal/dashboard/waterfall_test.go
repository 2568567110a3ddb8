package dashboard_test

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/cmd/bondmon/internal/dashboard"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// These are the parts of examples/shop that a customer needs.
type purchase struct {
	Customer, Item  string
	Quantity, Price int
	PayWithin       time.Duration
}

type delivery struct{ Quantity int }

var (
	shopOrders = checkpoint.NewFamily("order")
	stocks     = checkpoint.NewFamily("stock")
	place      = object.Achieve[purchase, string](object.NewSubprotocol("ordering"), "place")
	restock    = object.Achieve[delivery, int](object.NewSubprotocol("stocking"), "restock")
)

// startShop runs the three processes of examples/shop, with five teapots in stock. It returns an executable that has joined them.
func startShop(t *testing.T) *bond.Server {
	t.Helper()
	program := filepath.Join(t.TempDir(), "shop.exe")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "github.com/bondkqml/bond/examples/shop").CombinedOutput(); err != nil {
		t.Fatalf("building the shop: %v\n%s", err, out)
	}
	start := func(name, shopURL string) string {
		cmd := exec.CommandContext(t.Context(), program, name, filepath.Join(t.TempDir(), name), shopURL)
		cmd.Env = append(os.Environ(), "SHOP_EXAMPLE_SERVER=1", "OTEL_SDK_DISABLED=true")
		cmd.Stderr = os.Stderr
		is.Must(cmd.StdinPipe()) // It serves for as long as this is open.
		out := is.Must(cmd.StdoutPipe())
		is.OK(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // The error only says that it was killed.
		return strings.TrimSpace(is.Must(bufio.NewReader(out).ReadString('\n')))
	}
	url := start("shop", "tcp://127.0.0.1:0")
	start("warehouse", url)
	start("bank", url)
	web := startServer(t, "web", directory.Config{URL: url})
	is.Must(restock.Call(object.WithKey(t.Context(), "delivery"), stocks.Get(web.Executable, "teapot"), delivery{5}))
	return web
}

// A till places an order, and then has it screened for fraud, which lasts until the test ends it.
type till struct{ screened chan struct{} }

var (
	selling  = object.NewSubprotocol("selling")
	checkOut = object.Achieve[purchase, string](selling, "check-out")
	screen   = object.Achieve[struct{}, string](selling, "screen")
	tillKind = is.Must(object.NewKind("till", object.Handle(checkOut, (*till).checkOut), object.Handle(screen, (*till).screen)))
)

func (*till) checkOut(ctx context.Context, p purchase) (string, error) {
	exe := object.Self(ctx).Executable()
	if _, err := place.Call(object.WithKey(ctx, "place"), shopOrders.Get(exe, "1"), p); err != nil {
		return "", err
	}
	return screen.Call(ctx, exe.Local("fraud"), struct{}{})
}

func (s *till) screen(ctx context.Context, _ struct{}) (string, error) {
	select {
	case <-s.screened:
		return "honest", nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func TestTheWaterfallOfAShopOrderShowsItsSlowStep(t *testing.T) {
	web := startShop(t)
	screened := make(chan struct{})
	is.Must(web.Add("till", tillKind, &till{}))
	is.Must(web.Add("fraud", tillKind, &till{screened}))
	_, url := startDashboard(t, web, dashboard.Config{})
	p := openTab(t, url+"/#/sequence")
	p.sees(".heading", "tracing 4 executables")

	began := time.Now()
	is.Must(checkOut.Start(t.Context(), web.Local("till"), purchase{"ann", "teapot", 1, 30, time.Millisecond}))
	p.fill("#filter", "check-out")
	chooseRow(p, "check-out")
	p.sees("#waterfall .missing", "still running")
	p.sees("#waterfall .step", "place order/1@shop", "reserve stock/teapot@warehousepost", "expire order/1@shopalarm", "stock-released order/1@shop")

	// However busy the machine is, the screening then takes longer than any of those.
	time.AfterFunc(time.Since(began), func() { close(screened) })
	p.sees("#waterfall .slowest", "screen fraud@web")
	p.sees("#waterfall .selected", "check-out till@web")
	p.sees("#waterfall .remarks", "The slowest is screen at fraud@web", "in the handler")
	p.sees("#waterfall .disk")
	is.Equal(t, p.text("#waterfall .missing, #waterfall .failed, #waterfall .caveat"), "")

	// The reply leads to the same request.
	p.sees(".row", "honest")
	p.press(kb.Escape + kb.ArrowDown)
	p.sees("#detail", "honest")
	p.sees("#waterfall .selected", "check-out till@web")

	is.Must(place.Call(object.WithKey(t.Context(), "place"), shopOrders.Get(web.Executable, "2"), purchase{"ann", "teapot", 9, 270, time.Hour}))
	p.press("r")
	p.sees("#slowest", "check-out till@web")
	p.click("#failed .request", "out-of-stock")
	p.sees("#waterfall .failed", "reserve stock/teapot@warehouse", "out-of-stock")

	shown := savedTrace(p, "#save-shown", "shown")
	is.Mentions(t, shown, `:operation "expire"`)
	is.Equal(t, strings.Contains(shown, "out-of-stock"), false)
	openTraceFile(p, "shop.kqml", savedTrace(p, "#save", "Save all"))
	p.sees(".heading", "shop.kqml")
	p.sees("#failed", "out-of-stock")
	p.fill("#filter", "(place")
	chooseRow(p, "place")
	p.sees("#waterfall .selected", "place order/1@shop")
	p.sees("#waterfall .unrelated.slowest", "screen fraud@web")
}

func TestAWaterfallSaysWhatItLacks(t *testing.T) {
	p := openSequence(t, newSite(t, dashboard.Config{}).url)
	openTraceFile(p, "order.kqml", string(is.Must(os.ReadFile("../trace/testdata/format-4.kqml"))))
	chooseRow(p, "reserve")
	p.sees("#waterfall .selected.slowest", "reserve stock/cup@warehouse")
	p.sees("#waterfall .remarks", "20 ms in the queue", "till does not tell its steps", "3 steps lost")
	p.sees("#waterfall .axis", "1 h 0 min idle")
	p.sees("#waterfall .missing", "was not seen")
	p.sees("#waterfall .step", "<b>released</b>")
	is.Equal(t, evaluate[bool](p, `document.querySelector('#waterfall .selected .spent').offsetWidth > 100`), true)

	chooseRow(p, "receipt")
	p.sees("#no-steps", "No step of this message has been seen")
	is.Equal(t, p.text("#waterfall"), "")
}

func TestThePageKeepsFewStepsButThoseThatItLists(t *testing.T) {
	p := openSequence(t, newSite(t, dashboard.Config{}).url)
	evaluate[bool](p, `import('./requests.js').then(({ Requests }) => {
		const requests = new Requests({ steps: 1000, stepsOfRequest: 50 });
		const add = (id, root, more) => requests.add({ id, root, queued_ns: 0, handler_ns: 1, disk_ns: 0, waiting_ns: 0, ...more });
		add('slow', 'slow', { handler_ns: 9 });
		add('failed', 'failed', { code: 'denied' });
		for (let i = 0; i < 5000; i++) {
			add('quick' + i, 'quick' + i);
			add('alarm' + i, 'endless', { parent: 'endless' });
		}
		const { slowest, failed } = requests.lists();
		const endless = requests.of({ handled_by: ['alarm4999'] }).request;
		const kept = requests.all().flatMap(request => request.steps).length;
		document.title = [kept <= 1000, slowest[0].root, failed[0].root, endless.steps.length, endless.dropped].join(' ');
	}); true`)
	p.sees("title", "true slow failed 50 4950")
}

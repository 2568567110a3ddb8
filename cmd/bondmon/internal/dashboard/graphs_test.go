package dashboard_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/cmd/bondmon/internal/dashboard"
	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/natstest"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/patterns/views"
)

// resizeTo returns once the page has been drawn for a window of that width.
func (p *tab) resizeTo(width int) {
	p.t.Helper()
	p.run(chromedp.EmulateViewport(int64(width), 1000))
	p.holds(fmt.Sprint("innerWidth == ", width))
	evaluate[chromedp.Void](p, `window.drawn = false; requestAnimationFrame(() => requestAnimationFrame(() => { window.drawn = true; }))`)
	p.holds("window.drawn")
}

// holds waits for a condition in JavaScript.
func (p *tab) holds(condition string) {
	p.t.Helper()
	is.Eventually(p.t, condition, func() bool { return evaluate[bool](p, "Boolean("+condition+")") })
}

// Each of these scripts lists what is wrong with the page.
const (
	smallLabels = `[...document.querySelectorAll('main svg text')]
		.filter(e => parseFloat(getComputedStyle(e).fontSize) * e.getScreenCTM().a < 10).map(e => e.textContent)`

	offScreen = `[...document.querySelectorAll('main td, .picture text, .columns text')].filter(e => {
		const box = e.getBoundingClientRect();
		return box.left < 0 || box.right > innerWidth;
	}).map(e => e.textContent)`

	crossedByArrows = `[...document.querySelectorAll('.wait path')].flatMap(path => {
		const points = [];
		for (let at = 0; at < path.getTotalLength(); at += 3) points.push(path.getPointAtLength(at).matrixTransform(path.getScreenCTM()));
		return [...document.querySelectorAll('.party rect, .wait text')].filter(e => {
			const box = e.getBoundingClientRect();
			return points.some(p => p.x > box.left + 1 && p.x < box.right - 1 && p.y > box.top + 1 && p.y < box.bottom - 1);
		}).map(e => e.parentNode.textContent);
	})`
)

// isReadable checks the view on a desk, in half a screen and on a phone.
func (p *tab) isReadable() {
	p.t.Helper()
	for _, width := range []int{390, 900, 1400} {
		p.resizeTo(width)
		for _, script := range []string{smallLabels, offScreen, crossedByArrows} {
			if faults := evaluate[[]string](p, script); len(faults) > 0 {
				p.t.Errorf("at %d px, %q are listed by %s", width, faults, script)
			}
		}
	}
}

// passBy does what bondexec ask does.
func passBy(t *testing.T, url string) {
	t.Helper()
	client := is.Must(object.Start(object.Config{Logger: slog.New(slog.DiscardHandler)}))
	defer client.Close()
	link := is.Must(client.Dial(t.Context(), url))
	is.Must(demo.Add.Call(t.Context(), link.Shadow("counter"), demo.AddArgs{N: 1}))
}

func TestMapAndDeadLetters(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	p := openTab(t, s.url)
	for i, server := range []*bond.Server{s.alpha, s.beta} {
		agent := is.Must(net.Dial("tcp", strings.TrimPrefix(server.URLs()[0], "tcp://")))
		defer agent.Close()
		is.Must(fmt.Fprintf(agent, "(register :name agent-%d)(tell :receiver %s@%s :content (hello))\n", i, strings.Repeat("nobody", 12), server.Name()))
	}
	p.sees(".guest", "agent-0", "agent-1")

	is.Eventually(t, "passing clients are drawn", func() bool {
		passBy(t, s.alpha.URLs()[0])
		return strings.Contains(p.text(".wire.busy[data-from=alpha][data-to='passing clients']"), "/s")
	})
	is.Equal(t, evaluate[int](p, `document.querySelectorAll('.guest.passing').length`), 1)
	p.isReadable()

	// The traffic of a lasting link is not taken for theirs.
	counter := is.Must(s.beta.Find(t.Context(), "counter"))
	is.Eventually(t, "passing clients are gone", func() bool {
		is.Must(demo.Add.Call(t.Context(), counter, demo.AddArgs{N: 1}))
		return p.text(".guest.passing") == "" && p.text(".wire.busy[data-from=alpha][data-to=beta]") != ""
	})

	is.OK(t, s.beta.Close())
	p.sees(".node.down", "beta")
	p.holds(`[...document.querySelectorAll('.tile')].some(tile =>
		tile.textContent == 'Dead letters' + document.querySelector('nav [href="#/letters"] .pill').textContent)`)
	p.visit("letters")
	p.sees("td a", "alpha", "beta")
	p.isReadable()
}

// The waits are given to the page's own code, since few of these shapes are easy to bring about.
func TestWaitsOfAnyShapeAreReadable(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	p := openTab(t, s.url)
	p.sees(".node.up", "alpha", "beta")
	ctx, release := context.WithCancel(t.Context())
	defer release()
	s.deadlock(ctx)
	p.visit("waits")
	p.sees(".party.stuck", "left", "right")
	p.isReadable()

	evaluate[chromedp.Void](p, `import('./state.js').then(({state, redraw}) => {
		const waits = [
			['a@alpha', 'b@beta'], ['b@beta', 'c@alpha'], ['c@alpha', 'd@beta'], ['d@beta', 'a@alpha'], ['a@alpha', 'c@alpha'],
			['d@beta', 'b@beta'], ['c@alpha', 'c@alpha'], ['127.0.0.1:53422', 'sleeper@alpha'], ['beta', 'sleeper@alpha'],
			['[2001:db8:85a3:8d3:1319:8a2e:370:7348]:40001', 'sleeper@alpha'], ['clerk@elsewhere', 'PARSER'],
		].map(([asker, target], i) => ({asker, target, question: 'achieve a-long-operation-name', age_ns: 83e9, blocking: i < 5, deadlock: i < 4}));
		Object.defineProperty(state, 'waits', {get: () => waits, set() {}});
		redraw();
	}); undefined`)
	p.sees(".party.outside text", "127.0.0.1:53422", ":40001", "PARSER", "elsewhere")
	p.sees(".party[role=button][data-name=beta]", "executable")
	is.Equal(t, p.text(".party.outside[role=button]"), "")
	p.isReadable()
}

func TestBacklogsAndAdvertisements(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	ctx := t.Context()
	is.OK(t, pubsub.Host(s.alpha.Executable, pubsub.Config{}))
	is.OK(t, agvent.Host(s.alpha.Executable, agvent.Limits{}))
	frozen := is.Must(pubsub.Connect(ctx, s.alpha.Executable, ""))
	is.OK(t, frozen.Subscribe(ctx, "(note . *)"))
	for range 5 {
		is.OK(t, frozen.Publish(ctx, note{Text: "hello"}))
	}

	absent := is.Must(agvent.Connect(ctx, s.alpha.Executable, "", agvent.Config{}))
	is.OK(t, absent.Subscribe(ctx, "rule r onAgvent lot"))
	is.OK(t, absent.MoveOut(ctx))
	seller := is.Must(agvent.Connect(ctx, s.alpha.Executable, "", agvent.Config{}))
	is.OK(t, seller.Advertise(ctx, agvent.Type{Name: "lot", Attributes: []string{"price"}}))
	behavior := is.Must(agvent.Compile("x.star", "def on_server(agvent, server):\n    agvent.clone(server.matching()[0])"))
	is.Must(seller.Publish(ctx, agvent.Agvent{Content: kqml.MustParse("(lot :price 3)"), Behavior: behavior}))
	is.OK(t, seller.Unadvertise(ctx, "lot"))

	p := openTab(t, s.url+"/#/events")
	p.sees("#clients tbody tr:first-child", frozen.Ticket().Client, "behind")
	p.sees("#clients tbody tr:first-child [data-title=Backlog]", "5")
	p.isReadable()
	p.visit("agvents")
	p.sees("#adverts tbody tr", "lot", "price", "withdrawn at")
	p.sees(".journey .place.queued", absent.Ticket().Client, "waits in its backlog")
	is.Equal(t, strings.Contains(p.text(".journey"), "delivered"), false)
	p.isReadable()
}

func TestEventsClaimsOnlyWhatIsKnown(t *testing.T) {
	t.Parallel()
	var config bond.Config
	config.Name = "member"
	config.Listen = []string{"tcp://127.0.0.1:0"}
	config.Logger = slog.New(slog.DiscardHandler)
	config.Cluster.URL = natstest.Start(t, 1).URL()
	member := is.Must(bond.Start(config))
	defer member.Close()
	watched := is.Must(fleet.Watch(member.URLs()[:1], object.Config{}))
	t.Cleanup(watched.Close)
	server := httptest.NewServer(dashboard.New(watched, dashboard.Config{}))
	t.Cleanup(server.Close)
	p := openTab(t, server.URL+"/#/events")

	frozen := is.Must(pubsub.Connect(t.Context(), member.Executable, ""))
	is.OK(t, frozen.Subscribe(t.Context(), "(note . *)"))
	is.OK(t, frozen.Publish(t.Context(), note{Text: "hello"}))
	p.sees("#clients tbody tr", frozen.Ticket().Client, "behind")
	is.OK(t, frozen.MoveOut(t.Context()))
	p.sees("#clients", "No client that is present is behind")
	is.OK(t, member.Close())
	p.sees("#clients", "no news of the clients of member")
}

func TestFiguresOfViews(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	is.Must(views.HostSource(s.alpha.Executable, views.SourceConfig{Name: "parts", Columns: []string{"name"}}))
	view := is.Must(views.Host(s.alpha.Executable, views.Config{Name: "listed", Query: "SELECT name FROM parts"}))
	defer view.Remove()
	p := openTab(t, s.url+"/#/live")
	p.sees("#live-views [data-title=Lag]", "0 s")
	p.sees(".chart .legend", "longest 0 s")
	p.isReadable()

	evaluate[chromedp.Void](p, `import('./format.js').then(format => {
		window.figures = [0, 3.9e-9, 0.00123456, 12.345, 2.5e7].map(format.measure).join(' | ') + ' | ' + format.decimal(1e-7);
	}); undefined`)
	p.holds("window.figures")
	is.Equal(t, evaluate[string](p, "window.figures"), "0 | ≈ 0 | 0.00123 | 12.3 | 25M | 0.0000001")
}

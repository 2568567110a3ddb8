package dashboard_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/bondkqml/bond/cmd/bondmon/internal/dashboard"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/patterns/views"
	"github.com/bondkqml/bond/roles"
)

type note struct {
	Text string `kqml:"text"`
	Made int    `kqml:"made,readonly"`
	Pin  string `kqml:"pin,secret"`
}

var noteKind = is.Must(object.NewKind("note"))

func TestMain(m *testing.M) {
	is.Patient(3)
	commandDir = is.Must(os.MkdirTemp("", "bondmon"))
	defer os.RemoveAll(commandDir)
	m.Run()
}

// openSite starts a site and a browser for one test, which then runs beside others.
func openSite(t *testing.T) (*site, *tab) {
	t.Helper()
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	p := openTab(t, s.url)
	p.sees(".node.up", "alpha", "beta")
	return s, p
}

func TestAnObjectIsSeenAndChanged(t *testing.T) {
	s, p := openSite(t)
	p.click(".node", "alpha")
	p.click("#objects a", "counter")
	p.sees("#inspector .subprotocol", "counting", "add")
	counter := s.alpha.Local("counter")
	is.Must(demo.Add.Call(t.Context(), counter, demo.AddArgs{N: 17}))
	p.sees("[data-property=value] pre", "17")
	p.click("[data-property=value] button", "Edit")
	p.fill("#new-value", "many\r")
	p.sees(".editor .alarm", "property value", "many")
	p.fill("#new-value", "42\r")
	p.sees("[data-property=value] pre", "42")
	is.Equal(t, is.Must(object.Get[int](t.Context(), counter, "value")), 42)
	p.press(kb.Escape)
	p.misses("#inspector", "counter")
}

func TestAConversationIsFollowed(t *testing.T) {
	s, p := openSite(t)
	p.press("2")
	p.sees(".heading", "tracing 2 executables")
	counter := is.Must(s.beta.Find(t.Context(), "counter"))
	is.OK(t, object.Set(t.Context(), counter, "value", 1000))
	is.Must(demo.Add.Call(t.Context(), counter, demo.AddArgs{N: 234}))
	p.sees(".row", "achieve (add :n 234)", "tell 1234")
	is.Equal(t, strings.Count(p.text(".row"), "(add :n 234)"), 1) // though both executables saw it
	p.fill("#filter", ":n 234")
	p.misses(".row", "(set value")
	p.click(".row", "tell 1234")
	p.sees("#detail", "counter@alpha", "Answered in", ":content 1234")
	p.press(kb.ArrowUp)
	p.sees("#detail pre", "(add :n 234)")
	p.press(kb.Escape + "p")
	p.sees(".heading", "paused")

	folder := t.TempDir()
	is.Must(chromedp.CallBrowser(p.ctx, browser.SetDownloadBehavior,
		browser.SetDownloadBehaviorParams{Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: folder}))
	p.click("#save-shown", "Save 2 shown")
	var saved []string
	is.Eventually(t, "the trace is saved", func() bool {
		saved, _ = filepath.Glob(filepath.Join(folder, "*.kqml"))
		return len(saved) == 1 && is.Must(os.Stat(saved[0])).Size() > 0
	})
	p.fill("#filter", kb.Backspace)
	p.run(chromedp.SetUploadFiles(chromedp.CSS("#file"), saved))
	p.sees(".heading", filepath.Base(saved[0]), "2 of 2 shown")
	p.sees(".row", "tell 1234  ")
	p.click("button", "Back to live")
	p.sees(".heading", "tracing 2 executables")
}

func TestADeadlockIsMarked(t *testing.T) {
	s, p := openSite(t)
	ctx, release := context.WithCancel(t.Context())
	defer release()
	s.deadlock(ctx)
	p.visit("waits")
	p.sees(".alarm", "Deadlock", "left@alpha waits for right@beta", "right@beta waits for left@alpha")
	p.sees(".party.stuck", "left", "right")
	is.Equal(t, strings.Count(p.text(".wait.bad"), "achieve dine"), 2)
	p.click(".party.stuck", "right")
	p.sees("#inspector", "busy", "left@alpha, in a deadlock")
	release()
	p.misses("nav", "deadlock")
}

func TestMarkupStaysText(t *testing.T) {
	s, p := openSite(t)
	const markup, name = "<img src=x onerror=alert(1)><script>alert(2)</script>", "<b>bold</b>"
	is.Must(s.alpha.Add("memo", noteKind, &note{Text: markup, Pin: "hunter2"}))
	p.visit("sequence")
	p.sees(".heading", "tracing 2 executables")
	agent := is.Must(net.Dial("tcp", strings.TrimPrefix(s.alpha.URLs()[0], "tcp://")))
	defer agent.Close()
	is.Must(fmt.Fprintf(agent, "(register :name %s)(tell :receiver <i>nobody</i>@alpha :content %q)\n", name, markup))
	clean := func() {
		t.Helper()
		is.Equal(t, p.text("main :is(img, script, b:not(.legend b), i:not(.legend i))"), "")
	}

	p.sees(".lanes", name)
	p.click(".row", "<img")
	p.sees("#detail pre", markup)
	clean()
	p.visit("letters")
	p.sees("td", "<i>nobody</i>", "unknown-receiver", markup)
	clean()
	p.visit("map")
	p.sees(".guest", name)
	clean()
	p.visit("executable/alpha/memo")
	p.sees("[data-property=text]", markup)
	p.sees("[data-property=made]", "read-only")
	is.Equal(t, p.text("[data-property=pin]"), "")
	clean()
}

func TestTheConsoleSends(t *testing.T) {
	s, p := openSite(t)
	p.visit("console")
	p.fill("#message", "(ask-one :receiver echo :content (echo :value (a b)))\r")
	p.sees("div.reply", ":content (a b)")
	p.fill("#message", "(ask-one :receiver echo :content (shout))\r")
	p.sees("div.reply", "unknown-operation")
	p.fill("#message", "(ask-one :receiver\r")
	p.sees(".exchange .alarm", "never closed")
	p.click("button", "Watch a property")
	p.click("button", "Send")
	p.sees("div.reply", "(value ")
	is.OK(t, object.Set(t.Context(), s.alpha.Local("counter"), "value", 777))
	p.sees("div.reply", "(value 777)")
	p.click(".exchange button", "Stop")
	p.misses(".exchange", "Stop")
}

func TestACutLogOpens(t *testing.T) {
	_, p := openSite(t)
	p.visit("sequence")
	p.run(chromedp.SetUploadFiles(chromedp.CSS("#file"), []string{is.Must(filepath.Abs("../trace/testdata/cut.log"))}))
	p.sees(".alarm", "cut.log: line 28", "What came before is shown")
	p.sees(".lanes", "ANN", "BOB")
	p.sees(".row", "request (hello)", "250 ms")
	p.click("button", "Back to live")
}

func TestManyObjectsAreSearched(t *testing.T) {
	s, p := openSite(t)
	kind := is.Must(object.NewKind("cell", object.Unlisted()))
	for i := range 100_000 {
		is.Must(s.beta.Add(fmt.Sprintf("cell-%05d", i), kind, &note{}))
	}
	p.visit("executable/beta")
	p.sees("#objects", "1–15 of 100,0", "cell-00014")
	p.press("/")
	p.sees("#objects input:focus")
	p.fill("#objects input", "cell-543")
	p.sees("#objects", "1–15 of 100‹", "cell-54300")
	p.click("[aria-label='Next page']", "")
	p.sees("#objects", "16–30 of 100", "cell-54315")
	p.click("[data-sort=name]", "")
	p.sees("#objects tbody tr:first-child", "cell-54399")
	is.OK(t, object.Set(t.Context(), s.beta.Local("cell-54321"), "text", "busy"))
	p.click("[data-sort=handled]", "")
	p.sees("#objects tbody tr:first-child", "cell-54321")
}

func TestTheDeadComeBack(t *testing.T) {
	s, p := openSite(t)
	p.visit("map")
	is.OK(t, s.beta.Close())
	p.sees(".node.down", "beta", "dead")
	s.join(t, "beta") // on another port
	p.sees(".node.up", "beta")
}

func TestAReadOnlyPageSendsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{ReadOnly: true})
	is.Must(s.alpha.Add("memo", noteKind, &note{Text: "hello"}))
	p := openTab(t, s.url)
	p.visit("executable/alpha/memo")
	p.sees("[data-property=text]", "hello")
	p.click(".subprotocol button", "set")
	p.sees(".call", "Changes a property")
	is.Equal(t, p.text("#inspector :is(.property, .call) button"), "")
	p.visit("console")
	p.sees(".empty", "Sending is turned off")
}

// No directory lists the two new dispatchers.
func TestTreesAndAbsentClientsShow(t *testing.T) {
	s, p := openSite(t)
	const rule = `rule r onEvent note where text != "<b>x</b>"`
	p.visit("events")
	p.sees("main", "No dispatchers")
	ctx, neighbor := t.Context(), s.alpha.URLs()
	is.OK(t, pubsub.Host(s.alpha.Executable, pubsub.Config{}))
	clients := []*pubsub.Client{is.Must(pubsub.Connect(ctx, s.alpha.Executable, ""))}
	for _, name := range []string{"north", "south"} {
		server := startServer(t, name, directory.Config{})
		is.OK(t, pubsub.Host(server.Executable, pubsub.Config{Neighbors: neighbor}))
		clients, neighbor = append(clients, is.Must(pubsub.Connect(ctx, server.Executable, ""))), server.URLs()
	}
	for _, i := range []int{2, 0, 1} {
		is.OK(t, clients[i].Subscribe(ctx, rule))
	}
	is.OK(t, clients[1].MoveOut(ctx))
	for range 37 {
		is.OK(t, clients[0].Publish(ctx, note{Text: "hello"}))
	}
	p.sees(".tree", rule, "alpha", "north")
	p.sees(".tree .leader", "south")
	is.Equal(t, evaluate[int](p, `document.querySelectorAll('.tree path').length`), 2)
	p.sees("#clients tbody tr", clients[1].Ticket().Client, "north", "away", rule)
	p.await("#clients td.number", "counted the backlog", func(text string) bool { return strings.HasPrefix(text, "37\n") })
	p.fill("[data-search]", "nothing")
	p.misses(".tree", "south")
}

// The two new servers are found through alpha, which is a dispatcher.
func TestAgventsShow(t *testing.T) {
	s, p := openSite(t)
	p.visit("agvents")
	p.sees("main", "No agvent servers")
	is.OK(t, pubsub.Host(s.alpha.Executable, pubsub.Config{}))
	ctx, neighbor := t.Context(), s.alpha.URLs()
	var clients []*agvent.Client
	for _, name := range []string{"near", "far"} {
		server := startServer(t, name, directory.Config{})
		is.OK(t, pubsub.Host(server.Executable, pubsub.Config{Neighbors: neighbor}))
		is.OK(t, agvent.Host(server.Executable, agvent.Limits{}))
		clients, neighbor = append(clients, is.Must(agvent.Connect(ctx, server.Executable, "", agvent.Config{}))), server.URLs()
	}
	seller, bidder := clients[0], clients[1].Ticket().Client
	is.OK(t, clients[1].Subscribe(ctx, "rule r onAgvent lot, car"))
	is.OK(t, seller.Advertise(ctx, agvent.Type{Name: "painting", Parent: "lot", Attributes: []string{"price"}}))
	_, err := seller.Publish(ctx, agvent.Agvent{Content: kqml.MustParse("(painting :price 3)"), Behavior: is.Must(agvent.Compile("x.star", `
def on_server(agvent, server):
    if server.name == "far":
        fail("<b>x</b>")
    agvent.report("seen")
    agvent.clone("far")
    agvent.clone(server.matching()[0])`))})
	is.Failure(t, err, object.ErrFailed)
	p.sees("#adverts tbody tr", "painting", "lot", "price", "near")
	p.sees("#waiting tbody tr", "car", "far", bidder)
	p.sees("#subscriptions tbody tr", bidder, "rule r onAgvent lot, car")
	p.sees(".journey .place.ran", "near", "1 report")
	p.sees(".journey .place.failed", "far")
	p.sees(".journey ul ul .place.sent", bidder)
	p.sees(".journey .cause", "<b>x</b>")
	is.OK(t, seller.Unadvertise(ctx, "painting"))
	p.sees("#waiting tbody tr", "lot", bidder)
	p.sees("#adverts", "No type is advertised")
}

// Only the location server lists the new nodes.
func TestSessionsShow(t *testing.T) {
	s, p := openSite(t)
	const zone = `distance(self.position, peer.position) < 20 and peer.name != "<b>x</b>"`
	p.visit("roles")
	p.sees("main", "No nodes")
	is.OK(t, roles.HostLocations(s.alpha.Executable, roles.ServerConfig{}))
	voter, nodes := roles.NewRole[int, int]("voter"), map[string]*roles.Node{}
	for _, name := range []string{"east", "west", "idler"} {
		node := is.Must(roles.Host(startServer(t, name, directory.Config{}).Executable, roles.Config{Resolver: roles.Server(s.alpha.URLs()[0])}))
		is.OK(t, node.Set("position", []int{3, 4}))
		nodes[node.Name()] = node
	}
	is.OK(t, voter.Serve(nodes["west"], func(context.Context, int) (int, error) { return 0, nil }))
	session := is.Must(voter.Start(t.Context(), nodes["east"], roles.Where(zone).Others()))
	p.sees("#sessions tbody tr", "east", "voter", zone)
	p.sees("#sessions .pill.good", "west")
	p.sees("#sessions .pill.bad", "idler refused")
	p.sees("#nodes tbody tr", "(:position (3 4))", "voter for east")
	is.OK(t, nodes["west"].Set("position", []int{300, 4}))
	p.misses("#sessions", "west")
	session.Close()
	p.sees("#sessions", "No session is open")
}

func TestViewsShow(t *testing.T) {
	s, p := openSite(t)
	p.visit("live")
	p.sees("main", "No views")
	ctx := t.Context()
	source := is.Must(views.HostSource(s.alpha.Executable, views.SourceConfig{Name: "parts", Columns: []string{"name"}}))
	view := is.Must(views.Host(s.alpha.Executable, views.Config{Name: "listed", Query: "SELECT name FROM parts WHERE name <> '<b>x</b>'"}))
	defer view.Remove()
	is.OK(t, views.Insert(ctx, source.Shadow(), struct{ Name string }{"bolt"}))
	p.sees("#live-views tbody tr", "listed@alpha", "live", "strobe")
	p.sees("#definition", "<b>x</b>")
	p.sees(".charts", "Lag", "Model cost")
	is.Must(views.Revise.Call(ctx, source.Shadow(), negotiate.Quality{AtLeast: negotiate.Figures{"complete": 1}}))
	p.sees("#agreements tbody tr", "strobe → c-strobe", "conflict-driven", "parts revised its conditions")
	p.sees("#agreement", "Why c-strobe", "parts rejects it: complete is 0", "complete ≥ 1")
	p.sees("#timeline", "c-strobe")
	p.click("#agreements button", "Why")
	p.sees("#agreement", "Why strobe", "task-driven", "ties with strobe")
	source.Remove()
	p.sees(".alarm", "listed is stale: source parts")
}

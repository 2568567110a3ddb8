package dashboard_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/bondkqml/bond/cmd/bondmon/internal/dashboard"
	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

type (
	connectionSettings struct {
		DB      string  `kqml:"db"`
		Broker  string  `kqml:"broker"`
		Login   login   `kqml:"login"`
		Token   string  `kqml:"token"`
		Ratio   float64 `kqml:"ratio"`
		Display string  `kqml:"display"`

		// This holds a placeholder already, so it comes unmarked, as from an executable that marks nothing.
		Unmarked string `kqml:"unmarked"`
	}
	login struct {
		User string
		Code string `kqml:"code,secret"`
	}
	payment struct {
		Amount int
		Notes  []string
		Tags   map[string]int
	}
)

var (
	settingsKind = is.Must(object.NewKind("settings"))
	pay          = object.Achieve[payment, int64](object.NewSubprotocol("paying"), "pay")
)

func addSettings(s *site) *object.Object {
	return is.Must(s.alpha.Add("settings", settingsKind, &connectionSettings{
		DB: "postgres://ann:pw@host/app", Broker: "nats://pw@host", Login: login{"ann", "pw"}, Token: "pw", Ratio: math.NaN(),
		Unmarked: "postgres://ann:hidden@host/app",
	}))
}

// addTill hosts an object that answers each payment with how many it has had.
func addTill(s *site) *object.Object {
	var payments atomic.Int64
	kind := is.Must(object.NewKind("till", object.HandleFunc(pay, func(context.Context, payment) (int64, error) { return payments.Add(1), nil })))
	return is.Must(s.alpha.Add("till", kind, &note{}))
}

// occupy keeps an object busy until the function that it returns is called.
func occupy(t *testing.T, o *object.Object) (release func()) {
	ctx, release := context.WithCancel(t.Context())
	began := make(chan struct{})
	go func() {
		_ = o.Do(context.Background(), func(context.Context) error {
			close(began)
			<-ctx.Done()
			return nil
		})
	}()
	<-began
	return release
}

func (p *tab) valueOf(selector string) string {
	p.t.Helper()
	return evaluate[string](p, fmt.Sprintf(`document.querySelector(%s).value`, quoted(selector)))
}

// clickAgain is the second click of a double click.
func (p *tab) clickAgain(selector string) {
	p.t.Helper()
	at := evaluate[[2]float64](p, fmt.Sprintf(`{
		const box = document.querySelector(%s).getBoundingClientRect();
		[box.x + box.width / 2, box.y + box.height / 2];
	}`, quoted(selector)))
	p.run(chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(2)))
}

// repeatEnter is what a keyboard sends while Enter stays down.
func (p *tab) repeatEnter() {
	p.t.Helper()
	is.Must(chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{
		Type: "keyDown", Key: "Enter", Code: "Enter", Text: "\r", WindowsVirtualKeyCode: 13, AutoRepeat: new(true),
	}))
}

// recordCalls makes the page keep the operation of each call that it makes from now on.
func (p *tab) recordCalls() {
	evaluate[chromedp.Void](p, `{
		window.operations = [];
		const send = WebSocket.prototype.send;
		WebSocket.prototype.send = function (text) { operations.push(JSON.parse(text).op); send.call(this, text); };
	}`)
}

func (p *tab) callsOf(operation string) int {
	return evaluate[int](p, fmt.Sprintf(`operations.filter(op => op === %s).length`, quoted(operation)))
}

func TestPlaceholdersAreNeverSentBack(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t, dashboard.Config{}), t.Context()
	settings := addSettings(s)
	is.Must(s.fleet.Settled(ctx))
	for _, p := range is.Must(s.fleet.Inspect(ctx, "alpha", "settings")).Properties {
		is.Equal(t, p.Redacted, p.Name != "display")
		if p.Redacted {
			is.Failure(t, s.fleet.Set(ctx, "alpha", "settings", string(p.Name), p.Value), fleet.ErrPlaceholder)
			set := kqml.MustParseMessage(fmt.Sprintf("(achieve :receiver settings :content (set %s %s))", p.Name, p.Value))
			is.Failure(t, s.fleet.Send(ctx, "alpha", set, func(kqml.Message) {}), fleet.ErrPlaceholder)
		}
	}
	// After this edit, nothing in the text shows that "hidden" stands for a secret.
	edited := kqml.String("tls://hidden@host")
	is.Failure(t, s.fleet.Set(ctx, "alpha", "settings", "Broker", edited), fleet.ErrPlaceholder)
	set := kqml.MustParseMessage(`(achieve :receiver settings@alpha :content (set broker "tls://hidden@host"))`)
	is.Failure(t, s.fleet.Send(ctx, "alpha", set, func(kqml.Message) {}), fleet.ErrPlaceholder)
	is.OK(t, s.fleet.Set(ctx, "alpha", "settings", "display", kqml.String("hidden")))
	release := occupy(t, settings)
	is.Mentions(t, fmt.Sprint(s.fleet.Set(ctx, "alpha", "settings", "broker", edited)), "too busy")
	release()
	is.Equal(t, is.Must(object.Get[string](ctx, settings.Shadow(), "broker")), "nats://pw@host")
}

func TestPanelEditsProperties(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	settings := addSettings(s)
	db := func() string { return is.Must(object.Get[string](t.Context(), settings.Shadow(), "db")) }
	p := openTab(t, s.url+"/#/executable/alpha/settings")
	p.recordCalls()

	// A value with a hidden part can only be replaced whole.
	p.click("[data-property=db] button", "Replace")
	p.sees("#new-value:focus")
	is.Equal(t, p.valueOf("#new-value"), "")
	p.press(`"postgres://ann:hidden@host/app2"` + "\r")
	p.sees(".editor .alarm", "placeholder")
	p.click(".subprotocol button", "set")
	p.fill(".call [name=property]", "db")
	p.fill(".call [name=value]", `"postgres://ann:hidden@host/app2"`+"\r")
	p.sees(".call .alarm", "placeholder")
	is.Equal(t, db(), "postgres://ann:pw@host/app")
	p.fill("#new-value", `"postgres://ann:new@host/app2"`+"\r")
	p.sees("[data-property=db] > pre", "ann:hidden@host/app2")
	is.Equal(t, db(), "postgres://ann:new@host/app2")

	// A Set shows its progress, is sent once, and keeps the focus.
	p.click("[data-property=display] button", "Edit")
	p.sees(".editor .hint", "double quotes")
	p.fill("#new-value", "two words")
	p.click(".editor button", "Set")
	p.sees(".editor .alarm")
	p.sees("#new-value:focus")
	before := p.callsOf("set")
	p.repeatEnter()
	p.clickAgain(".editor .primary")
	release := occupy(t, settings)
	p.fill("#new-value", `"wide"`+"\r\r")
	p.sees(".editor button", "Setting…")
	p.sees("#inspector .notice", "busy")
	p.sees("#new-value:focus")
	release()
	p.sees("[data-property=display] > pre", "wide")
	p.sees("[data-property=display] button:focus", "Edit")
	is.Equal(t, p.callsOf("set"), before+1)

	p.visit("executable/alpha/counter")
	p.click("[data-property=value] button", "Edit")
	p.fill("#new-value", "1 2\r")
	p.sees(".editor .alarm")
	is.Equal(t, strings.Contains(p.text(".editor"), "quotes"), false)
}

func TestFormsSendOnceAndAdvise(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	till := addTill(s)
	p := openTab(t, s.url+"/#/executable/alpha/till")
	p.click(".subprotocol button", "pay")
	p.sees(".call label:has([name=notes]) .hint", "double quotes")
	is.Equal(t, strings.Contains(p.text(".call label:has([name=amount])"), "quotes"), false)
	p.fill(".call [name=amount]", "1 2\r")
	p.sees(".call .alarm", "amount:", "write one integer")
	p.fill(".call [name=amount]", "5")
	p.fill(".call [name=notes]", "two words\r")
	p.sees(".call .alarm", "notes:", "double quotes")
	p.fill(".call [name=notes]", `("two words")`)
	p.fill(".call [name=tags]", `(("a b" 1))`)

	// The answer comes before the second click, or before the key repeats.
	p.recordCalls()
	p.click(".call button", "Send")
	p.sees(".call .reply", ":content 1")
	p.clickAgain(".call .primary")
	p.repeatEnter()
	p.fill(".call [name=amount]", "6")
	p.repeatEnter()
	is.Equal(t, p.callsOf("fill"), 1)

	// The answer is slow to come.
	release := occupy(t, till)
	p.press("\r\r")
	p.sees(".call", "Waiting for a reply")
	p.press("\r")
	is.Equal(t, p.callsOf("fill"), 2)
	release()
	p.sees(".call .reply", ":content 2")

	p.click(".call button", "Edit in the console")
	p.click("main.console button", "Send")
	p.sees(".exchange .reply", ":content 3")
	p.clickAgain("form .primary")
	p.repeatEnter()
	p.fill("#message", "")
	p.repeatEnter()
	is.Equal(t, p.callsOf("send"), 3)
	p.press("\r")
	p.sees(".exchange .reply", ":content 4")
}

func TestConsoleKeepsItsTargetAndDraft(t *testing.T) {
	t.Parallel()
	const status = "(ask-one :receiver resident :content (status))"
	s := newSite(t, dashboard.Config{})
	p := openTab(t, s.url+"/#/console")
	p.sees("#target", "alpha", "beta")
	first := p.valueOf("#target")
	s.join(t, "abe")
	p.sees("#target", "abe")
	is.Equal(t, p.valueOf("#target"), first)

	evaluate[chromedp.Void](p, `document.getElementById('target').focus()`)
	p.press("b")
	s.join(t, "able")
	p.sees("#target", "able")
	is.Equal(t, p.valueOf("#target"), "beta")
	p.fill("#message", status+"\r")
	p.sees(".exchange .reply", ":name beta")

	p.fill("#message", "(half written")
	p.press(kb.ArrowUp)
	is.Equal(t, p.valueOf("#message"), status)
	p.press(kb.ArrowDown)
	is.Equal(t, p.valueOf("#message"), "(half written")
	p.press(kb.ArrowUp + "x" + kb.ArrowUp) // Editing a recalled message keeps the draft too.
	is.Equal(t, p.valueOf("#message"), "(half written")

	// Only an executable that was found through another can be forgotten.
	is.OK(t, s.beta.Close())
	p.visit("executable/beta")
	p.click(".notice button", "Forget it")
	p.sees("main.map")
	p.visit("console")
	p.sees("#target option:checked", "beta (")
	p.fill("#message", status+"\r")
	p.sees(".exchange .alarm", "beta")
	is.OK(t, s.alpha.Close())
	p.visit("executable/alpha")
	p.sees(".notice", "alpha is dead")
	is.Equal(t, p.text(".notice button"), "")
}

func TestConsoleWarnsOfAMissingReceiver(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	p := openTab(t, s.url+"/#/console")
	p.sees("#target option:checked", "alpha")
	p.fill("#message", "(ask-one :content (get value))\r")
	p.sees(".exchange", "has no :receiver", "Waiting for a reply")
	p.click(".exchange button", "Stop")
	p.fill("#message", "(ask-one :receiver counter :content (get value))\r")
	p.sees(".exchange .reply", "(value 0)")
	is.Equal(t, strings.Count(p.text(".exchange"), "has no :receiver"), 1)
}

func TestPanelAndTableFollowTheObjects(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	till := addTill(s)
	p := openTab(t, s.url+"/#/executable/alpha/till")
	p.click(".subprotocol button", "pay")
	p.sees(".call")
	till.Remove()
	p.sees("#inspector", "alpha has no object named till")
	is.Equal(t, p.text("#inspector :is(.property, .subprotocol, button)"), "")
	asDoor := is.Must(s.alpha.Add("till", doorKind, &door{}))
	p.sees(".subprotocol button", "knock")
	is.Equal(t, p.text(".call"), "")

	// This time the page is unlikely to see the gap between the two objects.
	asDoor.Remove()
	addTill(s)
	p.sees(".subprotocol button", "pay")
	p.misses("#inspector", "knock")

	var cells []*object.Object
	for i := range 31 {
		cells = append(cells, is.Must(s.alpha.Add(fmt.Sprintf("cell-%02d", i), noteKind, &note{})))
	}
	p.fill("#objects input", "cell-")
	for _, shown := range []string{"1–15 of 31", "16–30 of 31"} {
		p.sees("#objects", shown)
		p.click("[aria-label='Next page']", "")
	}
	p.sees("#objects", "31–31 of 31")
	for _, cell := range cells[15:] {
		cell.Remove()
	}
	p.sees("#objects", "1–15 of 15", "cell-14")

	for _, width := range []int64{1400, 900, 390} {
		p.visit("map")
		p.run(chromedp.EmulateViewport(width, 500))
		p.visit("executable/alpha")
		p.click("#objects a", "cell-14")
		p.sees("#inspector .property")
		is.Equal(t, evaluate[bool](p, `{
			const box = document.querySelector('#inspector .close').getBoundingClientRect();
			document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)?.matches('.close') ?? false;
		}`), true)
		p.click("#inspector .close", "")
		p.misses("#inspector", "cell-14")
	}
}

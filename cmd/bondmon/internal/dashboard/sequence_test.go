package dashboard_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/bondkqml/bond/cmd/bondmon/internal/dashboard"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

func openSequence(t *testing.T, url string) *tab {
	t.Helper()
	p := openTab(t, url+"/#/sequence")
	p.sees(".heading", "tracing 2 executables")
	return p
}

// A tracedAgent is a plain agent whose messages the test writes by hand.
type tracedAgent struct {
	t    *testing.T
	conn net.Conn
	in   *kqml.Reader
}

// newTracedAgent returns once the agent is registered, and has sent the given messages.
func newTracedAgent(t *testing.T, s *site, name string, messages ...string) *tracedAgent {
	conn := is.Must(net.Dial("tcp", strings.TrimPrefix(s.alpha.URLs()[0], "tcp://")))
	t.Cleanup(func() { _ = conn.Close() })
	a := &tracedAgent{t, conn, kqml.NewReader(conn)}
	a.send("(register :name " + name + ")" + strings.Join(messages, ""))
	a.send("(ask-one :receiver echo :content (echo :value ready) :reply-with ready)")
	a.receive()
	return a
}

func (a *tracedAgent) send(text string) {
	a.t.Helper()
	is.OK(a.t, is.Err(fmt.Fprintln(a.conn, text)))
}

func (a *tracedAgent) receive() kqml.Message {
	a.t.Helper()
	is.OK(a.t, a.conn.SetReadDeadline(time.Now().Add(time.Minute)))
	m, err := a.in.Read()
	is.OK(a.t, err)
	return m
}

func (a *tracedAgent) answer(question kqml.Message, content string) {
	a.t.Helper()
	a.send(fmt.Sprintf("(reply :receiver %s :in-reply-to %s :content %s)", question.Get(kqml.Sender), question.Get(kqml.ReplyWith), content))
}

func echoAtAlpha(t *testing.T, s *site, word string) {
	t.Helper()
	is.OK(t, is.Err(demo.Echo.Call(t.Context(), s.alpha.Local("echo"), demo.EchoArgs{Value: kqml.Word(word)})))
}

func openTraceFile(p *tab, name, text string) {
	p.t.Helper()
	path := filepath.Join(p.t.TempDir(), name)
	is.OK(p.t, os.WriteFile(path, []byte(text), 0o600))
	p.run(chromedp.SetUploadFiles(chromedp.CSS("#file"), []string{path}))
}

// savedTrace presses a button, and returns the file that it downloads.
func savedTrace(p *tab, button, label string) (text string) {
	p.t.Helper()
	folder := p.t.TempDir()
	is.Must(chromedp.CallBrowser(p.ctx, browser.SetDownloadBehavior,
		browser.SetDownloadBehaviorParams{Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: folder}))
	p.click(button, label)
	is.Eventually(p.t, "the trace is saved", func() bool {
		for _, path := range is.Must(filepath.Glob(filepath.Join(folder, "*.kqml"))) {
			data, _ := os.ReadFile(path) // The browser may be replacing it.
			text = string(data)
		}
		return text != ""
	})
	return text
}

// chooseRow clicks a row without the mouse, as the rows may be moving.
func chooseRow(p *tab, text string) {
	p.t.Helper()
	p.sees(".row", text)
	evaluate[bool](p, `[...document.querySelectorAll('.row')].find(e => e.textContent.includes(`+quoted(text)+`)).dispatchEvent(new Event('click'))`)
}

func awaitInSequence(p *tab, what, condition string) {
	p.t.Helper()
	p.await("main", what, func(string) bool { return evaluate[bool](p, condition) })
}

func TestTheSequenceKeepsItsTrace(t *testing.T) {
	s := newSite(t, dashboard.Config{})
	p := openSequence(t, s.url)
	echoAtAlpha(t, s, "don’t")
	echoAtAlpha(t, s, "“odd")
	p.sees(".heading", "4 of")

	for pattern, fault := range map[string]string{"(achieve": "never closed", "(* &key oops)": "expected a keyword"} {
		p.fill("#pattern", pattern+"\r")
		p.sees(".alarm", "The pattern was not applied", fault)
		p.sees(".row", "don’t")
	}
	for name, text := range map[string]string{"notes.txt": "Buy milk.", "page.html": "<html>\n<body>", "empty.kqml": ""} {
		openTraceFile(p, name, text)
		p.sees(".alarm", name+" was not opened")
		p.sees(".row", "don’t")
	}
	echoAtAlpha(t, s, "afterwards")
	p.sees(".row", "afterwards")

	p.fill("#filter", "odd")
	shown := savedTrace(p, "#save-shown", "Save 2 shown")
	is.Mentions(t, shown, "saved with the filter: odd", "“odd")
	is.Equal(t, strings.Contains(shown, "don’t"), false)
	openTraceFile(p, "all.kqml", savedTrace(p, "#save", "Save all"))
	p.sees(".heading", "all.kqml", "6 of")
	p.sees(".row", "don’t", "“odd", "afterwards")
	is.Equal(t, evaluate[string](p, `document.getElementById('filter').value`), "")

	openTraceFile(p, "undated.log", "<R T=\"00:00:01.50\" S=\"A\">\n(tell)\n</R>\n")
	p.sees(".heading", "undated.log")
	is.Mentions(t, savedTrace(p, "#save", "Save all"), `:elapsed "1.5s"`)

	echoAtAlpha(t, s, "meanwhile")
	p.click("button", "Back to live")
	p.sees(".row", "don’t", "meanwhile")

	p.fill("#pattern", "APPLE\r")
	p.sees(".heading", "by a pattern")
	p.sees(".row", "tracing only what matches APPLE", "don’t")
	echoAtAlpha(t, s, "pear")
	echoAtAlpha(t, s, "apple")
	p.sees(".row", "tell apple")
	is.Equal(t, strings.Contains(p.text(".row"), "pear"), false)
}

// A restartable serves a dashboard at one address, through stops and starts.
type restartable struct {
	serve atomic.Pointer[http.HandlerFunc]
}

func (r *restartable) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	(*r.serve.Load())(w, request)
}

func (r *restartable) start(ctx context.Context, s *site) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	handler := dashboard.New(s.fleet, dashboard.Config{})
	r.serve.Store(new(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		handler.ServeHTTP(w, request.WithContext(ctx))
	})))
	return stop
}

func TestTheSequenceSaysWhatItMissed(t *testing.T) {
	s := newSite(t, dashboard.Config{})
	var bondmon restartable
	stop := bondmon.start(t.Context(), s)
	server := httptest.NewServer(&bondmon)
	t.Cleanup(server.Close)
	const subscription = "(subscribe :content (request &key :content (plan . *)))"
	ann := newTracedAgent(t, s, "ann")
	bob := newTracedAgent(t, s, "bob", subscription)
	cy := newTracedAgent(t, s, "cy", subscription)
	p := openSequence(t, server.URL)
	askBob := func(label string) kqml.Message {
		t.Helper()
		ann.send(fmt.Sprintf("(request :sender ann :receiver bob :reply-with %s :content (%[1]s))", label))
		p.sees(".row", "request ("+label+")")
		return bob.receive()
	}

	// Each copy of a routed request leads to the one reply.
	ann.send("(request :sender ann :reply-with routed :content (plan trip))")
	cy.receive()
	bob.answer(bob.receive(), "planned")
	ann.receive()
	chooseRow(p, "reply planned")
	p.click("#detail button", "Show the question")
	p.sees("#detail", "ToBOB@alpha", "Show the reply")
	chooseRow(p, "request (plan trip)")
	p.sees("#detail", "ToFACILITATOR@alpha", "the copy that went to BOB@alpha was answered")
	p.click("#detail button", "Show that reply")
	p.sees("#detail pre", "planned")
	p.click("button", "Clear")
	p.sees("main", "No messages yet")

	during := askBob("during")
	after := askBob("after")
	chooseRow(p, "request (during)")
	p.sees("#detail", "No reply has been seen")
	p.click("#pause", "Pause")
	p.sees(".row", "not traced: paused")
	bob.answer(during, "unseen")
	ann.receive()
	p.click("#pause", "Resume")
	p.sees(".heading", "tracing 2 executables")
	p.sees("#detail", "missing after this one (not traced: paused)")
	bob.answer(after, "late")
	chooseRow(p, "request (after)")
	p.sees("#detail", "Show the reply", "Answered in")

	askBob("restart")
	defer bondmon.start(t.Context(), s)()
	stop()
	p.sees(".row", "not traced: bondmon was not answering")
	chooseRow(p, "request (restart)")
	p.sees("#detail", "missing after this one (not traced: bondmon")

	p.sees(".heading", "tracing 2 executables")
	p.fill("#pattern", "(request . *)\r")
	p.sees(".heading", "2 executables by a pattern")
	p.click("button", "Clear")
	p.sees("main", "No messages yet")
	bob.answer(askBob("narrow"), "hidden")
	chooseRow(p, "request (narrow)")
	p.sees("#detail", "hidden by the pattern")

	openTraceFile(p, "narrow.kqml", savedTrace(p, "#save", "Save all"))
	p.sees(".heading", "narrow.kqml")
	chooseRow(p, "request (narrow)")
	p.sees("#detail", "hidden by the pattern", "(request . *)")
}

const sequenceFitsItsBox = `{
	const diagram = document.getElementById('diagram');
	const main = document.querySelector('main');
	diagram.scrollWidth <= diagram.clientWidth && main.scrollWidth <= main.clientWidth;
}`

func TestTheSequenceFitsAnyWindow(t *testing.T) {
	s := newSite(t, dashboard.Config{})
	p := openSequence(t, s.url)
	for range 30 { // Each is as bondexec ask is.
		client := is.Must(object.Start(object.Config{Logger: slog.New(slog.DiscardHandler)}))
		connection := is.Must(client.Connect(t.Context(), s.alpha.URLs()[0]))
		is.Must(demo.Add.Call(t.Context(), connection.Shadow("counter"), demo.AddArgs{N: 1}))
		is.OK(t, client.Close())
	}
	echoAtAlpha(t, s, "last")
	p.sees(".row", "tell last")
	is.Equal(t, p.text(".lanes div"), "clients30 passing\nalpha\ncounteralpha\nechoalpha")

	// The server's name is made up, as a client's is.
	var crowd strings.Builder
	for i := range 400 {
		fmt.Fprintf(&crowd, "(request :sender boss@beta :receiver cell-%d@bond-abcdefgh :reply-with q%d :content (step %[2]d :of \"a rather long piece of work\"))\n", i/10, i)
	}
	openTraceFile(p, "crowd.kqml", crowd.String())
	p.sees(".heading", "400 of 400")
	for _, size := range [][2]int64{{1400, 900}, {900, 700}, {390, 760}} {
		p.run(chromedp.EmulateViewport(size[0], size[1]))
		evaluate[int](p, `document.getElementById('diagram').scrollTop = 0`)
		p.sees(".lanes", "boss", "cell-0")
		evaluate[int](p, `document.getElementById('diagram').scrollTop = 1e6`)
		p.sees(".lanes", "boss", "cell-39")
		awaitInSequence(p, "fitted", sequenceFitsItsBox)
		chooseRow(p, "(step 399")
		p.sees("#detail", "cell-39")
		awaitInSequence(p, "showed the row and its panel", `['.row.selected rect', '#detail h2'].every(selector => {
			const e = document.querySelector(selector);
			const box = e?.getBoundingClientRect();
			return e?.parentNode.contains(document.elementFromPoint(box.x + 5, box.y + box.height / 2));
		})`)
		awaitInSequence(p, "fitted", sequenceFitsItsBox)
		p.click("#detail .close", "")
		p.misses("#detail", "cell-39")
	}
	p.fill("#filter", "cell-31@")
	p.await(".lanes div", "had the filter's lanes", func(text string) bool { return text == "bossbeta\ncell-31bond-abcdefgh" })
}

func TestTheSequenceHoldsStillWhileScrolledBack(t *testing.T) {
	s := newSite(t, dashboard.Config{})
	p := openSequence(t, s.url)
	// The entries are given straight to the page, as 40,000 would take long to trace.
	evaluate[chromedp.Void](p, `void Promise.all([import('./tracer.js'), import('./state.js')]).then(([{tracer}, {redraw}]) => {
		let last = 0;
		window.feed = n => {
			tracer.recording.add(Array.from({length: n}, () => ({seq: -++last, from: 'a', to: 'b', verb: 'tell', content: last + '.', message: '(tell)'})));
			redraw();
		};
		tracer.recording.clear();
		feed(20000);
	})`)
	p.sees(".row", "tell 20000.")
	evaluate[int](p, `document.getElementById('diagram').scrollTop = 34 * 5000`)
	p.sees(".row", "tell 5005.")
	const place = `[...document.querySelectorAll('.row')].find(e => e.textContent === 'tell 5005.')?.getBoundingClientRect().y ?? -1`
	before := evaluate[float64](p, place)
	for _, n := range []int{1000, 19_000} { // The second drops the rows in sight from the recording.
		evaluate[chromedp.Void](p, fmt.Sprintf(`window.drawn = false; feed(%d); void requestAnimationFrame(() => requestAnimationFrame(() => { window.drawn = true; }))`, n))
		awaitInSequence(p, "was drawn", `window.drawn`)
		is.Equal(t, evaluate[float64](p, place), before)
	}
	p.click("#newest", "Follow")
	p.sees(".row", "tell 40000.")
}

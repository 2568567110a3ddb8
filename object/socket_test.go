package object_test

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/bondkqml/bond/object"
)

func start(t *testing.T, config object.Config) *object.Executable {
	t.Helper()
	config.Logger = quiet
	exe, err := object.Start(config)
	check(t, err)
	t.Cleanup(func() { check(t, exe.Close()) })
	return exe
}

func serveCounter(t *testing.T) (tcp, ws string) {
	exe := start(t, object.Config{Listen: []string{":0", "ws://localhost:0"}, Origins: []string{"http://app.example"}})
	must(exe.Add("counter", counterKind, &counter{}))
	addPuppet(exe, "p", sleeps)
	return exe.URLs()[0], exe.URLs()[1]
}

// netcat sends text, shuts down its sending side, and returns all that comes.
func netcat(t *testing.T, url, text string) string {
	_, hostPort, _ := strings.Cut(url, "://")
	conn := must(net.Dial("tcp", hostPort)).(*net.TCPConn)
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	must(io.WriteString(conn, text))
	_ = conn.CloseWrite() // fails if the link was closed already, which some tests expect
	reply, _ := io.ReadAll(conn)
	return string(reply)
}

func TestLargeMessagesOverEachTransport(t *testing.T) {
	tcp, ws := serveCounter(t)
	text := strings.Repeat("é)\"\n|\\", 200_000)
	for _, url := range []string{tcp, ws} {
		p := find(start(t, object.Config{Connect: []string{url}}), "p")
		var futures []*object.Slot[string]
		for i := range 4 {
			futures = append(futures, must(act.Start(t.Context(), p, cue{Text: text[:len(text)*(i%2)]})))
		}
		for i, f := range futures {
			if must(f.Next(t.Context())) != text[:len(text)*(i%2)] {
				t.Errorf("%s: the text came back changed", url)
			}
		}
	}
}

func TestHalfClosedClientIsAnswered(t *testing.T) {
	tcp, _ := serveCounter(t)
	equal(t, netcat(t, tcp, "(achieve :receiver p :reply-with a :content (act :text late :n 30))"),
		"(tell :sender p :in-reply-to a :content \"late\")\n")
}

func TestWebPageCannotPostToTCP(t *testing.T) {
	tcp, _ := serveCounter(t)
	equal(t, netcat(t, tcp, "POST / HTTP/1.1\r\nHost: x\r\n\r\n(achieve :receiver counter :content (set value 1))"), "")
	equal(t, netcat(t, tcp, getValue), "(tell :sender counter :in-reply-to g :content (value 0))\n")
}

func TestWebSocketFramesAndChecks(t *testing.T) {
	tcp, ws := serveCounter(t)
	dial := func(header http.Header) (*websocket.Conn, int) {
		conn, response, _ := websocket.DefaultDialer.Dial(ws, header)
		check(t, response.Body.Close())
		return conn, response.StatusCode
	}
	for _, header := range []http.Header{{"Origin": {"http://evil.example"}}, {"Host": {"evil.example"}}} {
		_, code := dial(header)
		equal(t, code, http.StatusForbidden)
	}
	conn, _ := dial(http.Header{"Origin": {"http://app.example"}})
	defer conn.Close()
	for _, frame := range []string{`(tell :content "open`, getValue, getValue} {
		check(t, conn.WriteMessage(websocket.TextMessage, []byte(frame)))
	}
	for _, want := range []string{"never closed\")", "(value 0))", "(value 0))"} {
		_, frame, err := conn.ReadMessage()
		check(t, err)
		if !strings.HasSuffix(message(string(frame)).String(), want) {
			t.Errorf("got the frame %q, want one that ends in %s", frame, want)
		}
	}
	if reply := netcat(t, ws, getValue+"\n"); !strings.Contains(reply, "use a ws:// address") {
		t.Errorf("plain KQML to the ws port drew %q", reply)
	}
	fails(t, second(start(t, object.Config{}).Connect(t.Context(), "ws"+tcp[3:])), object.ErrUnreachable, "tcp://")
}

func TestStartExplainsItself(t *testing.T) {
	tcp, _ := serveCounter(t)
	for url, want := range map[string]string{
		tcp:               "cannot listen on " + tcp + ": ",
		"tcp://0.0.0.0:0": "set Insecure",
		"http://x:1":      "scheme",
		"localhost":       "needs a port",
	} {
		fails(t, second(object.Start(object.Config{Listen: []string{":0", url}})), nil, want)
	}
	fails(t, second(object.Start(object.Config{Limits: object.Limits{Queue: -1}})), nil, "negative")
}

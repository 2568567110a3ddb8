package gateway_test

import (
	"bufio"
	"context"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	span struct{ To int }
	ring struct{ Times int }
	none = struct{}

	login struct {
		User string
		Code int `kqml:"code,secret"`
	}
	pointer struct {
		Object string `kqml:",required"`
	}

	bell struct {
		Tone     string `kqml:"tone"`
		Pin      int    `kqml:"pin,secret"`
		Password string `kqml:"password"`
		Database string `kqml:"database"`
		Login    login  `kqml:"login"`

		held chan context.Context
	}
)

var (
	ringing = object.NewSubprotocol("ringing", object.Doc("A bell."))
	strike  = object.Tell[ring](ringing, "strike")
	rung    = object.Emits[ring](ringing, "rung")
	count   = patterns.NewStream[span, int](ringing, "count")
	whoAsks = object.Ask[none, string](ringing, "who-asks")
	traceOf = object.Ask[none, string](ringing, "trace")
	lastIn  = object.Ask[none, login](ringing, "last-login")
	pointAt = object.Ask[pointer, *string](ringing, "point-at")
	hold    = object.Achieve[none, none](ringing, "hold")

	bellKind = is.Must(object.NewKind("bell",
		object.HandleNotice(strike, func(_ *bell, ctx context.Context, r ring) error { return rung.Emit(ctx, r) }),
		patterns.HandleStream(count, (*bell).count),
		object.HandleFunc(whoAsks, func(ctx context.Context, _ none) (string, error) { return object.PrincipalOf(ctx).Name(), nil }),
		object.HandleFunc(traceOf, func(ctx context.Context, _ none) (string, error) {
			parent, _ := object.TraceOf(ctx)
			return parent, nil
		}),
		object.Handle(lastIn, func(b *bell, _ context.Context, _ none) (login, error) { return b.Login, nil }),
		object.HandleFunc(pointAt, func(_ context.Context, p pointer) (*string, error) {
			if p.Object == "" {
				return nil, nil
			}
			return &p.Object, nil
		}),
		object.HandleRequest(hold, func(b *bell, _ context.Context, _ none, r *object.Request) error {
			kept, err := r.Keep()
			b.held <- kept
			return err
		})))
)

func (*bell) count(_ context.Context, s span) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		for i := 1; i <= max(s.To, -s.To) && yield(i, nil); i++ {
		}
		if s.To <= 0 {
			yield(0, object.Code("cracked"))
		}
	}
}

// A site is a server with the demo's objects and a bell, behind its gateway.
type site struct {
	*bond.Server
	t      *testing.T
	bell   *bell
	client *http.Client
	token  string
}

var quiet = slog.New(slog.DiscardHandler)

func exposing(t *testing.T, patterns ...string) *site {
	var config bond.Config
	config.Gateway.Expose = patterns
	return startSite(t, config)
}

func startSite(t *testing.T, config bond.Config) *site {
	s := &site{t: t, client: &http.Client{Transport: new(http.Transport), Timeout: time.Minute}}
	s.bell = &bell{Tone: "low", Pin: 4321, Password: "hunter2", Database: "postgres://ann:hunter2@db/app", Login: login{"ann", 4321}}
	s.bell.held = make(chan context.Context, 1)
	config.HTTP = ":0"
	config.Logger = quiet
	config.Store.Kinds = []checkpoint.Kind{demo.StoredCounter, demo.StoredAccount}
	config.Setup = func(server *bond.Server) error {
		is.Must(server.Add("bell", bellKind, s.bell))
		return demo.HostStored(server.Executable, server.Store)
	}
	s.Server = is.Must(bond.Start(config))
	t.Cleanup(func() {
		s.client.CloseIdleConnections()
		is.OK(t, s.Close())
	})
	return s
}

// send takes "METHOD PATH BODY", and headers as pairs.
func (s *site) send(ctx context.Context, request string, headers ...string) *http.Response {
	method, rest, _ := strings.Cut(request, " ")
	path, body, _ := strings.Cut(rest, " ")
	r := is.Must(http.NewRequestWithContext(ctx, method, s.HTTPURL+path, strings.NewReader(body)))
	if s.token != "" {
		r.Header.Set("Authorization", "Bearer "+s.token)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	return is.Must(s.client.Do(r))
}

// do returns the status and the body.
func (s *site) do(request string, headers ...string) string {
	response := s.send(s.t.Context(), request, headers...)
	defer response.Body.Close()
	return response.Status[:3] + " " + strings.TrimSpace(string(is.Must(io.ReadAll(response.Body))))
}

// fails checks the status and the code of a problem, and some of its words.
func (s *site) fails(request, status string, code object.Code, words ...string) {
	s.t.Helper()
	is.Mentions(s.t, s.do(request), append(words, status+" {", `"code":"`+string(code)+`"`)...)
}

// events opens a stream. The function gives each event's lines, and "" at the end.
func (s *site) events(request string) (next func() string) {
	response := s.send(s.t.Context(), request, "Accept", "text/event-stream")
	s.t.Cleanup(func() { _ = response.Body.Close() })
	is.Equal(s.t, response.Header.Get("Content-Type"), "text/event-stream")
	lines := bufio.NewScanner(response.Body)
	return func() string {
		var event []string
		for lines.Scan() && (lines.Text() != "" || event == nil) {
			if lines.Text() != "" && !strings.HasPrefix(lines.Text(), ":") {
				event = append(event, lines.Text())
			}
		}
		return strings.Join(event, " ")
	}
}

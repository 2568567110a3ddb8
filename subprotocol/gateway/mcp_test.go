package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
)

// An assistant is an MCP client of a site.
type assistant struct {
	*mcp.ClientSession
	t    *testing.T
	news chan string
}

type withToken struct{ site *site }

func (w withToken) RoundTrip(r *http.Request) (*http.Response, error) {
	if w.site.token != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+w.site.token)
	}
	return w.site.client.Transport.RoundTrip(r)
}

func (s *site) assistant(revision string) *assistant {
	a := &assistant{t: s.t, news: make(chan string, 100)}
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { a.news <- "tools" },
		ResourceUpdatedHandler: func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) { a.news <- r.Params.URI },
	})
	transport := &mcp.StreamableClientTransport{Endpoint: s.HTTPURL + "/mcp", HTTPClient: &http.Client{Transport: withToken{s}}}
	a.ClientSession = is.Must(client.Connect(s.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision}))
	s.t.Cleanup(func() { _ = a.Close() })
	is.Equal(s.t, a.InitializeResult().ProtocolVersion, revision)
	return a
}

func inEachRevision(t *testing.T, test func(t *testing.T, revision string)) {
	for _, revision := range []string{"2025-06-18", "2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			test(t, revision)
		})
	}
}

func (a *assistant) tools() map[string]*mcp.Tool {
	all := map[string]*mcp.Tool{}
	for _, tool := range is.Must(a.ListTools(a.t.Context(), nil)).Tools {
		all[tool.Name] = tool
	}
	return all
}

func (a *assistant) toolNames() string {
	var names []string
	for name := range a.tools() {
		names = append(names, name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// call returns the result's text, and checks the structured one against the tool's schema.
func (a *assistant) call(tool, arguments string) string {
	a.t.Helper()
	result := is.Must(a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}))
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		return "error " + text
	}
	is.OK(a.t, compiled(a.t, a.tools()[tool].OutputSchema).Validate(result.StructuredContent))
	return text
}

// await passes over any other news.
func (a *assistant) await(news string) {
	for <-a.news != news {
	}
}

func TestOperationsAreTools(t *testing.T) {
	inEachRevision(t, func(t *testing.T, revision string) {
		s := exposing(t, "counter:set", "bell", "account/*")
		a := s.assistant(revision)
		is.Equal(t, a.toolNames(), "account_deposit account_deposit-later account_get account_transfer "+
			"bell_count bell_get bell_hold bell_last-login bell_point-at bell_strike bell_trace bell_who-asks counter_add counter_get counter_set")
		tools := a.tools()
		is.Mentions(t, tools["counter_add"].Description, "Adds to the value")
		is.Equal(t, []bool{tools["counter_add"].Annotations.ReadOnlyHint, tools["counter_get"].Annotations.ReadOnlyHint, tools["bell_trace"].Annotations.ReadOnlyHint}, []bool{false, true, true})
		for _, tool := range tools {
			compiled(t, tool.InputSchema)
			if schemas := string(is.Must(json.Marshal([]any{tool.InputSchema, tool.OutputSchema}))); regexp.MustCompile(`\$|true|"type":\[`).MatchString(schemas) {
				t.Errorf("the schemas of %s are not plain: %s", tool.Name, schemas)
			}
		}

		is.Equal(t, a.call("counter_add", `{"n":9007199254740993}`), `{"result":9007199254740993}`)
		is.Equal(t, a.call("counter_set", `{"property":"value","value":4}`), `{"result":{}}`)
		is.Equal(t, a.call("counter_get", `{"object":"counter"}`), `{"result":{"value":4}}`)
		is.Equal(t, a.call("account_deposit", `{"object":"Ann@x","amount":5}`), `{"result":5}`)
		is.Equal(t, is.Must(object.Get[int](t.Context(), demo.Accounts.Get(s.Executable, "Ann@x"), "balance")), 5)
		is.Equal(t, a.call("bell_count", `{"to":2}`), `{"result":[1,2]}`)
		is.Equal(t, a.call("bell_point-at", `{"object_":"there"}`), `{"result":"there"}`)
		is.Equal(t, a.call("bell_point-at", `{"object_":""}`), `{}`)
		traced := is.Must(a.CallTool(t.Context(), &mcp.CallToolParams{Name: "bell_trace", Meta: mcp.Meta{"traceparent": traceparent}}))
		is.Equal(t, traced.StructuredContent, any(map[string]any{"result": traceparent}))

		is.Equal(t, a.call("account_transfer", `{"object":"bob","to":"ann","amount":1}`), "error [overdrawn] the balance is 0, which is less than 1")
		is.Mentions(t, a.call("account_deposit", `{"amount":5}`), "error [bad-argument] object: it is required")
		is.Mentions(t, a.call("counter_add", `{"amount":5}`), "error [bad-argument] amount: there is no such field; the fields are n")
		is.Mentions(t, a.call("counter_get", `{"object":"bell"}`), "error [bad-argument]", "is a bell")
		for _, name := range []string{"resident", "echo", "counter@" + s.Name(), "account/ann"} {
			is.Mentions(t, a.call("counter_get", `{"object":"`+name+`"}`), "error [unknown-receiver]")
		}
	})
}

func TestPropertiesAreResources(t *testing.T) {
	inEachRevision(t, func(t *testing.T, revision string) {
		s := exposing(t, "counter", "account/*")
		a := s.assistant(revision)
		ctx := t.Context()
		is.Equal(t, is.Must(a.ListResources(ctx, nil)).Resources[0].URI, "bond://objects/counter")
		is.Equal(t, is.Must(a.ListResourceTemplates(ctx, nil)).ResourceTemplates[0].URITemplate, "bond://objects/account/{id}")
		is.Failure(t, is.Err(a.ReadResource(ctx, &mcp.ReadResourceParams{URI: "bond://objects/echo"})), nil, "not found")

		const ann = "bond://objects/account/Ann%40x"
		is.OK(t, a.Subscribe(ctx, &mcp.SubscribeParams{URI: ann}))
		deposits := 0
		is.Eventually(t, "a change is told", func() bool { // The latest revision does not wait for its subscription.
			deposits++
			is.Must(demo.Deposit.Call(ctx, demo.Accounts.Get(s.Executable, "Ann@x"), demo.DepositArgs{Amount: 1}))
			return len(a.news) > 0 && <-a.news == ann
		})
		is.Equal(t, is.Must(a.ReadResource(ctx, &mcp.ReadResourceParams{URI: ann})).Contents[0].Text, fmt.Sprintf(`{"balance":%d}`, deposits))
		const asTyped = "bond://objects/account/Ann@x"
		is.Equal(t, is.Must(a.ReadResource(ctx, &mcp.ReadResourceParams{URI: asTyped})).Contents[0].URI, asTyped)
	})
}

func TestTheToolsFollowTheObjects(t *testing.T) {
	inEachRevision(t, func(t *testing.T, revision string) {
		s := exposing(t, "pong*")
		a := s.assistant(revision)
		is.Equal(t, a.toolNames(), "")
		kind := is.Must(object.NewKind("pong"))
		first := is.Must(s.Add("pong-1", kind, nil))
		a.await("tools")
		is.Equal(t, a.call("pong_get", `{}`), `{"result":{}}`)

		second := is.Must(s.Add("pong-2", kind, nil))
		is.Eventually(t, "the object must be named", func() bool { return within(a.tools()["pong_get"].InputSchema, "required") != nil })
		is.Mentions(t, a.call("pong_get", `{}`), "error [bad-argument] object")
		first.Remove()
		second.Remove()
		is.Eventually(t, "the tool has gone", func() bool { return a.toolNames() == "" })
	})
}

func TestACancelledCallIsDiscarded(t *testing.T) {
	inEachRevision(t, func(t *testing.T, revision string) {
		s := exposing(t, "bell")
		a := s.assistant(revision)
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- is.Err(a.CallTool(ctx, &mcp.CallToolParams{Name: "bell_hold"})) }()
		kept := <-s.bell.held
		cancel()
		is.Failure(t, <-ended, context.Canceled)
		<-kept.Done()
	})
}

func TestOddNamesGiveToolsThatEveryModelTakes(t *testing.T) {
	s := exposing(t, "odd")
	spoken := object.NewSubprotocol("oddity")
	var options []object.Option
	for _, name := range []string{"a.b", "a?b", "a_b", "get", strings.Repeat("long", 20) + "1", strings.Repeat("long", 20) + "2"} {
		options = append(options, object.HandleFunc(object.Ask[none, string](spoken, name), func(context.Context, none) (string, error) { return name, nil }))
	}
	is.Must(s.Add("odd", is.Must(object.NewKind("odd", options...)), nil))
	a := s.assistant("2025-11-25")
	answers := map[string]bool{}
	for name := range a.tools() {
		is.Equal(t, regexp.MustCompile(`^[A-Za-z0-9_-]{1,40}$`).MatchString(name), true)
		answers[a.call(name, `{}`)] = true
	}
	is.Equal(t, len(answers), len(options)+1)
}

func TestThreeToolsStandForTooMany(t *testing.T) {
	s := exposing(t, "*", "account/*")
	for i := range 40 {
		is.Must(s.Add(fmt.Sprint("thing-", i), is.Must(object.NewKind(fmt.Sprint("kind-", i))), nil))
	}
	a := s.assistant("2025-11-25")
	is.Equal(t, a.toolNames(), "call describe find")
	is.Equal(t, a.call("find", `{"match":"MONEY"}`), `{"result":{"objects":[{"object":"account/*","kind":"account","doc":"An account that holds money."}]}}`)
	is.Mentions(t, a.call("describe", `{"object":"account/*"}`), `"name":"deposit"`, `"required":["amount"]`, `"name":"get"`)
	is.Equal(t, a.call("call", `{"object":"account/Ann","operation":"deposit","arguments":{"amount":2}}`), `{"result":2}`)
	is.Equal(t, a.call("call", `{"object":"account/Ann","operation":"get"}`), `{"result":{"balance":2}}`)
	is.Mentions(t, a.call("call", `{"object":"resident","operation":"status"}`), "error [unknown-receiver]")
	is.Mentions(t, a.call("call", `{"object":"counter","operation":"set"}`), "error [unknown-operation]")
}

func TestSessionsAreBounded(t *testing.T) {
	s := exposing(t, "counter")
	const initialize = `POST /mcp {"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`
	headers := []string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream"}
	for range 1000 {
		response := s.send(t.Context(), initialize, headers...)
		is.OK(t, response.Body.Close())
		listening := s.send(t.Context(), "GET /mcp", "Accept", "text/event-stream", "Mcp-Session-Id", response.Header.Get("Mcp-Session-Id"))
		defer listening.Body.Close()
	}
	is.Mentions(t, s.do(initialize, headers...), "503", "1000 MCP sessions")
	is.Equal(t, s.do("GET /objects/counter"), `200 {"value":0}`)
}

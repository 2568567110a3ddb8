package gateway_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/gateway"
	"github.com/bondkqml/bond/subprotocol/scheduling"
)

const traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

func TestCallsAndProperties(t *testing.T) {
	s := exposing(t, "counter", "bell", "account/*")
	is.Equal(t, s.do(`POST /objects/counter/add {"n":2}`), "200 2")
	is.Equal(t, s.do("POST /objects/COUNTER/Add \uFEFF{\"N\": 9007199254740991}\r\n"), "200 9007199254740993")
	is.Equal(t, s.do(`GET /objects/counter`), `200 {"value":9007199254740993}`)
	is.Equal(t, s.do(`POST /objects/bell/strike`), "200 {}")
	is.Equal(t, s.do(`POST /objects/bell/point-at {"object":""}`), "200 null")
	is.Equal(t, s.do(`POST /objects/bell/trace`, "traceparent", traceparent), `200 "`+traceparent+`"`)
	is.Equal(t, s.do(`POST /objects/bell/trace`, "traceparent", `") (exit`), `200 ""`)

	for path, id := range map[string]string{"Ann%40x": "Ann@x", "a%2Fb%20%C3%A9": "a/b é", "..": "..", "%2541": "%41"} {
		is.Equal(t, s.do(`POST /objects/account/`+path+`/deposit {"amount":5}`), "200 5")
		is.Equal(t, s.do(`GET /objects/account/`+path), `200 {"balance":5}`)
		is.Equal(t, is.Must(object.Get[int](t.Context(), demo.Accounts.Get(s.Executable, id), "balance")), 5)
	}
}

func TestAKeyMakesACallTakeEffectOnce(t *testing.T) {
	s := exposing(t, "account/*")
	const deposit = `POST /objects/account/ann/deposit {"amount":5}`
	is.Equal(t, s.do(deposit, "Idempotency-Key", "k1"), "200 5")
	is.Equal(t, s.do(deposit, "Idempotency-Key", `"k1"`), "200 5")
	is.Equal(t, s.do(deposit, "Idempotency-Key", "k2"), "200 10")
	is.Mentions(t, s.do(`POST /objects/account/ann/deposit {"amount":6}`, "Idempotency-Key", "k1"), "422", `"key-reused"`)
	is.Mentions(t, s.do(deposit, "Idempotency-Key", ""), "400", "idempotency key")
}

func TestBadInputNamesItsCauseAndChangesNothing(t *testing.T) {
	s := exposing(t, "counter", "echo", "account/*")
	for body, words := range map[string][]string{
		``:                           {`"field":"n"`, "required"},
		`{"n":null}`:                 {`"field":"n"`, "required"},
		`{"n":"2"}`:                  {`"field":"n"`, "expected an integer"},
		`{"n":1.5}`:                  {`"field":"n"`, "expected an integer"},
		`{"n":1e999999999}`:          {`"field":"n"`},
		`{"n":1,"N":2}`:              {`"field":"n"`, "twice"},
		`{"n":1,"m :receiver x":2}`:  {`"field":"m :receiver x"`, "the fields are n"},
		`{"n":99999999999999999999}`: {"n: ", "does not fit"},
		`{"n":1`:                     {"malformed"},
		`{"n":1} {"n":1}`:            {"malformed"},
		`[1]`:                        {"expected an object"},
		"{\"n\":1,\"\xff\":1}":       {"UTF-8"},
		strings.Repeat("[", 100_000): {"malformed"},
	} {
		s.fails("POST /objects/counter/add "+body, "400", object.ErrBadArgument, words...)
	}
	is.Equal(t, s.do(`GET /objects/counter`), `200 {"value":0}`)

	s.fails(`POST /objects/echo/echo {"value":`+strings.Repeat("[", 200)+strings.Repeat("]", 200)+"}", "400", object.ErrBadArgument, "100 levels")
	s.fails(`POST /objects/echo/echo {"value":"`+strings.Repeat("x", 4<<20)+`"}`, "413", object.ErrLimit, "4194304")
	s.fails(`POST /objects/account//deposit {"amount":1}`, "400", object.ErrBadArgument, "empty")
	s.fails(`POST /objects/account/ann/transfer {"to":"bob","amount":1}`, "422", demo.ErrOverdrawn)
	s.fails(`POST /objects/counter/subtract`, "404", object.ErrUnknownOperation, "[add]")
	s.fails(`GET /objects/counter/add`, "405", object.ErrUnknownOperation)
	s.fails(`GET /`, "404", object.ErrUnknownReceiver)
}

func TestOnlyWhatIsNamedIsExposed(t *testing.T) {
	config := bond.Config{Scheduler: new(scheduling.Config), Config: object.Config{Name: "alpha"}}
	config.Gateway.Expose = []string{"*", "account/shop-*"}
	config.Store.Dir = t.TempDir()
	config.Creatable = []string{"counter"}
	s := startSite(t, config)
	is.Equal(t, s.do(`GET /objects/counter`), `200 {"value":0}`)
	is.Equal(t, s.do(`GET /objects/account/shop-1`), `200 {"balance":0}`)
	for _, path := range []string{
		"alpha", "resident", "RESIDENT", "resident@alpha", "resident.arrivals", "directory", "facilitator", "scheduler", "counter@alpha", "nobody",
		"account/ann", "account/SHOP-1", "account%2Fann", "account%2Fshop-1", "counter%20:receiver%20resident", "%22counter%22", "",
	} {
		s.fails("GET /objects/"+path, "404", object.ErrUnknownReceiver)
	}
	for _, call := range []string{"counter/checkpoint", "counter/restore", "counter/snapshot", "counter/set", "counter/describe", "account/shop-1/drop-posts", "account/shop-1/refused"} {
		s.fails("POST /objects/"+call, "404", object.ErrUnknownOperation)
	}
	s.fails("PUT /objects/counter/value 5", "404", object.ErrUnknownOperation)

	config.Gateway.Expose = []string{"counter:set", "counter:checkpoint", "resident"}
	config.Store.Dir = t.TempDir()
	s = startSite(t, config)
	is.Equal(t, s.do("PUT /objects/counter/value 5"), "204 ")
	s.fails(`PUT /objects/counter/value "5"`, "400", object.ErrBadArgument, `"field":"value"`)
	is.Mentions(t, s.do("POST /objects/counter/checkpoint"), "200")
	is.Mentions(t, s.do("POST /objects/resident/status"), "200", `"uptime"`)
	s.fails("POST /objects/counter/snapshot", "404", object.ErrUnknownOperation)
	s.fails(`POST /objects/resident/destroy {"name":"counter"}`, "404", object.ErrUnknownOperation)
}

func TestAFaultyPatternIsRefused(t *testing.T) {
	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	for _, pattern := range []string{"", "a b", "counter@alpha", "*/*", "account/", "/x", "counter:all"} {
		is.Failure(t, is.Err(gateway.New(exe, gateway.Config{Expose: []string{pattern}})), nil, "cannot expose")
	}
	is.Failure(t, is.Err(gateway.New(exe, gateway.Config{})), nil, "nothing is exposed")
}

func TestSecretsNeverShow(t *testing.T) {
	s := exposing(t, "bell:set")
	const shown = `{"database":"postgres://ann:hidden@db/app","login":{"user":"ann"},"tone":"low"}`
	is.Equal(t, s.do("GET /objects/bell"), "200 "+shown)
	is.Equal(t, s.do("POST /objects/bell/last-login"), `200 {"user":"ann"}`)
	changes := s.events("GET /objects/bell")
	is.Equal(t, changes(), "data: "+shown)
	is.Equal(t, s.do(`PUT /objects/bell/password "hunter3"`), "204 ")
	is.Equal(t, s.do(`PUT /objects/bell/tone "high"`), "204 ")
	is.Equal(t, changes(), "data: "+strings.Replace(shown, "low", "high", 1))
	s.fails(`PUT /objects/bell/database "postgres://ann:hidden@db/app2"`, "400", object.ErrBadArgument, "placeholder")
}

func TestStreamsAndEvents(t *testing.T) {
	s := exposing(t, "bell")
	is.Equal(t, s.do(`POST /objects/bell/count {"to":3}`), "200 [1,2,3]")
	answers := s.events(`POST /objects/bell/count {"to":2}`)
	is.Equal(t, []string{answers(), answers(), answers(), answers()}, []string{"data: 1", "data: 2", "event: end data: {}", ""})

	answers = s.events(`POST /objects/bell/count {"to":-1}`)
	is.Equal(t, answers(), "data: 1")
	is.Mentions(t, answers(), "event: error data: {", `"code":"cracked"`)
	is.Mentions(t, s.do(`POST /objects/bell/count {"to":0}`, "Accept", "text/event-stream"), "422", "cracked")

	news := s.events("GET /objects/bell/rung")
	is.OK(t, strike.Send(t.Context(), s.Local("bell"), ring{3}))
	is.Equal(t, news(), `data: {"times":3}`)
	is.OK(t, s.Close())
	for event := news(); event != ""; event = news() {
		is.Mentions(t, event, "event: error")
	}
}

func TestACallWhoseClientHasGoneIsDiscarded(t *testing.T) {
	s := exposing(t, "bell")
	ctx, hangUp := context.WithCancel(t.Context())
	go func() {
		kept := <-s.bell.held
		hangUp()
		s.bell.held <- kept
	}()
	request := is.Must(http.NewRequestWithContext(ctx, http.MethodPost, s.HTTPURL+"/objects/bell/hold", nil))
	_, err := s.client.Do(request) //nolint:bodyclose // There is no response.
	is.Equal(t, errors.Is(err, context.Canceled), true)
	<-(<-s.bell.held).Done()
}

func TestAForeignPageIsRefused(t *testing.T) {
	config := bond.Config{Config: object.Config{Origins: []string{"http://localhost:3000"}}}
	config.Gateway = gateway.Config{Expose: []string{"counter"}, Hosts: []string{"shop.example"}}
	s := startSite(t, config)
	for _, request := range []string{`POST /objects/counter/add {"n":1}`, "GET /objects/counter", "GET /openapi.json", "POST /mcp {}", "OPTIONS /mcp"} {
		for _, headers := range [][]string{
			{"Origin", "http://evil.example"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:1"}, {"Sec-Fetch-Site", "cross-site"},
			{"Host", "evil.example"}, {"Host", "evil.example", "Origin", "http://evil.example"}, {"Host", "localhost.evil.example"},
		} {
			is.Mentions(t, s.do(request, headers...), "403", `"denied"`)
		}
	}
	for _, headers := range [][]string{{"Origin", s.HTTPURL}, {"Host", "localhost:1"}, {"Host", "shop.example"}} {
		is.Equal(t, s.do("GET /objects/counter", headers...), `200 {"value":0}`)
	}
	response := s.send(t.Context(), "OPTIONS /objects/counter/add", "Origin", "http://localhost:3000", "Sec-Fetch-Site", "cross-site")
	defer response.Body.Close()
	is.Equal(t, response.Header.Get("Access-Control-Allow-Origin"), "http://localhost:3000")
}

func TestAnAddressBeyondLoopbackNeedsTLSAndTrust(t *testing.T) {
	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	g := is.Must(gateway.New(exe, gateway.Config{Expose: []string{"counter"}}))
	sample := httptest.NewTLSServer(nil)
	defer sample.Close()
	certified := &tls.Config{Certificates: sample.TLS.Certificates}
	is.Failure(t, is.Err(g.Listen(gateway.Listener{Address: "0.0.0.0:0"})), nil, "turn trust on")
	is.Failure(t, is.Err(g.Listen(gateway.Listener{Address: "https://0.0.0.0:0", TLS: certified})), nil, "turn trust on")
	is.Failure(t, is.Err(g.Listen(gateway.Listener{Address: "https://:0"})), nil, "certificate")
	is.Failure(t, is.Err(g.Listen(gateway.Listener{Address: "tcp://:0"})), nil, "not an address for HTTP")

	url := is.Must(g.Listen(gateway.Listener{Address: "https://:0", TLS: certified}))
	is.Mentions(t, url, "https://127.0.0.1:")
	response, err := sample.Client().Get(url + "/openapi.json")
	is.OK(t, err)
	defer response.Body.Close()
	is.Equal(t, response.StatusCode, http.StatusOK)
}

func TestObjectsAnywhereInTheDirectoryAreReached(t *testing.T) {
	config := bond.Config{Config: object.Config{Listen: []string{":0"}}, Directory: directory.Config{Central: true}}
	config.Store.Dir = t.TempDir()
	config.Gateway.Expose = []string{"far-*", "ledger/*"}
	s := startSite(t, config)
	s.fails("GET /objects/ledger/ann", "404", object.ErrUnknownReceiver)

	ledgers := checkpoint.Of[bell]{Kind: is.Must(object.NewKind("ledger", object.Extends(bellKind))), Family: checkpoint.NewFamily("ledger")}
	beta := is.Must(bond.Start(bond.Config{
		Config:    object.Config{Listen: []string{":0"}, Logger: quiet},
		Directory: directory.Config{URL: s.URLs()[0]},
		Store:     checkpoint.Config{Dir: t.TempDir(), Kinds: []checkpoint.Kind{ledgers}},
		Setup:     func(s *bond.Server) error { return is.Err(s.Add("far-bell", bellKind, new(bell))) },
	}))
	defer beta.Close()
	is.OK(t, beta.Directory.Sync(t.Context()))
	is.Equal(t, s.do(`POST /objects/far-bell/count {"to":2}`), "200 [1,2]")
	is.Equal(t, s.do(`POST /objects/ledger/ann/trace`, "traceparent", traceparent), `200 "`+traceparent+`"`)
	is.Mentions(t, s.do("GET /openapi.json"), `"/objects/far-bell/strike"`, `"/objects/ledger/{id}/strike"`)
}

func TestAnAgentIsExposedByDeclaringItsOperations(t *testing.T) {
	config := bond.Config{Config: object.Config{Listen: []string{":0"}}}
	config.Gateway.Expose = []string{"*"}
	config.Gateway.Agents = []subprotocol.Description{{Name: "parser", Operations: []subprotocol.Operation{{
		Name: "parse", Verb: "request", Result: kqml.MustParse("(record :words (list string))"),
		Arguments: []subprotocol.Argument{{Name: "text", Type: kqml.Word("string"), Required: true}, {Name: "as", Type: kqml.Word("symbol")}},
	}}}}
	s := startSite(t, config)
	join := func(name string) *objecttest.Agent {
		agent := objecttest.NewAgent(t, is.Must(net.Dial("tcp", strings.TrimPrefix(s.URLs()[0], "tcp://"))))
		agent.Send("(register :name " + name + ")")
		is.Eventually(t, "the agent has registered", func() bool { return s.Local(name) != nil })
		return agent
	}
	parser := join("parser")
	join("other")
	s.fails("POST /objects/other/parse", "404", object.ErrUnknownReceiver)

	for as, want := range map[string]string{`prose`: `prose`, `:receiver`: `":receiver"`, `a) (exit`: `"a) (exit"`} {
		answer := make(chan string)
		go func() { answer <- s.do(`POST /objects/parser/parse {"text":"\") (exit","as":"` + as + `"}`) }()
		asked := parser.Receive()
		is.Equal(t, asked.Verb()+" "+asked.Content().String(), `request (parse :text "\") (exit" :as `+want+")")
		is.Equal(t, asked.Get(kqml.Ontology).IsZero(), true)
		parser.Send("(reply :receiver " + asked.Get(kqml.Sender).String() + " :in-reply-to " + asked.Get(kqml.ReplyWith).String() + " :content (REPORT :WORDS (A B) :SCORE 0.5))")
		is.Equal(t, <-answer, `200 {"words":["A","B"],"SCORE":0.5}`)
	}
}

func TestASecretIsHiddenInATypeThatHoldsItselfAndInAMap(t *testing.T) {
	type person struct {
		Badge string `kqml:"badge,secret"`
		Boss  *person
	}
	type office struct {
		Counts map[string]int `kqml:"counts"`
	}
	whoIs := object.Ask[none, person](object.NewSubprotocol("staffing"), "who")
	s := exposing(t, "office")
	kind := is.Must(object.NewKind("office", object.HandleFunc(whoIs, func(context.Context, none) (person, error) {
		return person{"a", &person{"b", &person{Badge: "c"}}}, nil
	})))
	is.Must(s.Add("office", kind, &office{map[string]int{"desks": 2, "token": 7}}))
	is.Equal(t, s.do("POST /objects/office/who"), `200 {"boss":{"boss":{"boss":null}}}`)
	is.Equal(t, s.do("GET /objects/office"), `200 {"counts":{"desks":2}}`)
}

func TestAPositionalArgumentKeepsItsPlace(t *testing.T) {
	var config bond.Config
	config.Gateway.Expose = []string{"arm"}
	move := subprotocol.Operation{Name: "move", Verb: "request", Positional: true, Arguments: []subprotocol.Argument{{Name: "x"}, {Name: "y"}}}
	config.Gateway.Agents = []subprotocol.Description{{Name: "arm", Operations: []subprotocol.Operation{move}}}
	startSite(t, config).fails(`POST /objects/arm/move {"y":7}`, "400", object.ErrBadArgument, `"field":"x"`)
}

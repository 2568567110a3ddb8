package security_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/database"
	"github.com/bondkqml/bond/subprotocol/security"
)

// A lockedLog collects what servers log.
type lockedLog struct {
	mu    sync.Mutex
	lines []string
}

func (l *lockedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

func (l *lockedLog) matching(text string) (found []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, line := range l.lines {
		if strings.Contains(line, text) {
			found = append(found, line)
		}
	}
	return found
}

func (l *lockedLog) denials() []string { return l.matching("access denied") }

// lastDenial returns the attributes of a line in JSON.
func (l *lockedLog) lastDenial(t *testing.T) (attributes map[string]string) {
	all := l.denials()
	is.OK(t, json.Unmarshal([]byte(all[len(all)-1]), &attributes))
	return attributes
}

// logged starts a server whose [trust] table has the given keys, and which logs in JSON.
func (r *realm) logged(keys string) (url string, log *lockedLog) {
	trust := is.Must(readTrust(r.T, keys))
	trust.Key = r.key("alpha")
	log = new(lockedLog)
	s := is.Must(bond.Start(bond.Config{
		Config: object.Config{Listen: []string{"tls://127.0.0.1:0"}, Logger: slog.New(slog.NewJSONHandler(log, nil))},
		Trust:  &trust, Creatable: []string{"record"}, Databases: []database.Config{{Name: "db"}}, Setup: withDemo,
	}))
	r.Cleanup(func() { _ = s.Close() })
	return s.URLs()[0], log
}

func TestADenialIsLoggedOnceWithARuleThatAllowsIt(t *testing.T) {
	r := newRealm(t, security.Config{})
	url, log := r.logged(`allow = [{ identity = "ann", object = "echo", operation = "get" }]`)
	ann := r.wireAs("ann", url)
	for i, c := range []struct{ message, want string }{
		{question("achieve", "counter", "(add :n 1)"), "object = 'counter', subprotocol = 'counting', operation = 'add'"},
		{question("ask-one", "counter", "(get value)"), "object = 'counter', subprotocol = 'property-access', operation = 'get'"},
		{question("subscribe", "sleeper", "(ask-one :content (get))"), "object = 'sleeper', subprotocol = 'property-access', operation = 'get'"},
		{question("ask-one", "counter@alpha", "(describe)"), "object = 'counter', subprotocol = 'property-access', operation = 'describe'"},
		{question("request", "echo", "(echo :value 1)"), "object = 'echo', subprotocol = 'echoing', operation = 'echo'"},
		{question("ask-all", "db", "(note)"), "object = 'db', subprotocol = 'database', operation = 'ask-all'"},
		{question("ask-one", "resident", "(find :name db)"), "object = 'db', subprotocol = 'property-access', operation = 'describe'"},
		{question("subscribe", "resident", "(events)"), "object = 'resident', subprotocol = 'monitoring', operation = 'events'"},
		{question("recommend-all", "facilitator", "(ask-one)"), "object = 'FACILITATOR', subprotocol = 'facilitator', operation = 'recommend-all'"},
	} {
		ann.denied(c.message)
		ann.denied(strings.ToUpper(c.message))
		r.wireAs("ann", url).denied(c.message)
		is.Equal(t, len(log.denials()), i+1)
		rule := log.lastDenial(t)["rule"]
		is.Equal(t, rule, "{ identity = 'ann', "+c.want+" }")

		mended, _ := r.logged("allow = [" + rule + "]")
		if answer := r.wireAs("ann", mended).ask(c.message); answer.IsZero() || answer.Is("deny") {
			t.Errorf("with %s, the answer to %s is %v", rule, c.message, answer)
		}
	}
	r.wireAs("bob", url).denied(question("ask-one", "resident", "(status)"))
	is.Equal(t, log.lastDenial(t)["or-rights"], "monitor")
}

func TestAFalseSenderIsLoggedWithTheLeastThatAllowsIt(t *testing.T) {
	r := newRealm(t, security.Config{})
	const allow = "allow = [{ identity = '*', object = 'counter' }]\n"
	url, log := r.logged(allow)
	for claim, want := range map[string]string{
		":sender parser":    "[trust.names]\n'ann' = ['parser']",
		":on-behalf-of bob": "relays = ['ann']",
	} {
		message := "(ask-one :receiver counter :reply-with q :content (get value) " + claim + ")"
		r.wireAs("ann", url).denied(message)
		line := log.lastDenial(t)
		is.Equal(t, strings.TrimPrefix("["+line["add-to"]+"]\n", "[trust]\n")+line["rule"], want)
		mended, _ := r.logged(allow + want)
		r.wireAs("ann", mended).allowed(message)
	}
}

func TestAClientsTextNeverBecomesARuleOrALine(t *testing.T) {
	r := newRealm(t, security.Config{})
	url, log := r.logged(`relays = ["hub"]`)
	hub := r.wireAs("hub", url)
	for i, parameters := range []string{
		`:receiver * :content (a)`,
		`:receiver coun* :content (a)`,
		`:receiver counter :content (*)`,
		`:receiver nobody :ontology * :content (a)`,
		`:receiver nobody :ontology "a', object = '*" :content (a)`,
		`:receiver nobody :ontology "a` + "\n" + `level=ERROR msg=forged" :content (a)`,
		`:receiver nobody :ontology "` + "\x1b[2J\u202e" + `" :content (a)`,
		`:receiver nobody :ontology "tcp://ann:hunter2@db" :content (a)`,
		`:receiver counter :on-behalf-of * :content (a)`,
		`:receiver counter :content (` + strings.Repeat("a", 50_000) + `)`,
		`:receiver resident :content (find :name "*")`,
	} {
		hub.denied("(ask-one :reply-with q " + parameters + ")")
		is.Equal(t, len(log.denials()), i+1)
		line := log.lastDenial(t)
		is.Equal(t, line["rule"], "")
		is.Mentions(t, line["no-rule"], "plain names")
		if text := fmt.Sprint(line); len(text) > 1000 || strings.ContainsAny(text, "\n\x1b\u202e") || strings.Contains(text, "hunter2") {
			t.Errorf("the log has %q", text)
		}
	}
}

func TestTheLogOfDenialsIsBounded(t *testing.T) {
	trust, log := is.Must(trustOf(t, security.Config{})), new(lockedLog)
	logger := slog.New(slog.NewTextHandler(log, nil))
	deny := func(identity string, count int) {
		for i := range count {
			access.Report(logger, trust.Principal(identity, true), access.Denial{Object: fmt.Sprint("o", i), Operation: "a"})
		}
	}
	deny("noisy", 1000)
	deny("ann", 1)
	is.Equal(t, len(log.denials()), 200+1)
	is.Equal(t, len(log.matching("no more denials of this identity")), 1)
	for i := range 150 {
		deny(fmt.Sprint("user-", i), 150)
	}
	is.Equal(t, len(log.denials()), 20_000)
	is.Equal(t, len(log.matching("no more denials will")), 1)
}

func TestANameAndAnOrderThatAreRefusedAreLogged(t *testing.T) {
	r := newRealm(t, security.Config{})
	url, log := r.logged(`allow = [{ identity = "ann", object = ["facilitator", "resident"] }]`)
	ann := r.wireAs("ann", url)
	ann.denied("(register :name parser :reply-with q)")
	is.Equal(t, log.lastDenial(t)["rule"], "'ann' = ['parser']")
	ann.denied(question("achieve", "resident", "(destroy :name order)"))
	is.Equal(t, log.lastDenial(t)["rule"], "{ identity = 'ann', object = 'order', subprotocol = 'life-cycle', operation = 'destroy' }")
}

func TestAnInvitationToANameThatIsRefusedIsLogged(t *testing.T) {
	r := newRealm(t, security.Config{})
	log := new(lockedLog)
	authority := is.Must(bond.Start(bond.Config{
		Config: object.Config{Listen: []string{"tls://127.0.0.1:0"}, Logger: slog.New(slog.NewJSONHandler(log, nil))},
		Trust:  &security.Config{Authority: r.Authority, Allow: rules{{Identity: "ann", Object: "authority"}}},
	}))
	defer authority.Close()
	r.wireAs("ann", authority.URLs()[0]).denied(question("achieve", "authority", "(invite :name parser)"), "may not take the name")
	is.Equal(t, log.lastDenial(t)["rule"], "'ann' = ['parser']")
}

func TestSteeringThatCrossesTheLastAnswerIsNoDenial(t *testing.T) {
	r := newRealm(t, security.Config{})
	url, log := r.logged(`allow = [{ identity = "ann", object = "*", operation = "status" }, { identity = "bob", object = "resident" }]`)
	bob := r.wireAs("bob", url)
	bob.ask("(register :name bob :bond-version 1 :heartbeat-ms 60000)")
	bob.allowed(question("ask-one", "resident", "(status)"))
	ann := r.wireAs("ann", url)
	for _, verb := range []string{"discard", "next", "rest"} {
		ann.send("(" + verb + " :receiver resident :in-reply-to over)")
		ann.send("(" + verb + " :receiver bob :in-reply-to over)")
	}
	ann.allowed(question("ask-one", "resident", "(status)"))
	is.Equal(t, log.denials(), nil)
}

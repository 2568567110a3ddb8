package bank_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/testing/bank"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

var (
	seeds    = flag.Int("seeds", 0, "how many seeds to simulate, if not the usual number")
	showLogs = flag.Bool("logs", false, "show the servers' logs")
)

func TestMain(m *testing.M) {
	is.Patient(4) // A simulation mostly waits for the disk, or for a lease.
	m.Run()
}

var serverNames = []string{"alpha", "beta", "gamma"}

// A plan says what a simulation does. The seed decides the payments, the harms and the delays, but
// not how goroutines interleave, so a failure may take a few runs to show again.
type plan struct {
	seed                       uint64
	harms                      int
	beat                       time.Duration // Outages, rests and alarms last up to a few of these.
	patience                   time.Duration
	failures                   float64 // This is the share of handlers that fail.
	moves                      float64 // This is the share of turns after which the account moves.
	withoutKeys, withoutOutbox bool
}

// A backEnd is what joins the servers and keeps their objects.
type backEnd interface {
	// configure is called for each start of a server, or of a client, which has no kinds.
	configure(name string, config *bond.Config)

	// mortals names the servers that may be killed.
	mortals() []string

	// isolate cuts a server off from the rest, until mend is called.
	isolate(name string, random *rand.Rand) (mend func())

	// reset breaks some of a server's connections.
	reset(name string, random *rand.Rand)
}

// A simulation has clients make payments while it harms three servers.
type simulation struct {
	plan
	t       *testing.T
	dir     string
	net     *objecttest.Network
	backEnd backEnd
	random  *rand.Rand
	servers map[string]*bond.Server // One that is down is missing.

	book      bank.Book
	sightings bank.Sightings
	moved     atomic.Int32
	inHandler chan string // A server offers its name here in the midst of each turn.
}

func newSimulation(t *testing.T, p plan) *simulation {
	return &simulation{
		plan:      p,
		t:         t,
		dir:       t.TempDir(),
		net:       objecttest.NewNetwork(t, p.seed),
		random:    rand.New(rand.NewPCG(p.seed, 0)),
		servers:   map[string]*bond.Server{},
		book:      bank.Book{Name: "G", Patience: p.patience, LongestDelay: 4 * p.beat, HandlersFail: p.failures > 0, WithoutKeys: p.withoutKeys},
		inHandler: make(chan string),
	}
}

// run returns the audit of what was stored in the end.
func (s *simulation) run(b backEnd) bank.Report {
	s.backEnd = b
	defer s.killAll()
	s.startAll()
	clients := []*bond.Server{s.launch("client-1", nil), s.launch("client-2", nil)}
	for _, client := range clients {
		defer s.net.Kill(client.Executable)
	}

	s.underLoad(clients, func() {
		for range s.harms {
			s.sleepUpTo(s.beat)
			s.harm()
		}
		s.startAll()
		s.note("all is mended")
	})
	s.note("all calls are answered")
	unfinished := s.awaitAlarmsAndPosts()
	s.note("auditing, after %d moves", s.moved.Load())
	report := s.book.Audit(clients[0].Executable)
	if len(unfinished) > 0 {
		report.Problems = append(report.Problems, fmt.Sprintf("payments %v did not finish by themselves", unfinished))
	}
	if len(report.Problems) > 0 {
		return report
	}
	s.killAll()
	s.startAll()
	return s.book.Audit(clients[1].Executable)
}

// underLoad keeps payments going while f runs, and returns once the last has been answered.
func (s *simulation) underLoad(clients []*bond.Server, f func()) {
	ctx, stop := context.WithCancel(context.Background())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for i := range 8 {
		random := rand.New(rand.NewPCG(s.seed, uint64(1+i)))
		callers.Go(func() {
			for blocking.Sleep(ctx, upTo(random, s.beat/8)) == nil {
				s.book.Pay(clients[i%len(clients)].Executable, random)
			}
		})
	}
	f()
}

func (s *simulation) awaitAlarmsAndPosts() (unfinished []int) {
	deadline := time.Now().Add(s.patience)
	for len(s.sightings.Unfinished()) > 0 && time.Now().Before(deadline) {
		time.Sleep(s.beat / 10)
	}
	return s.sightings.Unfinished()
}

// harm may leave a server down, so that the next harm overlaps with that.
func (s *simulation) harm() {
	mortals := s.backEnd.mortals()
	victim := mortals[s.random.IntN(len(mortals))]
	switch s.random.IntN(7) {
	case 0:
		s.kill(victim)
	case 1, 2:
		s.kill(s.nextInHandler(victim))
	case 3:
		s.stop(victim)
	case 4:
		victim = s.nextInHandler(victim)
		s.note("isolating %s", victim)
		mend := s.backEnd.isolate(victim, s.random)
		s.sleepUpTo(4 * s.beat)
		mend()
	default:
		victim = s.nextInHandler(victim)
		s.note("resetting the connections of %s", victim)
		s.backEnd.reset(victim, s.random)
	}
	if s.random.IntN(3) > 0 {
		s.sleepUpTo(time.Duration(1+s.random.IntN(3)) * s.beat)
		s.startAll()
	}
}

// nextInHandler returns the next server to run a handler, as that is when harm is likeliest to tell.
func (s *simulation) nextInHandler(otherwise string) string {
	select {
	case name := <-s.inHandler:
		s.sleepUpTo(time.Duration(1+s.random.IntN(2)*20) * 100 * time.Microsecond)
		return name
	case <-time.After(s.beat):
		return otherwise
	}
}

// witness runs in the midst of each turn. Now and then it has that fail or stall, or its account move.
func (s *simulation) witness(ctx context.Context, e bank.Entry) error {
	if rand.Float64() < s.failures {
		return errors.New("the handler fails on purpose")
	}
	s.sightings.Add(e)
	account := object.Self(ctx)
	exe := account.Executable()
	select {
	case s.inHandler <- exe.Name():
		if rand.N(2) == 0 { // The handler goes on after the harm, when its account may have been taken over.
			_ = blocking.Sleep(ctx, rand.N(4*s.beat))
		}
	default:
	}
	if rand.Float64() < s.moves {
		exe.Go(func(ctx context.Context) { s.move(ctx, account) })
	}
	return nil
}

// move may fail in any way. The audit must come out right all the same.
func (s *simulation) move(ctx context.Context, account *object.Object) {
	exe := account.Executable()
	to := serverNames[rand.N(len(serverNames))]
	if to != exe.Name() && checkpoint.In(exe).Move(ctx, account.Name(), to) == nil {
		s.moved.Add(1)
	}
}

func (s *simulation) launch(name string, kinds []checkpoint.Kind) *bond.Server {
	config := bond.Config{Config: object.Config{Name: name, Logger: slog.New(slog.DiscardHandler)}}
	if *showLogs {
		config.Logger = slog.New(slog.NewTextHandler(s.t.Output(), nil))
	}
	if kinds != nil {
		// Few accounts stay in memory, so most alarms and posts find theirs passive.
		config.Store = checkpoint.Config{Dir: filepath.Join(s.dir, name), Kinds: kinds, Accept: []string{bank.Family}, Active: 3}
	}
	s.backEnd.configure(name, &config)
	// On a loaded machine a lease may run out during the start. A supervisor would try again too.
	for deadline := time.Now().Add(s.patience); ; time.Sleep(s.beat) {
		server, err := bond.Start(config)
		isPassing := errors.Is(err, object.ErrUnreachable) || errors.Is(err, object.ErrTimeout)
		if !isPassing || time.Now().After(deadline) {
			is.OK(s.t, err)
			return server
		}
	}
}

func (s *simulation) startAll() {
	rules := bank.Rules{WithoutOutbox: s.withoutOutbox, Witness: s.witness}
	for _, name := range s.backEnd.mortals() {
		if s.servers[name] == nil {
			s.note("starting %s", name)
			s.servers[name] = s.launch(name, []checkpoint.Kind{rules.Kind()})
		}
	}
}

func (s *simulation) kill(name string) {
	if server := s.servers[name]; server != nil {
		s.note("killing %s", name)
		s.net.Kill(server.Executable)
		delete(s.servers, name)
	}
}

func (s *simulation) killAll() {
	for name := range s.servers {
		s.kill(name)
	}
}

func (s *simulation) stop(name string) {
	if server := s.servers[name]; server != nil {
		s.note("stopping %s", name)
		if err := server.Close(); err != nil { // It may have lost its lease. The audit shows whether harm was done.
			s.note("%s did not stop cleanly: %v", name, err)
		}
		delete(s.servers, name)
	}
}

func (s *simulation) note(format string, args ...any) {
	s.t.Log(time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (s *simulation) sleepUpTo(d time.Duration) { time.Sleep(upTo(s.random, d)) }

func upTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(d)))
}

// forSeeds runs a subtest for each seed, so that -run can choose one.
func forSeeds(t *testing.T, usual int, test func(t *testing.T, seed uint64)) {
	t.Parallel()
	if *seeds > 0 {
		usual = *seeds
	}
	for seed := range uint64(usual) {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			t.Parallel()
			test(t, seed)
		})
	}
}

// planFor lets the handlers of some seeds fail. With the others, any failure is Bond's.
func planFor(seed uint64) plan {
	p := plan{seed: seed}
	switch seed % 3 {
	case 1:
		p.moves = 0.03
	case 2:
		p.failures = 0.05
	}
	return p
}

func checkReport(t *testing.T, r bank.Report) {
	t.Helper()
	t.Logf("%d calls, %d transfers and %d alarms; %d paid in and %d held", r.Calls, r.Transfers(), r.Alarms, r.Deposited, r.Held)
	for _, problem := range r.Problems[:min(len(r.Problems), 20)] {
		t.Error(problem)
	}
	if r.Calls == 0 {
		t.Error("no call was answered")
	}
}

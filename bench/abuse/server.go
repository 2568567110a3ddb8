//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	_ "modernc.org/sqlite"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/bank"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/database"
)

// serverSpec describes what bondexec serve --demo --dispatcher would run, with a
// database, a gauge, and durable ledgers, journals and accounts. All other limits are the defaults.
type serverSpec struct {
	Name, URL, Dir    string
	Directory         string // a URL, or "central"
	Neighbors         []string
	Keys              keyring
	NATS              string // the URL of a cluster, which then keeps the stored objects too
	Ledgers, Journals int
	EventAge          time.Duration
}

// A server is the parent's handle on one.
type server struct {
	*process
	serverSpec
	relays []*relay // These carry its connection to NATS.
}

// freeAddress gives each number a host of its own, so that no other socket
// takes the port while its server is down.
func freeAddress(number int) string {
	l := must(net.Listen("tcp", fmt.Sprintf("127.0.62.%d:0", number+1)))
	defer l.Close()
	return l.Addr().String()
}

func startServer(number int, s serverSpec) *server {
	s.URL = "tcp://" + freeAddress(number)
	started := &server{serverSpec: s}
	started.start()
	return started
}

func (s *server) start() { s.process, _ = startProcess("server", s.serverSpec) }

func (s *server) address() string { return strings.TrimPrefix(s.URL, "tcp://") }

func ledgerName(server string, i int) string { return server + "-ledger-" + strconv.Itoa(i) }

func serve() {
	config := enterRole[serverSpec]().config()
	var server *bond.Server
	var err error
	// A member cannot start while JetStream is out of reach, so it tries again as a supervisor would.
	eventually(3*time.Minute, func() bool {
		server, err = bond.Start(config)
		return config.Cluster.URL == "" || !errors.Is(err, object.ErrUnreachable)
	})
	check(err)
	fmt.Println("ready")
	awaitLeash()
	check(server.Close())
}

func (s serverSpec) config() bond.Config {
	config := bond.Config{
		Config:    object.Config{Name: s.Name, Listen: []string{s.URL}},
		Directory: directory.Config{URL: s.Directory},
		Store: checkpoint.Config{Dir: s.Dir, Kinds: []checkpoint.Kind{
			checkpoint.Of[ledger]{Kind: ledgerKind, Durable: true},
			checkpoint.Of[journal]{Kind: journalKind, Durable: true},
			bank.Rules{}.Kind(),
		}},
		Dispatcher: &pubsub.Config{Neighbors: s.Neighbors, Limits: pubsub.Limits{Age: s.EventAge}},
		Databases:  []database.Config{{Name: s.Name + "-db"}},
		Trust:      s.Keys.serverTrust(s.Name),
		Setup: func(server *bond.Server) error {
			must(server.Add("gauge", gaugeKind, &gauge{}))
			return demo.Host(server.Executable)
		},
	}
	if s.Directory == "central" {
		config.Directory = directory.Config{Central: true}
	}
	if s.NATS != "" {
		config.Cluster = bond.ClusterConfig{Config: cluster.Config{URL: s.NATS, Replicas: 3, Lease: lease}, Store: true}
	}
	for i := range s.Ledgers {
		config.Objects = append(config.Objects, bond.Object{Name: ledgerName(s.Name, i), Kind: "ledger"})
	}
	for i := range s.Journals {
		config.Objects = append(config.Objects, bond.Object{Name: journalName(s.Name, i), Kind: "journal"})
	}
	return config
}

var (
	keeping    = object.NewSubprotocol("keeping")
	enter      = object.Achieve[struct{}, int64](keeping, "enter")
	ledgerKind = must(object.NewKind("ledger", object.Handle(enter, (*ledger).enter)))
)

type ledger struct {
	Entries int64 `kqml:"entries"`
}

func (l *ledger) enter(context.Context, struct{}) (int64, error) {
	l.Entries++
	return l.Entries, nil
}

var (
	gauging     = object.NewSubprotocol("gauging")
	readLevel   = object.Ask[struct{}, level](gauging, "level")
	readCPU     = object.Ask[struct{}, time.Duration](gauging, "cpu")
	readStacks  = object.Ask[struct{}, string](gauging, "stacks")
	addLedgers  = object.Achieve[struct{ N int }, struct{}](gauging, "add-ledgers")
	dropSleeper = object.Achieve[struct{}, struct{}](gauging, "drop-sleeper")
	gaugeKind   = must(object.NewKind("gauge", object.Unlisted(),
		object.HandleFunc(readLevel, serverLevel), object.HandleFunc(dropSleeper, removeSleeper),
		object.HandleFunc(readCPU, ownCPU), object.HandleFunc(readStacks, ownStacks),
		object.Handle(addLedgers, (*gauge).addLedgers)))
)

// A gauge is how a server is measured from within.
type gauge struct{ added int }

// A level is what a process holds once its garbage is collected.
type level struct {
	Heap                    int64
	Goroutines, Descriptors int
	PeerLinks               int // of a server, to the others
}

func serverLevel(ctx context.Context, _ struct{}) (level, error) {
	l := ownLevel()
	for _, link := range inside.Executable(object.Self(ctx).Executable()).Links() {
		if slices.Contains(serverNames, link.Peer()) {
			l.PeerLinks++
		}
	}
	return l, nil
}

func ownLevel() level {
	runtime.GC() // the second collection empties the pools
	debug.FreeOSMemory()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return level{Heap: int64(m.HeapAlloc), Goroutines: runtime.NumGoroutine(), Descriptors: len(must(os.ReadDir("/proc/self/fd")))}
}

func ownCPU(context.Context, struct{}) (time.Duration, error) {
	var used syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &used)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano()), err
}

// ownStacks counts the goroutines by their stacks, which shows what has leaked.
func ownStacks(context.Context, struct{}) (string, error) {
	var text strings.Builder
	err := pprof.Lookup("goroutine").WriteTo(&text, 1)
	return text.String(), err
}

func removeSleeper(ctx context.Context, _ struct{}) (struct{}, error) {
	object.Self(ctx).Executable().Object("sleeper").Remove()
	return struct{}{}, nil
}

// addLedgers adds some that are not stored.
func (g *gauge) addLedgers(ctx context.Context, a struct{ N int }) (_ struct{}, err error) {
	for end := g.added + a.N; g.added < end && err == nil; g.added++ {
		_, err = object.Self(ctx).Executable().Add(ledgerName("added", g.added), ledgerKind, &ledger{})
	}
	return struct{}{}, err
}

// ask puts one question to the gauge, on a link that is gone afterwards.
func ask[R any](s *server, question object.Operation[struct{}, R]) (R, error) {
	exe := must(object.Start(object.Config{Guard: s.Keys.guard(clientIdentity)}))
	defer exe.Close()
	c := must(inside.Maintain(exe, s.URL, nil))
	return question.Call(background, c.Shadow("gauge"), struct{}{})
}

package agvent_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func TestMistakesAreFoundBeforeAnythingRuns(t *testing.T) {
	for source, says := range map[string]string{
		"x = 1\ndef on_server(a, s)\n  pass\n":    "test.star:2: syntax error: got newline, want ':'",
		"\uFEFFx = 1\r\n\r\ny = )\r\n":            "test.star:3: syntax error",
		"x = 1\n)\n":                              "test.star:2: syntax error",
		"x = (1,\n$":                              "test.star:2: syntax error",
		"x = “a”":                                 "test.star:1: syntax error: curly quotes",
		"\nx = '\xe9'":                            "test.star:2: this line has bytes that are not UTF-8",
		"x = 1\n# note\x00\ny = 2":                "test.star:2: this line has a NUL",
		"\n\ndef on_servre(a, s): pass":           "test.star:3: nothing calls on_servre",
		`load("os.star", "system")`:               "test.star:1: a behaviour can load nothing",
		`def on_server(a, s): open("/etc/hosts")`: "test.star:1: undefined: open",
		"x = time.now()":                          "undefined: time",
		strings.Repeat("#", 65<<10):               "the limit is 65536 bytes",
	} {
		is.Failure(t, is.Err(agvent.Compile("test.star", source)), nil, says)
	}
}

func TestLimitsEndAnAgventAndNothingElse(t *testing.T) {
	roomy := agvent.Limits{Time: time.Minute, Steps: 2_000_000, Clones: 200} // so that a slow machine meets the same limits
	inWorld(t, "abca", roomy, func(w *world) {
		seller, ann := w.publisher("seller", "a", lotType), w.subscriberWith(agvent.Config{Limits: roomy}, "ann", "c", lots)
		anywhere := map[string]string{
			"while True: pass":    "too many steps: the limit is 2000000",
			`x = "a" * (1 << 29)`: "too much memory: the limit is 67108864",
			`x = ["a" * 1000000 + str(i) for i in range(1000000)]`: "too much memory",
			"x = list(range(1 << 29))":                             "too much memory",
		}
		for body, says := range anywhere {
			for _, head := range []string{"if True:", "def on_server(a, s):", "def on_subscriber(a, s):"} {
				is.Failure(w, is.Err(launch(seller, 1, head+"\n  "+body)), object.ErrLimit, says)
			}
		}
		for body, says := range map[string]string{
			"a.clone(s.neighbors()[0])":                                   "too many hops: the limit is 64",
			"a.clone(s.name)":                                             "too many hops",
			"for n in s.neighbors() * 2: a.clone(n)":                      "too many clones: the limit for one server is 200",
			"while True: a.clone(s.name)":                                 "too many clones",
			"while True: print(1)":                                        "too many reports",
			"while True: s.routes()":                                      "too many questions",
			"a.beliefs['x'] = [[[1] * 1000] * 1000] * 1000; a.clone('b')": "size limit is 262144",
			"a.beliefs['x'] = a.beliefs; a.clone('b')":                    "contains itself",
			"a.report('r', 'x' * 200000); a.clone(s.name)":                "reports are too large",
		} {
			is.Failure(w, is.Err(launch(seller, 1, "def on_server(a, s):\n  "+body)), object.ErrLimit, says)
		}
		is.Failure(w, is.Err(launch(seller, 1, "def f(): f()\nf()")), nil, "test.star")
		is.Failure(w, is.Err(launch(seller, 1, "def on_subscriber(a, s): a.clone(s.server)\n"+hopByHop)), object.ErrLimit, "too many hops")
		is.Failure(w, is.Err(launch(seller, 1, "def on_server(a, s):\n\n  a.goals['x'] = 1")), object.ErrFailed, "test.star:3: ", "frozen")
		is.Equal(w, is.Must(launch(seller, 8, haggling)), "(sold :price 2)")
		is.Equal(w, ann.heard(), "bid 8; bid 4; note agreed; (lot :price 8)")

		w.sent()
		time.Sleep(time.Minute)
		is.Equal(w, len(w.sent()), 0) // no clone is left
		is.Equal(w, is.Must(object.AskStatus.Call(ctx, w.exes["a"].Local("resident"), struct{}{})).DeadLetters, 0)
	})
}

func TestAJourneyHasADeadline(t *testing.T) {
	inWorld(t, "abc", agvent.Limits{Journey: 5 * time.Second}, func(w *world) {
		seller := w.publisher("seller", "a", lotType)
		w.subscriber("ann", "b", lots)
		is.OK(w, w.publisher("idle", "c").Subscribe(ctx, lots))
		reports, err := launch(seller, 8, haggling)
		is.Failure(w, err, object.ErrTimeout, "time limit for a journey (at a > b > c > ")
		is.Equal(w, reports, "(sold :price 2)")
	})
}

// Few steps, each slower than the last. It takes real time, so it needs a real clock.
const slow = "def on_server(a, s):\n  x = 3\n  for i in range(26): x = x * x // 2 + 1\n  str(x)"

func TestAServerKeepsAnsweringBesideSlowAgvents(t *testing.T) {
	exe := is.Must(object.Start(object.Config{Listen: []string{"tcp://127.0.0.1:0"}, Limits: object.Limits{Drain: time.Millisecond}, Logger: slog.New(slog.DiscardHandler)}))
	defer exe.Close()
	is.OK(t, pubsub.Host(exe, pubsub.Config{}))
	is.OK(t, agvent.Host(exe, agvent.Limits{Time: time.Second / 2, Workers: 2}))
	hog, other := is.Must(agvent.Connect(ctx, exe, exe.URLs()[0], agvent.Config{})), is.Must(agvent.Connect(ctx, exe, "", agvent.Config{}))
	is.OK(t, hog.Advertise(ctx, lotType))
	is.OK(t, other.Advertise(ctx, lotType))

	const agvents = 8
	failures := make(chan error, agvents)
	for range agvents {
		exe.Go(func(context.Context) { failures <- is.Err(launch(hog, 1, slow)) })
	}
	is.Failure(t, <-failures, object.ErrLimit, "ran too long: the time limit is 500ms")
	for range 10 {
		is.Equal(t, is.Must(launch(other, 1, "def on_server(a, s): a.report('fine')")), "(fine)")
	}
	is.Equal(t, len(failures) < agvents-1, true) // it has not queued behind them
}

func TestClonesShareTheLimitsOfASubscriber(t *testing.T) {
	inWorld(t, "a", agvent.Limits{}, func(w *world) {
		seller, ann := w.publisher("seller", "a", lotType), w.subscriberWith(agvent.Config{Limits: agvent.Limits{Steps: 1000}}, "ann", "a", lots)
		is.Failure(w, is.Err(launch(seller, 1, `
def on_server(a, s):
    for target in s.matching() * 100:
        a.clone(target)
def on_subscriber(a, s):
    s.achieve("note", text = "ran")
    while True: pass`)), object.ErrLimit, "too many steps", "another clone", "and 36 more clones")
		is.Equal(w, ann.heard(), "note ran")
	})
}

package facilitator_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond/directory/facilitator"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const url = "tcp://hub:6200"

var (
	ctx     = context.Background()
	message = kqml.MustParseMessage
)

type world struct {
	*objecttest.Network
	t   *testing.T
	hub *object.Executable
	f   *facilitator.Facilitator
}

func inWorld(t *testing.T, limits object.Limits, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Network: objecttest.NewNetwork(t, 1), t: t}
		w.startHub(limits, facilitator.Config{})
		test(t, w)
	})
}

func (w *world) startHub(limits object.Limits, config facilitator.Config) {
	w.hub = w.Start(object.Config{Name: "hub", Limits: limits})
	w.f = is.Must(facilitator.Host(w.hub, config))
	is.OK(w.t, demo.Host(w.hub))
}

// agent connects, registers and says anything else given.
func (w *world) agent(name string, says ...string) *objecttest.Agent {
	a := w.Dial(name, url)
	a.Send("(register :name " + name + ")" + strings.Join(says, ""))
	settle()
	return a
}

func settle() { time.Sleep(100 * time.Millisecond) }

func named(exe *object.Executable, name string) *object.Object {
	for o := range exe.Objects() {
		if o.Name() == name {
			return o
		}
	}
	panic("no object " + name)
}

func answer(a *objecttest.Agent, question kqml.Message, content string) {
	a.Send(fmt.Sprintf("(reply :receiver %s :in-reply-to %s :content %s)", question.Get(kqml.Sender), question.Get(kqml.ReplyWith), content))
}

func TestScripts(t *testing.T) {
	for _, path := range is.Must(filepath.Glob("testdata/*.txt")) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
				is.OK(t, w.f.Serve(named(w.hub, "counter"), kqml.MustPattern("(request &key :content (add . *))")))
				w.Play(path, url)
			})
		})
	}
}

func TestObjectsUseAgents(t *testing.T) {
	for _, where := range []string{"hub", "peer"} {
		t.Run(where, func(t *testing.T) {
			inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
				ann := w.agent("ann", "(subscribe :content (request &key :content (parse . *)))", "(advertise :content (ask-one :content (age ?x)))")
				exe := w.hub
				if where == "peer" {
					exe = w.Start(object.Config{Name: "peer", Connect: []string{url}})
				}
				for name, text := range map[string]string{
					"ann":                     "(request :content (hello))",
					"facilitator.subscribers": "(request :content (parse this))",
					"facilitator":             "(recruit-one :content (ask-one :content (age ?x)))",
				} {
					slot := is.Must(is.Must(exe.Find(ctx, name)).Start(ctx, message(text)))
					answer(ann, ann.Receive(), "(done)")
					is.Equal(t, is.Must(slot.Next(ctx)).Content().String(), "(done)")
				}
				_, err := is.Must(exe.Find(ctx, "facilitator.subscribers")).Ask(ctx, message("(request :content (unheard-of))"))
				is.Failure(t, err, object.ErrSorry)

				events := is.Must(is.Must(exe.Find(ctx, "ann")).Subscribe(ctx, kqml.MustParse("(news)")))
				subscription := ann.Receive()
				for _, news := range []string{"1", "2"} {
					answer(ann, subscription, news)
					is.Equal(t, is.Must(events.Next(ctx)).Content().String(), news)
				}
				events.Close()
				is.Equal(t, ann.Receive().Verb(), kqml.Discard)

				slot := is.Must(is.Must(exe.Find(ctx, "ann")).Start(ctx, message("(request :content (die))")))
				ann.Receive()
				start := time.Now()
				is.OK(t, ann.Close())
				is.Failure(t, is.Err(slot.Next(ctx)), object.ErrUnreachable)
				is.Equal(t, time.Since(start) < time.Second, true)
			})
		})
	}
}

func TestOnlyTheAgentAskedMayAnswer(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		ann, eve := w.agent("ann", "(subscribe :content (request . *))"), w.agent("eve")
		slot := is.Must(w.f.Subscribers().Start(ctx, message("(request :content (secret))")))
		question := ann.Receive()
		answer(eve, question, "forged")
		settle()
		answer(ann, question, "true")
		is.Equal(t, is.Must(slot.Next(ctx)).Content().String(), "true")
	})
}

func TestAClientThatStopsReadingDelaysOnlyItsWriters(t *testing.T) {
	inWorld(t, object.Limits{Queue: 64 << 10}, func(t *testing.T, w *world) {
		_, flood, ann, bob := w.agent("deaf"), w.agent("flood"), w.agent("ann"), w.agent("bob")
		go func() {
			for range 2000 {
				_, _ = io.WriteString(flood, `(tell :receiver deaf :content "`+strings.Repeat("x", 1000)+`")`)
			}
		}()
		time.Sleep(time.Second)
		start := time.Now()
		ann.Send("(tell :receiver bob :content (quick))")
		is.Equal(t, bob.Receive().Content().String(), "(quick)")
		is.Equal(t, time.Since(start) < time.Second, true)
		is.Equal(t, flood.Receive().Verb(), kqml.Error)
		is.Equal(t, time.Since(start) > 5*time.Second && w.hub.Local("deaf") == nil, true)
		flood.Drain(time.Second)
	})
}

func TestLimitsOfOneLink(t *testing.T) {
	inWorld(t, object.Limits{Subscriptions: 2}, func(t *testing.T, w *world) {
		ann := w.agent("ann", "(register :name a2)(register :name a3)", strings.Repeat("(subscribe :content (x))", 3))
		is.Mentions(t, ann.Receive().String(), ":code limit", "too many names")
		is.Mentions(t, ann.Receive().String(), ":code limit", "too many subscriptions")
		is.OK(t, ann.Close())
		settle()
		is.Equal(t, is.Must(object.AskStatus.Call(ctx, w.hub.Local("resident"), struct{}{})).Buffered < 100<<10, true)
	})
}

func TestJoinRegistersAgainAfterAReconnect(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		exe := w.Start(object.Config{Name: "guest"})
		heard := make(chan string, 16)
		kind := is.Must(object.NewKind("listener", object.Default(func(_ *struct{}, ctx context.Context, r *object.Request) error {
			heard <- object.Self(ctx).Name() + r.Message().Content().String()
			return r.Reply(message("(reply :content heard)"))
		})))
		guest := is.Must(facilitator.Join(exe, url))
		for _, name := range []string{"left", "right"} {
			o := is.Must(exe.Add(name, kind, nil))
			is.OK(t, guest.Offer(o, "ears"))
			is.OK(t, guest.Serve(o, kqml.MustPattern("(tell &key :content (sound . *))")))
		}
		is.OK(t, guest.Serve(named(exe, "left"), kqml.MustPattern("(tell &key :content (sound left))")))
		for range 2 {
			time.Sleep(3 * time.Second)
			ann := w.agent("ann")
			for text, want := range map[string][]string{
				"(tell :receiver left :content (a))": {"left(a)"},
				"(tell :receiver ears :content (b))": {"left(b)", "right(b)"},
				"(tell :content (sound))":            {"left(sound)", "right(sound)"},
				"(tell :content (sound left))":       {"left(sound left)", "left(sound left)", "right(sound left)"},
			} {
				ann.Send(text)
				replies, _ := ann.Drain(time.Second)
				var got []string
				for len(heard) > 0 {
					got = append(got, <-heard)
				}
				slices.Sort(got)
				is.Equal(t, got, want)
				is.Equal(t, len(replies), len(want))
			}
			slot := is.Must(guest.Shadow("ann").Start(named(exe, "left").Context(), message("(request :content (hi))")))
			question := ann.Receive()
			is.Equal(t, question.Get(kqml.Sender).String(), "left")
			answer(ann, question, "hi")
			is.OK(t, is.Err(slot.Next(ctx)))
			is.OK(t, w.hub.Close())
			w.startHub(object.Limits{}, facilitator.Config{})
		}
	})
}

func TestAnUnreadableMessageIsAnsweredByItsLabel(t *testing.T) {
	inWorld(t, object.Limits{MessageSize: 1 << 10}, func(t *testing.T, w *world) {
		ann := w.agent("ann")
		long := `"` + strings.Repeat("x", 20<<10)
		for _, content := range []string{"\"caf\xe9\"", `(a #\( b)`, long + `"`} {
			ann.Send("(request :receiver bob :content " + content + " :reply-with q)(tell :receiver ann :content next)")
			is.Mentions(t, ann.Receive().String(), "(error ", ":in-reply-to q")
			is.Equal(t, ann.Receive().Content().String(), "next")
		}

		// A sender that stops half way is told as well.
		ann.Send("(request :receiver bob :content " + long)
		is.Mentions(t, ann.Receive().String(), ":code limit")
		ann.Send(`" :reply-with late)`)
		is.Mentions(t, ann.Receive().String(), ":code limit", ":in-reply-to late")
	})
}

func TestLoopbackMayOnlyExit(t *testing.T) {
	for _, c := range []struct {
		host, request   string
		allowed, obeyed bool
	}{
		{"127.0.0.1", "(exit 3)", true, true},
		{"::1", "(exit 3)", true, true},
		{"127.0.0.1", "(exit 3)", false, false},
		{"192.0.2.1", "(exit 3)", true, false},
		{"127.0.0.1", `(chdir "elsewhere")`, true, false},
		{"127.0.0.1", `(start-module :name x :exec "true")`, true, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			network := objecttest.NewNetwork(t, 1)
			var logged strings.Builder
			hub := network.Start(object.Config{Name: "hub", Logger: slog.New(slog.NewTextHandler(&logged, nil))})
			exits := make(chan int, 1)
			is.Must(facilitator.Host(hub, facilitator.Config{AllowLoopbackExit: c.allowed, Exit: func(code int) { exits <- code }}))
			gui := network.Dial(c.host, url)
			gui.Send("(request :receiver facilitator :content " + c.request + ")")
			if c.obeyed {
				is.Equal(t, <-exits, 3)
				return
			}
			is.Mentions(t, gui.Receive().String(), "--allow-control")
			is.Mentions(t, logged.String(), "level=WARN", "--allow-control")
			is.Equal(t, len(exits), 0)
		})
	}
}

func TestOnlyItsOwnerCanReadTheLog(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no such modes")
	}
	fresh, used := t.TempDir(), t.TempDir()
	is.OK(t, os.WriteFile(filepath.Join(used, "facilitator.log"), nil, 0o644))
	for _, dir := range []string{fresh, used} {
		synctest.Test(t, func(t *testing.T) {
			w := &world{Network: objecttest.NewNetwork(t, 1), t: t}
			w.startHub(object.Limits{}, facilitator.Config{LogDir: dir})
		})
		is.Equal(t, is.Must(os.Stat(filepath.Join(dir, "facilitator.log"))).Mode().Perm(), 0o600)
	}
}

func TestLogHasTheFormatOfTRIPS(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		w := &world{Network: objecttest.NewNetwork(t, 1), t: t}
		w.startHub(object.Limits{}, facilitator.Config{LogDir: first, AllowControl: true})
		ann := w.agent("ann", "(tell :receiver ann :content (a<b))", ")\n")
		is.OK(t, ann.Close())
		settle()
		bob := w.agent("bob", fmt.Sprintf(`(request :receiver facilitator :content (chdir %s))`, kqml.String(filepath.Join(second, "missing"))))
		is.Mentions(t, bob.Receive().String(), "cannot move the log")
		bob.Send(fmt.Sprintf(`(request :receiver facilitator :content (chdir %s))(moved)`, kqml.String(second)))
		settle()
	})
	log := string(is.Must(os.ReadFile(filepath.Join(first, "facilitator.log"))))
	if !regexp.MustCompile(`^<LOG TIME="\d+:\d\d [AP]M" DATE="\d+/\d+/\d\d" FILE=".*facilitator.log">\n\n<R T=`).MatchString(log) || !strings.HasSuffix(log, "</LOG>\n") {
		t.Fatal(log)
	}
	is.Mentions(t, log, `<R T="00:00:00.00" S="SocketClient-1">
(register :name ann)
</R>
<R T="00:00:00.00" S="ANN">
(tell :receiver ann :content (a<b))
</R>
<S T="00:00:00.00" R="ANN">
(tell :receiver ann :content (a<b) :sender ANN)
</S>
<ERROR T="00:00:00.00" S="ANN">
line 1`, "</ERROR>\n\n", "<EXIT T=\"00:00:00.10\" S=\"ANN\" />\n\n")
	is.Mentions(t, string(is.Must(os.ReadFile(filepath.Join(second, "facilitator.log")))), "(moved)")
}

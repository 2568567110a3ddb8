package control_test

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/control"
	"github.com/bondkqml/bond/subprotocol/security"
)

// A Ticker ticks each second, and goes wrong as its Fault says.
type Ticker struct {
	control.Agent
	Ticks  int    `kqml:"ticks"`
	Fault  string `kqml:"fault"`
	PIN    string `kqml:"pin,secret"`
	Report string `kqml:"report"` // a URL at which to set the property "by" of log
}

func (k *Ticker) run(ctx context.Context, loop *control.Loop) error {
	for {
		var now Ticker
		if err := loop.Do(func(context.Context) error {
			k.Ticks++
			if k.Fault == "panic-within" {
				panic("within")
			}
			now.Fault, now.Report = k.Fault, k.Report
			return nil
		}); err != nil {
			return err
		}
		switch {
		case now.Fault == "panic":
			panic("outside")
		case now.Fault == "error":
			return errors.New("out of ticks")
		case now.Report != "":
			link, err := loop.Own().Dial(ctx, now.Report)
			if err != nil {
				return err
			}
			return object.Set(ctx, link.Shadow("log"), "by", loop.Own().Name())
		}
		if err := loop.Sleep(time.Second); err != nil {
			return err
		}
	}
}

var (
	tickerKind = is.Must(object.NewKind("ticker", control.Runs((*Ticker).run, control.Restart{Limit: 3, Pause: time.Second, MaxPause: time.Minute})))
	none       struct{}
)

type world struct {
	*testing.T
	*objecttest.Network
}

func simulate(t *testing.T, test func(context.Context, world)) {
	synctest.Test(t, func(t *testing.T) { test(t.Context(), world{t, objecttest.NewNetwork(t, 1)}) })
}

func (w world) serve(name string, config bond.Config) *bond.Server {
	config.Name, config.Listen = name, []string{name + ":1"}
	if config.Trust != nil {
		config.Listen = []string{"tls://" + name + ":1"}
	}
	config.Config, config.Store.Kinds = w.Config(config.Config), []checkpoint.Kind{checkpoint.Of[Ticker]{Kind: tickerKind}}
	s := is.Must(bond.Start(config))
	w.Cleanup(func() { is.OK(w, s.Close()) })
	return s
}

func (w world) client(config object.Config) *object.Executable {
	config.Name = "bond-" + rand.Text()
	return w.Start(config)
}

func (w world) find(name string, urls ...string) *object.Shadow {
	return is.Must(w.client(object.Config{Connect: urls}).Find(w.Context(), name))
}

func (w world) ticks(s *object.Shadow) int { return is.Must(object.Get[int](w.Context(), s, "ticks")) }

func (w world) state(op object.Operation[struct{}, control.Status], s *object.Shadow) kqml.Symbol {
	return is.Must(op.Call(w.Context(), s, none)).State
}

func oneTicker(state any) bond.Config {
	return bond.Config{Objects: []bond.Object{{Name: "ticker", Kind: "ticker", State: state}}, Creatable: []string{"ticker"}}
}

func TestAnAgentIsControlledFromAfar(t *testing.T) {
	simulate(t, func(ctx context.Context, w world) {
		agent := w.find("ticker", w.serve("alpha", oneTicker(nil)).URLs()...)
		is.Equal(w, w.state(control.AskState, agent), control.Stopped)
		is.Failure(w, is.Err(control.Suspend.Call(ctx, agent, none)), object.ErrSorry, "stopped")
		for _, step := range []struct {
			op    object.Operation[struct{}, control.Status]
			state kqml.Symbol
			ticks int
		}{
			{control.Start, control.Running, 3}, {control.Start, control.Running, 5}, {control.Suspend, control.Suspended, 5},
			{control.Resume, control.Running, 8}, {control.Suspend, control.Suspended, 8}, {control.Stop, control.Stopped, 8},
			{control.Stop, control.Stopped, 8}, {control.Start, control.Running, 11},
		} {
			is.Equal(w, w.state(step.op, agent), step.state)
			time.Sleep(2100 * time.Millisecond)
			is.Equal(w, w.ticks(agent), step.ticks)
			is.Equal(w, w.state(control.AskState, agent), step.state)
		}
	})
}

func TestAnAgentRestartsWithBackOffAndALimit(t *testing.T) {
	for fault, cause := range map[string]string{"panic": "panic: outside", "panic-within": "panic: within"} {
		simulate(t, func(ctx context.Context, w world) {
			agent := w.find("ticker", w.serve("alpha", oneTicker(Ticker{Fault: fault})).URLs()...)
			w.state(control.Start, agent)
			time.Sleep(time.Second / 2)
			for restarts, pause := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second} {
				time.Sleep(pause - time.Second)
				is.Equal(w, is.Must(control.AskState.Call(ctx, agent, none)), control.Status{State: control.Restarting, Restarts: restarts, Cause: cause})
				time.Sleep(time.Second)
			}
			is.Equal(w, is.Must(control.AskState.Call(ctx, agent, none)), control.Status{State: control.Failed, Restarts: 3, Cause: cause})

			is.OK(w, object.Set(ctx, agent, "fault", "error"))
			w.state(control.Start, agent)
			time.Sleep(time.Minute)
			is.Equal(w, is.Must(control.AskState.Call(ctx, agent, none)), control.Status{State: control.Failed, Cause: "out of ticks"})
			is.Equal(w, w.ticks(agent), 5)
		})
	}
}

func TestTheResidentHandlesOnlyListedKinds(t *testing.T) {
	simulate(t, func(ctx context.Context, w world) {
		config := oneTicker(nil)
		config.Creatable = []string{checkpoint.Record}
		alpha := w.serve("alpha", config)
		resident, hall := w.find("resident@alpha", alpha.URLs()...), control.Spec{Kind: "record", Name: "hall", State: kqml.MustParse("(:target 21)")}
		is.Equal(w, is.Must(control.Create.Call(ctx, resident, hall)), "hall@alpha")
		is.Equal(w, is.Must(object.Get[int](ctx, w.find("hall", alpha.URLs()...), "target")), 21)
		is.Failure(w, is.Err(control.Create.Call(ctx, resident, hall)), object.ErrNameTaken)
		is.Must(control.Destroy.Call(ctx, resident, control.Named{Name: "hall"}))
		is.Equal(w, alpha.Local("hall"), nil)

		is.Failure(w, is.Err(control.Create.Call(ctx, resident, control.Spec{Kind: "ticker", Name: "t"})), object.ErrDenied, "not listed")
		is.Failure(w, is.Err(control.Destroy.Call(ctx, resident, control.Named{Name: "ticker"})), object.ErrDenied)
		is.Failure(w, is.Err(control.Move.Call(ctx, resident, control.MoveArgs{Name: "ticker", To: "beta"})), object.ErrDenied)
		is.Failure(w, is.Err(control.Copy.Call(ctx, resident, control.CopyArgs{From: "ticker", Name: "t"})), object.ErrDenied)
		is.Failure(w, is.Err(control.Destroy.Call(ctx, resident, control.Named{Name: "facilitator"})), object.ErrSorry)
		is.Failure(w, is.Err(control.Create.Call(ctx, w.serve("beta", bond.Config{}).Local("resident"), hall)), object.ErrDenied, "listed no kind")
	})
}

func TestRealisingMakesAnIndependentCopy(t *testing.T) {
	simulate(t, func(ctx context.Context, w world) {
		alpha := w.serve("alpha", oneTicker(Ticker{Ticks: 7, PIN: "1234"}))
		is.Must(alpha.Add("plain", tickerKind, &Ticker{Ticks: 8, PIN: "1234"}))
		beta := w.serve("beta", bond.Config{Config: object.Config{Connect: alpha.URLs()}, Creatable: []string{"record"}})
		local := is.Must(control.Realize(ctx, beta.Store, is.Must(beta.Find(ctx, "ticker")), "copy"))
		is.Equal(w, local.State().(*Ticker).PIN, "")
		w.state(control.Start, local.Shadow())
		synctest.Wait()
		is.Equal(w, []int{w.ticks(local.Shadow()), w.ticks(alpha.Local("ticker"))}, []int{8, 7})

		is.Must(control.Copy.Call(ctx, beta.Local("resident"), control.CopyArgs{From: "plain@alpha", Name: "plain"}))
		is.Equal(w, is.Must(checkpoint.AskSnapshot.Call(ctx, beta.Local("plain"), none)).State.String(), `(:ticks 8 :fault "" :report "")`)
	})
}

func TestARunningAgentMovesAndRunsOn(t *testing.T) {
	simulate(t, func(ctx context.Context, w world) {
		config := oneTicker(nil)
		config.Store.Dir = w.TempDir()
		alpha := w.serve("alpha", config)
		beta := w.serve("beta", bond.Config{Config: object.Config{Connect: alpha.URLs()}, Store: checkpoint.Config{Dir: w.TempDir()}, Creatable: []string{"ticker"}})
		agent := w.find("ticker", alpha.URLs()...)
		w.state(control.Start, agent)
		for i, leg := range [][2]*bond.Server{{alpha, beta}, {beta, alpha}, {alpha, beta}} {
			time.Sleep(time.Second / 2)
			is.Must(control.Move.Call(ctx, leg[0].Local("resident"), control.MoveArgs{Name: "ticker", To: kqml.Symbol(leg[1].Name())}))
			time.Sleep(1100 * time.Millisecond)
			is.Equal(w, w.ticks(agent), []int{3, 5, 7}[i])
		}
		is.OK(w, alpha.Close())
		config.Objects[0].Start = true
		again := w.serve("alpha", config).Object("ticker") // its configuration makes no second one
		is.Failure(w, again.Do(ctx, func(context.Context) error { return nil }), object.ErrUnknownReceiver, "ticker@beta")
	})
}

func TestATrustedAgentStartsUnderItsOwnName(t *testing.T) {
	simulate(t, func(ctx context.Context, w world) {
		authority := is.Must(security.CreateAuthority(w.TempDir(), "tls://authority:1"))
		key := func(name string) *security.Key { return is.Must(authority.Issue(name, time.Hour)) }
		hub := w.serve("authority", bond.Config{
			Objects: []bond.Object{{Name: "log", Kind: "record", State: kqml.MustParse("(:by nobody)")}},
			Trust: &security.Config{
				Authority: authority, Names: map[string][]string{"*": {"scout*"}},
				Allow: []security.Rule{{Identity: "*", Object: "authority"}, {Identity: "scout", Object: "log"}},
			},
		})
		beta := w.serve("beta", bond.Config{Creatable: []string{"ticker"}, Trust: &security.Config{Key: key("beta"), Allow: []security.Rule{
			{Identity: "ann", Object: "*"}, {Identity: "anonymous", Object: "*"}, {Identity: "carl", Object: "resident"},
		}}})
		keyless := w.serve("bond-keyless", bond.Config{Trust: &security.Config{Key: authority.Public()}})
		starter := func(key *security.Key, host *bond.Server) (*security.Trust, *object.Link) {
			trust := is.Must(security.New(security.Config{Key: key, Network: w.Host("starter"), DialAnonymous: true}))
			return trust, is.Must(w.client(object.Config{Guard: trust}).Dial(ctx, host.URLs()[0]))
		}
		start := func(key *security.Key, host *bond.Server, s control.Spec) error {
			trust, link := starter(key, host)
			return is.Err(control.StartTrusted(ctx, trust, link, s))
		}
		ann, scout := key("ann"), control.Spec{Kind: "ticker", Name: "scout", State: kqml.MustParse(`(:report "tls://authority:1")`)}

		is.Failure(w, start(key("bob"), beta, scout), object.ErrDenied, "bob may not")
		is.Failure(w, start(key("carl"), beta, scout), object.ErrDenied, "of scout")
		is.Failure(w, start(ann, keyless, scout), object.ErrDenied, "gets no token")
		is.Failure(w, start(ann, beta, control.Spec{Kind: "record", Name: "scout"}), object.ErrDenied, "not listed")
		forged := kqml.MustParseMessage(`(achieve :content (start-trusted :kind ticker :name scout :token "GUESSED"))`)
		for key, says := range map[*security.Key]string{authority.Public(): "proved its key", ann: "token is unknown"} {
			_, link := starter(key, beta)
			is.Failure(w, is.Err(link.Shadow("resident").Ask(ctx, forged)), object.ErrDenied, says)
		}
		is.Equal(w, beta.Local("scout"), nil)

		for run := range 2 {
			is.OK(w, start(ann, beta, scout))
			time.Sleep(time.Second)
			is.Equal(w, is.Must(control.AskState.Call(ctx, beta.Local("scout"), none)), control.Status{State: control.Stopped, Identity: "scout"})
			is.Equal(w, w.ticks(beta.Local("scout")), run+1)
		}
		is.Equal(w, is.Must(object.Get[string](ctx, hub.Local("log"), "by")), "scout")
		is.Failure(w, is.Err(control.Move.Call(ctx, beta.Local("resident"), control.MoveArgs{Name: "scout", To: "authority"})), object.ErrDenied, "never travels")
		is.Must(control.Destroy.Call(ctx, beta.Local("resident"), control.Named{Name: "scout"}))
		time.Sleep(5 * time.Second)
		is.Equal(w, hub.Peer("scout"), nil)
	})
}

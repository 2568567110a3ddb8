// Secure sets up trust between two servers. Ann starts a trusted agent on beta,
// which signs a ledger on alpha under its own name. She then moves the ledger to
// beta, and her old shadow follows it.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/control"
	"github.com/bondkqml/bond/subprotocol/security"
)

var (
	signing = object.NewSubprotocol("signing")
	sign    = object.Achieve[struct{}, []string](signing, "sign")
)

// A ledger remembers who has signed it.
type ledger struct {
	Signed []string `kqml:"signed,readonly"`
}

func (l *ledger) sign(ctx context.Context, _ struct{}) ([]string, error) {
	who := object.PrincipalOf(ctx)
	if who == nil {
		return nil, object.ErrDenied.Errorf("only a known identity can sign")
	}
	l.Signed = append(l.Signed, who.Name())
	return l.Signed, nil
}

// A scout is an agent that signs the ledger at a URL.
type scout struct {
	control.Agent
	URL string `kqml:"url"`
}

func (s *scout) run(ctx context.Context, loop *control.Loop) error {
	var url string
	if err := loop.Do(func(context.Context) error { url = s.URL; return nil }); err != nil {
		return err
	}
	link, err := loop.Own().Dial(ctx, url)
	if err == nil {
		_, err = sign.Call(ctx, link.Shadow("ledger"), struct{}{})
	}
	return err
}

var kinds = []checkpoint.Kind{
	checkpoint.Of[ledger]{Kind: must(object.NewKind("ledger", object.Handle(sign, (*ledger).sign))), Durable: true},
	checkpoint.Of[scout]{Kind: must(object.NewKind("scout", control.Runs((*scout).run, control.Restart{})))},
}

func main() {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	dir := must(os.MkdirTemp("", "bond-secure"))
	defer os.RemoveAll(dir)

	// This is what bondexec keys init and bondexec keys new do.
	authority := must(security.CreateAuthority(filepath.Join(dir, "authority"), "tls://127.0.0.1:0"))
	key := func(name string) *security.Key { return must(authority.Issue(name, time.Hour)) }
	serve := func(trust security.Config, config bond.Config) *bond.Server {
		config.Trust = &trust
		config.Listen = []string{"tls://127.0.0.1:0"}
		config.Creatable = []string{"ledger", "scout"}
		config.Store = checkpoint.Config{Dir: filepath.Join(dir, trust.Key.Name()), Kinds: kinds}
		return must(bond.Start(config))
	}

	alpha := serve(security.Config{
		Key: key("alpha"), Authority: authority,
		Names: map[string][]string{"ann": {"scout"}},
		Allow: []security.Rule{{Identity: "ann", Object: "*"}, {Identity: "scout", Object: "ledger", Operation: "sign"}},
	}, bond.Config{Objects: []bond.Object{{Name: "ledger", Kind: "ledger"}}})
	defer alpha.Close()
	check(authority.SetURL(alpha.URLs()[0])) // now that the port is known

	beta := serve(security.Config{
		Key: key("beta"), Mutual: true,
		Allow: []security.Rule{{Identity: "ann", Object: "*"}, {Identity: "alpha", Object: "resident.arrivals"}},
	}, bond.Config{})
	defer beta.Close()
	must(alpha.Connect(ctx, beta.URLs()[0]))

	trust := must(security.New(security.Config{Key: key("ann")}))
	ann := must(object.Start(object.Config{Guard: trust}))
	defer ann.Close()
	must(ann.Connect(ctx, alpha.URLs()[0]))
	must(ann.Connect(ctx, beta.URLs()[0]))
	book := must(ann.Find(ctx, "ledger"))
	signed := must(object.Watch[[]string](ctx, book, "signed"))
	must(signed.Next(ctx)) // nobody yet

	state := must(kqml.Marshal(scout{URL: alpha.URLs()[0]}))
	fmt.Println("started", must(control.StartTrusted(ctx, trust, ann.Peer("beta"), control.Spec{Kind: "scout", Name: "scout", State: state})))
	fmt.Println("signed by", must(signed.Next(ctx)))
	signed.Close()

	fmt.Println("moved to", must(control.Move.Call(ctx, must(ann.Find(ctx, "resident@alpha")), control.MoveArgs{Name: "ledger", To: "beta"})))
	fmt.Println("signed by", must(sign.Call(ctx, book, struct{}{})))

	mallory := must(object.Start(object.Config{Guard: must(security.New(security.Config{Key: key("mallory")}))}))
	defer mallory.Close()
	_, err := sign.Call(ctx, must(mallory.Dial(ctx, beta.URLs()[0])).Shadow("ledger"), struct{}{})
	fmt.Println(err)
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

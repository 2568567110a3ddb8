package security_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/subprotocol/control"
	"github.com/bondkqml/bond/subprotocol/security"
)

// threeServers returns the files that the manual gives, by the name of the server.
func threeServers(t *testing.T) map[string]string {
	page := strings.ReplaceAll(string(is.Must(os.ReadFile("../../docs/trust.md"))), "\r\n", "\n")
	files, linesOfRules := map[string]string{}, 0
	for _, block := range regexp.MustCompile("(?s)```toml\n# (\\w+)\\.toml\n(.*?)```").FindAllStringSubmatch(page, -1) {
		files[block[1]] = block[2]
		_, rules, _ := strings.Cut(block[2], ".key\"\n")
		linesOfRules += strings.Count(rules, "\n")
	}
	is.Equal(t, len(files), 3)
	is.Equal(t, linesOfRules < 30, true)
	return files
}

func TestTheManualsThreeServers(t *testing.T) {
	t.Parallel()
	ctx, dir, files, log := t.Context(), t.TempDir(), threeServers(t), new(lockedLog)
	authority := is.Must(security.CreateAuthority(filepath.Join(dir, "authority"), "tls://127.0.0.1:6200"))
	hubURL := ""
	serve := func(name string) *bond.Server {
		is.OK(t, is.Must(authority.Issue(name, time.Hour)).Save(filepath.Join(dir, name+".key")))
		text := regexp.MustCompile(`:\d+"]`).ReplaceAllString(files[name], `:0"]`) // Only the ports differ from the page.
		path := filepath.Join(dir, name+".toml")
		is.OK(t, os.WriteFile(path, []byte(strings.ReplaceAll(text, "tls://127.0.0.1:6200", hubURL)), 0o600))
		var config bond.Config
		is.OK(t, config.ReadFile(path))
		config.Logger = slog.New(slog.NewTextHandler(log, nil))
		s := is.Must(bond.Start(config))
		t.Cleanup(func() { _ = s.Close() })
		return s
	}
	hubURL = serve("hub").URLs()[0]
	is.OK(t, authority.SetURL(hubURL))
	east, west := serve("east"), serve("west")
	is.OK(t, east.Directory.Sync(ctx))
	is.OK(t, west.Directory.Sync(ctx))
	r := &realm{T: t, Authority: authority, network: func(string) object.Network { return nil }, keys: map[string]*security.Key{}}

	atEast := is.Must(r.dial("ann", east.URLs()[0])).Shadow("resident")
	is.Must(control.Create.Call(ctx, atEast, control.Spec{Kind: "record", Name: "order-1", State: kqml.MustParse("(:total 5)")}))
	is.OK(t, east.Directory.Sync(ctx))
	ann := r.client(r.key("ann"), hubURL)
	is.OK(t, object.Set(ctx, is.Must(ann.Find(ctx, "order-1")), "total", 6))
	is.Must(control.Move.Call(ctx, atEast, control.MoveArgs{Name: "order-1", To: "west"}))
	is.OK(t, west.Directory.Sync(ctx))
	atHub := is.Must(r.dial("ann", hubURL))
	is.Equal(t, is.Must(object.Get[int](ctx, atHub.Shadow("order-1"), "total")), 6)
	is.Equal(t, is.Must(directory.Find.Call(ctx, atHub.Shadow(directory.Name), directory.Query{Name: "order-1"})).Address(), "order-1@west")

	events := is.Must(pubsub.Connect(ctx, r.client(r.key("ann")), hubURL))
	is.OK(t, events.Subscribe(ctx, "(paid . *)"))
	is.OK(t, events.Publish(ctx, kqml.MustParse("(paid :order 1)")))
	is.Equal(t, is.Must(events.Next(ctx)).String(), "(paid :order 1)")
	is.OK(t, events.Close(ctx))

	is.Mentions(t, r.bondmonStatus("ops", hubURL), "\nhub ", "\neast ", "\nwest ")
	is.Equal(t, log.denials(), nil)

	is.Failure(t, object.Set(ctx, is.Must(r.dial("ops", west.URLs()[0])).Shadow("order-1"), "total", 0), object.ErrDenied)
	is.Failure(t, is.Err(object.AskStatus.Call(ctx, atEast, struct{}{})), object.ErrDenied)
	is.Failure(t, is.Err(control.Create.Call(ctx, atEast, control.Spec{Kind: "record", Name: "account"})), object.ErrDenied)
}

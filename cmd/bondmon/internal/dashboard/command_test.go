package dashboard_test

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/cmd/bondmon/internal/dashboard"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/natstest"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/security"
)

// The tests in this file open the page that the real command serves.

// commandDir holds the command while the tests run. TestMain makes and removes it.
var commandDir string

var buildBondmon = sync.OnceValue(func() error {
	output, err := exec.Command("go", "build", "-o", commandDir, "../..").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
})

// runBondmon returns the address of the page.
func runBondmon(t *testing.T, args ...string) string {
	t.Helper()
	is.OK(t, buildBondmon())
	cmd := exec.Command(filepath.Join(commandDir, "bondmon"), append(args, "--http", "127.0.0.1:0")...)
	cmd.Env = append(os.Environ(), "BONDMON_TOKEN=", "BOND_IDENTITY=")
	stderr := is.Must(cmd.StderrPipe())
	is.OK(t, cmd.Start())
	t.Cleanup(func() { // It must outlast the tab, which would report a lost connection.
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	is.Mentions(t, line, "listening on http://")
	return strings.TrimSpace(strings.TrimPrefix(line, "listening on "))
}

func serveDemo(t *testing.T, config bond.Config) *bond.Server {
	t.Helper()
	config.Logger = slog.New(slog.DiscardHandler)
	config.Setup = func(s *bond.Server) error { return demo.Host(s.Executable) }
	server := is.Must(bond.Start(config))
	t.Cleanup(func() { _ = server.Close() })
	return server
}

func setCounter(p *tab, executable, value string) {
	p.t.Helper()
	p.visit("executable/" + executable + "/counter")
	p.click("[data-property=value] button", "Edit")
	p.fill("#new-value", value+"\r")
}

func counterOf(t *testing.T, server *bond.Server) int {
	return is.Must(object.Get[int](t.Context(), server.Local("counter"), "value"))
}

func TestAPageWithAToken(t *testing.T) {
	t.Parallel()
	alpha := serveDemo(t, bond.Config{Config: object.Config{Name: "alpha", Listen: []string{"tcp://127.0.0.1:0"}}})
	url := runBondmon(t, "--connect", alpha.URLs()[0], "--token", "open-sesame-1234")
	stranger, err := http.DefaultClient.Do(is.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/?token=wrong", nil)))
	is.OK(t, err)
	is.OK(t, stranger.Body.Close())
	is.Equal(t, stranger.StatusCode, http.StatusUnauthorized)

	p := openTab(t, url+"/?token=open-sesame-1234")
	p.sees(".node.up", "alpha")
	is.Equal(t, evaluate[string](p, "location.search + document.cookie"), "") // Neither history nor scripts get the token.
	p.run(chromedp.Navigate(url))
	p.sees(".node.up", "alpha")
	setCounter(p, "alpha", "7")
	p.sees("[data-property=value] pre", "7")
	is.Equal(t, counterOf(t, alpha), 7)
}

func TestAPageWithAnIdentityOverTLS(t *testing.T) {
	t.Parallel()
	authority := is.Must(security.CreateAuthority(t.TempDir(), "tls://127.0.0.1:0"))
	hub := serveDemo(t, bond.Config{
		Config: object.Config{Listen: []string{"tls://127.0.0.1:0"}},
		Trust: &security.Config{
			Authority: authority,
			Allow:     []security.Rule{{Identity: "ops", Rights: []security.Rights{security.Monitor}}},
		},
	})
	is.OK(t, authority.SetURL(hub.URLs()[0]))
	key := filepath.Join(t.TempDir(), "ops.key")
	is.OK(t, is.Must(authority.Issue("ops", time.Hour)).Save(key))

	p := openTab(t, runBondmon(t, "--connect", hub.URLs()[0], "--identity", key))
	p.sees(".node.up", hub.Name())
	p.visit("sequence")
	p.sees(".heading", "tracing 1 executable")
	is.Must(demo.Add.Call(t.Context(), hub.Local("counter"), demo.AddArgs{N: 5}))
	p.sees(".row", "(add :n 5)")

	p.visit("operations")
	p.sees("#operations tbody", "counter", "add")

	// The page has the rights of a monitor, and no more.
	setCounter(p, hub.Name(), "7")
	p.sees(".editor .alarm", "ops", "may not")
	is.Equal(t, counterOf(t, hub), 5)
}

func TestAPageOfANATSCluster(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t, 1).URL()
	alpha := serveDemo(t, bond.Config{Config: object.Config{Name: "alpha"}, Cluster: bond.ClusterConfig{Config: cluster.Config{URL: url}}})
	beta := serveDemo(t, bond.Config{Config: object.Config{Name: "beta"}, Cluster: bond.ClusterConfig{Config: cluster.Config{URL: url}}})

	p := openTab(t, runBondmon(t, "--connect", url))
	p.sees(".node.up", "alpha", "beta")
	setCounter(p, "beta", "7")
	p.sees("[data-property=value] pre", "7")
	is.Equal(t, []int{counterOf(t, alpha), counterOf(t, beta)}, []int{0, 7})

	p.visit("sequence")
	p.sees(".heading", "tracing 2 executables")
	is.Must(demo.Add.Call(t.Context(), is.Must(alpha.Find(t.Context(), "counter@beta")), demo.AddArgs{N: 230}))
	p.sees(".row", "(add :n 230)", "tell 237")

	// The cluster's address leads to either member, so each is stopped in turn.
	p.visit("map")
	is.OK(t, beta.Close())
	p.sees(".node.down", "beta")
	p.sees(".node.up", "alpha")
	serveDemo(t, bond.Config{Config: object.Config{Name: "beta"}, Cluster: bond.ClusterConfig{Config: cluster.Config{URL: url}}})
	p.sees(".node.up", "beta")
	is.OK(t, alpha.Close())
	p.sees(".node.down", "alpha")
	p.sees(".node.up", "beta")
}

func TestClientsAndAgentsWaitToo(t *testing.T) {
	t.Parallel()
	alpha := serveDemo(t, bond.Config{Config: object.Config{Name: "alpha", Listen: []string{"tcp://127.0.0.1:0"}}})
	p := openTab(t, runBondmon(t, "--connect", alpha.URLs()[0]))
	p.visit("waits")
	p.sees("main", "Nobody is waiting")

	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	agent := is.Must(new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(alpha.URLs()[0], "tcp://")))
	defer agent.Close()
	is.Must(fmt.Fprintln(agent, "(register :name oracle)"))
	is.Eventually(t, "the agent has registered", func() bool { return alpha.Local("oracle") != nil })
	client := is.Must(object.Start(object.Config{Name: "client", Limits: object.Limits{Wait: time.Hour}}))
	defer client.Close()
	is.Must(demo.Add.Start(ctx, is.Must(client.Connect(ctx, alpha.URLs()[0])).Shadow("oracle"), demo.AddArgs{N: 1}))
	p.sees("tbody tr", "client", "oracle", "achieve add")
	is.OK(t, agent.Close())
	p.sees("main", "Nobody is waiting")
}

func TestARestartWithoutANameLeavesNoGhost(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	member := func(url string) *bond.Server {
		return serveDemo(t, bond.Config{Config: object.Config{Listen: []string{url}}, Directory: directory.Config{URL: s.alpha.URLs()[0]}})
	}
	first := member("tcp://127.0.0.1:0")
	p := openTab(t, s.url)
	p.sees(".node.up", first.Name())
	is.OK(t, first.Close())
	p.sees(".node.down", first.Name())
	second := member(first.URLs()[0])
	p.sees(".node.up", second.Name())
	p.misses(".node", first.Name())
	is.Equal(t, is.Must(object.AskStatus.Call(t.Context(), second.Local("resident"), struct{}{})).DeadLetters, 0)
}

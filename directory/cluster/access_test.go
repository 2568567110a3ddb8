package cluster_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/security"
)

// join returns why a server cannot start with that.
func (w *world) join(config cluster.Config) error {
	c := w.config("hopeful")
	c.Cluster.Config = config
	s, err := bond.Start(c)
	if err == nil {
		err = s.Close()
	}
	return err
}

func as(user, url string) string { return strings.Replace(url, "://", "://"+user+"@", 1) }

func TestWhatIsWrongIsSaid(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, func(o *server.Options) { o.JetStream = false })
	is.Failure(t, w.join(cluster.Config{URL: w.url}), nil, "has no JetStream", "-js")

	w = newWorld(t, 1)
	is.Failure(t, w.join(cluster.Config{URL: w.url, Replicas: 3}), nil, "single server")
	is.Failure(t, w.join(cluster.Config{URL: strings.Replace(w.url, "nats", "tls", 1)}), object.ErrDenied, "no TLS")
	js := is.Must(jetstream.New(w.plain()))
	is.Must(js.CreateStream(ctx, jetstream.StreamConfig{Name: "KV_bond_later_leases", Metadata: map[string]string{"bond-format": "2"}}))
	is.Failure(t, w.join(cluster.Config{URL: w.url, Namespace: "later"}), checkpoint.ErrNewer, "format 2")
	cable := w.config("cut").Cluster.Config
	w.cables["cut"].Pull()
	is.Failure(t, w.join(cable), object.ErrUnreachable, "cannot reach NATS at 127.0.0.1:")

	for want, config := range map[string]cluster.Config{
		"begins with":       {URL: "http://127.0.0.1"},
		"be a namespace":    {URL: w.url, Namespace: "a.b"},
		"given as both":     {URL: w.url + "?namespace=a", Namespace: "b"},
		"takes ?namespace=": {URL: w.url + "?space=a"},
		"server 1":          {URL: "nats://user:pass,word@127.0.0.1"},
		"at least 1s":       {URL: w.url, Lease: time.Millisecond},
		"needs its key":     {URL: w.url, Certificate: "a.pem"},
	} {
		is.Failure(t, config.Check(), nil, want)
		is.Equal(t, strings.Contains(config.Check().Error(), "user:pass"), false)
	}
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	user := is.Must(nkeys.CreateUser())
	seed := filepath.Join(t.TempDir(), "user.nk")
	is.OK(t, os.WriteFile(seed, is.Must(user.Seed()), 0o600))
	w := newWorld(t, 1, func(o *server.Options) {
		o.Users, o.Nkeys = []*server.User{{Username: "ann", Password: "p@ss/word"}}, []*server.NkeyUser{{Nkey: is.Must(user.PublicKey())}}
	})
	is.OK(t, w.join(cluster.Config{URL: w.url, NKey: seed}))
	is.Failure(t, w.join(cluster.Config{URL: w.url}), object.ErrDenied, "refused the credentials")
	err := w.join(cluster.Config{URL: as("ann:guess", w.url)})
	is.Failure(t, err, object.ErrDenied, "refused the credentials")
	is.Equal(t, strings.Contains(err.Error(), "guess"), false)
	bare := w.url
	w.url = as("ann:p%40ss%2Fword", w.url)
	is.Equal(t, w.member("alpha").URLs(), []string{bare + "/alpha"})

	w = newWorld(t, 1, func(o *server.Options) { o.Authorization = "t0ken" })
	is.OK(t, w.join(cluster.Config{URL: as("t0ken", w.url)}))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	web := httptest.NewTLSServer(nil) // for its certificate, which is good for 127.0.0.1
	web.Close()
	own, dir := web.TLS.Certificates[0], t.TempDir()
	write := func(name, kind string, der []byte) string {
		is.OK(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return filepath.Join(dir, name)
	}
	certificate, key := write("cert", "CERTIFICATE", own.Certificate[0]), write("key", "PRIVATE KEY", is.Must(x509.MarshalPKCS8PrivateKey(own.PrivateKey)))
	w := newWorld(t, 1, func(o *server.Options) {
		o.TLSTimeout, o.TLSConfig = 30, &tls.Config{Certificates: []tls.Certificate{own}, ClientAuth: tls.RequireAnyClientCert}
	})
	is.Failure(t, w.join(cluster.Config{URL: w.url}), object.ErrDenied, "no TLS", "NATS_CA")
	is.Failure(t, w.join(cluster.Config{URL: w.url, CA: certificate}), nil, "NATS at")
	is.Failure(t, w.join(cluster.Config{URL: w.url, CA: key}), object.ErrDenied, "no TLS", "NATS_CA")
	is.Failure(t, w.join(cluster.Config{URL: w.url, Certificate: key, Key: key}), object.ErrDenied, "no TLS", "NATS_CERT")
	is.OK(t, w.join(cluster.Config{URL: strings.Replace(w.url, "nats", "tls", 1), CA: certificate, Certificate: certificate, Key: key}))
}

func TestThePermissionsInTheDocs(t *testing.T) {
	t.Parallel()
	conf := filepath.Join(t.TempDir(), "nats.conf")
	variables := "BOND_MEMBER_PASSWORD: secret1\nBOND_GUEST_PASSWORD: secret2\n" // in place of the environment's
	is.OK(t, os.WriteFile(conf, append([]byte(variables), is.Must(os.ReadFile("../../docs/nats.conf"))...), 0o600))
	w := newWorld(t, 1, func(o *server.Options) {
		is.OK(t, o.ProcessConfigFile(conf))
		is.Equal(t, o.SyncAlways, true)
		o.SyncAlways = false // which only makes it slower
	})
	asMember, asGuest := as("member:secret1", w.url), as("guest:secret2", w.url)
	w.url = asMember
	// So many claims can take over half a minute under the race detector.
	patient := func(c *bond.Config) { c.Limits.Wait = 5 * time.Minute }
	alpha, beta := w.member("alpha", storing, patient), w.member("beta", storing, patient)
	is.Must(alpha.Store.Add(ctx, "counter", "counter", nil))
	for n := range 10_000 { // enough for a listing to need flow control
		is.Must(beta.Add(fmt.Sprint(strings.Repeat("long-", 40), n), counterKind, &counter{}))
	}
	is.OK(t, beta.Directory.Sync(ctx))
	is.Equal(t, len(is.Must(directory.List.Call(ctx, alpha.Local(directory.Name), directory.Listing{}))), 10_000)
	is.OK(t, alpha.Store.Move(ctx, "counter", "beta"))

	w.url = asGuest
	guest, anyMember := w.guest(cluster.Config{URL: asGuest})
	is.Equal(t, is.Must(plus(anyMember.Shadow("counter"), 1)), sum{1, "beta"})
	client := is.Must(pubsub.Connect(ctx, guest, asGuest))
	is.OK(t, client.Subscribe(ctx, "(tick . *)"))
	is.OK(t, client.Publish(ctx, tick{N: 1}))
	is.OK(t, client.MoveIn(ctx, asGuest))
	is.Equal(t, is.Must(client.Next(ctx)).String(), "(tick :n 1)")
	is.OK(t, client.Close(ctx))

	refusals := make(chan error, 1)
	nc := w.plain(nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { refusals <- err }))
	for _, subject := range []string{
		"$KV.bond_default_objects.counter", "$KV.bond_default_leases.beta", "bond.default.events.c.tick",
		"$JS.API.STREAM.MSG.GET.KV_bond_default_objects", "$JS.API.STREAM.PURGE.bond_default_events", "bond.other.ask.counter",
	} {
		is.OK(t, nc.Publish(subject, nil))
		is.Failure(t, <-refusals, nats.ErrPermissionViolation, subject)
	}
	for _, subject := range []string{"$KV.>", "bond.default.member.>", "bond.default.events.>", "bond.default.ask.*"} {
		is.Must(nc.SubscribeSync(subject))
		is.Failure(t, <-refusals, nats.ErrPermissionViolation, subject)
	}
	for _, subject := range []string{"bond.default.at.beta.counter", "bond.default.open.beta"} { // nor will a member write for it
		is.OK(t, nc.PublishRequest(subject, "$KV.bond_default_objects.counter", []byte("(achieve :content (add :n 100))")))
	}
	is.Mentions(t, request(nc, "bond.default.at.beta.counter", "(achieve :content (add :n 1))"), ":value 2")

	is.Failure(t, w.join(cluster.Config{URL: asGuest}), object.ErrDenied, "lacks a permission")
	is.Failure(t, w.join(cluster.Config{URL: asMember, Namespace: "other"}), object.ErrDenied, "lacks a permission")
}

func TestAllOfNATSHasOneIdentity(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	authority := is.Must(security.CreateAuthority(filepath.Join(t.TempDir(), "authority"), "tls://127.0.0.1:6200")) // which nobody asks
	trusting := func(name string) func(*bond.Config) {
		return func(c *bond.Config) {
			c.Cluster.Identity, c.Listen = "fleet", []string{"tcp://ann@127.0.0.1:0"}
			c.Trust = &security.Config{Key: is.Must(authority.Issue(name, time.Hour)), Allow: []security.Rule{
				{Identity: "fleet", Object: "directory*"}, {Identity: "fleet", Object: "counter*", Operation: "add"}, {Identity: "ann", Object: "counter"},
			}}
		}
	}
	alpha, beta := w.member("alpha", trusting("alpha")), w.member("beta", trusting("beta"), withCounter("counter"))
	is.Must(beta.Add("vault", counterKind, &counter{}))
	guest, _ := w.guest(cluster.Config{URL: w.url})
	for _, counter := range []*object.Shadow{is.Must(alpha.Find(ctx, "counter")), is.Must(guest.Connect(ctx, w.url+"/alpha")).Shadow("counter")} {
		is.Must(plus(counter, 1))
		is.Failure(t, object.Set(ctx, counter, "value", 0), object.ErrDenied, "fleet may not")
	}
	nc, ann := w.plain(), w.agent(alpha, "")
	is.Mentions(t, request(nc, "bond.default.at.alpha.counter", "(achieve :content (add :n 1))"), ":value 3")
	is.Mentions(t, request(nc, "bond.default.at.beta.vault", "(achieve :content (add :n 1))"), "deny", "fleet may not")
	is.Mentions(t, request(nc, "bond.default.at.beta.counter", "(achieve :on-behalf-of ann :content (set value 0))"), "deny")
	ann.Send("(achieve :receiver counter :reply-with q :content (add :n 1))")
	is.Mentions(t, ann.Receive().String(), ":value 4")
	ann.Send("(achieve :receiver counter :reply-with q :content (set value 0))") // which she may at alpha
	is.Mentions(t, ann.Receive().String(), "fleet may not")
}

func TestNamespacesKeepSystemsApart(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	var clients []*pubsub.Client
	for i, namespace := range []string{"one", "two"} {
		s := w.member("alpha", storing, func(c *bond.Config) { c.Cluster.Namespace = namespace })
		is.Must(s.Store.Add(ctx, "counter", "counter", &counter{Value: i}))
		is.Must(s.Add(namespace, counterKind, &counter{}))
		is.Failure(t, is.Err(s.Find(ctx, []string{"two", "one"}[i])), object.ErrUnknownReceiver)
		is.Equal(t, s.URLs(), []string{w.url + "/alpha?namespace=" + namespace})
		is.Failure(t, is.Err(s.Dial(ctx, w.url+"/alpha?namespace=three")), object.ErrUnreachable, "in the namespace "+namespace)
		clients = append(clients, is.Must(pubsub.Connect(ctx, s.Executable, "")))
		is.OK(t, clients[i].Subscribe(ctx, "*"))
	}
	for i, c := range clients {
		is.OK(t, c.Publish(ctx, tick{N: i}))
		is.Equal(t, is.Must(c.Next(ctx)).Content.Get("n").String(), fmt.Sprint(i))
	}
	is.Mentions(t, request(w.plain(), "bond.two.ask.counter", "(ask-one :content (get value))"), "(value 1)")
}

func TestARefusalIsNotReportedAsAbsence(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	authority := is.Must(security.CreateAuthority(filepath.Join(t.TempDir(), "authority"), "tls://127.0.0.1:6200")) // which nobody asks
	trusting := func(name string, rules ...security.Rule) func(*bond.Config) {
		return func(c *bond.Config) {
			c.Trust = &security.Config{Key: is.Must(authority.Issue(name, time.Hour)), Allow: rules}
		}
	}
	directories := security.Rule{Identity: "nats", Object: "directory*"}
	alpha := w.member("alpha", trusting("alpha", directories))
	w.member("open", trusting("open", directories, security.Rule{Identity: "nats", Object: "resident"}), withCounter("guarded"))
	is.Must(alpha.Find(ctx, "resident@open"))
	is.Failure(t, is.Err(plusAt(alpha, "guarded", 0)), object.ErrDenied)
	is.Failure(t, is.Err(alpha.Find(ctx, "other")), object.ErrUnknownReceiver)

	closed := w.member("closed", trusting("closed"), withCounter("counter"))
	is.Must(closed.Add("hidden", is.Must(object.NewKind("hidden", object.Unlisted())), nil))
	for _, name := range []string{"counter", "counter@closed", "hidden"} {
		is.Failure(t, is.Err(plusAt(alpha, name, 0)), object.ErrDenied)
	}
}

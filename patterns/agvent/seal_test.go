package agvent_test

import (
	"bytes"
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// A wiretap is a network that keeps every byte, each way of each connection apart.
type wiretap struct {
	object.Network
	*recording
}

type recording struct {
	mu      sync.Mutex
	streams []*bytes.Buffer
}

type stream struct {
	*recording
	text *bytes.Buffer
}

func (r *recording) stream() stream {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.streams = append(r.streams, new(bytes.Buffer))
	return stream{r, r.streams[len(r.streams)-1]}
}

func (s stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (r *recording) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return fmt.Sprint(r.streams)
}

type tappedConn struct {
	net.Conn
	in, out stream
}

func (c tappedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	_, _ = c.in.Write(p[:n])
	return n, err
}

func (c tappedConn) Write(p []byte) (int, error) {
	_, _ = c.out.Write(p)
	return c.Conn.Write(p)
}

type tappedListener struct {
	net.Listener
	wiretap
}

func (w wiretap) tap(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return tappedConn{conn, w.stream(), w.stream()}, nil
}

func (l tappedListener) Accept() (net.Conn, error) { return l.tap(l.Listener.Accept()) }

func (w wiretap) Dial(ctx context.Context, address string) (net.Conn, error) {
	return w.tap(w.Network.Dial(ctx, address))
}

func (w wiretap) Listen(address string) (net.Listener, error) {
	l, err := w.Network.Listen(address)
	return tappedListener{l, w}, err
}

func newKey() *ecdh.PrivateKey { return is.Must(ecdh.X25519().GenerateKey(rand.Reader)) }

// shows also looks for the text in base 64, wherever it starts in a group of three.
func shows(all, text string) bool {
	found := strings.Contains(all, text)
	for skip := range 3 {
		found = found || strings.Contains(all, base64.StdEncoding.EncodeToString([]byte(text[skip:skip+12])))
	}
	return found
}

func TestServersNeverSeeWhatIsSealed(t *testing.T) {
	const plaintext, exposed = "swordfish-swordfish", "31415926535897932"
	inWorld(t, "", agvent.Limits{}, func(w *world) {
		var carried, traced, logged, stored recording
		dir := w.TempDir()
		for name, neighbors := range map[string][]string{"a": nil, "b": {at("a")}, "c": {at("b")}} {
			config := w.Config(object.Config{Name: name, Logger: slog.New(slog.NewTextHandler(logged.stream(), &slog.HandlerOptions{Level: slog.LevelDebug}))})
			config.Network = wiretap{config.Network, &carried}
			exe, trace := is.Must(object.Start(config)), traced.stream()
			defer exe.Close()
			inside.Executable(exe).Monitor().Tap(func(t core.Traffic) { fmt.Fprintln(trace, t.Message, t.Err) })
			is.OK(w, pubsub.Host(exe, pubsub.Config{Neighbors: neighbors, Dir: dir + "/" + name}))
			is.OK(w, agvent.Host(exe, agvent.Limits{}))
			w.exes[name] = exe
		}
		annKey, bobKey := newKey(), newKey()
		ann, bob := w.subscriberWith(agvent.Config{Key: annKey}, "ann", "c", lots), w.subscriberWith(agvent.Config{Key: bobKey}, "bob", "b", lots)
		eve, absent := w.subscriberWith(agvent.Config{Key: newKey()}, "eve", "c", lots), w.subscriber("absent", "c", lots)
		is.OK(w, absent.MoveOut(ctx))
		seller := w.publisher("seller", "a", lotType)
		a := agvent.Agvent{Content: kqml.MustParse("(lot :price " + exposed + ")"), Sealed: struct{ Text string }{plaintext}, For: []*ecdh.PublicKey{annKey.PublicKey(), bobKey.PublicKey()}}

		is.Must(seller.Publish(ctx, a))
		for s, want := range map[*subscriber]string{ann: plaintext, bob: plaintext, eve: ""} {
			is.Mentions(w, s.heard(), exposed)
			is.Equal(w, s.last().Sealed.Get("text").Text(), want)
		}
		a.Behavior = behavior(`
def on_subscriber(agvent, subscriber):
    if agvent.sealed:
        subscriber.achieve("note", **agvent.sealed)
        agvent.report("noted", agvent.sealed["text"])
        fail(agvent.sealed["text"])`)
		reports, err := seller.Publish(ctx, a)
		is.Equal(w, textOf(reports), `(noted "`+plaintext+`") (noted "`+plaintext+`")`)
		is.Failure(w, err, object.ErrFailed, "test.star:6: ", plaintext)
		is.Equal(w, ann.heard()+", "+eve.heard(), "note "+plaintext+", ")

		for _, name := range []string{"a", "b", "c"} {
			fmt.Fprint(traced.stream(), w.overview(name))
		}
		is.OK(w, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				_, err = stored.stream().Write(is.Must(os.ReadFile(dir + "/" + path)))
			}
			return err
		}))
		for name, r := range map[string]*recording{"carried": &carried, "traced": &traced, "stored": &stored, "logged": &logged} {
			if all := r.String(); shows(all, plaintext) || r != &logged && !shows(all, exposed) {
				w.Errorf("what servers have %s shows the plaintext, or not even the price", name)
			}
		}
	})
}

func TestASealFitsOnlyItsOwnAgvent(t *testing.T) {
	inWorld(t, "a", agvent.Limits{}, func(w *world) {
		key := newKey()
		seller, ann := w.publisher("seller", "a", lotType), w.subscriberWith(agvent.Config{Key: key}, "ann", "a", lots)
		thief := is.Must(pubsub.Connect(ctx, w.start("thief"), at("a")))
		is.OK(w, thief.Subscribe(ctx, lots))
		is.Must(seller.Publish(ctx, agvent.Agvent{Content: Lot{1}, Sealed: "secret", For: []*ecdh.PublicKey{key.PublicKey()}}))
		is.Equal(w, ann.heard(), "(lot :price 1)")
		sealed := is.Must(thief.Next(ctx)).Content.Get("bond-agvent").Get("sealed")

		agent := w.Dial("agent", at("a"))
		ask := func(content string, args ...any) kqml.Value {
			agent.Send("(achieve :receiver agvents :reply-with q :content " + fmt.Sprintf(content, args...) + ")")
			return agent.Receive().Content()
		}
		ask("(advertise :type lot :attributes (price))")
		hash := ask(`(learn :source "def on_subscriber(a, s): s.achieve('note', text = a.sealed)")`).Get("hash")
		is.Mentions(w, ask("(launch :content (lot :price 1) :behavior %s :sealed %s)", hash, sealed).String(), "the seal is broken")
		is.Equal(w, ann.heard(), "")
	})
}

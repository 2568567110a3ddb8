package database_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"modernc.org/sqlite"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/database"
)

// A gate holds up each read of the view slow until it is opened.
type gate struct {
	begun  atomic.Int64
	opened chan struct{}
	open   func()
}

var gates sync.Map // by the name of the test

func init() {
	sqlite.MustRegisterScalarFunction("gate", 1, func(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
		found, _ := gates.Load(args[0])
		g := found.(*gate)
		g.begun.Add(1)
		<-g.opened
		return int64(1), nil
	})
}

func behindGate(t *testing.T) (*site, *gate) {
	t.Parallel()
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	gates.Store(t.Name(), g)
	s := onSQLite(t)
	s.exec("CREATE VIEW slow AS SELECT gate('" + t.Name() + "') AS x")
	s.config.Tables = append(s.config.Tables, "slow")
	s.serve()
	t.Cleanup(g.open)
	return s, g
}

func (g *gate) await(t *testing.T, reads int64) {
	t.Helper()
	is.Eventually(t, fmt.Sprint(reads, " slow reads have begun"), func() bool { return g.begun.Load() == reads })
}

func (s *site) otherClient() *object.Shadow {
	return is.Must(start(s.T, object.Config{Connect: s.server.URLs()}).Find(s.Context(), "db"))
}

func begun(ctx context.Context, db *object.Shadow, verb, content string) *object.Slot[kqml.Message] {
	return is.Must(db.Start(ctx, kqml.NewMessage(verb, kqml.MustParse(content))))
}

func TestASlowReadHoldsUpOnlyWhatItsOwnClientSendsAfterIt(t *testing.T) {
	s, g := behindGate(t)
	conn := is.Must(net.Dial("tcp", strings.TrimPrefix(s.server.URLs()[0], "tcp://"))).(*net.TCPConn)
	defer conn.Close()
	is.Must(io.WriteString(conn, `(ask-one :receiver db :reply-with q :content (slow))
		(ask-all :receiver db :reply-with q :content (supplier :id 1))
		(ask-all :receiver db :reply-with q :content (secret :id))
		(insert :receiver db :reply-with q :content (supplier :id 1 :name "a"))
		(ask-if :receiver db :reply-with q :content (supplier :id 1))
		(delete-all :receiver db :reply-with q :content (supplier :id 2))
		(stream-all :receiver db :reply-with q :content (supplier))`))
	is.OK(t, conn.CloseWrite())
	g.await(t, 1)
	s.play(`insert (supplier :id 2 :name "b") => (supplier :id 2 :name "b")
	ask-all (supplier :id ?) => ((supplier :id 2))`)
	streamed := 0
	for _, err := range database.NewTable[kqml.Value](s.db, "supplier").Stream(t.Context()) {
		is.OK(t, err)
		streamed++
	}
	is.Equal(t, streamed, 1)

	g.open()
	var contents []string
	for line := range strings.Lines(string(is.Must(io.ReadAll(conn)))) {
		m := is.Must(kqml.MustParse(line).Message())
		contents = append(contents, m.Verb()+" "+m.Content().String())
	}
	is.Equal(t, contents, []string{
		"tell (slow :x 1)", "tell ()", "error ", `tell (supplier :id 1 :name "a")`, "tell true", "tell 1", `tell (supplier :id 1 :name "a")`, "eos ",
	})
}

func TestReadsAreBoundedAndAnUnwantedOneIsNotBegun(t *testing.T) {
	s, g := behindGate(t)
	var slow []*object.Slot[kqml.Message]
	fill := func(db *object.Shadow) {
		for range 9 {
			slow = append(slow, begun(t.Context(), db, "ask-one", "(slow)"))
		}
	}
	fill(s.otherClient())
	g.await(t, 8)
	s.play(`ask-if (supplier) => false`)
	fill(s.otherClient())
	g.await(t, 16)

	for _, db := range []*object.Shadow{s.db, s.server.Object("db").Shadow()} {
		question := kqml.NewMessage("ask-one", kqml.MustParse("(slow)"))
		brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		is.Failure(t, is.Err(db.Ask(brief, question)), object.ErrTimeout)
		cancel()

		abandoned := begun(t.Context(), db, "ask-one", "(slow)")
		is.Must(object.Get[[]string](t.Context(), db, "objects")) // So the read has passed the handler.
		abandoned.Close()
		// A change waits for its client's reads, so this one is made only if both are dropped.
		is.Must(db.Ask(t.Context(), kqml.NewMessage("delete-all", kqml.MustParse("(supplier)"))))
	}
	is.Equal(t, g.begun.Load(), 16)

	g.open()
	for _, slot := range slow {
		is.Must(slot.Next(t.Context()))
	}
	is.Equal(t, g.begun.Load(), 18)
}

func TestMoreMessagesThanTheQueueHoldsAreAllAnsweredInOrder(t *testing.T) {
	s, g := behindGate(t)
	begun(t.Context(), s.db, "ask-one", "(slow)")
	var found []*object.Slot[kqml.Message]
	for id := range 150 {
		begun(t.Context(), s.db, "insert", fmt.Sprintf("(supplier :id %d :name n%[1]d)", id))
		found = append(found, begun(t.Context(), s.db, "ask-all", fmt.Sprintf("(supplier :id ? :id (>= %d))", id)))
	}
	g.open()
	for id, slot := range found {
		is.Equal(t, is.Must(slot.Next(t.Context())).Content().String(), fmt.Sprintf("((supplier :id %d))", id))
	}
}

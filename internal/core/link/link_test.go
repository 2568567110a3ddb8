package link_test

import (
	"bufio"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/link"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// An end is the owner and the receiver of one link. It reports what it is told.
type end struct {
	*link.Link
	table  *link.Table
	other  net.Conn
	events chan string
}

func (*end) Describe() string         { return "the other end" }
func (e *end) Broken(cause error)     { e.events <- "broken: " + cause.Error() }
func (e *end) Closed()                { e.events <- "closed" }
func (e *end) TooSlow()               { e.Abort(errors.New("too slow")) }
func (*end) HasBatch() bool           { return false }
func (*end) Flush(*link.Reader)       {}
func (*end) Serve(func()) (more bool) { return true }
func (*end) End()                     {}

func (e *end) Receive(r *link.Reader, m kqml.Message) {
	r.Count()
	e.events <- m.String()
}

func (e *end) Malformed(*link.Reader, *kqml.SyntaxError) { e.events <- "malformed" }

func (e *end) expect(t *testing.T, events ...string) {
	t.Helper()
	for _, want := range events {
		is.Equal(t, <-e.events, want)
	}
}

func withLink(t *testing.T, test func(*testing.T, *end)) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(1 << 20)
		table := link.NewTable(link.Config{
			Links: 1, MessageSize: 1 << 10, Nesting: 10, Queue: 4 << 10,
			Wait: time.Minute, Stall: 10 * time.Second, Drain: 5 * time.Second, Unfinished: 30 * time.Second, Heartbeat: 2 * time.Second,
			Memory: memory, Warn: func(string, ...any) {},
		})
		ours, theirs := net.Pipe()
		e := &end{table: table, other: theirs, events: make(chan string, 10)}
		e.Link = table.New(transport.Stream(ours), true, e)
		is.Equal(t, table.TakePlace() && table.Add(e.Link), true)
		e.Run(e)
		test(t, e)
		e.Abort(io.ErrClosedPipe)
		table.Join()
		is.Equal(t, memory.Used(), 0)
		is.Equal(t, table.Places(), 0)
	})
}

func TestMessagesComeAndGoUntilTheOtherEndCloses(t *testing.T) {
	withLink(t, func(t *testing.T, e *end) {
		is.Equal(t, e.table.TakePlace(), false)
		is.Must(io.WriteString(e.other, "(tell :content 1)(tell :content)(tell :content 2)"))
		e.expect(t, "(tell :content 1)", "malformed", "(tell :content 2)")
		is.OK(t, e.Send(t.Context(), []byte("(sorry)\n")))
		is.Equal(t, is.Must(bufio.NewReader(e.other).ReadString('\n')), "(sorry)\n")
		is.OK(t, e.other.Close())
		e.expect(t, "broken: the other end closed it", "closed")
		is.Equal(t, e.Traffic(), link.Traffic{MessagesIn: 2, MessagesOut: 1, BytesIn: 49, BytesOut: 8})
		is.Failure(t, e.Force([]byte("(sorry)\n")), nil, "the link to the other end is broken")
	})
}

func TestASenderWaitsForALinkThatIsNotReadUntilItStalls(t *testing.T) {
	withLink(t, func(t *testing.T, e *end) {
		began := time.Now()
		text := []byte("(tell :content " + strings.Repeat("x", 1007) + ")\n")
		for range 4 {
			is.OK(t, e.Send(t.Context(), text))
		}
		is.Failure(t, e.Send(t.Context(), text), nil, "took no bytes for 10s")
		is.Equal(t, time.Since(began), 10*time.Second)
	})
}

func TestAMessageMustBeFinished(t *testing.T) {
	withLink(t, func(t *testing.T, e *end) {
		began := time.Now()
		is.Must(io.WriteString(e.other, "(tell :content"))
		e.expect(t, "broken: too slow", "closed")
		is.Equal(t, time.Since(began), 30*time.Second)
	})
}

func TestAPeerGetsHeartbeatsAndMustSendThem(t *testing.T) {
	withLink(t, func(t *testing.T, e *end) {
		e.StartHeartbeats(time.Second)
		is.Equal(t, string(is.Must(io.ReadAll(e.other))), strings.Repeat("(heartbeat)\n", 3))
		e.expect(t, "broken: no heartbeat for 5s", "closed")
	})
}

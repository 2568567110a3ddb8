package cluster_test

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
)

// postTick sends a tick as an outbox would, through a new member, which has only JetStream to go by.
func (w *world) postTick(key string, n int) (answer string) {
	at := w.member(fmt.Sprint("member", len(w.cables)), listening)
	return w.postEvent(at, key, fmt.Sprintf("(tick :n %d)", n))
}

func (w *world) postEvent(at *bond.Server, key, event string) (answer string) {
	a := w.agent(at, "")
	a.Send(fmt.Sprintf(`(achieve :receiver dispatcher :reply-with r :idempotency-key %q :post-after 0 :content (publish :events (%s)))`, key, event))
	return a.Receive().String()
}

// joinBare returns a member that hosts nothing.
func (w *world) joinBare(name string) *cluster.Cluster {
	config := w.config(name)
	exe := is.Must(object.Start(config.Config))
	w.Cleanup(func() { is.OK(w, exe.Close()) })
	return is.Must(cluster.Join(ctx, exe, config.Cluster.Config))
}

func (w *world) trimEvents() {
	js := is.Must(jetstream.New(w.plain()))
	is.OK(w, is.Must(js.Stream(ctx, eventsStream)).Purge(ctx))
}

func TestAPostIsPublishedOnceAtAnyMemberEvenAfterTheLogIsTrimmed(t *testing.T) {
	w := newWorld(t, 1)
	sub := clientAt(t, w.member("sub"), anyTick)
	is.Mentions(t, w.postTick("s/5", 1), "(tell")
	is.Mentions(t, w.postTick("s/5", 1), "(tell")
	is.Mentions(t, w.postTick("s/9", 2), "(tell")
	expectTicks(t, sub, 1, 2)
	w.trimEvents()
	is.Mentions(t, w.postTick("s/9", 2), "(tell")
	is.Mentions(t, w.postTick("s/5", 1), "(tell")
	is.Mentions(t, w.postTick("s/10", 3), "(tell")
	expectTicks(t, sub, 3, 3)
}

// The notes here are those of format 1, as a member leaves them if it dies. Never rewrite them.
func TestAPostThatWasCutShortIsDecidedByTheLog(t *testing.T) {
	w := newWorld(t, 1)
	at := w.member("sub")
	sub := clientAt(t, at, anyTick)
	c := w.joinBare("notes")
	leaveNote := func(number uint64, text string) { is.OK(t, cluster.LeavePostNote(c, "s", 2*number, text)) }

	leaveNote(5, "(:format 1 :number 5)") // The event is not in the log.
	is.Mentions(t, w.postTick("s/5", 1), "(tell")
	expectTicks(t, sub, 1, 1)

	is.OK(t, cluster.ForgetPostNotes(c))
	leaveNote(5, "(:format 1 :number 5)") // The event is in the log.
	is.Mentions(t, w.postTick("s/5", 1), "(tell")

	leaveNote(6, "(:format 1 :number 6 :log-end 1)")
	publishTicks(t, at, 2, 3)
	expectTicks(t, sub, 2, 3)
	w.trimEvents()
	is.Mentions(t, w.postTick("s/6", 100), "undecided", ":final t")
	is.Mentions(t, w.postTick("s/7", 4), "(tell")
	expectTicks(t, sub, 4, 4)

	leaveNote(8, "(:format 2 :number 8)")
	is.Mentions(t, w.postTick("s/8", 100), "format 2", ":undone t")
}

func TestAPostThatIsNoEventIsRefusedForGood(t *testing.T) {
	w := newWorld(t, 1)
	is.Mentions(t, w.postEvent(w.member("a", listening), "s/1", "word"), "bad-argument", ":final t")
}

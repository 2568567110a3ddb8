package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	// With more types than this, a consumer takes all, and the reader sorts them.
	maxTypes = 16

	// consumerLife is how long an unused consumer lasts. An event sender makes another if it needs one, and
	// those of a member that has died must not use up the account's max_consumers.
	consumerLife = time.Minute

	maxBatch    = 1_000_000
	maxMisses   = 3
	pullTimeout = 5 * time.Second
	// pullIdleTimeout ends a pull that has brought something, and no word that it is over.
	pullIdleTimeout = 100 * time.Millisecond
)

// An interest is a subscription, with the part of the log for which it counts. Since that is
// stored, a client's events get the same numbers wherever they are read.
type interest struct {
	Filter string
	From   uint64
	// Until is the first sequence that it does not cover, or 0 while it lasts.
	Until uint64 `kqml:",omitempty"`

	parsed *rule.Filter
}

func (in interest) endedBy(sequence uint64) bool { return in.Until != 0 && in.Until <= sequence }

// An item is an event for a client, or a seam, or stands for so many messages that the log has dropped.
type item struct {
	sequence  uint64 // For a gap, this is that of its last message.
	lost      int64
	publisher string
	event     kqml.Value
	trace     *tracing.Context // trace is nil if the event has no context.
	seam      bool
}

// context returns the event's trace context, which may be zero.
func (it item) context() tracing.Context {
	if it.trace == nil {
		return tracing.Context{}
	}
	return *it.trace
}

// size is what the item takes of a client's window.
func (it item) size() int { return len(it.event.String()) + dispatch.TraceSize(it.context()) }

// mayFollow reports whether an item can be in the same delivery as an earlier one.
func (it item) mayFollow(first item) bool {
	return first.lost == 0 && it.lost == 0 && it.publisher == first.publisher
}

// numbers returns how many of the client's numbers the item takes up.
func (it item) numbers() int64 {
	if it.seam {
		return 0
	}
	return max(it.lost, 1)
}

// A reader takes one client's events from the log, through a durable consumer. After an error it
// is of no more use.
type reader struct {
	log       *eventLog
	consumer  string
	interests []interest
	epoch     epoch  // Its sequences hold only in this epoch.
	cursor    uint64 // All up to here has been returned.
	mark      mark   // This marks the last message that it has come to.

	batch    int // batch is the most messages that the server allows in one pull.
	subjects []string
	inbox    *nats.Subscription
	pulls    int
	// misses counts the pulls in a row that brought nothing, although the log has something.
	misses    int
	delivered uint64 // This follows the consumer's own count.
}

// newReader returns nil if nothing after cursor can be of interest.
func (log *eventLog) newReader(e epoch, consumer string, interests []interest, cursor uint64) *reader {
	interests = slices.DeleteFunc(slices.Clone(interests), func(in interest) bool { return in.endedBy(cursor + 1) })
	if len(interests) == 0 {
		return nil
	}
	r := &reader{log: log, epoch: e, consumer: consumer, interests: interests}
	from := interests[0].From
	all := false
	for _, in := range interests {
		from = min(from, in.From)
		all = all || in.parsed.Types() == nil
		for _, eventType := range in.parsed.Types() {
			r.subjects = append(r.subjects, log.prefix+"*."+typeToken(eventType))
		}
	}
	slices.Sort(r.subjects)
	r.cursor = max(cursor, from-1)
	r.subjects = slices.Compact(r.subjects)
	if all || len(r.subjects) > maxTypes {
		r.subjects = []string{log.prefix + ">"}
	} else {
		r.subjects = append(r.subjects, log.prefix+seamSubject)
	}
	return r
}

// open makes the consumer. One replica will do, as the client's place is in its record. Nothing
// cancels it, or the consumer could be made after it was dropped. A refusal has an [object.Code].
func (r *reader) open() (err error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
	defer cancel()
	if r.inbox, err = r.log.c.nats.SubscribeSync(r.log.c.nats.NewInbox() + ".*"); err != nil {
		return err
	}
	// Each pull has a limit of its own.
	if err := r.inbox.SetPendingLimits(-1, -1); err != nil {
		return err
	}
	consumer, err := r.log.c.js.CreateConsumer(ctx, r.log.name, jetstream.ConsumerConfig{
		Durable:           r.consumer,
		FilterSubjects:    r.subjects,
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       r.cursor + 1,
		AckPolicy:         jetstream.AckNonePolicy,
		Replicas:          1,
		MemoryStorage:     true,
		InactiveThreshold: consumerLife,
	})
	switch {
	case err == nil:
		r.batch = cmp.Or(consumer.CachedInfo().Config.MaxRequestBatch, maxBatch)
		return nil
	case codeOf(err) == codeTooManyConsumers:
		return fault.Errorf(object.ErrLimit, "JetStream allows no more consumers: raise max_consumers for the stream %s, or its account (%v)", r.log.name, err)
	}
	return r.log.c.explainAttempt(err, began)
}

// explainAttempt gives the error of one attempt an [object.Code], if it is a refusal.
func (c *Cluster) explainAttempt(err error, began time.Time) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return cmp.Or(c.refusedSince(began), err)
	}
	return cmp.Or(refusalOf(err), err)
}

func (r *reader) close() {
	if r.inbox != nil {
		_ = r.inbox.Unsubscribe() // This fails only without a connection.
	}
}

// dropConsumer does not wait, for the consumer's server may have stopped. One that stays expires.
func (log *eventLog) dropConsumer(name string) {
	if nc := log.c.nats; name != "" {
		_ = nc.PublishRequest("$JS.API.CONSUMER.DELETE."+log.name+"."+name, nc.NewInbox(), nil)
	}
}

var (
	errMissed     = errors.New("a message from the consumer was lost")
	errOtherEpoch = errors.New("the log may have been replaced")
)

// next returns what the log has for the client, and whether that is all for now.
func (r *reader) next(ctx context.Context, wait bool) (items []item, caughtUp bool, err error) {
	items, caughtUp, err = r.read(ctx, wait)
	if err == nil && !r.log.checker.current(r.epoch) {
		return nil, false, errOtherEpoch
	}
	r.log.checker.sawRead(r.epoch, r.mark)
	return items, caughtUp, err
}

func (r *reader) read(ctx context.Context, wait bool) (items []item, caughtUp bool, err error) {
	messages, sequences, err := r.pull(ctx, wait)
	if err != nil {
		return nil, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	if len(messages) == 0 {
		// The message may have come just after the pull.
		if items, err = r.passOver(ctx); errors.Is(err, errMissed) && r.misses < maxMisses {
			r.misses++
			return nil, false, blocking.Sleep(ctx, time.Duration(r.misses)*pullIdleTimeout/4)
		}
		return items, true, err
	}
	var first uint64
	r.misses = 0
	// The messages that are missing are of other types, or have been trimmed.
	if sequences[len(sequences)-1] != r.cursor+uint64(len(sequences)) {
		state, err := r.log.state(ctx)
		if err != nil {
			return nil, false, err
		}
		first = state.FirstSeq
	}
	for i, m := range messages {
		if sequences[i] <= r.cursor {
			continue
		}
		items = r.noteGap(items, min(first, sequences[i]))
		r.cursor = sequences[i]
		if m.Subject[len(r.log.prefix):] == seamSubject {
			items = append(items, item{sequence: r.cursor, seam: true})
		} else if event, err := kqml.Parse(string(m.Data)); err == nil && r.wants(event) {
			publisher, _, _ := strings.Cut(m.Subject[len(r.log.prefix):], ".")
			items = append(items, item{sequence: r.cursor, publisher: publisher, event: event, trace: traceIn(m)})
		}
	}
	return items, false, nil
}

func (r *reader) wants(event kqml.Value) bool {
	return slices.ContainsFunc(r.interests, func(in interest) bool {
		return in.From <= r.cursor && !in.endedBy(r.cursor) && in.parsed.Match(event)
	})
}

// noteGap counts all that was trimmed between the cursor and first, as nobody can say what it was.
func (r *reader) noteGap(items []item, first uint64) []item {
	if first <= r.cursor+1 {
		return items
	}
	return append(items, item{sequence: first - 1, lost: int64(first - 1 - r.cursor)})
}

// pull makes its own request, since nats.go has none that waits for one message and not for more.
func (r *reader) pull(ctx context.Context, wait bool) (messages []*nats.Msg, sequences []uint64, err error) {
	nc := r.log.c.nats
	timeout := attemptTimeout
	expires := time.Duration(0)
	if wait && r.misses == 0 {
		timeout += pullTimeout
		expires = pullTimeout
	}
	r.pulls++
	reply := strings.TrimSuffix(r.inbox.Subject, "*") + strconv.Itoa(r.pulls)
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"no_wait":true,"expires":%d}`, r.batch, nc.MaxPayload()+8*headerRoom, expires)
	if err := nc.PublishRequest("$JS.API.CONSUMER.MSG.NEXT."+r.log.name+"."+r.consumer, reply, request); err != nil {
		return nil, nil, err
	}
	first, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for m, err := r.inbox.NextMsgWithContext(first); ; m, err = r.inbox.NextMsg(pullIdleTimeout) {
		if errors.Is(err, nats.ErrTimeout) {
			return messages, sequences, nil
		}
		if err != nil {
			return nil, nil, err
		}
		switch status, why := m.Header.Get("Status"), m.Header.Get("Description"); {
		case m.Reply != "":
			about, err := m.Metadata()
			r.delivered++
			if err != nil || about.Sequence.Consumer != r.delivered {
				return nil, nil, errMissed
			}
			messages = append(messages, m)
			sequences = append(sequences, about.Sequence.Stream)
			r.mark.advance(markAt(about.Sequence.Stream, about.Timestamp))
			if len(messages) == r.batch {
				return messages, sequences, nil
			}
		case m.Subject != reply: // This is the status of an earlier pull.
		case status == "404" || status == "408" || len(messages) > 0:
			return messages, sequences, nil
		default:
			return nil, nil, fmt.Errorf("the consumer says %s %s", status, why)
		}
	}
}

// passOver moves the cursor to the end of the log, once the stream's leader has confirmed that
// nothing is left for the consumer.
func (r *reader) passOver(ctx context.Context) ([]item, error) {
	before, err := r.log.state(ctx)
	if err != nil || before.LastSeq <= r.cursor {
		return nil, err
	}
	for _, subject := range r.subjects {
		_, err := r.log.stream.GetMsg(ctx, r.cursor+1, jetstream.WithGetMsgSubject(subject))
		if err == nil {
			return nil, errMissed
		}
		if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, err
		}
	}
	after, err := r.log.state(ctx)
	if err != nil {
		return nil, err
	}
	items := r.noteGap(nil, min(after.FirstSeq, before.LastSeq+1))
	r.cursor = before.LastSeq
	r.mark.advance(endOf(before))
	return items, nil
}

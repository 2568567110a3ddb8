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

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/rule"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	// With more types than this, a consumer takes all, and the reader sorts them.
	maxTypes = 16

	maxMisses    = 3
	pullPatience = 5 * time.Second
	// pullLull ends a pull that has brought something, and no word that it is over.
	pullLull = 100 * time.Millisecond
)

// An interest is a subscription, with the part of the log for which it counts. Since that is
// stored, a client's events get the same numbers wherever they are read.
type interest struct {
	Filter string
	From   uint64
	Until  uint64 `kqml:",omitempty"` // the first that it does not cover; 0 while it lasts

	parsed *rule.Filter
}

func (in interest) endedBy(sequence uint64) bool { return in.Until != 0 && in.Until <= sequence }

// An item is an event for a client, or stands for so many messages that the log has dropped.
type item struct {
	sequence  uint64 // for a gap, of its last message
	lost      int64
	publisher string
	event     kqml.Value
}

// A reader takes one client's events from the log, through a durable consumer. After an error it
// is of no more use.
type reader struct {
	log       *eventLog
	consumer  string
	interests []interest
	cursor    uint64 // all up to here has been returned

	subjects  []string
	inbox     *nats.Subscription
	pulls     int
	misses    int    // pulls in a row that brought nothing, although the log has something
	delivered uint64 // by the consumer's count
}

// newReader returns nil if nothing after cursor can be of interest.
func (log *eventLog) newReader(consumer string, interests []interest, cursor uint64) *reader {
	interests = slices.DeleteFunc(slices.Clone(interests), func(in interest) bool { return in.endedBy(cursor + 1) })
	if len(interests) == 0 {
		return nil
	}
	r := &reader{log: log, consumer: consumer, interests: interests}
	from, all := interests[0].From, false
	for _, in := range interests {
		from, all = min(from, in.From), all || in.parsed.Types() == nil
		for _, eventType := range in.parsed.Types() {
			r.subjects = append(r.subjects, log.prefix+"*."+token(eventType))
		}
	}
	slices.Sort(r.subjects)
	if r.cursor, r.subjects = max(cursor, from-1), slices.Compact(r.subjects); all || len(r.subjects) > maxTypes {
		r.subjects = []string{log.prefix + ">"}
	}
	return r
}

// open makes the consumer. One replica will do, as the client's place is in its record. Nothing
// cancels it, or the consumer could be made after it was dropped. A refusal has an [object.Code].
func (r *reader) open(life time.Duration) (err error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), attemptPatience)
	defer cancel()
	if r.inbox, err = r.log.c.nats.SubscribeSync(r.log.c.nats.NewInbox() + ".*"); err != nil {
		return err
	} else if err := r.inbox.SetPendingLimits(-1, -1); err != nil { // each pull has its own
		return err
	}
	_, err = r.log.c.js.CreateConsumer(ctx, r.log.name, jetstream.ConsumerConfig{
		Durable: r.consumer, FilterSubjects: r.subjects, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: r.cursor + 1,
		AckPolicy: jetstream.AckNonePolicy, Replicas: 1, MemoryStorage: true, InactiveThreshold: life,
	})
	if codeOf(err) == codeTooManyConsumers {
		return object.ErrLimit.Errorf("JetStream allows no more consumers: raise max_consumers for the stream %s, or its account", r.log.name)
	} else if errors.Is(err, context.DeadlineExceeded) {
		return cmp.Or(r.log.c.refusedSince(began), err)
	}
	return err
}

func (r *reader) close() {
	if r.inbox != nil {
		_ = r.inbox.Unsubscribe() // fails only without a connection
	}
}

// dropConsumer does not wait, for the consumer's server may have stopped. One that stays expires.
func (log *eventLog) dropConsumer(name string) {
	if nc := log.c.nats; name != "" {
		_ = nc.PublishRequest("$JS.API.CONSUMER.DELETE."+log.name+"."+name, nc.NewInbox(), nil)
	}
}

var errMissed = errors.New("a message from the consumer was lost")

// next returns what the log has for the client, and whether that is all for now.
func (r *reader) next(ctx context.Context, wait bool) (items []item, caughtUp bool, err error) {
	messages, sequences, err := r.pull(ctx, wait)
	if err != nil {
		return nil, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, attemptPatience)
	defer cancel()
	if len(messages) == 0 {
		if items, err = r.passOver(ctx); errors.Is(err, errMissed) && r.misses < maxMisses { // it may have just come
			r.misses++
			return nil, false, blocking.Sleep(ctx, time.Duration(r.misses)*pullLull/4)
		}
		return items, true, err
	}
	var first uint64
	r.misses = 0
	if sequences[len(sequences)-1] != r.cursor+uint64(len(sequences)) { // what is missing is of other types, or trimmed
		state, err := r.log.state(ctx)
		if first = state.FirstSeq; err != nil {
			return nil, false, err
		}
	}
	for i, m := range messages {
		if sequences[i] <= r.cursor {
			continue
		}
		items = r.noteGap(items, min(first, sequences[i]))
		r.cursor = sequences[i]
		if event, err := kqml.Parse(string(m.Data)); err == nil && r.wants(event) {
			publisher, _, _ := strings.Cut(m.Subject[len(r.log.prefix):], ".")
			items = append(items, item{sequence: r.cursor, publisher: publisher, event: event})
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
	nc, patience, expires := r.log.c.nats, attemptPatience, time.Duration(0)
	if wait && r.misses == 0 {
		patience, expires = patience+pullPatience, pullPatience
	}
	r.pulls++
	reply := strings.TrimSuffix(r.inbox.Subject, "*") + strconv.Itoa(r.pulls)
	request := fmt.Appendf(nil, `{"batch":1000000,"max_bytes":%d,"no_wait":true,"expires":%d}`, nc.MaxPayload()+8*headerRoom, expires)
	if err := nc.PublishRequest("$JS.API.CONSUMER.MSG.NEXT."+r.log.name+"."+r.consumer, reply, request); err != nil {
		return nil, nil, err
	}
	first, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for m, err := r.inbox.NextMsgWithContext(first); ; m, err = r.inbox.NextMsg(pullLull) {
		if errors.Is(err, nats.ErrTimeout) {
			return messages, sequences, nil
		} else if err != nil {
			return nil, nil, err
		}
		switch status, why := m.Header.Get("Status"), m.Header.Get("Description"); {
		case m.Reply != "":
			about, err := m.Metadata()
			if r.delivered++; err != nil || about.Sequence.Consumer != r.delivered {
				return nil, nil, errMissed
			}
			messages, sequences = append(messages, m), append(sequences, about.Sequence.Stream)
		case m.Subject != reply: // of an earlier pull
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
		} else if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, err
		}
	}
	after, err := r.log.state(ctx)
	if err != nil {
		return nil, err
	}
	items := r.noteGap(nil, min(after.FirstSeq, before.LastSeq+1))
	r.cursor = before.LastSeq
	return items, nil
}

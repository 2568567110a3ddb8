package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// A sessionRecord is all that the cluster keeps of a client, beside its events in the log.
type sessionRecord struct {
	Format int    `kqml:",omitempty"` // A record without one is of format 1.
	Digest string // This is the digest of the token.

	// Move rises each time that the client moves in. As it may not hear of that, tickets stay good
	// from Oldest on.
	Move, Oldest int64

	// Published is a lower bound. The log knows better, while it has the client's last event.
	Published int64
	Received  int64 // Received is how many events the log held for the client, up to Position.
	Position  uint64
	Interests []interest `kqml:",omitempty"`
	Consumer  string     `kqml:",omitempty"`

	// Mark is a message at or after every sequence in the record. While the log holds it, those
	// sequences mean what they meant.
	Mark mark

	// Passed is the last seam or trimmed stretch after which events may have been sent. It is saved
	// before they are, so a ticket that counts events beyond the next one is newer than the log.
	Passed uint64 `kqml:",omitempty"`

	// Loss is the time of the last loss that the client has been given a gap for.
	Loss     int64 `kqml:",omitempty"`
	Restored int64 `kqml:",omitempty"` // Restored is the move that began with that gap.
	// GapEnd is the gap's last number. The gap is owed while Received is less.
	GapEnd  int64  `kqml:",omitempty"`
	GapFrom uint64 `kqml:",omitempty"` // Subscriptions that the client makes again begin after this sequence.
}

func (r sessionRecord) clone() sessionRecord {
	r.Interests = slices.Clone(r.Interests)
	return r
}

// oweGap makes a gap of unknown size the client's next delivery. Any subscription that has been
// lost was made after the sequence from.
func (r *sessionRecord) oweGap(from uint64) {
	r.Restored = r.Move
	r.GapEnd = r.Received + dispatch.RestoreGap
	r.GapFrom = from
}

// A session is a client's record, as the dispatcher where it last moved in has it. A plain one is
// never stored.
type session struct {
	sessionRecord
	log      *eventLog
	client   string
	revision uint64
	plain    bool

	resumedAt mark // This was the record's mark when this move began.
}

// noteLog begins a session that has no part in the log's past.
func (s *session) noteLog() {
	s.Loss = s.log.checker.lastLoss().Time
	s.Mark = s.log.checker.furthest()
}

func (s *session) read(ctx context.Context) (r sessionRecord, revision uint64, err error) {
	found, err := s.log.clients.read(ctx, token(s.client))
	if err != nil {
		return r, 0, err
	}
	if found.value == nil {
		return r, found.revision, fault.Errorf(dispatch.ErrExpired, "the cluster has no such client: it has ended, has stayed away for over %v, or was lost with JetStream's data", s.log.clients.life)
	}
	err = decode(found.value, &r)
	if err == nil {
		err = checkFormat("the client's record", r.Format, sessionFormat)
	}
	for i := 0; i < len(r.Interests) && err == nil; i++ {
		r.Interests[i].parsed, err = eventwire.ParseFilter(r.Interests[i].Filter)
	}
	return r, found.revision, err
}

// checkCurrent fails if the client has moved on, or has been ended. A record that is older than the
// session's, or gone without a trace, has been lost by JetStream, and the next save replaces it.
func (s *session) checkCurrent(ctx context.Context) error {
	r, revision, err := s.read(ctx)
	missing := errors.Is(err, dispatch.ErrExpired)
	if err != nil && !missing {
		return err
	}
	ended := missing && revision != 0
	if ended || r.Move > s.Move {
		return eventwire.ErrEvicted
	}
	s.revision = revision
	return nil
}

func (s *session) save(ctx context.Context) error {
	s.Interests = slices.DeleteFunc(s.Interests, func(in interest) bool { return in.endedBy(s.Position + 1) })
	s.Format = sessionFormat
	record := encode(s.sessionRecord)
	if err := s.log.c.fits("with its subscriptions, a client", len(record), object.ErrLimit); err != nil {
		return err
	}
	return s.write(ctx, record)
}

// write erases the record if it is given none.
func (s *session) write(ctx context.Context, record []byte) error {
	if s.plain {
		return nil
	}
	return s.log.c.retry(ctx, func(ctx context.Context) error {
		revision, err := s.log.clients.write(ctx, token(s.client), record, s.revision)
		if err == nil {
			s.revision = revision
		} else if errors.Is(err, errConflict) {
			// The conflict may be with an earlier attempt of its own.
			if err := s.checkCurrent(ctx); err != nil {
				return err
			}
		}
		return err
	})
}

func (s *session) newConsumer() string { return s.client + "-" + eventwire.RandomWord(6) }

func (s *session) welcome(token string, published int64) dispatch.Welcome {
	w := dispatch.Welcome{Published: published, Restored: s.Restored}
	w.Ticket = dispatch.Ticket{Client: s.client, Token: token, Home: fold.Case(s.log.c.exe.Name()), Move: s.Move, Received: s.Received}
	for _, in := range s.Interests {
		if in.Until == 0 {
			w.Subscriptions = append(w.Subscriptions, in.Filter)
		}
	}
	return w
}

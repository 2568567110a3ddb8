package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/eventwire"
	"github.com/bondkqml/bond/object"
)

// A sessionRecord is all that the cluster keeps of a client, beside its events in the log.
type sessionRecord struct {
	Digest string // of the token

	// Move rises each time that the client moves in. As it may not hear of that, tickets stay good
	// from Oldest on.
	Move, Oldest int64

	Published int64 // at least; the log knows better, while it has the client's last event
	Received  int64 // how many events the log held for it, up to Position
	Position  uint64
	Interests []interest `kqml:",omitempty"`
	Consumer  string     `kqml:",omitempty"`
}

// A session is a client's record, as the dispatcher where it last moved in has it. A plain one is
// never stored.
type session struct {
	sessionRecord
	log      *eventLog
	client   string
	revision uint64
	plain    bool
}

func (s *session) read(ctx context.Context) (r sessionRecord, revision uint64, err error) {
	found, err := s.log.clients.read(ctx, token(s.client))
	if err != nil {
		return r, 0, err
	} else if found.value == nil {
		return r, 0, dispatch.ErrExpired.Errorf("the cluster has no such client: it has ended, or stayed away for over %v", s.log.clients.life)
	}
	err = decode(found.value, &r)
	for i := 0; i < len(r.Interests) && err == nil; i++ {
		r.Interests[i].parsed, err = eventwire.ParseFilter(r.Interests[i].Filter)
	}
	return r, found.revision, err
}

// vouch fails if the client has moved on.
func (s *session) vouch(ctx context.Context) error {
	r, revision, err := s.read(ctx)
	if err == nil && r.Move > s.Move || errors.Is(err, dispatch.ErrExpired) && s.revision != 0 {
		return eventwire.ErrEvicted
	} else if errors.Is(err, dispatch.ErrExpired) {
		return nil
	}
	s.revision = max(s.revision, revision)
	return err
}

func (s *session) save(ctx context.Context) error {
	s.Interests = slices.DeleteFunc(s.Interests, func(in interest) bool { return in.endedBy(s.Position + 1) })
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
	return s.log.c.insist(ctx, func(ctx context.Context) error {
		revision, err := s.log.clients.write(ctx, token(s.client), record, s.revision)
		if err == nil {
			s.revision = revision
		} else if errors.Is(err, errConflict) { // perhaps with an earlier attempt of its own
			if err := s.vouch(ctx); err != nil {
				return err
			}
		}
		return err
	})
}

// resume makes a client's record this dispatcher's, and turns out any other.
func (log *eventLog) resume(ctx context.Context, t dispatch.Ticket) (*session, error) {
	s := &session{log: log, client: t.Client}
	var replaced string
	err := log.c.insist(ctx, func(once context.Context) (err error) {
		if s.sessionRecord, s.revision, err = s.read(once); err != nil {
			return err
		} else if err := t.CheckToken(s.Digest); err != nil {
			return err
		} else if err := t.CheckMove(s.Oldest, s.Move); err != nil {
			return err
		} else if err := s.skipTo(ctx, t.Received); err != nil {
			return err
		}
		replaced, s.Consumer = s.Consumer, ""
		s.Move, s.Oldest = s.Move+1, t.Move
		once, cancel := context.WithTimeout(ctx, attemptPatience)
		defer cancel()
		s.revision, err = log.clients.write(once, token(s.client), encode(s.sessionRecord), s.revision)
		return err
	})
	if err == nil {
		log.dropConsumer(replaced) // by which its dispatcher learns of this
	}
	return s, err
}

// skipTo finds the client's place from its ticket, which may be ahead of its last receipt.
func (s *session) skipTo(ctx context.Context, received int64) error {
	if received <= s.Received {
		return nil
	}
	r, caughtUp := s.log.newReader(s.newConsumer(), s.Interests, s.Position), false
	if r != nil {
		defer s.log.dropConsumer(r.consumer)
		defer r.close()
		if err := r.open(plainLife); err != nil {
			return err
		}
	}
	for r != nil && !caughtUp {
		var items []item
		var err error
		if items, caughtUp, err = r.next(ctx, false); err != nil {
			return err
		}
		for _, it := range items {
			if s.Received += max(it.lost, 1); s.Received >= received {
				s.Received, s.Position = received, it.sequence-uint64(s.Received-received)
				return nil
			}
		}
	}
	return object.ErrBadArgument.Errorf("the client cannot have received event %d: its last is %d", received, s.Received)
}

func (s *session) newConsumer() string { return s.client + "-" + eventwire.RandomWord(6) }

func (s *session) welcome(token string, published int64) dispatch.Welcome {
	w := dispatch.Welcome{Published: published}
	w.Ticket = dispatch.Ticket{Client: s.client, Token: token, Home: fold(s.log.c.exe.Name()), Move: s.Move, Received: s.Received}
	for _, in := range s.Interests {
		if in.Until == 0 {
			w.Subscriptions = append(w.Subscriptions, in.Filter)
		}
	}
	return w
}

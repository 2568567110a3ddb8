package cluster

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// This file finds a session for a client that moves in: a new one, its own, or one in place of a
// session that JetStream has lost.

// maxNumber bounds what a client may say of its moves and events, so that adding to it is safe.
const maxNumber = math.MaxInt64 / 2

// newToken ends in the time at which its client began. That tells a client which JetStream has
// lost from one which has stayed away for too long.
func newToken(now time.Time) string {
	return eventwire.RandomWord(26) + "-" + strconv.FormatInt(now.UnixNano(), 36)
}

// startOf returns the time in a token, or 0 if it has none.
func startOf(secret string) int64 {
	_, text, _ := strings.Cut(secret, "-")
	nanoseconds, err := strconv.ParseInt(text, 36, 64)
	if err != nil {
		return 0
	}
	return nanoseconds
}

// sessionFor returns the session for a ticket, and the token that goes with it.
func (log *eventLog) sessionFor(ctx context.Context, t dispatch.Ticket, rejoining bool) (*session, string, error) {
	if t == (dispatch.Ticket{}) {
		return log.start(ctx)
	}
	s, refusal := log.resume(ctx, t)
	if !rejoining || !errors.Is(refusal, dispatch.ErrExpired) {
		return s, t.Token, refusal
	}
	s, secret, err := log.replace(ctx, t)
	if s == nil {
		return nil, "", cmp.Or(err, refusal)
	}
	return s, secret, nil
}

// start returns a session that has yet to be saved, and its token.
func (log *eventLog) start(ctx context.Context) (*session, string, error) {
	clients, err := log.roomForClient(ctx, 0)
	if err != nil {
		return nil, "", err
	}
	secret := newToken(clients.TimeStamp)
	s := &session{log: log, client: eventwire.NewClient()}
	s.Digest = dispatch.Digest(secret)
	s.Move = 1
	s.noteLog()
	return s, secret, nil
}

// resume makes a client's record this dispatcher's, and turns out any other.
func (log *eventLog) resume(ctx context.Context, t dispatch.Ticket) (*session, error) {
	if t.Move > maxNumber || t.Received > maxNumber {
		return nil, fault.Errorf(object.ErrBadArgument, "the ticket's :move and :received can be at most %d", maxNumber)
	}
	s := &session{log: log, client: t.Client}
	var replaced string
	err := log.c.retry(ctx, func(context.Context) error { // Finding the place may take longer than one attempt.
		if err := s.load(ctx, t); err != nil {
			return err
		}
		if err := s.reconcile(ctx, t); err != nil {
			return err
		}
		replaced = s.Consumer
		s.Consumer = ""
		s.Oldest = t.Move
		s.Format = sessionFormat
		return s.overwrite(ctx, s.sessionRecord)
	})
	if err != nil {
		return nil, err
	}
	log.dropConsumer(replaced) // By this its dispatcher learns of the move.
	return s, nil
}

// load reads the record, and checks the ticket against it.
func (s *session) load(ctx context.Context, t dispatch.Ticket) (err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	if _, err := s.log.checker.prepare(ctx); err != nil {
		return err
	}
	if s.sessionRecord, s.revision, err = s.read(ctx); err != nil {
		return err
	}
	if err := t.CheckToken(s.Digest); err != nil {
		return err
	}
	return t.CheckMove(s.Oldest, max(s.Move, t.Move))
}

// overwrite makes one attempt to replace the client's record.
func (s *session) overwrite(ctx context.Context, r sessionRecord) (err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	s.revision, err = s.log.clients.write(ctx, token(s.client), encode(r), s.revision)
	return err
}

// reconcile begins the next move at the ticket's place. If the record, the ticket and the log do not
// tell one story, the move begins with a gap.
func (s *session) reconcile(ctx context.Context, t dispatch.Ticket) error {
	stored := s.clone()
	s.resumedAt = stored.Mark
	rewound, err := s.rewind(ctx)
	if err != nil {
		return err
	}
	movedSince := t.Move > s.Move
	// A member that writes format 1 passes seams without a note, so they prove nothing of its moves.
	found, err := s.skipTo(ctx, t.Received, s.Format >= 2 || movedSince)
	if err != nil {
		return err
	}
	if rewound || movedSince || found == placeLost {
		if err := s.checkNewer(ctx, t, stored.Mark, rewound); err != nil {
			return err
		}
		// A write proves that the record was not read from a leader that has been deposed.
		if err := s.overwrite(ctx, stored); err != nil {
			return err
		}
		if err := s.log.suspect(ctx, stored.Mark.Time); err != nil {
			return err
		}
	}
	s.Move = max(s.Move, t.Move) + 1
	loss := s.log.checker.lastLoss()
	mayHaveMissed := rewound || movedSince || found != placeFound
	if mayHaveMissed || loss.Time > s.Loss {
		s.Received = max(s.Received, t.Received)
		s.oweGap(max(s.Mark.Sequence, loss.Kept))
	}
	s.Loss = max(s.Loss, loss.Time)
	s.Mark.advance(s.log.checker.furthest())
	return nil
}

// checkNewer refuses a ticket that is ahead of its record, unless JetStream may have been restored
// since the record had that mark.
func (s *session) checkNewer(ctx context.Context, t dispatch.Ticket, since mark, rewound bool) error {
	if rewound || s.log.checker.lastLoss().Time > s.Loss {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	seam, err := s.log.lastSeam(ctx)
	if err != nil || seam.Sequence == 0 || seam.Time > since.Time { // If all are trimmed, nobody can say.
		return err
	}
	if t.Move <= s.Move {
		return fault.Errorf(object.ErrBadArgument, "the client cannot have received event %d: its last is %d", t.Received, s.Received)
	}
	// The log knows of a later move if only the bucket of clients was restored.
	p := publisher{log: s.log, client: s.client, move: s.Move}
	if err := p.catchUp(ctx); errors.Is(err, dispatch.ErrMoved) {
		return nil
	} else if err != nil {
		return err
	}
	return t.CheckMove(s.Oldest, s.Move)
}

// rewind moves the session back to where the log took another course, if the log has lost a part
// that the session knew. It reports whether that is so.
func (s *session) rewind(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	info, err := s.log.info(ctx)
	if err != nil {
		return false, err
	}
	known := s.Mark
	known.advance(mark{Sequence: s.Position}) // A record of format 1 has no mark.
	held, err := s.log.holds(ctx, info, known)
	if err != nil || held {
		return false, err
	}
	last := info.State.LastSeq
	if known.Time != 0 {
		if last, err = s.log.lastBefore(ctx, info.State, known.Time); err != nil {
			return false, err
		}
	}
	last = min(last, known.Sequence-1)
	s.Mark = mark{Sequence: last}
	s.Position = min(s.Position, last)
	s.Passed = min(s.Passed, last)
	for i := range s.Interests {
		in := &s.Interests[i]
		in.From = min(in.From, last+1)
		in.Until = min(in.Until, last+1)
	}
	return true, nil
}

// A place is the outcome of a search for a ticket's last event.
type place int

const (
	placeFound   place = iota
	placeTrimmed       // The log has dropped some of the events since the last receipt.
	placeLost          // The log never had that many for the client, or not before a restore.
)

// skipTo finds the client's place from its ticket, which may be ahead of its last receipt. It stops
// at a seam that the client has never been sent past, since the events after that are new to it.
func (s *session) skipTo(ctx context.Context, received int64, heedSeams bool) (place, error) {
	s.Received = max(s.Received, min(received, s.GapEnd))
	if received <= s.Received {
		return placeFound, nil
	}
	e, _, _ := s.log.checker.standing()
	r := s.log.newReader(e, s.newConsumer(), s.Interests, s.Position)
	if r == nil {
		return placeLost, nil
	}
	defer s.log.dropConsumer(r.consumer)
	defer r.close()
	if err := r.open(); err != nil {
		return 0, err
	}
	for {
		items, caughtUp, err := r.next(ctx, false)
		if err != nil {
			return 0, err
		}
		for _, it := range items {
			unpassed := heedSeams && it.sequence > s.Passed
			if it.seam && unpassed {
				return placeLost, nil
			}
			s.Received += it.numbers()
			s.Position = it.sequence
			if s.Received >= received {
				s.Position -= uint64(s.Received - received)
				s.Received = received
				s.Mark.advance(r.mark)
				return placeFound, nil
			}
			if it.lost > 0 && unpassed { // A seam may have been among what was trimmed.
				return placeTrimmed, nil
			}
		}
		if caughtUp {
			return placeLost, nil
		}
	}
}

// replace starts a session for a client whose record is missing, and returns it with its token. It
// returns a nil session unless JetStream has lost that record.
func (log *eventLog) replace(ctx context.Context, t dispatch.Ticket) (*session, string, error) {
	record, err := log.clients.fetch(ctx, token(t.Client))
	if err != nil || record.revision != 0 { // The client was ended.
		return nil, "", err
	}
	clients, err := log.roomForClient(ctx, 0)
	if err != nil {
		return nil, "", err
	}
	started := startOf(t.Token)
	made := clients.Created.UnixNano()
	mayHaveExpired := log.clients.life > 0 && clients.TimeStamp.UnixNano()-max(started, made) >= int64(log.clients.life)
	if mayHaveExpired {
		return nil, "", nil
	}
	var position uint64
	err = log.c.retry(ctx, func(ctx context.Context) error {
		info, err := log.info(ctx)
		if err != nil {
			return err
		}
		position = info.State.LastSeq
		rolledBack := started > made
		emptied := started != 0 && started < info.Created.UnixNano()
		if rolledBack || emptied { // Then the log has nothing from the client's time.
			position, err = log.lastBefore(ctx, info.State, started)
		}
		if err == nil && rolledBack {
			err = log.checker.suspect(ctx, started)
		}
		return err
	})
	if err != nil {
		return nil, "", err
	}
	s, secret, err := log.start(ctx)
	if err != nil {
		return nil, "", err
	}
	s.Move = max(t.Move, 0) + 1
	s.Received = max(t.Received, 0)
	s.Position = position
	s.oweGap(position)
	return s, secret, nil
}

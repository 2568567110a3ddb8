package once

import (
	"context"
	"time"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
)

// A Stage says how far a keyed message has come.
type Stage uint8

// The stages. Their numbers are stored.
const (
	Freed    Stage = 1 // It was begun, and has been turned away as busy, so it may be sent again.
	Begun    Stage = 2 // Some of its effect is stored, and its answer is not.
	Answered Stage = 3
)

// A Note is what a durable object stores under the ID of a key. For a stream of posts, it is about the
// latest of them.
type Note struct {
	Stage   Stage // This is 0 if there is no note.
	Content Hash
	Number  uint64
	Answer  string // This is a message without an address or a label.
}

// A Ledger holds the notes of one durable object. Only the object's running job uses it.
type Ledger interface {
	// Note returns the zero Note if there is none. It may wait for the disk or the network.
	Note(ctx context.Context, id Hash) (Note, error)

	// SetNote is part of the open turn, and is stored or undone with it.
	SetNote(id Hash, n Note)

	// KeyLife is how long a key is sure to be remembered. It is 0 if notes end with the process.
	KeyLife() time.Duration
}

// EmptyAnswer is remembered for a message that has been carried out and gave no answer.
const EmptyAnswer = "(tell :content ())"

// Judge says what to do with a message, given its object's note. It is to be carried out if both
// results are zero. Otherwise it gets the answer, or is refused.
func Judge(k Key, n Note) (answer string, refusal *failure.Error) {
	switch {
	case k.Number < n.Number:
		return EmptyAnswer, nil // Its sender has had the real answer, or it would not have gone on.
	case k.Number > n.Number:
		return "", checkOrder(k, n)
	case n.Stage == 0 || n.Stage == Freed:
		return "", nil
	case k.Content != n.Content:
		return "", ErrReused
	case n.Stage == Begun:
		return "", ErrBegun
	}
	return n.Answer, nil
}

// checkOrder lets a post go on only once the one before it has succeeded. Only the latest answer is
// kept, so a failure must be heard by the sender before anything replaces it.
func checkOrder(k Key, n Note) *failure.Error {
	if k.After == 0 || k.After == n.Number && n.Stage == Answered && !isFailure(n.Answer) {
		return nil
	}
	return ErrOutOfOrder
}

func isFailure(answer string) bool {
	m, err := kqml.ParseMessage(answer)
	return err != nil || envelope.VerbOf(m.Verb()).IsFailure()
}

// These are the refusals of a keyed message.
var (
	ErrReused     = failure.KeyReused.Errorf("the idempotency key has been used for other content")
	ErrOutOfOrder = failure.Busy.Errorf("the post before this one has yet to be carried out")
	ErrBegun      = failure.Undecided.Errorf("a message with this key was begun, and its answer is not known")
	ErrForgotten  = failure.Undecided.Errorf("a message with this key may have been carried out, and its receiver would not remember it")
)

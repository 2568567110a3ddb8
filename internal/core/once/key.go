// Package once lets a message with an idempotency key take effect once. It reads the key, judges a
// message by what is noted under that, and has the [Memory] of objects that store no notes.
package once

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"strconv"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
)

// These are the parameters that go with [envelope.KeyParam].
const (
	// RetryParam marks a message that may have been carried out already, and says how many milliseconds
	// ago it was first sent. A receiver that could have forgotten it does not carry it out.
	RetryParam = ":retry-ms"

	// AfterParam marks a post from an outbox. Its key is STREAM/NUMBER, where the numbers rise. The
	// value is the number of the post before it, if that has yet to be answered, and otherwise 0.
	AfterParam = ":post-after"

	// The answer to a post may have these, each with the value t.
	StoredParam = ":stored" // The receiver keeps posts in order, so several may be under way.
	FinalParam  = ":final"  // Sending it again would draw the same failure.
	UndoneParam = ":undone" // It has had no effect that keeps it from being sent again.
)

// MaxKey bounds a key, in bytes.
const MaxKey = 255

// A Hash is long enough that two never collide, and short enough to store for each call.
type Hash [16]byte

// A Key is what a message says of being carried out once.
type Key struct {
	ID      Hash // This stands for the key and its sender's identity, or for a stream of posts.
	Content Hash
	Age     time.Duration // This is 0 unless it is a retry.

	// These two are set only for a post.
	Number, After uint64
}

// IsPost reports whether the message came from an outbox.
func (k Key) IsPost() bool { return k.Number != 0 }

// CheckKey explains why a text cannot be a key, or returns nil.
func CheckKey(text string) *failure.Error {
	switch {
	case text == "":
		return failure.BadArgument.Errorf("an idempotency key must be a string or a word, and not empty")
	case len(text) > MaxKey:
		return failure.Limit.Errorf("an idempotency key of %d bytes is too long: the limit is %d", len(text), MaxKey)
	}
	return nil
}

// KeyOf reads the key of a message that has one. Keys belong to an identity, so that nobody gets
// another's answer by guessing its key. A stream of posts belongs to none, because its sender may move
// to another executable. Its name cannot be guessed.
func KeyOf(env *envelope.Envelope, identity string) (k Key, reason *failure.Error) {
	var text, after, age kqml.Value
	for name, value := range env.Message.Params() {
		switch fold.Case(name) {
		case envelope.KeyParam:
			text = cmp.Or(text, value)
		case AfterParam:
			after = cmp.Or(after, value)
		case RetryParam:
			age = cmp.Or(age, value)
		}
	}
	if text.Kind() == kqml.KindList {
		text = kqml.Value{}
	}
	if reason := CheckKey(text.Text()); reason != nil {
		return k, reason
	}
	k.Content = hashOfContent(env.Content)
	if !age.IsZero() {
		k.Age = max(time.Millisecond, envelope.ReadMilliseconds(age))
	}
	if after.IsZero() {
		k.ID = hashOf("key", fold.Case(identity), text.Text())
		return k, nil
	}

	stream, number, _ := strings.Cut(text.Text(), "/")
	k.ID = hashOf("post", stream)
	k.Number, _ = strconv.ParseUint(number, 10, 64)
	before, err := strconv.ParseUint(after.String(), 10, 64)
	if k.Number == 0 || err != nil {
		return k, failure.BadArgument.Errorf("with %s, which takes a number, the key must be STREAM/NUMBER", AfterParam)
	}
	k.After = before
	return k, nil
}

func hashOf(parts ...string) Hash {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return Hash(sum[:])
}

// hashOfContent ignores spacing and the case of words, which may differ from one agent to another.
func hashOfContent(content kqml.Value) Hash {
	var small [512]byte
	sum := sha256.Sum256(appendValue(small[:0], content))
	return Hash(sum[:])
}

func appendValue(dst []byte, v kqml.Value) []byte {
	if v.Kind() == kqml.KindList {
		dst = append(dst, '(')
		for item := range v.Items() {
			dst = appendValue(dst, item)
		}
		return append(dst, ')')
	}
	text := v.Text()
	if v.Kind() == kqml.KindWord {
		text = fold.Case(text)
	}
	dst = append(dst, byte(v.Kind()))
	dst = binary.AppendUvarint(dst, uint64(len(text)))
	return append(dst, text...)
}

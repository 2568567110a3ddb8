package checkpoint

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// These bound what an object may have waiting for one receiver.
const (
	maxPosts     = 1000
	maxPostBytes = 256 << 10
)

// An outbox holds an object's posts to one receiver, oldest first. It is never empty.
type outbox struct {
	Receiver string
	Posts    []letter
	setback
}

func (b *outbox) size() (bytes int) {
	for _, post := range b.Posts {
		bytes += len(post.Text) + letterOverhead
	}
	return bytes
}

var (
	posting = object.NewSubprotocol("posting", object.Doc("What an object hears of its own posts."))

	// Refused tells an object that one of its posts has been refused. Handle it with
	// [object.HandleNotice]. Like an alarm it takes effect once, and nobody else can send it.
	Refused = object.Tell[Refusal](posting, "refused", object.Private())
)

// A Refusal says that a post will never be carried out. If its Code is [ErrUndecided], the receiver died
// after a half-way commit, or before a deferred answer, so the post may have had some effect.
type Refusal struct {
	Receiver string
	Content  kqml.Value `kqml:",omitempty"` // [kqml.Unmarshal] reads the post's arguments from this.
	Code     object.Code
	Comment  string
}

// Post sends a message as part of the changes of a durable object's running handler. If those are
// undone, so is the post. Once they are stored, it is delivered whatever crashes, after the object's
// earlier posts to that receiver. A durable receiver carries it out once.
//
// If the receiver fails or is out of reach, the post is tried again with back-off. If it refuses, the
// post becomes a dead letter, and the object is sent [Refused]. The result of an operation is dropped.
//
// The shadow must come from [Family.Get] or [object.Executable.Find], or be of a local object, so that
// it can be found again by its name. With 1,000 posts waiting for it, the error is [object.ErrBusy].
func Post[A any](ctx context.Context, op Sendable[A], to *object.Shadow, args A) error {
	m, err := op.Message(args)
	if err != nil {
		return err
	}
	return PostMessage(ctx, to, m)
}

// PostMessage is [Post] for a plain message. An agent must answer it, or it is sent again.
func PostMessage(ctx context.Context, to *object.Shadow, m kqml.Message) error {
	e, err := runningEntry(ctx, "post")
	if err != nil {
		return err
	}
	receiver, err := inside.Shadow(to).LastingName()
	if err != nil {
		return fault.From(err)
	}
	if !utf8.ValidString(receiver) || kqml.Word(receiver).Kind() != kqml.KindWord {
		return fault.Errorf(object.ErrBadArgument, "%.80q cannot name the receiver of a post", receiver)
	}
	post, err := e.newLetter(ctx, m)
	if err != nil {
		return err
	}
	if err := e.currentAgenda().checkRoomToPost(e.object.Name(), receiver, len(post.Text)); err != nil {
		return err
	}

	a := e.edit()
	post.Number = a.nextNumber()
	if box := a.outbox(receiver); box != nil {
		box.Posts = append(slices.Clip(box.Posts), post) // The captured agenda shares the slice.
	} else {
		a.Outboxes = append(a.Outboxes, outbox{Receiver: receiver, Posts: []letter{post}})
	}
	return nil
}

// outbox returns nil if nothing waits for the receiver.
func (a *agenda) outbox(receiver string) *outbox {
	if a == nil {
		return nil
	}
	i := slices.IndexFunc(a.Outboxes, func(b outbox) bool { return strings.EqualFold(b.Receiver, receiver) })
	if i < 0 {
		return nil
	}
	return &a.Outboxes[i]
}

func (a *agenda) hasPosts() bool { return a != nil && len(a.Outboxes) > 0 }

func (a *agenda) checkRoomToPost(owner, receiver string, size int) error {
	box := a.outbox(receiver)
	switch {
	case size+letterOverhead > maxPostBytes:
		return fault.Errorf(object.ErrLimit, "a post of %d bytes is too large: the limit is %d", size, maxPostBytes-letterOverhead)
	case box != nil && (len(box.Posts) >= maxPosts || box.size()+size+letterOverhead > maxPostBytes):
		return fault.Errorf(object.ErrBusy, "the outbox of %s for %s is full: the limit is %d posts or %d bytes", owner, receiver, maxPosts, maxPostBytes)
	}
	return a.checkRoom(owner, len(receiver)+size)
}

// removePosts takes those up to a number out of an outbox.
func (a *agenda) removePosts(receiver string, last uint64) {
	box := a.outbox(receiver)
	for len(box.Posts) > 0 && box.Posts[0].Number <= last {
		box.Posts = box.Posts[1:]
	}
	box.setback = setback{}
	a.Outboxes = slices.DeleteFunc(a.Outboxes, func(b outbox) bool { return len(b.Posts) == 0 })
}

// noteRefusal has the object told, by an alarm that is due at once, that a post has ended so.
func (e *entry) noteRefusal(receiver string, post letter, cause error) {
	m, _ := kqml.ParseMessage(post.Text) // If it cannot be read, the reason will do.
	inside.Executable(e.store.exe).Monitor().DeadLetter(receiver, m, cause)
	if !e.object.Speaks(posting.Name()) && !inside.Object(e.object).Class().HasDefault {
		e.store.warn("a post has been refused", "object", e.object.Name(), "receiver", receiver, "error", cause)
		return
	}
	reason := failure.Of(cause)
	comment := strings.ToValidUTF8(clip.Text(reason.Comment, 1000), "?")
	code := object.Code(strings.ToValidUTF8(clip.Text(string(reason.Code), 200), "?"))
	notice, err := Refused.Message(Refusal{Receiver: receiver, Content: m.Content(), Code: code, Comment: comment})
	if err != nil { // The content is nested too deep to be quoted.
		notice, _ = Refused.Message(Refusal{Receiver: receiver, Code: code, Comment: comment})
	}
	notice = tracing.Of(m).Into(notice)
	a := e.edit()
	a.Alarms = append(a.Alarms, alarm{Due: now(), letter: letter{Number: a.nextNumber(), Text: notice.String(), Made: now()}})
}

func errPostsPending(name string, a *agenda) error {
	return fault.Errorf(object.ErrBusy, "%s has yet to deliver its posts to %s; wait, or give them up with drop-posts", name, a.Outboxes[0].Receiver)
}

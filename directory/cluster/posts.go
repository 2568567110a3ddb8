package cluster

import (
	"context"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// This file publishes the events of durable objects' outboxes, each once.
//
// A stream of posts is a publisher of its own, so the log has each event's number in the same message.
// But the log is trimmed, so the number is also in a note, which is kept for ever. The two cannot be
// written together. The note first says that the post has begun, and where the log ended then. After
// any crash, that tells which part of the log would have the event.

const (
	// postsGroup is no object's name, so its notes are apart from theirs.
	postsGroup = "(dispatcher posts)"

	postNoteFormat = 1
	maxPostsInHand = 1024
)

// A postNote is about the latest post of a stream.
type postNote struct {
	Format    int    `kqml:",required"`
	Number    int64  `kqml:",required"`
	Published bool   `kqml:",omitempty"`
	LogEnd    uint64 `kqml:",omitempty"` // LogEnd is the log's last sequence before the event was first written.
}

// version rises with each post, and again when that has been published.
func (n postNote) version() uint64 {
	if n.Published {
		return 2*uint64(n.Number) + 1
	}
	return 2 * uint64(n.Number)
}

func (c *Cluster) readPostNote(stream string) (note postNote, err error) {
	text, err := c.checkpoints.Note(postsGroup, stream)
	if err != nil || text == nil {
		return note, err
	}
	err = decode(text, &note)
	if newer := checkFormat("the note of a post", note.Format, postNoteFormat); newer != nil {
		return note, newer
	}
	return note, err
}

func (c *Cluster) writePostNote(stream string, note postNote) error {
	note.Format = postNoteFormat
	return c.checkpoints.PutNote(postsGroup, stream, note.version(), encode(note), 0)
}

// PostAddress names no member, because they all know the same.
func (d *dispatcher) PostAddress() string { return dispatch.Name }

func (d *dispatcher) post(p eventwire.Post, reply object.Reply[struct{}]) error {
	work := func(ctx context.Context) (struct{}, error) {
		return struct{}{}, d.c.within(ctx, func(ctx context.Context) error { return d.publishPost(ctx, p) })
	}
	if !background.Answer(d.c.exe, d.postsInHand, reply, work) {
		return fault.Errorf(object.ErrBusy, "JetStream is behind: the limit for posts that wait for it is %d", maxPostsInHand)
	}
	return nil
}

func (d *dispatcher) publishPost(ctx context.Context, p eventwire.Post) error {
	log, err := d.openLog(ctx)
	if err != nil {
		return err
	}
	if err := log.check(p.Event); err != nil {
		return eventwire.RefusePost(err)
	}
	w := &postWriter{post: p, publisher: publisher{log: log, client: anonymous + p.Stream, doubtful: true}}
	err = w.retry(ctx, w.attempt)
	switch {
	case err != nil:
		return err
	case w.isUndecided:
		return eventwire.RefusePost(fault.Errorf(object.ErrUndecided,
			"the event may have been published: an attempt was cut short, and the log has been trimmed since"))
	case w.hasWritten:
		d.published.Add(1)
	}
	return d.c.writePostNote(p.Stream, postNote{Number: p.Number, Published: true})
}

// A postWriter puts one post into the log.
type postWriter struct {
	publisher
	post        eventwire.Post
	hasWritten  bool
	isUndecided bool
}

// attempt is called once the publisher has read the stream's last message in the log. If another member
// adds one meanwhile, the write fails, and all is read again.
func (w *postWriter) attempt(ctx context.Context) error {
	p := w.post
	if w.published >= p.Number {
		return nil
	}
	c := w.log.c
	note, err := c.readPostNote(p.Stream)
	begun := postNote{Number: p.Number}
	if err != nil || note.version() > begun.version() {
		return err
	}
	state, err := w.log.state(ctx)
	if err != nil {
		return err
	}
	if note.Number < p.Number {
		begun.LogEnd = state.LastSeq
		if err := c.writePostNote(p.Stream, begun); err != nil {
			return err
		}
	} else if state.FirstSeq > note.LogEnd+1 {
		w.isUndecided = true
		return nil
	}
	err = w.write(ctx, w.nextBatch(dispatch.BatchOf(p.Event, p.Trace)), p.Number)
	w.hasWritten = err == nil
	return err
}

package dispatch

import (
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/kqml"
)

// This file stores how far each durable object's outbox has published. These records are kept for
// ever, and there may be millions, so the node holds none of them. Its host looks them up.

// A postRecord has the highest number that has been accepted in one stream of posts.
type postRecord struct {
	stream string
	Number int64 `kqml:",required"`
}

func (p postRecord) key() recordKey { return recordKey{bucket: bucketPosts, name: p.stream} }
func (p postRecord) record() any    { return p }

// LastPost returns the highest number that is stored for a stream of posts, or 0.
func LastPost(records Records, stream string) (int64, error) {
	var last postRecord
	text, err := records.Get(bucketPosts, stream)
	if err != nil || text == nil {
		return 0, err
	}
	if err := decodeRecord(text, &last); err != nil {
		return 0, errDamagedRecord(bucketPosts, stream, err)
	}
	return last.Number, nil
}

// PublishPost accepts an event from an outbox, unless its number is not above the stream's last. The
// event and its number are among the same [Node.Changes].
func (n *Node) PublishPost(stream string, last, number int64, event kqml.Value, trace tracing.Context) error {
	if number <= last {
		return nil
	}
	if err := n.CheckSpace(len(event.String()) + TraceSize(trace)); err != nil {
		return err
	}
	if last == 0 && n.config.Durable {
		n.postStreams++
		n.markChanged(n)
	}
	n.markChanged(postRecord{stream: stream, Number: number})
	n.PublishPlain(BatchOf(event, trace))
	return nil
}

package eventwire

import (
	"context"
	"encoding/hex"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/once"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file is about the events that durable objects publish from their outboxes.

// A PostTaker is the state of a dispatcher's object.
type PostTaker interface {
	// PostAddress returns the name under which a post finds a dispatcher that knows whether it has been
	// published, wherever its sender is by then.
	PostAddress() string
}

// maxPostNumber leaves room to count the stages of each post.
const maxPostNumber = 1 << 62

// A Post is a [Publish] that has come from an outbox.
type Post struct {
	Stream string // Stream has 32 hexadecimal digits, and stands for one life of one sender.
	Number int64  // Number rises within a stream, with gaps.
	Event  kqml.Value
	Trace  tracing.Context
}

// HandlePublish binds [Publish] to two methods. The second takes the posts, which have been checked.
func HandlePublish[S PostTaker](
	publish func(S, context.Context, Publication, object.Reply[struct{}]) error,
	post func(S, Post, object.Reply[struct{}]) error,
) object.Option {
	return object.HandleLater(Publish, func(d S, ctx context.Context, p Publication, reply object.Reply[struct{}]) error {
		key := core.KeyOfJob(ctx)
		if !key.IsPost() {
			return publish(d, ctx, p, reply)
		}
		checked, err := p.asPost(ctx, key)
		if err != nil {
			return RefusePost(err)
		}
		return post(d, checked, reply)
	})
}

func (p Publication) asPost(ctx context.Context, key once.Key) (Post, error) {
	batch, err := p.Checked(ctx)
	switch {
	case err != nil:
		return Post{}, err
	case len(batch.Events) != 1 || p.Client != "" || key.After != 0:
		return Post{}, fault.Errorf(object.ErrBadArgument, "a post to a dispatcher has one event, no :client, and %s 0", once.AfterParam)
	case key.Number > maxPostNumber:
		return Post{}, fault.Errorf(object.ErrBadArgument, "the post's number is too high: the limit is %d", int64(maxPostNumber))
	}
	return Post{Stream: hex.EncodeToString(key.ID[:]), Number: int64(key.Number), Event: batch.Events[0], Trace: batch.Traces.At(0)}, nil
}

// RefusePost makes an error final. An outbox sends a post again after any other error of a dispatcher.
func RefusePost(cause error) error {
	refusal := *failure.Of(cause)
	refusal.Chosen = true
	return &refusal
}

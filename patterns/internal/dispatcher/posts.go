package dispatcher

import (
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// This file publishes the events of durable objects' outboxes, each once.

// maxRecentPosts bounds the streams of posts that are remembered in memory.
const maxRecentPosts = 100_000

// postNumbers has the highest numbers of the streams that have posted lately. Those of the others are
// in the store, if there is one. The dispatcher's mutex guards it.
type postNumbers struct {
	recent *simplelru.LRU[string, int64]

	// uncommitted counts the posts whose numbers the store may lack. While that is within the bound, all
	// of those are among the recent ones.
	uncommitted int
}

func newPostNumbers() postNumbers {
	recent, _ := simplelru.NewLRU[string, int64](maxRecentPosts, nil) // The size is valid.
	return postNumbers{recent: recent}
}

// PostAddress names this very dispatcher, because no other knows what it has published. That is left
// out only if neither its name nor what it knows would outlast a restart.
func (d *Dispatcher) PostAddress() string {
	if d.db == nil && inside.Executable(d.exe).HasMadeUpName() {
		return dispatch.Name
	}
	return dispatch.Name + "@" + d.exe.Name()
}

// post answers even a repeat only after the commit that is under way, which may have its event.
func (d *Dispatcher) post(p eventwire.Post, reply object.Reply[struct{}]) error {
	if err := d.awaitRoom(len(p.Event.String()) + dispatch.TraceSize(p.Trace)); err != nil {
		return err
	}
	last, err := d.lastPost(p.Stream)
	if err != nil {
		return err
	}
	return d.serve(func() error {
		if d.posts.uncommitted >= maxRecentPosts {
			return fault.Errorf(object.ErrBusy, "the dispatcher's disk is too far behind")
		}
		if err := d.node.PublishPost(p.Stream, last, p.Number, p.Event, p.Trace); err != nil {
			return err
		}
		d.posts.recent.Add(p.Stream, max(last, p.Number))
		d.posts.uncommitted++
		d.later(d.notePostCommitted)
		d.confirm(reply)
		return nil
	})
}

func (d *Dispatcher) notePostCommitted() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.posts.uncommitted--
}

// lastPost reads the disk with the dispatcher unlocked. Handlers take turns, so no post comes meanwhile.
func (d *Dispatcher) lastPost(stream string) (int64, error) {
	d.mu.Lock()
	last, isRecent := d.posts.recent.Peek(stream)
	d.mu.Unlock()
	if isRecent || d.db == nil {
		return last, nil
	}
	return dispatch.LastPost(d.db, stream)
}

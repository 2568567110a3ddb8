package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/exposure"
)

// maxSubscriptions is for all clients together.
const maxSubscriptions = 10_000

// watches follow the resources that clients have subscribed to. One watch serves all the subscribers of a
// resource, as they are told only that it has changed.
type watches struct {
	server *Server

	mu    sync.Mutex
	byURI map[string]*watch
	count int
}

type watch struct {
	subscribers map[*mcp.ServerSession]bool
	stop        context.CancelFunc
}

func (w *watches) init(s *Server) {
	w.server = s
	w.byURI = map[string]*watch{}
}

func (w *watches) subscribe(ctx context.Context, request *mcp.SubscribeRequest) error {
	uri := request.Params.URI
	t, err := w.server.targetAt(ctx, uri)
	if err != nil {
		return err
	}
	if _, err := t.Get(ctx, callerOf(ctx)); err != nil { // This shows that the caller may read it.
		return shown(err)
	}
	watching, stop := context.WithCancel(context.Background())
	changes, err := t.Watch(watching, exposure.Caller{})
	isFirst := false
	if err == nil {
		isFirst, err = w.add(uri, request.Session, stop)
	}
	if !isFirst {
		stop()
		return shown(err)
	}
	w.server.catalog.Executable().Go(func(open context.Context) {
		defer context.AfterFunc(open, stop)()
		w.follow(watching, uri, t, changes)
	})
	return nil
}

// add reports whether the resource had no watch, and so has taken the one that stop ends.
func (w *watches) add(uri string, subscriber *mcp.ServerSession, stop context.CancelFunc) (isFirst bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.count >= maxSubscriptions {
		return false, fmt.Errorf("there are too many subscriptions: the limit is %d", maxSubscriptions)
	}
	isFirst = w.byURI[uri] == nil
	if isFirst {
		w.byURI[uri] = &watch{subscribers: map[*mcp.ServerSession]bool{}, stop: stop}
	}
	if subscribers := w.byURI[uri].subscribers; !subscribers[subscriber] {
		subscribers[subscriber] = true
		w.count++
	}
	return isFirst, nil
}

// follow goes on when the object is removed, as one of a family comes back at its next message.
func (w *watches) follow(ctx context.Context, uri string, t *exposure.Target, changes iter.Seq2[json.RawMessage, error]) {
	pauses := retry.Backoff{First: 100 * time.Millisecond, Longest: 30 * time.Second}
	isNews := false // The first value is the one that was there already.
	for {
		for _, err := range changes {
			isNews = isNews || err != nil // Something may have been missed.
			if isNews && ctx.Err() == nil {
				_ = w.server.sdk.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: uri}) // It has no error to give.
			}
			isNews = true
		}
		for changes = nil; changes == nil; {
			if !pauses.Pause(ctx, nil) {
				return
			}
			changes, _ = t.Watch(ctx, exposure.Caller{}) // A client that reads the resource is told what is wrong.
		}
	}
}

func (w *watches) unsubscribe(_ context.Context, request *mcp.UnsubscribeRequest) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(request.Params.URI, request.Session)
	return nil
}

// remove is called with mu held.
func (w *watches) remove(uri string, subscriber *mcp.ServerSession) {
	found := w.byURI[uri]
	if found == nil || !found.subscribers[subscriber] {
		return
	}
	delete(found.subscribers, subscriber)
	w.count--
	if len(found.subscribers) == 0 {
		found.stop()
		delete(w.byURI, uri)
	}
}

// dropEnded forgets the clients that have left without unsubscribing. The SDK does not tell of those.
func (w *watches) dropEnded() {
	w.mu.Lock()
	defer w.mu.Unlock()
	isOpen := map[*mcp.ServerSession]bool{}
	for session := range w.server.sdk.Sessions() {
		isOpen[session] = true
	}
	for uri, found := range w.byURI {
		for subscriber := range found.subscribers {
			if !isOpen[subscriber] {
				w.remove(uri, subscriber)
			}
		}
	}
}

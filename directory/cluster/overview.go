package cluster

import (
	"context"
	"sync"

	"github.com/bondkqml/bond/internal/events/dispatch"
)

// This file tells monitors which of a dispatcher's clients are behind.

// A progress is a copy of what a connected client's goroutine knows of its backlog.
type progress struct {
	mu      sync.Mutex
	backlog int
	bytes   int
	atLeast bool
	filters []string
}

// noteProgress is called by the client's own goroutine.
func (v *connectedClient) noteProgress() {
	f := &v.sender
	p := &v.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	p.backlog = len(f.unacknowledged) + len(f.unsent.items)
	p.bytes = f.inFlight
	p.atLeast = len(f.unsent.items) > 0 // The event sender reads no further until it has sent those.
	p.filters = p.filters[:0]
	for _, in := range v.Interests {
		if in.Until == 0 && len(p.filters) < dispatch.ListedFilters {
			p.filters = append(p.filters, in.Filter)
		}
	}
}

// view reports whether the client is behind.
func (p *progress) view(client string) (view dispatch.ClientView, behind bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	view = dispatch.ClientView{Client: client, Present: true, Backlog: int64(p.backlog), Bytes: p.bytes, AtLeast: p.atLeast}
	view.Filters = append(view.Filters, p.filters...)
	return view, p.backlog > 0
}

func (d *dispatcher) overview(context.Context, struct{}) (dispatch.Overview, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	o := dispatch.Overview{Clients: d.present, PresentOnly: true}
	o.Published = d.published.Load()
	for client, v := range d.connected {
		if view, behind := v.progress.view(client); behind {
			o.Waiting = append(o.Waiting, view)
			o.Backlogs += view.Bytes
		}
	}
	o.Waiting = dispatch.FurthestBehind(o.Waiting)
	return o, nil
}

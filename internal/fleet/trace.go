package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/internal/trace"
	"github.com/bondkqml/bond/kqml"
)

const (
	tracePeriod = 100 * time.Millisecond
	// holdBack is how long a sighting waits for earlier ones from other executables.
	holdBack     = 150 * time.Millisecond
	maxHeldBytes = 32 << 20
)

// TraceNews is what a trace has gained.
type TraceNews struct {
	Entries []trace.Entry
	Lost    int64    // sightings that were dropped, here or at the source
	Tracing []string // the executables that are being traced now
}

// A tracer merges the traces of all executables.
type tracer struct {
	fleet    *Fleet
	question kqml.Value
	sequence *trace.Sequence

	mu      sync.Mutex
	held    []sighting
	bytes   int
	lost    int64
	notes   []string
	tracing map[string]bool
}

type sighting struct {
	observe.Traced
	place   string
	arrived time.Time
}

func (s sighting) size() int { return len(s.Message.String()) + 256 }

// Trace calls tell with the messages that match pattern, which may be zero, in all
// executables that are or come up. It returns when ctx ends or tell fails. While
// tell is slow, messages are dropped and counted.
func (f *Fleet) Trace(ctx context.Context, pattern kqml.Value, tell func(TraceNews) error) error {
	t := &tracer{fleet: f, question: kqml.List(kqml.Word("trace")), sequence: trace.NewSequence(), tracing: map[string]bool{}}
	if !pattern.IsZero() {
		if _, err := kqml.CompilePattern(pattern); err != nil {
			return err
		}
		t.question = kqml.List(kqml.Word("trace"), kqml.Word(":pattern"), pattern)
	}
	var followers sync.WaitGroup
	defer followers.Wait()
	ctx, cancel := f.asRoutine(ctx)
	defer cancel()
	followed := map[*member]context.Context{}
	var told []string
	for ctx.Err() == nil {
		f.mu.Lock()
		for _, m := range f.members {
			if w, name := m.way, m.view.Name; w.ctx != nil && followed[m] != w.ctx {
				followed[m] = w.ctx
				followers.Go(func() { t.follow(ctx, m, w, name) })
			}
		}
		f.mu.Unlock()
		select {
		case <-time.After(tracePeriod):
		case <-ctx.Done():
		}
		if news := t.flush(ctx.Err() != nil); len(news.Entries) > 0 || news.Lost > 0 || !slices.Equal(news.Tracing, told) {
			if err := tell(news); err != nil {
				return err
			}
			told = news.Tracing
		}
	}
	return nil
}

// follow takes one executable's trace for as long as that stays up.
func (t *tracer) follow(whole context.Context, m *member, w way, name string) {
	ctx, cancel := context.WithCancel(whole)
	defer cancel()
	defer context.AfterFunc(w.ctx, cancel)()
	slot, err := w.shadow(observe.Resident).Subscribe(ctx, t.question)
	if err != nil {
		t.interrupt(name, err)
		return
	}
	defer slot.Close()
	for reply, err := range slot.All(ctx) {
		var batch observe.Batch[observe.Traced]
		if err == nil && !reply.Is(kqml.Ready) {
			err = kqml.Unmarshal(reply.Content(), &batch)
		}
		switch {
		case whole.Err() != nil:
			return
		case ctx.Err() != nil:
			t.interrupt(name, fmt.Errorf("%s is down", name))
			return
		case err != nil:
			t.interrupt(name, err)
		default:
			t.fleet.mu.Lock()
			skew := m.view.skew
			t.fleet.mu.Unlock()
			t.hold(name, skew, batch)
		}
	}
}

func (t *tracer) interrupt(name string, cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if delete(t.tracing, name); len(t.notes) < maxMembers {
		t.notes = append(t.notes, fmt.Sprintf("the trace of %s is interrupted: %v", name, cause))
	}
}

func (t *tracer) hold(place string, skew time.Duration, batch observe.Batch[observe.Traced]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tracing[place] = true
	t.lost += batch.Lost
	now := time.Now()
	for _, traced := range batch.Items {
		traced.At = traced.At.Add(-skew)
		switch s := (sighting{traced, place, now}); {
		case isRoutine(s.From) || isRoutine(s.To):
		case t.bytes >= maxHeldBytes:
			t.lost++
		default:
			t.held, t.bytes = append(t.held, s), t.bytes+s.size()
		}
	}
}

// flush releases the sightings that have waited long enough, and any before them.
func (t *tracer) flush(all bool) TraceNews {
	t.mu.Lock()
	slices.SortStableFunc(t.held, func(a, b sighting) int { return a.At.Compare(b.At) })
	ripe, now := 0, time.Now()
	for i, s := range t.held {
		if all || now.Sub(s.arrived) >= holdBack {
			ripe = i + 1
		}
	}
	due, notes := t.held[:ripe], t.notes
	for _, s := range due {
		t.bytes -= s.size()
	}
	news := TraceNews{Lost: t.lost, Tracing: slices.Sorted(maps.Keys(t.tracing))}
	t.held, t.notes, t.lost = slices.Clone(t.held[ripe:]), nil, 0
	t.mu.Unlock()

	for _, s := range due {
		t.sequence.Sight(s.place, s.Traced)
	}
	for _, note := range notes {
		t.sequence.Add(trace.Entry{At: now, Note: note})
	}
	news.Entries = t.sequence.Take()
	return news
}

package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/cmd/bondmon/internal/trace"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/kqml"
)

const (
	tracePeriod = 100 * time.Millisecond
	// holdBack is how long a traced message waits for earlier ones from other executables.
	holdBack     = 150 * time.Millisecond
	maxHeldBytes = 32 << 20
)

// A TraceQuery says what to trace.
type TraceQuery struct {
	Pattern   kqml.Value // Pattern is zero for every message.
	WithSteps bool       // WithSteps adds the steps of all requests, whatever the pattern.
	EvenIdle  bool       // EvenIdle asks to be told several times a second, even if there is no news.
}

// TraceNews is what a trace has gained.
type TraceNews struct {
	Entries []trace.Entry
	Lost    int64    // Lost counts the traced messages that were dropped, here or at the source.
	Tracing []string // Tracing names the executables that are being traced now.
}

// A tracer merges the traces of all executables.
type tracer struct {
	fleet     *Fleet
	question  kqml.Value
	withSteps bool
	sequence  *trace.Sequence

	mu      sync.Mutex
	held    []tracedMessage
	bytes   int
	lost    int64
	notes   []string
	tracing map[string]bool

	steps     []trace.Entry // steps has those that have ended, and the notes about them.
	lostSteps int64
}

type tracedMessage struct {
	observe.Traced
	place   string
	arrived time.Time
}

func (s tracedMessage) size() int { return len(s.Message.String()) + 256 }

// Trace calls tell with the messages that the query asks for, from all
// executables that are or come up. It returns when ctx ends or tell fails. While
// tell is slow, messages are dropped and counted.
func (f *Fleet) Trace(ctx context.Context, query TraceQuery, tell func(TraceNews) error) error {
	t := &tracer{fleet: f, question: kqml.List(kqml.Word("trace")), sequence: trace.NewSequence(), tracing: map[string]bool{}}
	t.withSteps = query.WithSteps
	if pattern := query.Pattern; !pattern.IsZero() {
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
		news := t.flush(ctx.Err() != nil)
		hasChanged := len(news.Entries) > 0 || news.Lost > 0 || !slices.Equal(news.Tracing, told)
		if hasChanged || query.EvenIdle {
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
	var stepFollower sync.WaitGroup
	defer stepFollower.Wait()
	ctx, cancel := context.WithCancel(whole)
	defer cancel()
	defer context.AfterFunc(w.ctx, cancel)()
	if t.withSteps {
		// Steps come first, so that no message is traced without the id of its step.
		settled := make(chan struct{})
		stepFollower.Go(func() { t.followSteps(ctx, m, w, name, sync.OnceFunc(func() { close(settled) })) })
		<-settled
	}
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
			t.hold(name, t.skewOf(m), batch)
		}
	}
}

func (t *tracer) skewOf(m *member) time.Duration {
	t.fleet.mu.Lock()
	defer t.fleet.mu.Unlock()
	return m.view.skew
}

func (t *tracer) interrupt(name string, cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.tracing, name)
	if len(t.notes) < maxMembers {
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
		if t.withSteps && traced.Way == observe.Out {
			// No step has this id. It lets the message be named if its arrival is told late.
			traced.Step = tracing.NewStepID()
		}
		switch s := (tracedMessage{Traced: traced, place: place, arrived: now}); {
		case isRoutine(s.From) || isRoutine(s.To):
		case t.bytes >= maxHeldBytes:
			t.lost++
		default:
			t.held = append(t.held, s)
			t.bytes += s.size()
		}
	}
}

// flush releases the sightings that have waited long enough, and any before them.
func (t *tracer) flush(all bool) TraceNews {
	t.mu.Lock()
	slices.SortStableFunc(t.held, func(a, b tracedMessage) int { return a.At.Compare(b.At) })
	ripe := 0
	now := time.Now()
	for i, s := range t.held {
		if all || now.Sub(s.arrived) >= holdBack {
			ripe = i + 1
		}
	}
	due := t.held[:ripe]
	notes := t.notes
	for _, s := range due {
		t.bytes -= s.size()
	}
	news := TraceNews{Lost: t.lost, Tracing: slices.Sorted(maps.Keys(t.tracing))}
	t.held = slices.Clone(t.held[ripe:])
	t.notes = nil
	t.lost = 0
	t.mu.Unlock()

	for _, e := range t.takeSteps(now) {
		t.sequence.Add(e)
	}
	for _, s := range due {
		t.sequence.Sight(s.place, s.Traced)
	}
	for _, note := range notes {
		t.sequence.Add(trace.Entry{At: now, Note: note, Mark: trace.Gap})
	}
	news.Entries = t.sequence.Take()
	return news
}

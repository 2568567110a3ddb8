package object

import (
	"context"
	"runtime/metrics"
	"time"

	"github.com/bondkqml/bond/internal/core/monitor"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
)

// Status describes an executable at one moment. Counters run from its start.
type Status struct {
	Name   kqml.Symbol   `json:"name"`
	URLs   []string      `json:"urls" kqml:"urls"`
	Time   time.Time     `json:"time"` // This is by its own clock.
	Uptime time.Duration `json:"uptime_ns"`

	// Problems says what keeps the executable from doing its job, such as a full disk.
	Problems []string `json:"problems,omitempty" kqml:",omitempty"`

	// These three are of the whole process.
	Memory     uint64 `json:"memory"` // Go holds this many bytes from the system.
	Heap       uint64 `json:"heap"`
	Goroutines uint64 `json:"goroutines"`

	Objects  int   `json:"objects"`
	Links    int   `json:"links"`
	Slots    int   `json:"slots"`                  // These are the waiting slots that are open.
	Owed     int   `json:"owed" kqml:",omitempty"` // These are the questions that it has taken and not yet answered.
	Queued   int   `json:"queued"`                 // These are the bytes in objects' queues.
	Buffered int64 `json:"buffered"`               // These bytes count toward Limits.Memory.

	MessagesIn  int64 `json:"messages_in"` // These four count what passes over links.
	MessagesOut int64 `json:"messages_out"`
	BytesIn     int64 `json:"bytes_in"`
	BytesOut    int64 `json:"bytes_out"`
	Handled     int64 `json:"handled"`      // This leaves out the resident's.
	DeadLetters int64 `json:"dead_letters"` // These messages reached no handler and no slot.
	TakeOvers   int64 `json:"take_overs"`   // This many slow handlers have lost the messaging goroutine.

	// Handlers are timed only for some seconds after each status question.
	// Latencies[i] counts those that took up to 2^i µs, and the last the rest.
	Latencies   []int64       `json:"latencies"`
	HandlerTime time.Duration `json:"handler_time_ns"`

	Recent Rates `json:"recent"`

	// These describe the executable's store. Its passive objects count too.
	Families      []FamilyStatus `json:"families,omitempty" kqml:",omitempty"`
	OverdueAlarms int            `json:"overdue_alarms" kqml:",omitempty"` // These have failed, or are over ten seconds late.
	OverduePosts  int            `json:"overdue_posts" kqml:",omitempty"`  // These are in outboxes whose last attempt has failed.
}

// A FamilyStatus names a family that an executable hosts.
type FamilyStatus struct {
	Name    string `json:"name"`
	Durable bool   `json:"durable"`
}

// Rates describe the Span since an earlier status question, or since the start.
// They count by the second.
type Rates struct {
	Span          time.Duration `json:"span_ns"`
	MessagesIn    float64       `json:"messages_in"`
	MessagesOut   float64       `json:"messages_out"`
	BytesIn       float64       `json:"bytes_in"`
	BytesOut      float64       `json:"bytes_out"`
	Handled       float64       `json:"handled"`
	LatencyMedian time.Duration `json:"latency_median_ns"` // This is 0 if no handler was timed.
	LatencyP99    time.Duration `json:"latency_p99_ns" kqml:"latency-p99"`
}

// minSpan keeps several watchers from shrinking each other's rates to noise.
const minSpan = 500 * time.Millisecond

// samples are two earlier answers, at least minSpan apart.
type samples struct{ older, newer Status }

func (p *samples) ratesAt(s Status) Rates {
	if s.Uptime-p.newer.Uptime >= minSpan || p.newer.Name == "" {
		p.older, p.newer = p.newer, s
	}
	base := &p.older
	r := Rates{Span: s.Uptime - base.Uptime}
	rate := func(now, then int64) float64 { return float64(now-then) / max(r.Span, time.Millisecond).Seconds() }
	r.MessagesIn = rate(s.MessagesIn, base.MessagesIn)
	r.MessagesOut = rate(s.MessagesOut, base.MessagesOut)
	r.BytesIn = rate(s.BytesIn, base.BytesIn)
	r.BytesOut = rate(s.BytesOut, base.BytesOut)
	r.Handled = rate(s.Handled, base.Handled)
	r.LatencyMedian = observe.LatencyQuantile(0.5, s.Latencies, base.Latencies)
	r.LatencyP99 = observe.LatencyQuantile(0.99, s.Latencies, base.Latencies)
	return r
}

func (r *resident) status(context.Context, struct{}) (Status, error) {
	c := r.exe.Monitor().Counters()
	r.counted = c.Traffic.AtLeast(r.counted)
	s := Status{
		Name:        kqml.Symbol(r.exe.Name()),
		URLs:        r.exe.Connector().URLs(),
		Time:        time.Now(),
		Uptime:      c.Uptime,
		Problems:    r.exe.Monitor().Problems(),
		Objects:     c.Objects,
		Links:       c.Links,
		Slots:       c.Slots,
		Owed:        c.Owed,
		Queued:      c.Jobs.Queued,
		Buffered:    c.Buffered,
		MessagesIn:  r.counted.MessagesIn,
		MessagesOut: r.counted.MessagesOut,
		BytesIn:     r.counted.BytesIn,
		BytesOut:    r.counted.BytesOut,
		Handled:     c.Jobs.Handled,
		DeadLetters: c.DeadLetters,
		TakeOvers:   c.Jobs.TakeOvers,
		Latencies:   c.Latencies,
		HandlerTime: c.HandlerTime,
	}
	s.readProcess()
	s.readStore(r.exe.Monitor().Store.Load())
	s.Recent = r.samples.ratesAt(s)
	return s, nil
}

func (s *Status) readStore(store *monitor.Store) {
	if store == nil {
		return
	}
	for _, family := range store.Families {
		s.Families = append(s.Families, FamilyStatus(family))
	}
	overdue := store.Overdue()
	s.OverdueAlarms = overdue.Alarms
	s.OverduePosts = overdue.Posts
}

// readProcess does not stop the world, as runtime.ReadMemStats would.
func (s *Status) readProcess() {
	m := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/sched/goroutines:goroutines"},
	}
	metrics.Read(m)
	s.Memory = m[0].Value.Uint64() - m[1].Value.Uint64()
	s.Heap = m[2].Value.Uint64()
	s.Goroutines = m[3].Value.Uint64()
}

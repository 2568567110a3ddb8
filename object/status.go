package object

import (
	"context"
	"runtime/metrics"
	"time"

	"github.com/bondkqml/bond/kqml"
)

// Status describes an executable at one moment. Counters run from its start.
type Status struct {
	Name   kqml.Symbol   `json:"name"`
	URLs   []string      `json:"urls" kqml:"urls"`
	Time   time.Time     `json:"time"` // by its own clock
	Uptime time.Duration `json:"uptime_ns"`

	// These three are of the whole process.
	Memory     uint64 `json:"memory"` // bytes that Go holds from the system
	Heap       uint64 `json:"heap"`
	Goroutines uint64 `json:"goroutines"`

	Objects  int   `json:"objects"`
	Links    int   `json:"links"`
	Slots    int   `json:"slots"`    // waiting slots that are open
	Queued   int   `json:"queued"`   // bytes in objects' queues
	Buffered int64 `json:"buffered"` // bytes counted toward Limits.Memory

	MessagesIn  int64 `json:"messages_in"` // by links
	MessagesOut int64 `json:"messages_out"`
	BytesIn     int64 `json:"bytes_in"`
	BytesOut    int64 `json:"bytes_out"`
	Handled     int64 `json:"handled"`      // by objects other than the resident
	DeadLetters int64 `json:"dead_letters"` // messages that reached no handler and no slot
	TakeOvers   int64 `json:"take_overs"`   // times that a slow handler lost the messaging goroutine

	// Handlers are timed only for some seconds after each status question.
	// Latencies[i] counts those that took up to 2^i µs, and the last the rest.
	Latencies   []int64       `json:"latencies"`
	HandlerTime time.Duration `json:"handler_time_ns"`

	Recent Rates `json:"recent"`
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
	LatencyMedian time.Duration `json:"latency_median_ns"` // 0 if no handler was timed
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
	r.MessagesIn, r.MessagesOut = rate(s.MessagesIn, base.MessagesIn), rate(s.MessagesOut, base.MessagesOut)
	r.BytesIn, r.BytesOut = rate(s.BytesIn, base.BytesIn), rate(s.BytesOut, base.BytesOut)
	r.Handled = rate(s.Handled, base.Handled)
	r.LatencyMedian, r.LatencyP99 = quantile(0.5, s.Latencies, base.Latencies), quantile(0.99, s.Latencies, base.Latencies)
	return r
}

func (r *resident) status(context.Context, struct{}) (Status, error) {
	e := r.exe
	s := Status{
		Name: kqml.Symbol(e.name), URLs: e.URLs(), Time: time.Now(), Uptime: e.now(),
		Buffered: e.memory.used.Load(), DeadLetters: e.deadLetters.total.Load(),
	}
	s.readProcess()
	var t traffic
	t, s.Links = e.traffic()
	s.MessagesIn, s.MessagesOut, s.BytesIn, s.BytesOut = t.messagesIn, t.messagesOut, t.bytesIn, t.bytesOut
	s.Latencies, s.HandlerTime = e.scheduler.stopwatch.read()

	e.names.mu.RLock()
	s.Objects = e.names.objects.Len()
	e.names.mu.RUnlock()
	e.waiting.mu.Lock()
	s.Slots = e.waiting.count
	e.waiting.mu.Unlock()
	e.scheduler.mu.Lock()
	s.Queued = e.scheduler.queued - e.resident.queued
	s.Handled, s.TakeOvers = e.scheduler.total-e.resident.handled, e.scheduler.takeOvers
	e.scheduler.mu.Unlock()

	s.Recent = r.samples.ratesAt(s)
	return s, nil
}

// readProcess does not stop the world, as runtime.ReadMemStats would.
func (s *Status) readProcess() {
	m := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/sched/goroutines:goroutines"},
	}
	metrics.Read(m)
	s.Memory, s.Heap, s.Goroutines = m[0].Value.Uint64()-m[1].Value.Uint64(), m[2].Value.Uint64(), m[3].Value.Uint64()
}

// traffic is what has passed over one link or many, without greetings and
// heartbeats in the counts of messages.
type traffic struct{ messagesIn, messagesOut, bytesIn, bytesOut int64 }

func (t *traffic) add(l *Link) {
	t.messagesIn += l.messagesIn.Load()
	t.bytesIn += l.bytesIn.Load()
	l.out.mu.Lock()
	defer l.out.mu.Unlock()
	t.messagesOut += l.out.messages
	t.bytesOut += l.out.bytes
}

func (e *Executable) traffic() (total traffic, links int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	total = e.pastTraffic
	for l := range e.links {
		total.add(l)
	}
	return total, len(e.links)
}

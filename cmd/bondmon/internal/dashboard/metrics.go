package dashboard

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/internal/core/observe"
)

func metricsHandler(f *fleet.Fleet) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{f})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// A collector reports the last poll, so that a scrape asks no executable anything.
type collector struct{ fleet *fleet.Fleet }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	all, _ := c.fleet.Snapshot()
	deadlocked := map[string]int{}
	for _, w := range fleet.Waits(all) {
		if w.Deadlock {
			deadlocked[w.Asker[strings.LastIndexByte(w.Asker, '@')+1:]]++
		}
	}
	for _, e := range all {
		m := metrics{out, strings.ToValidUTF8(e.Name, "?")}
		up := 0.0
		if e.State == fleet.Up {
			up = 1
			m.figures(e, deadlocked[e.Name])
			m.operations(e.Operations.Items)
		}
		m.put("up", "Whether the executable answered the last poll.", up)
	}
}

// metrics writes those of one executable.
type metrics struct {
	out        chan<- prometheus.Metric
	executable string
}

func (m metrics) describe(name, help string, labels prometheus.Labels) *prometheus.Desc {
	labels["executable"] = m.executable
	return prometheus.NewDesc("bond_"+name, help, nil, labels)
}

func (m metrics) put(name, help string, value float64) {
	m.putWith(name, help, value, prometheus.Labels{})
}

func (m metrics) putWith(name, help string, value float64, labels prometheus.Labels) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	if metric, err := prometheus.NewConstMetric(m.describe(name, help, labels), kind, value); err == nil {
		m.out <- metric
	}
}

func (m metrics) figures(e fleet.Executable, deadlocked int) {
	s := e.Status
	m.put("uptime_seconds", "Time since the executable started.", s.Uptime.Seconds())
	m.put("memory_bytes", "Memory that the process's Go runtime holds.", float64(s.Memory))
	m.put("heap_bytes", "Heap in use in the process.", float64(s.Heap))
	m.put("goroutines", "Goroutines in the process.", float64(s.Goroutines))
	m.put("objects", "Objects hosted.", float64(s.Objects))
	m.put("links", "Open links.", float64(s.Links))
	m.put("waiting_slots", "Open waiting slots.", float64(s.Slots))
	m.put("deadlocked_objects", "Waits of its objects that lie on a cycle of stopped handlers.", float64(deadlocked))
	m.put("queued_bytes", "Bytes in objects' queues.", float64(s.Queued))
	m.put("buffered_bytes", "Bytes that count toward the memory limit.", float64(s.Buffered))
	m.put("overdue_alarms", "Alarms that have failed, or are over ten seconds late.", float64(s.OverdueAlarms))
	m.put("overdue_posts", "Posts in outboxes whose last attempt has failed.", float64(s.OverduePosts))
	m.put("messages_received_total", "Messages received by links.", float64(s.MessagesIn))
	m.put("messages_sent_total", "Messages sent by links.", float64(s.MessagesOut))
	m.put("received_bytes_total", "Bytes received by links.", float64(s.BytesIn))
	m.put("sent_bytes_total", "Bytes sent by links.", float64(s.BytesOut))
	m.put("handled_total", "Handlers run.", float64(s.Handled))
	m.put("take_overs_total", "Times that a slow handler lost the messaging goroutine.", float64(s.TakeOvers))
	m.put("dead_letters_total", "Messages that reached no handler and no slot.", float64(s.DeadLetters))
	for code, n := range e.DeadLetterCounts {
		m.putWith("dead_letters_by_code_total", "Dead letters by their cause.", float64(n), prometheus.Labels{"code": string(code)})
	}
	m.putHistogram("handler_duration_seconds", "Time in handlers, while the executable is watched.",
		s.Latencies, s.HandlerTime.Seconds(), prometheus.Labels{})
}

func (m metrics) operations(all []fleet.Operation) {
	for _, op := range all {
		labels := prometheus.Labels{"kind": op.Kind, "subprotocol": op.Subprotocol, "operation": op.Operation}
		m.putWith("operation_messages_total", "Messages dealt with, while the executable is watched.", float64(op.Count), labels)
		m.putWith("operation_errors_total", "Messages that have failed, while the executable is watched.", float64(op.Errors), labels)
		m.putHistogram("operation_duration_seconds", "Time from arrival to answer, while the executable is watched.",
			op.Latencies, op.Seconds, labels)
	}
}

func (m metrics) putHistogram(name, help string, latencies []int64, seconds float64, labels prometheus.Labels) {
	count := uint64(0)
	buckets := map[float64]uint64{}
	for i, n := range latencies[:min(len(latencies), observe.LatencyBuckets)] {
		count += uint64(n)
		if i < observe.LatencyBuckets-1 {
			buckets[observe.LatencyBound(i).Seconds()] = count
		}
	}
	if metric, err := prometheus.NewConstHistogram(m.describe(name, help, labels), count, seconds, buckets); err == nil {
		m.out <- metric
	}
}

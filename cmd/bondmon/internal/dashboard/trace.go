package dashboard

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/cmd/bondmon/internal/trace"
	"github.com/bondkqml/bond/kqml"
)

// A page gets a burst of trace entries whole, and after it as many as it can keep up with.
const (
	traceBurst = 20_000
	traceRate  = 3000 // traceRate is in entries a second.
)

// An allowance holds entries to that burst and that rate.
type allowance struct {
	used  int
	since time.Time
}

// take returns the entries that there is room for, and the number of the others.
func (a *allowance) take(entries []trace.Entry) (kept []trace.Entry, lost int64) {
	earned := min(traceBurst, time.Since(a.since).Seconds()*traceRate)
	a.since = time.Now()
	a.used = max(0, a.used-int(earned))
	n := min(traceBurst-a.used, len(entries))
	a.used += n
	return entries[:n], int64(len(entries) - n)
}

// A row is a trace entry with what the page would need a KQML reader to find.
type row struct {
	trace.Entry
	Verb      string `json:"verb,omitempty"`
	Content   string `json:"content,omitempty"`    // Content is only the beginning of the content.
	Asks      string `json:"asks,omitempty"`       // Asks is the entry's QuestionKey.
	RepliesTo string `json:"replies_to,omitempty"` // RepliesTo is the entry's ReplyKey.
}

func rowsOf(entries []trace.Entry) []row {
	rows := make([]row, len(entries))
	for i, e := range entries {
		content := cmp.Or(e.Message.Content(), e.Message.Get(kqml.Comment), e.Message.Get(kqml.Name))
		rows[i] = row{
			Entry:     e,
			Verb:      e.Message.Verb(),
			Content:   fmt.Sprintf("%.120s", content.String()),
			Asks:      e.QuestionKey(),
			RepliesTo: e.ReplyKey(),
		}
	}
	return rows
}

// patternNote checks a pattern, and returns the note that goes before what it lets pass.
func patternNote(text string) (trace.Entry, error) {
	filter, err := trace.ParseFilter(text)
	return filter.Note(), err
}

func (d *dashboard) streamTrace(ctx context.Context, text string, yield func(any) error) error {
	filter, err := trace.ParseFilter(text)
	if err != nil {
		return err
	}
	var forMessages, forSteps allowance
	query := fleet.TraceQuery{Pattern: filter.Pattern(), WithSteps: true}
	return d.fleet.Trace(ctx, query, func(news fleet.TraceNews) error {
		var messages, steps []trace.Entry
		for _, e := range news.Entries {
			if e.IsAboutSteps() {
				steps = append(steps, e)
			} else if filter.Takes(e) {
				messages = append(messages, e)
			}
		}
		messages, lost := forMessages.take(messages)
		steps, lostSteps := forSteps.take(steps)
		if lostSteps > 0 {
			steps = append(steps, trace.LostSteps(lostSteps, time.Now()))
		}
		return yield(struct {
			Entries []row    `json:"entries"`
			Lost    int64    `json:"lost"`
			Tracing []string `json:"tracing"`
		}{rowsOf(slices.Concat(messages, steps)), news.Lost + lost, news.Tracing})
	})
}

// openTrace turns an uploaded file into entries.
func openTrace(w http.ResponseWriter, r *http.Request) {
	entries, err := trace.Read(r.Body)
	opened := struct {
		Entries []row  `json:"entries"`
		Error   string `json:"error,omitempty"`
	}{Entries: rowsOf(entries)}
	if err != nil {
		opened.Error = err.Error()
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(opened) // This fails only if the page has gone.
}

// saveTrace turns the page's entries into a file.
func saveTrace(w http.ResponseWriter, r *http.Request) {
	var entries []trace.Entry
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 2*trace.MaxFileSize)).Decode(&entries)
	lines := make([]string, len(entries))
	for i := 0; err == nil && i < len(entries); i++ {
		lines[i], err = entries[i].Line()
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	out := bufio.NewWriter(w)
	for _, line := range lines {
		_, _ = out.WriteString(line + "\n")
	}
	_ = out.Flush() // This fails only if the page has gone.
}

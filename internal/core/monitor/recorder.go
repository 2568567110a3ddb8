package monitor

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/base/snapshotlist"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
)

// A Recorder takes word of what goes wrong, and of what comes and goes.
type Recorder struct {
	Events      Feed[observe.Event]
	DeadLetters DeadLetters

	log          *slog.Logger
	started      time.Time
	lastWarning  atomic.Int64
	healthChecks snapshotlist.List[func() error]
}

// NewRecorder returns one that also writes to log.
func NewRecorder(log *slog.Logger) *Recorder { return &Recorder{log: log, started: time.Now()} }

// Announce publishes an event.
func (r *Recorder) Announce(what kqml.Symbol, subject, detail string) {
	if r.Events.IsWatched() {
		event := observe.Event{At: time.Now(), What: what, Subject: subject, Detail: detail}
		r.Events.Publish(event, len(subject)+len(detail), nil)
	}
}

// Warn logs at most one warning a second, as remote senders set the rate. The rest are logged at
// debug level.
func (r *Recorder) Warn(message string, args ...any) {
	level := slog.LevelDebug
	second := int64(time.Since(r.started)/time.Second) + 1
	if r.lastWarning.Swap(second) != second {
		level = slog.LevelWarn
	}
	r.log.Log(context.Background(), level, message, args...)
}

// keptLetterSize is the size above which only the outline of a dead letter is kept.
const keptLetterSize = 2 << 10

// DeadLetter records a message that was not delivered. m is zero if it has no text form.
func (r *Recorder) DeadLetter(receiver string, m kqml.Message, cause error) {
	if observe.IsPoller(m.Get(kqml.Sender).String()) || observe.IsPoller(receiver) {
		return // A monitor's polls must not push out the letters that it is there to show.
	}
	reason := failure.Of(cause)
	letter := observe.DeadLetter{
		At:       time.Now(),
		Receiver: strings.Clone(clip.Text(receiver, 80)),
		Code:     kqml.Symbol(reason.Code),
		Reason:   clip.Text(reason.Error(), 400),
	}
	if len(m.String()) > keptLetterSize {
		letter.Message = observe.Outline(m)
	} else if !m.IsZero() {
		letter.Message, _ = m.Value().Clone().Message()
	}
	r.DeadLetters.Record(letter)
	r.Announce(observe.Undelivered, letter.Receiver, letter.Reason)
	if r.log.Enabled(context.Background(), slog.LevelDebug) {
		r.log.Debug("dead letter", "receiver", observe.RedactText(letter.Receiver), "reason", observe.RedactError(reason))
	}
}

// AddHealthCheck has Problems call check.
func (r *Recorder) AddHealthCheck(check func() error) { r.healthChecks.Add(&check) }

// Problems returns what the health checks have to complain of.
func (r *Recorder) Problems() (found []string) {
	for _, check := range r.healthChecks.All() {
		if err := (*check)(); err != nil {
			found = append(found, ShownText(err.Error()))
		}
	}
	return found
}

// ShownText makes any text fit to be a string in a monitoring message.
func ShownText(text string) string {
	return strings.ToValidUTF8(clip.Text(observe.RedactText(text), 500), "\uFFFD")
}

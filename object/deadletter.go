package object

import (
	"context"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/kqml"
)

const (
	keptDeadLetters = 100
	keptLetterSize  = 2 << 10
)

// deadLetters counts the messages that reached no handler and no slot, and keeps
// the latest. They are redacted only when read, as senders set the rate.
type deadLetters struct {
	total atomic.Int64 // changed under mu

	mu     sync.Mutex
	counts map[kqml.Symbol]int64
	latest [keptDeadLetters]observe.DeadLetter
}

// deadLetter records a message that was not delivered. m is zero if it has no
// text form. It takes no lock but its own.
func (e *Executable) deadLetter(receiver string, m kqml.Message, cause error) {
	reason := asError(cause)
	letter := observe.DeadLetter{
		At: time.Now(), Receiver: strings.Clone(clip(receiver, 80)), Code: kqml.Symbol(reason.Code), Reason: clip(reason.Error(), 400),
	}
	if len(m.String()) > keptLetterSize {
		letter.Message = observe.Outline(m)
	} else if !m.IsZero() {
		letter.Message, _ = m.Value().Clone().Message()
	}
	d := &e.deadLetters
	d.mu.Lock()
	d.latest[(d.total.Add(1)-1)%keptDeadLetters] = letter
	d.counts = with(d.counts, letter.Code, d.counts[letter.Code]+1)
	d.mu.Unlock()
	e.announce(observe.Undelivered, letter.Receiver, letter.Reason)
	e.log.Debug("dead letter", "receiver", letter.Receiver, "reason", reason)
}

// letterOf returns the message that j handles, if that has a text form.
func letterOf(j *job) kqml.Message {
	if r, ok := j.work.(*Request); ok {
		return r.message
	}
	return kqml.Message{}
}

func (r *resident) deadLetters(context.Context, struct{}) (observe.DeadLetters, error) {
	d := &r.exe.deadLetters
	d.mu.Lock()
	all := observe.DeadLetters{Counts: maps.Clone(d.counts)}
	for i := max(0, d.total.Load()-keptDeadLetters); i < d.total.Load(); i++ {
		all.Items = append(all.Items, d.latest[i%keptDeadLetters])
	}
	d.mu.Unlock()
	for i := range all.Items {
		letter := &all.Items[i]
		letter.Receiver, letter.Reason = shownText(letter.Receiver), shownText(letter.Reason)
		letter.Message = observe.Redact(letter.Message, false)
	}
	return all, nil
}

package facilitation

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/kqml"
)

const (
	// answerTimeout is how long a question that is not answered holds up the next message.
	answerTimeout = 5 * time.Second
	// acknowledgementTimeout is the same for any other message, if the agent acknowledges them.
	acknowledgementTimeout = time.Second
	// replyTimeout is the longest that a reply waits for an open question, because the agent may
	// need that reply to answer it.
	replyTimeout = 100 * time.Millisecond
	// tidyingPause lets the agent close the socket of its last message before it gets the next.
	tidyingPause = 20 * time.Millisecond
)

// A pacer gives a Companions agent one message at a time. The stock agent responds to
// every message, and its threads share one socket to do so. With two messages at once,
// it loses a response.
type pacer struct {
	mu   sync.Mutex
	open *openMessage // This is the last message sent, or nil.
	// silent says that the agent did not acknowledge the last message that was no question.
	// Waiting for such an agent would only slow it down.
	silent    bool
	lastHeard time.Time
}

// An openMessage has been sent to the agent, which may still be working on it.
type openMessage struct {
	label     string
	question  bool
	deadline  time.Time
	responded chan struct{}
}

func isQuestion(m kqml.Message) bool {
	label := m.Get(kqml.ReplyWith)
	if !label.IsZero() && !label.Is("nil") {
		return true
	}
	return slices.ContainsFunc([]string{kqml.AskOne, kqml.AskAll, kqml.AskIf, kqml.Achieve, kqml.Subscribe}, m.Is)
}

// awaitTurn returns when m may be sent. One goroutine calls it.
func (p *pacer) awaitTurn(ctx context.Context, m kqml.Message) {
	next := &openMessage{label: m.Get(kqml.ReplyWith).String(), question: isQuestion(m), responded: make(chan struct{})}
	isReply := !next.question && !m.Get(kqml.InReplyTo).IsZero()
	over := p.awaitResponse(ctx, isReply)
	p.awaitTidying(ctx)
	if !over {
		return // The question stays open for the messages that follow this reply.
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case m.Is("ping"): // The dialler waits for its answer.
		next = nil
	case next.question:
		next.deadline = time.Now().Add(answerTimeout)
	case p.silent:
		next = nil
	default:
		next.deadline = time.Now().Add(acknowledgementTimeout)
	}
	p.open = next
}

// awaitResponse reports whether the last message is over, by a response or by its deadline.
func (p *pacer) awaitResponse(ctx context.Context, briefly bool) (over bool) {
	p.mu.Lock()
	last := p.open
	p.mu.Unlock()
	if last == nil {
		return true
	}
	wait := time.Until(last.deadline)
	cutShort := briefly && last.question && wait > replyTimeout
	if cutShort {
		wait = replyTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	select {
	case <-last.responded:
	case <-ctx.Done():
	}
	if last.hasResponse() {
		return true
	}
	if !last.question {
		p.mu.Lock()
		p.silent = true
		p.mu.Unlock()
	}
	return !cutShort
}

func (p *pacer) awaitTidying(ctx context.Context) {
	p.mu.Lock()
	left := tidyingPause - time.Since(p.lastHeard)
	p.mu.Unlock()
	if left > 0 {
		_ = blocking.Sleep(ctx, left) // If the link has closed, the dial that follows fails.
	}
}

func (o *openMessage) hasResponse() bool {
	select {
	case <-o.responded:
		return true
	default:
		return false
	}
}

func (p *pacer) heard(m kqml.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastHeard = time.Now()
	if isBareAcknowledgement(m) {
		p.silent = false
	}
	last := p.open
	if last == nil || last.hasResponse() {
		return
	}
	isResponse := m.Is(kqml.Tell) || m.Is(kqml.Untell) || m.Is(kqml.Error) || m.Is(kqml.Sorry)
	if last.label != "" {
		isResponse = strings.EqualFold(m.Get(kqml.InReplyTo).String(), last.label)
	}
	if isResponse {
		close(last.responded)
	}
}

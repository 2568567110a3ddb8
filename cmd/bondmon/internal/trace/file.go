package trace

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/monitorwire/tripslog"
	"github.com/bondkqml/bond/kqml"
)

// MaxFileSize is how much of a file Read takes.
const MaxFileSize = 128 << 20

const (
	savedVerb   = "traced"
	facilitator = "facilitator"
	unknown     = "?"
)

// Line returns e as it stands in a saved trace, without the line feed:
//
//	(traced :at "2026-01-02T15:04:05.006Z" :from "a" :to "b" :message (tell ...))
func (e Entry) Line() (string, error) {
	fields, err := kqml.Marshal(&e)
	if err != nil {
		return "", err
	}
	return "(" + savedVerb + " " + fields.String()[len("("):], nil
}

// Read reads a saved trace, plain KQML messages or a TRIPS facilitator.log. With
// an error, which names the line, it returns the entries before that.
func Read(r io.Reader) ([]Entry, error) {
	data, readErr := io.ReadAll(io.LimitReader(r, MaxFileSize+1))
	text, err := decode(data)
	if err != nil {
		return nil, fmt.Errorf("line 1: %w", err)
	}
	read := readMessages
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("<")) {
		read = readLog
	}
	s := NewSequence()
	err = read(text, s)
	if len(data) > MaxFileSize {
		err = fmt.Errorf("line %d: only the first %d MiB are read", bytes.Count(text, []byte("\n"))+1, MaxFileSize>>20)
	}
	err = cmp.Or(readErr, err)
	if err == nil && s.last == 0 {
		err = errors.New("there are no messages in it")
	}
	return s.Take(), err
}

// readMessages reads as the wire does, because a trace holds whatever the wire carried.
// The reader for typed files would take some of that for slips of the hand.
func readMessages(text []byte, s *Sequence) error {
	blankComments(text)
	messages := kqml.NewReader(bytes.NewReader(text))
	messages.MaxSize = MaxFileSize
	messages.MaxDepth = kqml.DefaultMaxDepth + 1 // An entry is a list around its message.
	for {
		m, err := messages.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if fault, ok := errors.AsType[*kqml.SyntaxError](err); ok {
			return fmt.Errorf("line %d, column %d: %w", fault.Line, fault.Column, fault.Err)
		}
		if err != nil {
			return err
		}
		s.Add(entryOf(m))
	}
}

func entryOf(m kqml.Message) Entry {
	var e Entry
	if !m.Is(savedVerb) {
		return Entry{
			From:    cmp.Or(m.Get(kqml.Sender).Text(), unknown),
			To:      cmp.Or(m.Get(kqml.Receiver).Text(), unknown),
			Message: m,
		}
	}
	if err := kqml.Unmarshal(m.Value(), &e); err != nil {
		return Entry{Note: fmt.Sprintf("an entry cannot be read: %v: %s", err, m)}
	}
	if e.Step != nil {
		if err := checkStep(e); err != nil {
			return Entry{Note: fmt.Sprintf("a step cannot be read: %v: %s", err, m)}
		}
		return Entry{Step: e.Step}
	}
	if e.isLateArrival() {
		return Entry{HandledBy: e.HandledBy}
	}
	if e.Message.IsZero() {
		return Entry{At: e.At, Elapsed: e.Elapsed, Mark: e.Mark, Note: cmp.Or(e.Note, "an entry has no :message: "+m.String())}
	}
	e.From = cmp.Or(e.From, unknown)
	e.To = cmp.Or(e.To, unknown)
	return e
}

// maxStepPart keeps the sum of a step's times from overflowing.
const maxStepPart = 10 * 365 * 24 * time.Hour

func checkStep(e Entry) error {
	step := e.Step
	if !e.Message.IsZero() {
		return errors.New("its entry also has a :message")
	}
	if step.ID == "" || step.Root == "" || step.At.IsZero() {
		return errors.New("it needs an :id, a :root and an :at")
	}
	for _, part := range []time.Duration{step.Queued, step.Handler, step.Disk, step.Waiting} {
		if part < 0 || part > maxStepPart {
			return fmt.Errorf("it cannot have taken %v", part)
		}
	}
	return nil
}

func readLog(text []byte, s *Sequence) error {
	for logged, err := range tripslog.Read(string(text)) {
		if err != nil {
			return err
		}
		e := logEntry(logged)
		way := observe.In
		if logged.Tag == tripslog.Sent {
			way = observe.Out
		}
		if e.Message.IsZero() || s.isNew("", observe.Traced{Way: way, From: e.From, To: e.To, Message: e.Message}) {
			s.Add(e)
		}
	}
	return nil
}

func logEntry(logged tripslog.Entry) Entry {
	e := Entry{Message: logged.Message}
	if logged.Tag == tripslog.Malformed && logged.Client == "" {
		e.Note = logged.Fault // Such an entry has no time either.
		return e
	}
	if logged.Opened.IsZero() {
		e.Elapsed = &logged.Elapsed
	} else {
		e.At = logged.Opened.Add(logged.Elapsed)
	}
	sender := e.Message.Get(kqml.Sender).Text()
	switch logged.Tag {
	case tripslog.Received:
		if e.Message.Is(kqml.Register) {
			sender = cmp.Or(sender, e.Message.Get(kqml.Name).Text())
		}
		e.From = cmp.Or(sender, logged.Client)
		e.To = cmp.Or(e.Message.Get(kqml.Receiver).Text(), facilitator)
	case tripslog.Sent:
		e.From = cmp.Or(sender, facilitator)
		e.To = logged.Client
	case tripslog.Exited:
		e.Note = logged.Client + " disconnected"
	case tripslog.Malformed:
		e.Note = logged.Client + ": " + logged.Fault
	}
	return e
}

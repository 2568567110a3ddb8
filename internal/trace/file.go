package trace

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/internal/textfile"
	"github.com/bondkqml/bond/internal/tripslog"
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
	data, readErr := io.ReadAll(io.LimitReader(textfile.NewReader(r), MaxFileSize+1))
	text, s, read := string(data), NewSequence(), readMessages
	if strings.HasPrefix(strings.TrimSpace(text), "<") {
		read = readLog
	}
	err := read(text, s)
	if len(data) > MaxFileSize {
		err = fmt.Errorf("line %d: only the first %d MiB are read", strings.Count(text, "\n")+1, MaxFileSize>>20)
	}
	if err = cmp.Or(readErr, err); err == nil && s.last == 0 {
		err = errors.New("there are no messages in it")
	}
	return s.Take(), err
}

func readMessages(text string, s *Sequence) error {
	messages := kqml.NewFileReader(strings.NewReader(text))
	for {
		m, err := messages.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if fault, ok := errors.AsType[*kqml.SyntaxError](err); ok {
			return fmt.Errorf("line %d, column %d: %w", fault.Line, fault.Column, fault.Err)
		} else if err != nil {
			return err
		}
		s.Add(entryOf(m))
	}
}

func entryOf(m kqml.Message) Entry {
	var e Entry
	if !m.Is(savedVerb) {
		return Entry{From: cmp.Or(m.Get(kqml.Sender).Text(), unknown), To: cmp.Or(m.Get(kqml.Receiver).Text(), unknown), Message: m}
	} else if err := kqml.Unmarshal(m.Value(), &e); err != nil {
		return Entry{Note: fmt.Sprintf("an entry cannot be read: %v: %s", err, m)}
	} else if e.Message.IsZero() {
		return Entry{At: e.At, Note: cmp.Or(e.Note, "an entry has no :message: "+m.String())}
	}
	e.From, e.To = cmp.Or(e.From, unknown), cmp.Or(e.To, unknown)
	return e
}

func readLog(text string, s *Sequence) error {
	for e, err := range tripslog.Read(text) {
		sender, receiver := e.Message.Get(kqml.Sender).Text(), e.Message.Get(kqml.Receiver).Text()
		switch {
		case err != nil:
			return err
		case e.Tag == tripslog.Received:
			if e.Message.Is(kqml.Register) {
				sender = cmp.Or(sender, e.Message.Get(kqml.Name).Text())
			}
			s.Sight("", observe.Traced{At: e.At, Way: observe.In, From: cmp.Or(sender, e.Client), To: cmp.Or(receiver, facilitator), Message: e.Message})
		case e.Tag == tripslog.Sent:
			s.Sight("", observe.Traced{At: e.At, Way: observe.Out, From: cmp.Or(sender, facilitator), To: e.Client, Message: e.Message})
		case e.Tag == tripslog.Exited:
			s.Add(Entry{At: e.At, Note: e.Client + " disconnected"})
		default:
			s.Add(Entry{At: e.At, Note: e.Client + ": " + e.Fault})
		}
	}
	return nil
}

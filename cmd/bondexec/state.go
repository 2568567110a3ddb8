package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/bondkqml/bond/internal/base/fsync"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/pubsub"
)

const (
	stateVerb   = "bond-subscription"
	stateFormat = 1
	maxState    = 64 << 10
	anotherFile = "name another file with --state"
)

// A stateFile holds a subscriber's ticket. It is replaced at each move, and its last
// number is overwritten after each event, so that even a killed command repeats no
// more than one. With no path it keeps nothing.
type stateFile struct {
	path string
	rule string

	mu     sync.Mutex // mu is needed because the client saves from its own goroutine.
	ticket pubsub.Ticket
	file   *os.File
	offset int64 // offset is where that number stands in the file.
}

// openState takes a missing or empty file for a new subscription.
func openState(path string) (*stateFile, error) {
	s := &stateFile{path: path}
	if path == "" {
		return s, nil
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return s, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxState:
		return nil, cmdline.Advise(fmt.Errorf("%s is not a subscription's state, and is left as it is", path), anotherFile)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if s.ticket, s.rule, err = parseState(text); err != nil {
		return nil, cmdline.Advise(fmt.Errorf("%s is not a subscription's state that can be used, and is left as it is: %w", path, err), anotherFile)
	}
	return s, nil
}

func parseState(text []byte) (ticket pubsub.Ticket, filter string, _ error) {
	r := kqml.NewFileReader(bytes.NewReader(text))
	m, err := r.Read()
	_, more := r.Read()
	switch format, _ := m.Get("format").Int(); {
	case errors.Is(err, io.EOF) && !bytes.Contains(text, []byte(";")):
		err = nil
	case err != nil && !errors.Is(err, io.EOF):
	case !m.Is(stateVerb) || format < 1 || !errors.Is(more, io.EOF):
		err = fmt.Errorf("it should hold one (%s :format %d ...)", stateVerb, stateFormat)
	case format > stateFormat:
		err = fmt.Errorf("it has format %d, from a later release", format)
	default:
		ticket, err = parseTicket(m)
	}
	return ticket, m.Get("rule").Text(), err
}

// parseTicket wants every field, as a ticket that lacks one would repeat events, or lose them.
func parseTicket(m kqml.Message) (ticket pubsub.Ticket, err error) {
	if err := kqml.Unmarshal(m.Value(), &ticket); err != nil {
		return ticket, err
	}
	for _, key := range []string{"client", "token", "home", "move", "received"} {
		if m.Get(key).IsZero() {
			return ticket, fmt.Errorf("field %s: is required", key)
		}
	}
	return ticket, nil
}

// checkSameRule refuses another subscription before the client moves, which would turn out
// a command that is using the file.
func (s *stateFile) checkSameRule(filter *rule.Filter) error {
	if had, err := rule.Parse(s.rule); s.ticket.Client != "" && (err != nil || had.Key() != filter.Key()) {
		return cmdline.Advise(fmt.Errorf("%s is for another subscription, %s", s.path, s.rule), "give that rule, or %s", anotherFile)
	}
	s.rule = filter.String()
	return nil
}

func (s *stateFile) config() pubsub.ClientConfig {
	if s.path == "" {
		return pubsub.ClientConfig{}
	}
	config := pubsub.ClientConfig{Ticket: s.ticket, Save: s.save}
	if s.ticket.Client != "" {
		config.Subscriptions = []string{s.rule}
	}
	return config
}

func (s *stateFile) save(t pubsub.Ticket) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Write in place, because another command may have taken the path over.
	if s.file != nil && t.Client == s.ticket.Client && t.Move == s.ticket.Move {
		return cmp.Or(s.write(t.Received), s.file.Sync())
	}
	t.Received = max(t.Received, s.ticket.Received)
	text := fmt.Appendf(nil, "(%s :format %d :rule %s :client %s :token %s :home %s :move %d :received ",
		stateVerb, stateFormat, kqml.String(s.rule), kqml.String(t.Client), kqml.String(t.Token), kqml.String(t.Home), t.Move)
	target, _ := filepath.EvalSymlinks(s.path) // The target is empty for a new file.
	target = cmp.Or(target, s.path)
	s.closeFile()
	if err := fsync.WriteFile(target, append(text, stateEnd(t.Received)...), 0o600, true); err != nil {
		return err
	}
	s.ticket = t
	s.offset = int64(len(text))
	s.file, err = os.OpenFile(target, os.O_WRONLY, 0)
	return err
}

// stateEnd has one length, so that a crash cannot leave the file cut short.
func stateEnd(received int64) []byte { return fmt.Appendf(nil, "%-20s\n", fmt.Sprint(received, ")")) }

// advance notes that the events up to a number have been printed.
func (s *stateFile) advance(received int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.write(received)
}

func (s *stateFile) write(received int64) (err error) {
	s.ticket.Received = received
	if s.file != nil {
		_, err = s.file.WriteAt(stateEnd(received), s.offset)
	}
	return err
}

func (s *stateFile) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeFile()
}

func (s *stateFile) closeFile() {
	if s.file != nil {
		_ = s.file.Close() // save has synced all that must last.
		s.file = nil
	}
}

// explain says what to do about a ticket that is refused.
func (s *stateFile) explain(err error) error {
	switch {
	case s.path != "" && errors.Is(err, pubsub.ErrExpired):
		return cmdline.Advise(err, "remove %s to subscribe anew", s.path)
	case s.path != "" && errors.Is(err, pubsub.ErrStale):
		return cmdline.Advise(err, "%s is an old copy, or another command has taken it over: use the newest, in one command at a time", s.path)
	}
	return err
}

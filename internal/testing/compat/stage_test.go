package compat_test

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

// A stage holds the executables of one run of a scene, and notes what they send and receive.
type stage struct {
	*testing.T
	ctx         context.Context
	net         *objecttest.Network // nil for loopback
	executables []*object.Executable

	mu    sync.Mutex
	lines transcript
}

func (s *stage) note(l line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, l)
}

func (s *stage) transcript() transcript {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.lines)
}

// settle lets a simulated network finish what it does in the background.
func (s *stage) settle() {
	if s.net != nil {
		time.Sleep(3 * time.Second)
	}
}

func (s *stage) place(name string, config *object.Config) {
	config.Name, config.Logger = name, slog.New(slog.DiscardHandler)
	if s.net != nil {
		*config = s.net.Config(*config)
	} else {
		config.Listen = []string{"tcp://127.0.0.1:0"}
	}
}

func (s *stage) watch(exe *object.Executable) {
	s.Cleanup(func() { is.OK(s, exe.Close()) })
	s.executables = append(s.executables, exe)
	inside.Executable(exe).Monitor().Tap(func(t core.Traffic) {
		switch other := cmp.Or(t.Link.Peer(), "agent"); t.Kind {
		case core.Sent:
			s.note(line{exe.Name(), other, t.Message})
		case core.Received:
			s.note(line{other, exe.Name(), t.Message})
		}
	})
}

func (s *stage) server(name string, config bond.Config) *bond.Server {
	s.place(name, &config.Config)
	server := is.Must(bond.Start(config))
	s.watch(server.Executable)
	return server
}

func (s *stage) bare(name string, config object.Config) *object.Executable {
	s.place(name, &config)
	exe := is.Must(object.Start(config))
	s.watch(exe)
	return exe
}

// client returns the link of a new executable to a server.
func (s *stage) client(to *bond.Server) *object.Link {
	return is.Must(s.bare("client", object.Config{}).Dial(s.ctx, to.URLs()[0]))
}

// say sends each "VERB CONTENT" and returns the content of the last answer. It takes all of a
// stream, and leaves a subscription open. A verb that ends in ? must fail, and one that ends in +
// opens a stream that has no end.
func (s *stage) say(to *object.Shadow, ontology string, messages ...string) (last kqml.Value) {
	s.Helper()
	for _, text := range messages {
		verb, content, _ := strings.Cut(text, " ")
		m := kqml.NewMessage(strings.TrimRight(verb, "?+"), kqml.MustParse(content)).With(kqml.Ontology, kqml.Word(ontology))
		replies := is.Must(to.Open(s.ctx, m))
		reply, err := replies.Next(s.ctx)
		for err == nil && verb == kqml.StreamAll {
			if _, err := replies.Next(s.ctx); err != nil {
				break
			}
		}
		if (err != nil) != strings.HasSuffix(verb, "?") {
			s.Fatalf("%s gave %v, %v", m, reply, err)
		}
		last = reply.Content()
	}
	return last
}

package fuzztest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Play has plain agents say a script to the named executable:
//
//	; a comment
//	ann> (achieve :receiver scheduler :content (submit ...))
//	ann> (achieve :receiver scheduler :content (cancel :id {id}))
//	ann! (achieve :receiver scheduler :content (refused))
//	ann> close
//	wait 2s
//
// A question gets a label if it has none, and its answer is awaited. In the rehearsal that must
// be a failure after ! and only then. {id} is the last :id that the agent has received.
func (w *World) Play(executable, script string) {
	w.Helper()
	for line := range strings.Lines(script) {
		switch who, text, _ := strings.Cut(strings.TrimSpace(line), " "); {
		case who == "" || who == ";":
		case who == "wait":
			w.Wait(is.Must(time.ParseDuration(text)))
		case text == "close":
			_ = w.agent(who[:len(who)-1], executable).Close()
		default:
			w.agent(who[:len(who)-1], executable).say(text, strings.HasSuffix(who, "!"))
		}
	}
}

type agent struct {
	net.Conn
	world    *World
	received chan kqml.Message
	heard    []kqml.Value
	asked    int
}

func (w *World) agent(name, executable string) *agent {
	if a := w.agents[name+"@"+executable]; a != nil {
		return a
	}
	c := &conn{Conn: Need(w.Network.Host(name).Dial(w.Soon(), executable+":6200")), world: w, scripted: true}
	a := &agent{Conn: c, world: w, received: make(chan kqml.Message, 256)}
	go func() {
		defer close(a.received)
		for r := kqml.NewReader(a); ; {
			m, err := r.Read()
			if _, spoilt := errors.AsType[*kqml.SyntaxError](err); err != nil && !spoilt {
				return
			}
			select {
			case a.received <- m:
			default:
			}
		}
	}()
	w.agents[name+"@"+executable] = a
	w.ends = append(w.ends, func() {
		for _ = a.Close(); ; {
			if _, open := <-a.received; !open {
				return
			}
		}
	})
	return a
}

var placeholder = regexp.MustCompile(`\{[a-z-]+\}`)

func (a *agent) say(text string, refused bool) {
	w := a.world
	w.Helper()
	m := is.Must(kqml.ParseMessage(placeholder.ReplaceAllStringFunc(text, a.recall)))
	awaited := isQuestion(m.Value()) && m.Get(kqml.ReplyWith).IsZero()
	a.asked++
	if awaited {
		m = m.With(kqml.ReplyWith, kqml.Word(fmt.Sprint("line", a.asked)))
	}
	_ = a.SetWriteDeadline(time.Now().Add(w.timeout()))
	w.Try(io.WriteString(a, m.String()))
	failure := a.listen(m.Get(kqml.ReplyWith), awaited)
	if labelled := !m.Get(kqml.ReplyWith).IsZero(); labelled && refused == (failure == nil) {
		w.OK(fmt.Errorf("%s drew %w", m, failure))
	}
}

// listen takes what has come, up to the answer if one is awaited.
func (a *agent) listen(label kqml.Value, awaited bool) (failure error) {
	w := a.world
	w.Wait(30 * time.Millisecond)
	for deadline := time.After(w.timeout()); awaited || len(a.received) > 0; {
		select {
		case m, open := <-a.received:
			if !open {
				return io.EOF
			}
			a.heard = append(a.heard, m.Value())
			if m.Get(kqml.InReplyTo) == label {
				awaited = false
				failure = cmp.Or(failure, object.ErrorOf(m))
			}
		case <-deadline:
			return object.ErrTimeout
		}
	}
	return failure
}

func (a *agent) recall(placeholder string) string {
	key := strings.Trim(placeholder, "{}")
	for _, m := range slices.Backward(a.heard) {
		if v := cmp.Or(m.Get(kqml.Content).Get(key), m.Get(key)); !v.IsZero() {
			return v.String()
		}
	}
	return "unknown"
}

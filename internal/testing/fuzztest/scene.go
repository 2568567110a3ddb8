// Package fuzztest fuzzes the handlers of real executables, and what they have stored.
//
// Random bytes are rarely KQML, and never carry the right token at the right moment. So a
// [Scene] acts out a sound conversation on an in-memory network, and the fuzzer's input only
// says which of its messages to spoil on their way, and how. Replies are spoilt too. A run fails
// if anything panics, writes what is not KQML, answers a question twice, allocates wildly,
// stops answering, or does not close.
//
// Executables reach no socket, and the fuzzer's own text holds no path. A scene must list no
// program that heeds its arguments.
package fuzztest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

// A Scene is a conversation. It is first rehearsed unspoilt, when it must go without an error.
type Scene struct {
	Act func(*World)

	RealTime    bool     // it waits for what would stop a fake clock
	RecordsOnly bool     // only what passes [World.Record] is spoilt
	Lasting     []string // receivers and operations that may answer more than once
	Slow        []string // objects that can be told not to answer for a long time
}

// unsafeWord keeps paths out of messages, and the word by which a panic is noticed.
var unsafeWord = regexp.MustCompile(`\.\.|[/\\]|panic`)

// Fuzz makes a fuzz target of the scene.
func (s Scene) Fuzz(f *testing.F) {
	edits := make([]byte, 20*editSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(edits) // it cannot fail
	f.Add(edits, "word")
	keepCrash(f)
	var rehearsal *editor
	f.Fuzz(func(t *testing.T, edits []byte, word string) {
		if unsafeWord.MatchString(word) {
			t.Skip()
		}
		if rehearsal == nil {
			e := newEditor(nil, nil, "")
			s.run(t, e)
			if t.Failed() {
				t.Fatal("the scene fails even when nothing is spoilt")
			}
			rehearsal = e
		}
		s.run(t, newEditor(rehearsal, edits[:min(len(edits), maxEdits*editSize)], word))
	})
}

// keepCrash saves the stacks of a worker that dies, which the fuzzer throws away.
func keepCrash(f *testing.F) {
	if path := os.Getenv("BOND_CRASH_FILE"); path != "" {
		file := is.Must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
		debug.SetTraceback("all")
		is.OK(f, errors.Join(debug.SetCrashOutput(file, debug.CrashOptions{}), file.Close()))
	}
}

func (s Scene) run(t *testing.T, e *editor) {
	inTime := synctest.Test
	if s.RealTime {
		inTime = func(t *testing.T, f func(*testing.T)) { f(t) }
	}
	is.Frugal(t, 512<<20, func() {
		inTime(t, func(t *testing.T) {
			e.log = t.Logf
			w := &World{T: t, Network: objecttest.NewNetwork(t, 1), scene: s, editor: e, agents: map[string]*agent{}, ledger: ledger{owed: map[question]int{}, excused: map[string]bool{}}}
			defer w.end()
			w.act()
			w.Wait(12 * time.Second) // for leases and retries to meet what was spoilt
			e.stop()
			w.checkAnswering()
		})
	})
}

// A World is one run of a scene.
type World struct {
	*testing.T
	*objecttest.Network
	scene  Scene
	editor *editor

	running []*object.Executable
	agents  map[string]*agent
	ends    []func()
	ledger  ledger

	// disguised is set when an executable may pass for an agent, and so for one that echoes.
	disguised atomic.Bool
}

type mishap struct{ error }

// Need returns v. After an error the rest of the scene is left out.
func Need[T any](v T, err error) T {
	if err != nil {
		panic(mishap{err})
	}
	return v
}

func (w *World) act() {
	defer func() {
		cause := recover()
		if m, ok := cause.(mishap); ok {
			w.OK(m.error)
		} else if cause != nil {
			panic(cause)
		}
	}()
	w.scene.Act(w)
}

// OK takes the outcome of a step, which may fail if something was spoilt.
func (w *World) OK(err error) {
	w.Helper()
	if err != nil && (w.editor.rehearsing() || strings.Contains(err.Error(), "panicked")) {
		w.Error(err)
	}
}

// Try is OK for a step with a result.
func (w *World) Try(_ any, err error) {
	w.Helper()
	w.OK(err)
}

// Soon returns a context for one step, whose answer may never come.
func (w *World) Soon() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), w.timeout())
	w.ends = append(w.ends, cancel)
	return ctx
}

func (w *World) timeout() time.Duration {
	switch {
	case !w.scene.RealTime:
		return 5 * time.Second
	case w.editor.rehearsing():
		return time.Minute
	}
	return 200 * time.Millisecond
}

// Wait lets time pass, unless it is real.
func (w *World) Wait(d time.Duration) {
	if !w.scene.RealTime {
		time.Sleep(d)
	}
}

// URL returns where an executable with that name listens.
func URL(name string) string { return "tcp://" + name + ":6200" }

// Config is for an executable of the world, which must then be given to Keep.
func (w *World) Config(name string) object.Config {
	return w.Network.Config(object.Config{Name: name, Network: w.Host(name), Logger: slog.New(panicLog{w.T})})
}

// Start runs an executable that keeps links to the named others.
func (w *World) Start(name string, others ...string) *object.Executable {
	config := w.Config(name)
	for _, other := range others {
		config.Connect = append(config.Connect, URL(other))
	}
	return w.Keep(Need(object.Start(config)))
}

// Keep has exe checked and closed when the scene ends.
func (w *World) Keep(exe *object.Executable) *object.Executable {
	w.running = append(w.running, exe)
	return exe
}

// Stop closes exe now.
func (w *World) Stop(exe *object.Executable) {
	w.running = slices.DeleteFunc(w.running, func(e *object.Executable) bool { return e == exe })
	if err := exe.Close(); err != nil && w.scene.Slow == nil && !w.scene.RecordsOnly {
		stacks := make([]byte, 1<<20)
		w.Errorf("closing %s: %v\n%s", exe.Name(), err, stacks[:runtime.Stack(stacks, true)])
	}
}

// checkAnswering passes over the objects that only hand messages on to agents.
func (w *World) checkAnswering() {
	ctx := context.Background()
	w.Heal()
	for _, exe := range w.running {
		var page observe.Page[observe.Object]
		listing, err := exe.Local(observe.Resident).Ask(ctx, kqml.NewMessage(kqml.AskOne, kqml.MustParse("(objects :limit 1000)")))
		is.OK(w, cmp.Or(err, kqml.Unmarshal(listing.Content(), &page)))
		for _, o := range page.Items {
			if to := exe.Local(string(o.Name)); to != nil && o.Kind != "group" && !strings.HasPrefix(string(o.Name), "facilitator.") && !slices.Contains(w.scene.Slow, string(o.Name)) {
				_, err := object.Get[kqml.Value](ctx, to, "subprotocols")
				if errors.Is(err, object.ErrTimeout) || errors.Is(err, object.ErrPanic) {
					w.Errorf("%s@%s no longer answers: %v", o.Name, exe.Name(), err)
				}
			}
		}
		newcomer := w.Dial("newcomer", URL(exe.Name()))
		newcomer.Send("(ask-one :receiver resident :reply-with q :content (status))")
		newcomer.Receive()
		_ = newcomer.Close()
	}
}

func (w *World) end() {
	for _, end := range w.ends {
		end()
	}
	for len(w.running) > 0 {
		w.Stop(w.running[len(w.running)-1])
	}
	if w.scene.Slow != nil {
		w.Wait(100 * 365 * 24 * time.Hour)
	}
}

// panicLog fails the test for each panic that an executable has recovered from.
type panicLog struct{ t *testing.T }

func (l panicLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (l panicLog) WithAttrs([]slog.Attr) slog.Handler               { return l }
func (l panicLog) WithGroup(string) slog.Handler                    { return l }

func (l panicLog) Handle(_ context.Context, r slog.Record) error {
	text := r.Message
	for a := range r.Attrs {
		text += fmt.Sprint(" ", a)
	}
	if strings.Contains(text, "panicked") || strings.Contains(text, " stack=goroutine") {
		l.t.Error(text)
	}
	return nil
}

package tuplespace_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/tuplespace"
)

var (
	tuple    = kqml.MustParse
	template = kqml.MustPattern
)

type world struct {
	*tuplespace.Space
	net *objecttest.Network
	exe *object.Executable
}

func inWorld(t *testing.T, limits tuplespace.Limits, f func(t *testing.T, w world)) {
	synctest.Test(t, func(t *testing.T) {
		net := objecttest.NewNetwork(t, 1)
		exe := net.Start(object.Config{Name: "alpha"})
		f(t, world{is.Must(tuplespace.Host(exe, "jobs", limits)), net, exe})
	})
}

func (w world) contents() string { return fmt.Sprint(w.All(template("*"))) }

func TestPutReadTake(t *testing.T) {
	type WeldJob struct{ Part int }
	inWorld(t, tuplespace.Limits{}, func(t *testing.T, w world) {
		is.OK(t, w.Put(WeldJob{7}))
		is.OK(t, w.Put(&WeldJob{8}))
		is.Equal(t, is.Must(w.Read(t.Context(), template("(WELD-JOB . *)"))), tuple("(weld-job :part 7)"))
		is.Equal(t, is.Must(w.Take(t.Context(), template("(weld-job &key :part 8)"))), tuple("(weld-job :part 8)"))
		_, ok := w.TryTake(template("(weld-job &key :part 8)"))
		is.Equal(t, ok, false)
		is.Equal(t, w.contents(), "[(weld-job :part 7)]")

		is.Equal(t, tuplespace.Named(w.exe, "JOBS"), w.Space)
		is.Equal(t, tuplespace.Named(w.exe, "resident"), nil)
		is.Failure(t, is.Err(tuplespace.Host(w.exe, "jobs", tuplespace.Limits{})), object.ErrNameTaken)
		is.Failure(t, w.Put(7), object.ErrBadArgument, "int")
		is.Failure(t, w.Put(tuple("word")), object.ErrBadArgument, "a tuple is a list")
		is.Failure(t, w.Put(tuple("("+strings.Repeat("a ", 257)+")")), object.ErrLimit, "256")
		is.Failure(t, is.Err(w.Take(t.Context(), kqml.Pattern{})), object.ErrBadArgument, "template")
	})
}

func TestWaitersAreServedInTurn(t *testing.T) {
	inWorld(t, tuplespace.Limits{}, func(t *testing.T, w world) {
		got := make([]string, 4)
		for i, text := range []string{"(job *)", "(* 1)", "(job . *)", "*"} {
			go func() {
				find := w.Take
				if i == 3 {
					find = w.Read
				}
				v, err := find(t.Context(), template(text))
				got[i] = fmt.Sprint(v, err)
			}()
			synctest.Wait()
		}
		is.OK(t, w.Put(tuple("(job 1)")))
		is.OK(t, w.Put(tuple("(job 2)")))
		is.OK(t, w.exe.Close())
		synctest.Wait()
		is.Equal(t, got, []string{"(job 1) <nil>", " the tuplespace's executable has closed", "(job 2) <nil>", "(job 1) <nil>"})
		is.Equal(t, w.contents(), "[]")
	})
}

func TestNothingIsLostToTakersThatGiveUp(t *testing.T) {
	inWorld(t, tuplespace.Limits{}, func(t *testing.T, w world) {
		var wg sync.WaitGroup
		taken := make(chan kqml.Value, 500)
		for i := range cap(taken) {
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				if v, err := w.Take(ctx, template("(job *)")); err == nil {
					taken <- v
				}
			})
			wg.Go(func() {
				time.Sleep(time.Second)
				is.OK(t, w.Put(tuple(fmt.Sprintf("(job %d)", i))))
			})
		}
		wg.Wait()
		is.Equal(t, len(taken)+len(w.All(template("*"))), cap(taken))
	})
}

func TestUpdateIsAtomic(t *testing.T) {
	inWorld(t, tuplespace.Limits{}, func(t *testing.T, w world) {
		increment := func(tx *tuplespace.Tx) error {
			old, _ := tx.Take(template("(count *)"))
			n, _ := old.At(1).Int()
			return tx.Put(kqml.List(kqml.Word("count"), kqml.Int(n+1)))
		}
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				is.OK(t, w.Update(func(tx *tuplespace.Tx) error { return errors.Join(increment(tx), increment(tx)) }))
			})
		}
		wg.Wait()
		is.Equal(t, w.contents(), "[(count 200)]")

		no := errors.New("no")
		is.Failure(t, w.Update(func(tx *tuplespace.Tx) error { return errors.Join(increment(tx), no) }), no)
		func() {
			defer func() { is.Equal(t, recover(), any("no")) }()
			_ = w.Update(func(tx *tuplespace.Tx) error { _ = increment(tx); panic("no") })
		}()
		is.Equal(t, w.contents(), "[(count 200)]")
	})
}

func TestWatch(t *testing.T) {
	inWorld(t, tuplespace.Limits{Backlog: 200}, func(t *testing.T, w world) {
		is.OK(t, w.Put(tuple("(job 0)")))
		var seen []string
		for c, err := range w.Watch(t.Context(), template("(job *)")) {
			if err != nil {
				is.Failure(t, err, object.ErrGap, "200 bytes")
				break
			}
			seen = append(seen, fmt.Sprint(c.Tuple, " ", c.Taken))
			switch len(seen) {
			case 1:
				is.OK(t, w.Put(tuple("(other 1)")))
				w.TryTake(template("(job 0)"))
			case 2:
				for i := range 20 {
					is.OK(t, w.Put(tuple(fmt.Sprintf("(job %d)", i+1))))
				}
			}
		}
		is.Equal(t, seen[:4], []string{"(job 0) false", "(job 0) true", "(job 1) false", "(job 2) false"})
		is.Equal(t, len(seen), 8)
	})
}

func TestLimits(t *testing.T) {
	inWorld(t, tuplespace.Limits{Bytes: 1000, Waiters: 1}, func(t *testing.T, w world) {
		is.OK(t, w.Put(tuple("(job 1)")))
		is.Failure(t, w.Put(tuple("(job 2)")), object.ErrLimit, "1000 bytes")
		w.TryTake(template("*"))
		is.OK(t, w.Put(tuple("(job 2)")))

		go func() { _, _ = w.Read(t.Context(), template("(none)")) }()
		synctest.Wait()
		is.Failure(t, is.Err(w.Read(t.Context(), template("(none)"))), object.ErrLimit, "waiting")
	})
}

// The index must never hide a match, from a search or from a watch.
func TestIndexAgreesWithAScan(t *testing.T) {
	inWorld(t, tuplespace.Limits{}, func(t *testing.T, w world) {
		random := rand.New(rand.NewPCG(1, 2))
		list := func(words ...string) kqml.Value {
			items := make([]string, random.IntN(6))
			for i := range items {
				items[i] = words[random.IntN(len(words))]
			}
			return tuple("(" + strings.Join(items, " ") + ")")
		}
		atoms := []string{"s", "S", "ſ", `"s"`, ":k", ":K", ":k s", ":j 1", "1", "(s)", "'s", ".", "*"}
		var tuples []kqml.Value
		for range 1500 {
			tuples = append(tuples, list(atoms...))
		}
		var templates []kqml.Pattern
		watched := make([][]kqml.Value, 400)
		for len(templates) < len(watched) {
			p, err := kqml.CompilePattern(list(append(atoms, "&key", "&key :k s", ". *", ". (s . *)", "*", "*")...))
			if i := len(templates); err == nil {
				templates = append(templates, p)
				go func() {
					for c, err := range w.Watch(t.Context(), p) {
						if err == nil {
							watched[i] = append(watched[i], c.Tuple)
						}
					}
				}()
			}
		}
		synctest.Wait()
		for _, v := range tuples {
			is.OK(t, w.Put(v))
		}
		synctest.Wait()
		matches := 0
		for i, p := range templates {
			want := slices.DeleteFunc(slices.Clone(tuples), func(v kqml.Value) bool { return !p.Match(v) })
			matches += len(want)
			if !slices.Equal(w.All(p), want) || !slices.Equal(watched[i], want) {
				t.Fatalf("%s matches %d tuples; found %d, watched %d", p, len(want), len(w.All(p)), len(watched[i]))
			}
		}
		is.Equal(t, matches > 5000, true)
	})
}

func TestOnTheWire(t *testing.T) {
	inWorld(t, tuplespace.Limits{}, func(t *testing.T, w world) {
		w.net.Play("testdata/agents.kqml", w.exe.URLs()[0])
	})
}

// The time of a search does not grow with the tuples that it cannot match.
func BenchmarkTryRead(b *testing.B) {
	for _, size := range []int{100, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			exe := is.Must(object.Start(object.Config{}))
			defer exe.Close()
			space := is.Must(tuplespace.Host(exe, "jobs", tuplespace.Limits{}))
			for i := range size {
				is.OK(b, space.Put(tuple(fmt.Sprintf("(job :part %d)", i))))
			}
			last := template(fmt.Sprintf("(job &key :part %d)", size-1))
			for b.Loop() {
				space.TryRead(last)
			}
		})
	}
}

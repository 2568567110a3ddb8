package object_test

import (
	"context"
	"errors"
	"io"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A clerk notes the messages that it has begun, and takes its time over some.
type clerk struct{ begun []string }

type errand struct {
	Name  string
	Takes time.Duration
}

// A parcel has to be copied in a local call, where an errand is passed as it is.
type parcel struct{ Names []string }

var (
	clerking = object.NewSubprotocol("clerking")
	file     = object.Achieve[errand, int](clerking, "file")
	look     = object.Ask[errand, int](clerking, "look")
	fileAll  = object.Achieve[parcel, int](clerking, "file-all")
	timeLeft = object.Ask[errand, time.Duration](clerking, "time-left")

	clerkKind = must(object.NewKind("clerk",
		object.Handle(file, (*clerk).work),
		object.Handle(look, (*clerk).work),
		object.Handle(fileAll, func(c *clerk, _ context.Context, p parcel) (int, error) {
			c.begun = append(c.begun, p.Names...)
			return len(c.begun), nil
		}),
		object.Handle(timeLeft, func(c *clerk, ctx context.Context, e errand) (time.Duration, error) {
			deadline, ok := object.Deadline(ctx)
			if !ok {
				return -1, nil
			}
			left := time.Until(deadline)
			time.Sleep(e.Takes)
			if ctx.Err() == nil {
				c.begun = append(c.begun, "context lives")
			}
			return left, nil
		})))
)

func (c *clerk) work(_ context.Context, e errand) (int, error) {
	c.begun = append(c.begun, e.Name)
	time.Sleep(e.Takes)
	return len(c.begun), nil
}

// busyClerk adds a clerk that is occupied for the next second. The function that
// it returns tells what else the clerk has begun once its queue is empty.
func busyClerk(t *testing.T, w *world) (begun func() string) {
	state := new(clerk)
	o := must(w.alpha.Add("clerk", clerkKind, state))
	check(t, file.Send(w.ctx, o.Shadow(), errand{Takes: time.Second}))
	synctest.Wait()
	return func() string {
		synctest.Wait()
		<-inside.Object(o).Idle()
		return strings.Join(state.begun[1:], " ")
	}
}

func timedOutAfter(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	t.Cleanup(cancel)
	return ctx
}

func cancelledAfter(d time.Duration) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(d, cancel)
	return ctx
}

func TestACallWhoseDeadlinePassedInTheQueueIsNotRun(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		begun := busyClerk(t, w)
		c := find(caller, "clerk")
		const soon = 100 * time.Millisecond
		fails(t, second(file.Call(timedOutAfter(t, soon), c, errand{Name: "call"})), object.ErrTimeout)
		fails(t, second(fileAll.Call(timedOutAfter(t, soon), c, parcel{[]string{"text"}})), object.ErrTimeout)
		fails(t, second(c.Ask(timedOutAfter(t, soon), message("(achieve :content (file :name plain))"))), object.ErrTimeout)
		fails(t, second(must(file.Start(timedOutAfter(t, soon), c, errand{Name: "slot"})).Next(w.ctx)), object.ErrTimeout)
		check(t, file.Send(timedOutAfter(t, soon), c, errand{Name: "one-way"}))
		must(file.Call(timedOutAfter(t, time.Minute), c, errand{Name: "patient"}))
		equal(t, begun(), "one-way patient")
	})
}

func TestADeadLetterShowsTheCallAsItWasMade(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		begun := busyClerk(t, w)
		c := find(caller, "clerk")
		const soon = 100 * time.Millisecond
		names := []string{"first"}
		fails(t, second(file.Call(timedOutAfter(t, soon), c, errand{Name: "flat"})), object.ErrTimeout)
		fails(t, second(fileAll.Call(timedOutAfter(t, soon), c, parcel{names})), object.ErrTimeout)
		names[0] = "changed"
		equal(t, begun(), "")
		letters := report[observe.DeadLetters](w.alpha, "(dead-letters)").Items
		equal(t, len(letters), 2)
		is.Mentions(t, letters[0].Message.Content().String(), `(file :name "flat"`)
		equal(t, letters[1].Message.Content().String(), `(file-all :names ("first"))`)
	})
}

func TestAPlainAgentCanSetADeadline(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		begun := busyClerk(t, w)
		ann := w.Dial("ann", w.alpha.URLs()[0])
		ann.Send("(achieve :receiver clerk :reply-with a :TIMEOUT-MS 100 :content (file :name late))")
		fails(t, object.ErrorOf(ann.Receive()), object.ErrTimeout, "deadline passed")
		for _, odd := range []string{"0", "-5", "soon", "9223372036854775807"} {
			ann.Send("(achieve :receiver clerk :reply-with b :timeout-ms " + odd + " :content (file :name ok))")
			check(t, object.ErrorOf(ann.Receive()))
		}
		equal(t, begun(), "ok ok ok ok")
	})
}

func TestAHandlerLearnsTheDeadlineAndKeepsItsContext(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		begun := busyClerk(t, w)
		c := find(caller, "clerk")
		ctx := timedOutAfter(t, 3*time.Second)
		deadline, _ := ctx.Deadline()
		left := must(timeLeft.Call(ctx, c, errand{}))
		equal(t, left, time.Until(deadline))
		equal(t, must(timeLeft.Call(w.ctx, c, errand{})), -1)
		fails(t, second(timeLeft.Call(timedOutAfter(t, time.Second), c, errand{Takes: time.Minute})), object.ErrTimeout)
		equal(t, begun(), "context lives context lives")
	})
}

func TestAQueuedReadIsDroppedWhenItsAskerGivesUp(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		begun := busyClerk(t, w)
		c := find(caller, "clerk")
		const soon = 100 * time.Millisecond
		fails(t, second(look.Call(cancelledAfter(soon), c, errand{Name: "read"})), context.Canceled)
		must(look.Start(w.ctx, c, errand{Name: "slot"})).Close()
		fails(t, second(file.Call(cancelledAfter(soon), c, errand{Name: "write"})), context.Canceled)
		must(look.Call(w.ctx, c, errand{Name: "wanted"}))
		equal(t, begun(), "write wanted")
	})
}

func TestAQueuedReadIsDroppedWhenItsLinkHasGone(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		begun := busyClerk(t, w)
		c := find(w.beta, "clerk")
		must(look.Start(w.ctx, c, errand{Name: "read"}))
		must(c.Start(w.ctx, message("(request :content (look :name requested-read))")))
		must(c.Start(w.ctx, message("(request :content (file :name write))")))
		check(t, look.Send(w.ctx, c, errand{Name: "one-way"}))
		synctest.Wait()
		w.Cut("alpha", "beta")
		equal(t, begun(), "write one-way")
	})
}

func TestAClientThatOnlyStopsSendingIsAnswered(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		busyClerk(t, w)
		ann := w.Dial("ann", w.alpha.URLs()[0])
		ann.Send("(ask-one :receiver clerk :reply-with a :content (look))")
		check(t, ann.Conn.(interface{ CloseWrite() error }).CloseWrite())
		equal(t, ann.Receive().Content().String(), "2")
	})
}

func TestAnErrorTellsWhetherTheCallMayHaveRun(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		gone := addPuppet(w.alpha, "gone", nil)
		goneShadow := find(caller, "gone")
		gone.Remove()
		addPuppet(w.alpha, "p", func(ctx context.Context, c cue) (string, error) {
			switch c.Text {
			case "own code":
				return "", object.ErrBusy
			case "passed up":
				return "", object.Set(ctx, w.counter.Shadow(), "unit", "ink")
			case "passed up unknown":
				return "", second(act.Call(ctx, gone.Shadow(), cue{}))
			case "slow":
				<-ctx.Done()
				return "", nil
			}
			panic("a bug")
		})
		c, p := find(caller, "counter"), find(caller, "p")
		ended, cancel := context.WithCancel(w.ctx)
		cancel()

		for what, err := range map[string]error{
			"unknown receiver":  second(act.Call(w.ctx, goneShadow, cue{})),
			"unknown operation": second(act.Call(w.ctx, c, cue{})),
			"bad argument":      second(c.Ask(w.ctx, message("(achieve :content (add :n two))"))),
			"unwritable":        second(act.Call(w.ctx, p, cue{Text: "\xff"})),
			"read-only":         object.Set(w.ctx, c, "unit", "ink"),
			"cancelled before":  second(add.Call(ended, c, amount{1})),
			"cancelled send":    bump.Send(ended, c, amount{1}),
			"cancelled slot":    second(add.Start(ended, c, amount{1})),
			"slot's answer":     second(must(act.Start(w.ctx, c, cue{})).Next(w.ctx)),
		} {
			if err == nil || object.MayHaveRun(errors.Join(io.EOF, err)) {
				t.Errorf("%s: %v is taken for a call that may have run", what, err)
			}
		}
		for _, text := range []string{"own code", "passed up", "passed up unknown", "panic", "slow"} {
			if err := second(act.Call(w.ctx, p, cue{Text: text})); err == nil || !object.MayHaveRun(err) {
				t.Errorf("%s: %v is taken for a call that did not run", text, err)
			}
		}
	})
}

func TestABrokenLinkMayHaveCarriedOnlyTheCallsMadeBefore(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		busyClerk(t, w)
		c := find(w.beta, "clerk")
		slot := must(file.Start(w.ctx, c, errand{}))
		synctest.Wait()
		w.Partition("alpha")
		w.Cut("alpha", "beta")
		before, after := second(slot.Next(w.ctx)), second(file.Call(w.ctx, c, errand{}))
		fails(t, before, object.ErrUnreachable)
		fails(t, after, object.ErrUnreachable)
		equal(t, [2]bool{object.MayHaveRun(before), object.MayHaveRun(after)}, [2]bool{true, false})
	})
}

func TestPlainAgentsAreSentNeitherTimeoutsNorMarks(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		ann := w.Dial("ann", w.alpha.URLs()[0])
		ann.Send("(ask-one :receiver counter :reply-with a :content (nonsense))")
		equal(t, ann.Receive().Get(":not-run").IsZero(), true)
		ann.Send("(ask-one :receiver resident@beta :reply-with b :content (nonsense))")
		relayed := ann.Receive()
		fails(t, object.ErrorOf(relayed), object.ErrUnknownOperation)
		equal(t, relayed.Get(":not-run").IsZero(), true)

		for _, l := range inside.Executable(w.alpha).Links() {
			if l.Peer() == "" {
				check(t, l.Register("ann"))
			}
		}
		for _, asker := range []*object.Executable{w.alpha, w.beta} {
			must(add.Start(timedOutAfter(t, time.Minute), find(asker, "ann"), amount{1}))
			equal(t, ann.Receive().Get(":timeout-ms").IsZero(), true)
		}
	})
}

func TestALocalCallAcceptsWhatARemoteOneDoes(t *testing.T) {
	type inner struct{ F float32 }
	type value struct {
		S     string
		F     float64
		Inner inner
	}
	type demanding struct {
		N int `kqml:",required,omitempty"`
	}
	type nested struct{ Depth int }
	samples := []value{
		{S: "fine", F: 1.5}, {S: "\xff"}, {F: math.NaN()}, {F: math.Inf(-1)}, {Inner: inner{float32(math.Inf(1))}},
		{S: strings.Repeat("a", 3000)}, {S: strings.Repeat(`"`, 3000)}, {S: strings.Repeat("a", 5000)},
	}
	trying := object.NewSubprotocol("trying")
	take := object.Ask[value, bool](trying, "take")
	give := object.Ask[amount, value](trying, "give")
	demand := object.Ask[demanding, bool](trying, "demand")
	nest := object.Ask[nested, kqml.Value](trying, "nest")
	deep := func(depth int) kqml.Value {
		return kqml.MustParse(strings.Repeat("(", depth) + strings.Repeat(")", depth))
	}
	kind := must(object.NewKind("tester",
		object.HandleFunc(take, func(context.Context, value) (bool, error) { return true, nil }),
		object.HandleFunc(give, func(_ context.Context, a amount) (value, error) { return samples[a.N], nil }),
		object.HandleFunc(demand, func(context.Context, demanding) (bool, error) { return true, nil }),
		object.HandleFunc(nest, func(_ context.Context, n nested) (kqml.Value, error) { return deep(n.Depth), nil })))

	inWorld(t, object.Limits{MessageSize: 4096, Nesting: 8}, func(t *testing.T, w *world) {
		must(w.alpha.Add("tester", kind, nil))
		outcomes := func(caller *object.Executable) string {
			s := find(caller, "tester")
			var errs []error
			for i, sample := range samples {
				errs = append(errs, second(take.Call(w.ctx, s, sample)), second(give.Call(w.ctx, s, amount{i})))
			}
			errs = append(errs, second(demand.Call(w.ctx, s, demanding{})))
			errs = append(errs, second(nest.Call(w.ctx, s, nested{7})), second(nest.Call(w.ctx, s, nested{8})))
			errs = append(errs, second(s.Ask(w.ctx, kqml.NewMessage(kqml.AskOne, deep(8)))))
			var codes []string
			for _, err := range errs {
				code, failed := errors.AsType[object.Code](err)
				if !failed {
					code = "ok"
				}
				codes = append(codes, string(code))
			}
			return strings.Join(codes, " ")
		}
		want := "ok ok" + strings.Repeat(" bad-argument failed", 4) + " ok ok limit limit limit limit bad-argument ok limit limit"
		equal(t, outcomes(w.beta), want)
		equal(t, outcomes(w.alpha), want)
	})
}

func TestAForwardedQuestionIsSettled(t *testing.T) {
	for _, target := range []string{"counter", "far"} {
		inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
			must(w.beta.Add("far", counterKind, &counter{}))
			to := find(w.alpha, target)
			addListener(w.alpha, "front", func(_ context.Context, r *object.Request) error { return r.Forward(to, kqml.Message{}) })
			began := time.Now()

			ann := w.Dial("ann", w.alpha.URLs()[0])
			ann.Send("(achieve :receiver front :reply-with a :content (add :n 2))")
			check(t, ann.Conn.(interface{ CloseWrite() error }).CloseWrite())
			answers, open := ann.Drain(time.Second)
			equal(t, len(answers), 1)
			equal(t, answers[0].Content().String(), "2")
			equal(t, open, false)

			gamma := w.Start(object.Config{Name: "gamma", Connect: w.alpha.URLs()})
			equal(t, must(add.Call(w.ctx, find(gamma, "front"), amount{1})), 3)
			check(t, w.alpha.Close())
			equal(t, time.Since(began) < time.Second, true)
		})
	}
}

package roles_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/roles"
)

func TestParticipantsFollowTheZone(t *testing.T) {
	withEachResolver(t, func(t *testing.T, w *world) {
		a, b, c := w.node("a", 0), w.node("b", 10), w.node("c", 50)
		s := w.start(a, near, "hello")
		first := w.after(time.Second)
		is.Equal(t, first[:3], []string{"b made for a", "b got hello", "b entered"})
		is.Equal(t, slices.Sorted(slices.Values(first[3:])), []string{"b said HELLO", "complete"})

		is.OK(t, c.Set("position", 15))
		w.expect("c made for a", "c got hello", "c entered", "c said HELLO")
		is.OK(t, b.Set("position", 19))
		w.expect()
		is.OK(t, b.Set("position", 30))
		w.expect("b exits: left", "b left")

		is.OK(t, a.Set("position", 20))
		w.expect("b made for a", "b got hello", "b entered", "b said HELLO")
		is.OK(t, a.Set("position", 40))
		w.expect("c exits: left", "c left")
		is.OK(t, b.Unset("position"))
		w.expect("b exits: left", "b left")

		w.node("d", 41)
		w.expect("d made for a", "d got hello", "d entered", "d said HELLO")
		is.Equal(t, s.Participants(), []string{"d"})
		is.OK(t, a.Unset("position"))
		w.expect("d exits: left", "d left")
	})
}

func TestOnlyNodesThatDeployTheRoleTakePart(t *testing.T) {
	withEachResolver(t, func(t *testing.T, w *world) {
		a, b := w.node("a", 0), w.bare("b")
		is.OK(t, b.Set("position", 1))
		is.OK(t, b.Flush(t.Context()))
		s := w.start(a, near)
		w.expect("b refused", "complete")
		nodes, exact := s.Zone()
		is.Equal(t, nodes, []string{"b"})
		is.Equal(t, exact, w.resolver == "server")

		w.deploy(b)
		w.expect("b made for a", "b entered")
		echo.Withdraw(b)
		w.expect("b exits: no-role", "b refused")
		is.OK(t, b.Set("position", 100))
		w.expect("b left")
	})
}

func TestOwnNodeTakesPart(t *testing.T) {
	withEachResolver(t, func(t *testing.T, w *world) {
		a := w.node("a", 0)
		w.start(a, roles.Where("peer.position < 5"), "hello")
		w.expectInAnyOrder("a made for a", "a got hello", "a entered", "complete", "a said HELLO")
		is.OK(t, a.Set("position", 5))
		w.expect("a exits: left", "a left")
	})
}

func TestSilenceIsNotLeaving(t *testing.T) {
	withEachResolver(t, func(t *testing.T, w *world) {
		a, _ := w.node("a", 0), w.node("b", 10)
		s := w.start(a, near)
		w.expect("b made for a", "b entered", "complete")
		is.Equal(t, w.after(time.Minute), nil)

		w.Partition("b")
		is.Equal(t, w.after(2*timeout), []string{"b exits: silent", "b silent"})
		is.Equal(t, w.after(time.Minute), nil)
		if nodes, _ := s.Zone(); w.resolver != "ad hoc" {
			is.Equal(t, nodes, []string{"b"})
		}
		w.Heal()
		is.Equal(t, w.after(time.Minute), []string{"b made for a", "b entered"})
	})
}

func TestCompleteWaitsForEveryone(t *testing.T) {
	inWorld(t, "server", 1, func(t *testing.T, w *world) {
		a, _, c := w.node("a", 0), w.node("b", 10), w.node("c", 10)
		is.OK(t, c.Executable().Close())
		s := is.Must(echo.Start(t.Context(), a, near))
		is.Equal(t, is.Must(s.Next(t.Context())).String(), "b entered")
		silent := is.Must(s.Next(t.Context()))
		is.Failure(t, silent.Err, roles.ErrSilent, "c has not been heard for 5s", "tcp://c:6200")
		is.Equal(t, is.Must(s.Next(t.Context())).Kind, roles.Complete)
	})
}

func TestNodesThatGo(t *testing.T) {
	withEachResolver(t, func(t *testing.T, w *world) {
		a, b, c := w.node("a", 0), w.node("b", 10), w.node("c", 10)
		s := w.start(a, near)
		w.after(time.Second)
		is.OK(t, b.Close(t.Context()))
		w.expect("b exits: left", "b left")
		is.Failure(t, b.Set("position", 1), object.ErrClosed)
		is.Failure(t, is.Err(echo.Start(t.Context(), b, near)), object.ErrClosed)

		is.OK(t, c.Executable().Close())
		is.Equal(t, w.after(2*timeout), []string{"c exits: closed", "c silent"})
		is.OK(t, a.Forget(t.Context(), "C"))
		if w.resolver != "ad hoc" {
			w.expect("c left")
		}
		nodes, _ := s.Zone()
		is.Equal(t, nodes, nil)

		w.node("c", 3)
		w.expect("c made for a", "c entered")
		is.OK(t, a.Close(t.Context()))
		w.expect("c exits: ended")
		is.Failure(t, is.Err(s.Next(t.Context())), object.ErrClosed)
	})
}

func TestSendingToOneAndToAll(t *testing.T) {
	withEachResolver(t, func(t *testing.T, w *world) {
		a, _, _ := w.node("a", 0), w.node("b", 10), w.node("c", 10)
		s, other := w.start(a, near), is.Must(echo.Start(t.Context(), a, near))
		w.after(time.Second)
		is.OK(t, s.Send(t.Context(), "B", "one"))
		w.expect("b got one", "b said ONE")
		is.OK(t, s.SendAll(t.Context(), `all") (`))
		w.expectInAnyOrder(`b got all") (`, `b said ALL") (`, `c got all") (`, `c said ALL") (`)
		is.Failure(t, s.Send(t.Context(), "d", "none"), object.ErrUnknownReceiver, "d is not a participant")
		is.Failure(t, s.SendAll(t.Context(), strings.Repeat("x", 1<<20)), object.ErrLimit, "too large")

		until(t, other, roles.Complete)
		is.OK(t, other.Send(t.Context(), "b", "apart"))
		is.Equal(t, is.Must(other.Next(t.Context())).String(), "b said APART")
		w.expect("b got apart")

		is.OK(t, s.Send(t.Context(), "c", "last"))
		s.Close()
		<-s.Done()
		is.Equal(t, len(w.log), 3)
		w.expectInAnyOrder("c got last", "b exits: ended", "c exits: ended")
		is.Failure(t, s.SendAll(t.Context(), "late"), roles.ErrEnded)
		is.Equal(t, other.Participants(), []string{"b", "c"})
	})
}

func TestNodeNeverHasTwoParticipants(t *testing.T) {
	inWorld(t, "server", 1, func(t *testing.T, w *world) {
		a, b := w.node("a", 0), w.node("b", 10)
		is.OK(t, counting.Deploy(b, func(context.Context, roles.Initiator[int]) (roles.Participant[int], error) {
			w.note("made")
			return dawdler{w}, nil
		}))
		s := is.Must(counting.Start(t.Context(), a, near))
		until(t, s, roles.Entered)
		is.OK(t, b.Set("position", 100))
		until(t, s, roles.Silent)
		is.OK(t, b.Set("position", 10))
		until(t, s, roles.Entered)
		is.Equal(t, w.after(0), []string{"made", "gone", "made"})
		s.Close()
		w.after(time.Minute)
	})
}

type dawdler struct{ w *world }

func (dawdler) Receive(context.Context, int) error { return nil }

func (d dawdler) Exit(error) {
	time.Sleep(3 * timeout)
	d.w.note("gone")
}

func TestRetain(t *testing.T) {
	withEachResolver(t, func(t *testing.T, w *world) {
		a, b, _ := w.node("a", 0), w.node("b", 10), w.node("c", 10)
		s := w.start(a, near)
		w.after(time.Second)
		s.Retain("B", "nobody")
		w.expect("c exits: left", "c left")
		is.OK(t, b.Set("position", 100))
		w.node("d", 1)
		w.expect()
		is.OK(t, s.SendAll(t.Context(), "still"))
		w.expect("b got still", "b said STILL")
	})
}

func TestParticipantsThatFail(t *testing.T) {
	inWorld(t, "server", 1, func(t *testing.T, w *world) {
		a, _ := w.node("a", 0), w.node("b", 10)
		s := is.Must(echo.Start(t.Context(), a, near))
		for m, want := range map[string]error{"fail": object.ErrFailed, "panic": object.ErrPanic} {
			until(t, s, roles.Entered) // it is offered the session again
			is.OK(t, s.SendAll(t.Context(), m))
			is.Failure(t, until(t, s, roles.Refused).Err, want, "told to")
		}

		wrongDown := is.Must(roles.NewRole[[]int, string]("echo").Start(t.Context(), a, near, []int{1}))
		is.Failure(t, until(t, wrongDown, roles.Refused).Err, object.ErrBadArgument, "participant cannot read (1)")
		wrongUp := is.Must(roles.NewRole[string, int]("ECHO").Start(t.Context(), a, near, "x", "1"))
		is.Failure(t, until(t, wrongUp, roles.Refused).Err, object.ErrBadArgument, `b sent "X"`)

		refuser := roles.NewRole[int, int]("refuser")
		is.OK(t, refuser.Deploy(w.nodes["b"], func(context.Context, roles.Initiator[int]) (roles.Participant[int], error) {
			return nil, object.ErrBusy.Errorf("not now")
		}))
		is.Failure(t, until(t, is.Must(refuser.Start(t.Context(), a, near)), roles.Refused).Err, object.ErrBusy, "not now")
	})
}

// counting answers each number with itself.
var counting = roles.NewRole[int, int]("counting")

func TestMessagesComeOnceAndInOrder(t *testing.T) {
	for seed := range uint64(6) {
		inWorld(t, []string{"server", "ad hoc"}[seed%2], seed, func(t *testing.T, w *world) {
			a, b := w.node("a", 0), w.node("b", 10)
			is.OK(t, counting.Serve(b, func(_ context.Context, n int) (int, error) { return n, nil }))
			s := is.Must(counting.Start(t.Context(), a, near))
			until(t, s, roles.Complete)
			w.SetFaults(objecttest.Faults{MaxDelay: 30 * time.Millisecond, Loss: 0.1})
			go func() {
				for n := range 2000 {
					is.OK(t, s.SendAll(t.Context(), n))
				}
			}()
			for n := range 2000 {
				is.Equal(t, is.Must(s.Next(t.Context())), roles.Event[int]{Kind: roles.Said, Node: "b", Message: n})
			}
		})
	}
}

func TestSlowSideHoldsUpTheOther(t *testing.T) {
	inWorld(t, "server", 1, func(t *testing.T, w *world) {
		a, b := w.node("a", 0), w.node("b", 10)
		is.OK(t, counting.Serve(b, func(_ context.Context, n int) (int, error) { return n, nil }))
		s := is.Must(counting.Start(t.Context(), a, near))
		until(t, s, roles.Complete)
		ctx, cancel := context.WithTimeout(t.Context(), 4*timeout)
		defer cancel()
		sent := 0
		for ; s.SendAll(ctx, sent) == nil; sent++ {
		}
		is.Equal(t, sent, 256+1+256) // answered, in the participant's hands, and waiting for it
		for n := range sent {
			is.Equal(t, is.Must(s.Next(t.Context())).Message, n)
		}
	})
}

// goroutines counts those that are in the package's code.
func goroutines() (n int) {
	stacks := make([]byte, 8<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, "bond/roles.") {
			n++
		}
	}
	return n
}

func TestNothingOutlivesItsSession(t *testing.T) {
	withEachResolver(t, func(t *testing.T, w *world) {
		a, _, _ := w.node("a", 0), w.node("b", 10), w.node("c", 10)
		w.after(time.Second)
		idle := goroutines()

		ends := map[string]func(*echoSession, context.CancelFunc){
			"close":  func(s *echoSession, _ context.CancelFunc) { s.Close() },
			"cancel": func(_ *echoSession, cancel context.CancelFunc) { cancel() },
			"unheard": func(s *echoSession, _ context.CancelFunc) {
				w.SetFaults(objecttest.Faults{Loss: 1})
				s.Close()
			},
		}
		for _, how := range []string{"close", "cancel", "unheard"} {
			var sessions []*echoSession
			ctx, cancel := context.WithCancel(t.Context())
			for i := range 50 {
				sessions = append(sessions, is.Must(echo.Start(ctx, a, near, []string{"hello", "hang"}[i%2])))
			}
			w.after(time.Second)
			is.Equal(t, w.overview("b").InstanceCount, 50)
			is.Equal(t, goroutines(), idle+100)
			for _, s := range sessions {
				ends[how](s, cancel)
			}
			w.after(timeout + time.Second)
			for _, s := range sessions {
				<-s.Done()
			}
			is.Equal(t, fmt.Sprint(how, w.overview("a").SessionCount, w.overview("b").InstanceCount, w.overview("c").InstanceCount), how+"0 0 0")
			is.Equal(t, goroutines(), idle)
			cancel()
		}
	})
}

func TestOverview(t *testing.T) {
	withEachResolver(t, func(t *testing.T, w *world) {
		a, _ := w.node("a", 0), w.node("b", 10)
		w.start(a, near)
		w.after(time.Second)
		view := w.overview("a")
		is.Equal(t, fmt.Sprintf("%s %s %s", view.Locations, view.Roles, view.Sessions[0].Zone), "(:position 0) [echo] distance(self.position, peer.position) < 20, others only")
		is.Equal(t, fmt.Sprint(view.Sessions[0].Members), map[bool]string{false: "[{b present []}]", true: "[{b present [hub]}]"}[w.resolver == "ad hoc"])
		is.Equal(t, w.overview("b").Instances[0].Initiator, "a")
	})
}

func TestMistakes(t *testing.T) {
	inWorld(t, "server", 1, func(t *testing.T, w *world) {
		a := w.node("a", 0)
		is.Failure(t, a.Set("two words", 1), object.ErrBadArgument, "cannot be a dimension")
		is.Failure(t, a.Set("Name", 1), object.ErrBadArgument, "node's name")
		is.Failure(t, a.Set("x", func() {}), object.ErrBadArgument, "cannot set x")
		is.Failure(t, a.Set("x", strings.Repeat("x", 1<<16)), object.ErrLimit, "too large")
		is.Failure(t, a.Set("x", kqml.MustParse(strings.Repeat("(", 100)+strings.Repeat(")", 100))), object.ErrLimit, "64 levels")
		is.Failure(t, echo.Serve(a, nil), object.ErrNameTaken, "echo")
		is.Failure(t, is.Err(roles.NewRole[int, int]("a b").Start(t.Context(), a, near)), object.ErrBadArgument, "cannot name a role")
		is.Failure(t, a.Forget(t.Context(), "nobody"), object.ErrSorry, "no node nobody")
		is.Failure(t, is.Err(roles.Host(a.Executable(), roles.Config{})), object.ErrNameTaken)
		is.Failure(t, is.Err(roles.Host(w.hub, roles.Config{Timeout: 5})), object.ErrBadArgument, "5ns")
		is.Failure(t, is.Err(roles.Host(w.hub, roles.Config{Resolver: roles.Tables("ftp://x:1")})), nil, "ftp")
	})
}

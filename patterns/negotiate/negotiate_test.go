package negotiate_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/tuplespace"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	figures = negotiate.Figures
	quality = negotiate.Quality
)

// codecs has nothing to do with views. Noise, which any party may report, spoils lossy's gain.
func codecs(tasks map[string]negotiate.Task) []negotiate.Policy {
	noise := 0.0
	for _, task := range tasks {
		noise += task.Facts["noise"]
	}
	return []negotiate.Policy{
		{Name: "plain", Measures: figures{"bytes": 100, "cpu": 1, "exact": 1}},
		{Name: "zip", Measures: figures{"bytes": 40, "cpu": 10, "exact": 1}},
		{Name: "twin", Measures: figures{"bytes": 40, "cpu": 10, "exact": 1}},
		{Name: "lossy", Measures: figures{"bytes": 10 + noise, "cpu": 5, "exact": 0}},
	}
}

type talks struct {
	*testing.T
	net   *objecttest.Network
	hub   *object.Executable
	space *tuplespace.Space
	*negotiate.Facilitator
}

func hold(t *testing.T, config negotiate.Config, test func(*talks)) {
	synctest.Test(t, func(t *testing.T) {
		s := &talks{T: t, net: objecttest.NewNetwork(t, 1)}
		s.hub = s.net.Start(object.Config{Name: "hub"})
		s.space = is.Must(tuplespace.Host(s.hub, "space", tuplespace.Limits{}))
		config.Topic, config.Catalog = "codec", codecs
		s.Facilitator = is.Must(negotiate.Facilitate(t.Context(), s.hub, s.space, config))
		test(s)
	})
}

func (s *talks) join(name string, q quality) *negotiate.Agent {
	return s.joinAs(negotiate.Party{Name: name, Condition: negotiate.Condition{Quality: q}})
}

func (s *talks) joinAs(party negotiate.Party) *negotiate.Agent {
	exe := s.net.Start(object.Config{Name: party.Name, Connect: s.hub.URLs()})
	party.Topic = "codec"
	return is.Must(negotiate.Join(s.Context(), exe, is.Must(exe.Find(s.Context(), "space")), party))
}

// after checks the latest agreement once some time has passed.
func (s *talks) after(d time.Duration, agreements int, policy string, method negotiate.Method) negotiate.Agreement {
	s.Helper()
	time.Sleep(d)
	all := s.Agreements()
	is.Equal(s, len(all), agreements)
	latest := all[len(all)-1]
	is.Equal(s, fmt.Sprint(latest.Policy, " ", latest.Method), fmt.Sprint(policy, " ", method))
	for _, o := range latest.Options {
		is.Equal(s, o.Lost == "", o.Name == policy)
	}
	return latest
}

func (s *talks) entry(head string) string {
	entry, _ := s.space.TryRead(kqml.MustPattern("(" + head + " . *)"))
	return entry.String()
}

func noisy(noise float64) negotiate.Condition {
	return negotiate.Condition{Task: negotiate.Task{Facts: figures{"noise": noise}}, Quality: small}
}

const moment = 100 * time.Millisecond

var small = quality{Minimize: figures{"bytes": 1}}

func TestTheFirstPolicyIsTaskDriven(t *testing.T) {
	hold(t, negotiate.Config{Parties: []string{"phone", "Server"}}, func(s *talks) {
		s.join("phone", small)
		time.Sleep(moment)
		is.Equal(s, len(s.Agreements()), 0)
		s.join("server", quality{AtLeast: figures{"exact": 1}})
		a := s.after(moment, 1, "zip", negotiate.TaskDriven)
		is.Mentions(s, a.Options[0].Lost, "utility 0.1 is below the 0.25 of zip")
		is.Mentions(s, a.Options[2].Lost, "ties with zip, which comes first")
		is.Mentions(s, a.Options[3].Lost, "server rejects it: exact is 0, and must be at least 1")
		is.Equal(s, a.Conflicts, []negotiate.Conflict{{Parties: []string{"phone", "server"}, Over: "phone prefers lossy, and server prefers plain"}})
	})
}

func TestARevisionIsConflictDrivenAndStopsEarlyIfNothingChanges(t *testing.T) {
	hold(t, negotiate.Config{Parties: []string{"phone", "server"}}, func(s *talks) {
		s.join("phone", small)
		server := s.join("server", quality{})
		s.after(2*time.Second, 1, "lossy", negotiate.TaskDriven)

		sent := 0
		defer inside.Executable(s.hub).Monitor().Tap(func(m core.Traffic) {
			if m.Kind == core.Sent && m.Link.Peer() == "phone" {
				sent++
			}
		})()
		is.OK(s, server.Revise(negotiate.Condition{Quality: quality{AtMost: figures{"cpu": 6}}}))
		s.after(moment, 1, "lossy", negotiate.TaskDriven)
		is.Mentions(s, s.entry("issue"), ":status unchanged", ":query (:at-most (:cpu 6))")
		is.Equal(s, sent, 0)

		is.OK(s, server.Revise(negotiate.Condition{Quality: quality{AtMost: figures{"cpu": 2}}}))
		is.Equal(s, s.after(moment, 2, "plain", negotiate.ConflictDriven).Cause, "server revised its conditions")
		is.OK(s, server.Leave(s.Context()))
		is.Equal(s, s.after(2*time.Second, 3, "lossy", negotiate.ConflictDriven).Cause, "server left")
	})
}

func TestPrioritiesDecideAtTheDeadline(t *testing.T) {
	for favored, want := range map[string]string{"phone": "lossy", "server": "plain"} {
		hold(t, negotiate.Config{Parties: []string{"phone", "server"}, Priorities: map[string]float64{favored: 3}}, func(s *talks) {
			phone := s.join("phone", quality{AtMost: figures{"bytes": 20}})
			s.join("server", quality{AtMost: figures{"cpu": 2}})
			time.Sleep(900 * time.Millisecond)
			is.Equal(s, len(s.Agreements()), 0)
			a := s.after(2*moment, 1, want, negotiate.PriorityDriven)
			is.Equal(s, a.Conflicts[0], negotiate.Conflict{Parties: []string{"phone", "server"}, Over: "no policy is within the bounds of both", Bounds: true})
			is.OK(s, phone.Revise(negotiate.Condition{Quality: quality{AtMost: figures{"bytes": 21}}}))
			s.after(time.Minute, 1, want, negotiate.PriorityDriven)
		})
	}
}

func TestAPartyConcedesStepByStep(t *testing.T) {
	hold(t, negotiate.Config{Parties: []string{"phone", "server"}}, func(s *talks) {
		s.join("phone", quality{AtMost: figures{"bytes": 20}})
		s.joinAs(negotiate.Party{
			Name: "server", Condition: negotiate.Condition{Quality: quality{AtMost: figures{"cpu": 2}}},
			Concede: func(c negotiate.Condition, _ negotiate.Conflict) (negotiate.Condition, bool) {
				c.Quality.AtMost["cpu"]++
				return c, true
			},
		})
		is.Equal(s, s.after(moment, 1, "lossy", negotiate.TaskDriven).Conditions[1].Quality.AtMost["cpu"], 5)
	})
}

func TestAVetoCounts(t *testing.T) {
	hold(t, negotiate.Config{}, func(s *talks) {
		s.joinAs(negotiate.Party{Name: "phone", Condition: noisy(0), Veto: func(p negotiate.Policy) error {
			return map[string]error{"lossy": errors.New("no licence")}[p.Name]
		}})
		is.Equal(s, s.after(moment, 1, "zip", negotiate.TaskDriven).Options[3].Lost, "phone rejects it: no licence")
	})
}

func TestASilentPartyBlocksNothingAndIsDroppedUntilItReturns(t *testing.T) {
	hold(t, negotiate.Config{Parties: []string{"phone", "never"}}, func(s *talks) {
		phone, gate := s.join("phone", small), make(chan struct{})
		s.joinAs(negotiate.Party{Name: "slow", Veto: func(negotiate.Policy) error { <-gate; return nil }})
		is.Equal(s, s.after(time.Second+moment, 1, "lossy", negotiate.PriorityDriven).Silent, []string{"never"})
		for i, want := range []string{"zip", "lossy", "zip", "lossy"} {
			is.OK(s, phone.Revise(noisy(float64(1000*(1-i%2)))))
			if i < 3 {
				is.Equal(s, s.after(3*time.Second, 2+i, want, negotiate.PriorityDriven).Silent, []string{"slow", "never"})
			} else {
				is.Equal(s, len(s.after(3*time.Second, 2+i, want, negotiate.ConflictDriven).Conditions), 1)
			}
		}
		close(gate)
		time.Sleep(moment) // so that the next round is for a task alone, and damped
		is.OK(s, phone.Revise(noisy(1000)))
		is.Equal(s, len(s.after(10*time.Second, 6, "zip", negotiate.ConflictDriven).Conditions), 2)
	})
}

func TestHysteresis(t *testing.T) {
	hold(t, negotiate.Config{Dwell: time.Minute}, func(s *talks) {
		phone := s.join("phone", small)
		s.after(moment, 1, "lossy", negotiate.TaskDriven)
		is.OK(s, phone.Revise(noisy(100)))
		s.after(moment, 2, "zip", negotiate.ConflictDriven)
		is.OK(s, phone.Revise(noisy(0)))
		s.after(50*time.Second, 2, "zip", negotiate.ConflictDriven)
		is.Mentions(s, s.entry("issue"), ":status deferred")
		s.after(11*time.Second, 3, "lossy", negotiate.ConflictDriven)
		for i := range 20 { // lossy takes 37 or 43 bytes, and zip 40
			is.OK(s, phone.Revise(noisy(float64(27+6*(i%2)))))
			s.after(2*time.Minute, 3, "lossy", negotiate.ConflictDriven)
		}
	})
}

func TestGlobalConstraintsAreNeverTradedAway(t *testing.T) {
	for seed := range uint64(20) {
		config := negotiate.Config{Constraints: quality{AtLeast: figures{"exact": 1}}, Priorities: map[string]float64{"p0": 1000}}
		hold(t, config, func(s *talks) {
			random := rand.New(rand.NewPCG(seed, 0))
			agents := []*negotiate.Agent{s.join("p0", quality{AtMost: figures{"exact": 0}}), s.join("p1", small), s.join("p2", small)}
			s.net.SetFaults(objecttest.Faults{MaxDelay: 400 * time.Millisecond, Loss: 0.05})
			for range 20 {
				measure := []string{"bytes", "cpu", "exact"}[random.IntN(3)]
				q := quality{AtMost: figures{measure: float64(random.IntN(50))}, Minimize: figures{"exact": random.Float64(), "cpu": random.Float64()}}
				is.OK(s, agents[random.IntN(3)].Revise(negotiate.Condition{Quality: q}))
				time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
			}
			is.Equal(s, len(s.Agreements()) > 0, true)
			for _, a := range s.Agreements() {
				is.Mentions(s, a.Options[3].Lost, "breaks a global constraint: exact is 0")
			}
		})
	}
}

func TestNoAgreementIsMadeIfNoPolicyMeetsTheConstraints(t *testing.T) {
	hold(t, negotiate.Config{Constraints: quality{AtMost: figures{"bytes": 20}}}, func(s *talks) {
		phone := s.joinAs(negotiate.Party{Name: "phone", Condition: noisy(50)})
		time.Sleep(time.Minute)
		is.Equal(s, len(s.Agreements()), 0)
		is.Mentions(s, s.entry("issue"), ":status impasse")
		is.OK(s, phone.Revise(noisy(0)))
		s.after(moment, 1, "lossy", negotiate.TaskDriven)
	})
}

func TestAnAgentJoinsAgainAfterItsLinkBreaks(t *testing.T) {
	hold(t, negotiate.Config{}, func(s *talks) {
		phone := s.join("phone", small)
		s.after(time.Hour, 1, "lossy", negotiate.TaskDriven)
		s.net.Cut("phone", "hub")
		is.OK(s, phone.Revise(noisy(100)))
		s.after(10*time.Second, 2, "zip", negotiate.ConflictDriven)
		is.Equal(s, len(s.space.All(kqml.MustPattern("(win-condition . *)"))), 1)
		for a := range s.Watch(s.Context()) {
			is.Equal(s, a.Policy, "zip")
			break
		}
	})
}

func TestAPlainAgentTakesPart(t *testing.T) {
	hold(t, negotiate.Config{}, func(s *talks) { s.net.Play("testdata/plain.txt", s.hub.URLs()[0]) })
}

func TestMistakesAreNamed(t *testing.T) {
	hold(t, negotiate.Config{}, func(s *talks) {
		join := func(p negotiate.Party) error {
			return is.Err(negotiate.Join(s.Context(), s.hub, s.hub.Local("space"), p))
		}
		is.Failure(s, join(negotiate.Party{Topic: "colour", Name: "a"}), object.ErrSorry, "colour", "no facilitator")
		is.Failure(s, join(negotiate.Party{Topic: "codec"}), object.ErrBadArgument, "needs a name")
		phone := s.join("phone", small)
		is.Failure(s, phone.Revise(negotiate.Condition{Quality: quality{AtMost: figures{"size": 1}}}), object.ErrBadArgument, `no measure "size"`, "bytes, cpu, exact")
		is.Failure(s, phone.Revise(noisy(-1)), object.ErrBadArgument, "noise must be a number of 0 or more")

		facilitate := func(c negotiate.Config) error {
			return is.Err(negotiate.Facilitate(context.Background(), s.hub, s.space, c))
		}
		is.Failure(s, facilitate(negotiate.Config{Topic: "codec", Catalog: codecs}), object.ErrNameTaken, "has a facilitator")
		is.Failure(s, facilitate(negotiate.Config{Topic: "*", Catalog: codecs}), object.ErrBadArgument, "cannot be a topic")
		is.Failure(s, facilitate(negotiate.Config{Topic: "x", Catalog: codecs, Priorities: figures{"ann": -1}}), object.ErrBadArgument, "priority of ann")
		is.Failure(s, facilitate(negotiate.Config{Topic: "x", Catalog: codecs, Margin: 10}), object.ErrBadArgument, "margin of 10")
	})
}

func TestAVetoIsHeardOnJoiningAndRememberedUntilLifted(t *testing.T) {
	hold(t, negotiate.Config{}, func(s *talks) {
		phone := s.join("phone", small)
		s.after(2*time.Second, 1, "lossy", negotiate.TaskDriven)
		licensed := time.Now().Add(30 * time.Second)
		s.joinAs(negotiate.Party{Name: "lawyer", Veto: func(p negotiate.Policy) error {
			if p.Name == "lossy" && time.Now().Before(licensed) {
				return errors.New("no licence")
			}
			return nil
		}})
		is.Equal(s, s.after(moment, 2, "zip", negotiate.ConflictDriven).Cause, "lawyer revised its vetoes")
		for i := range 10 {
			is.OK(s, phone.Revise(noisy(float64(i))))
			s.after(time.Second, 2, "zip", negotiate.ConflictDriven)
		}
		s.after(time.Minute, 3, "lossy", negotiate.ConflictDriven)
	})
}

func TestTheBoundsOfAPartyThatHasGoneLapse(t *testing.T) {
	hold(t, negotiate.Config{}, func(s *talks) {
		s.join("phone", small)
		time.Sleep(moment)
		s.join("watch", quality{AtMost: figures{"cpu": 1}})
		s.after(time.Hour+time.Second, 2, "plain", negotiate.ConflictDriven)
		s.net.Partition("watch")
		s.after(3*time.Minute, 2, "plain", negotiate.ConflictDriven)
		is.Equal(s, s.after(2*time.Minute, 3, "lossy", negotiate.ConflictDriven).Cause, "watch left")
		s.net.Heal()
		s.after(time.Minute, 4, "plain", negotiate.ConflictDriven)
	})
}

package roles_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/roles"
)

// mesh makes links such as "ab", by which alone nodes can talk, and returns them.
func (w *world) mesh(pairs string) map[string]*object.Connection {
	links := map[string]*object.Connection{}
	for pair := range strings.FieldsSeq(pairs) {
		exe := w.nodes[pair[:1]].Executable()
		links[pair] = is.Must(exe.Connect(w.t.Context(), "tcp://"+pair[1:]+":6200"))
	}
	return links
}

func (w *world) routes(name string) string {
	return fmt.Sprint(w.overview(name).Sessions[0].Members)
}

func TestMetrics(t *testing.T) {
	inWorld(t, "mesh", 1, func(t *testing.T, w *world) {
		a, _, _, _, e := w.node("a", 0), w.node("b", 50), w.node("c", 1), w.node("d", 2), w.node("e", 3)
		w.node("f", 4)
		w.Start(object.Config{Name: "g"}) // a peer that is no node
		w.mesh("ab be ac cd de ef ag")
		all, distance := roles.Zone{}.Others(), roles.Cost("distance(self.position, peer.position)")
		uphill := roles.CostFunc(func(near, far spot) float64 { return far.Position - near.Position })
		is.Equal(t, w.members(a, all), "b c d e f")
		is.Equal(t, w.members(a, all.Within(roles.Hops(), 0)), "")
		is.Equal(t, w.members(a, all.Within(roles.Hops(), 2)), "b c d e")
		is.Equal(t, w.members(a, all.Within(distance, 3)), "c d e")
		is.Equal(t, w.members(e, all.Within(uphill, 100)), "b f")
		is.Equal(t, w.members(a, roles.Where("peer.position == 3").Within(distance, 10)), "e")

		is.Failure(t, is.Err(echo.Start(t.Context(), a, all.Within(roles.Cost("peer.a < 1"), 1))), object.ErrBadArgument, "not give a number")
		is.Failure(t, is.Err(echo.Start(t.Context(), a, all.Within(roles.Hops(), math.NaN()))), object.ErrBadArgument, "0 or more")

		w.after(time.Second)
		w.start(a, roles.Where("peer.position == 3").Within(distance, 1000))
		w.after(time.Second)
		is.Equal(t, w.routes("a"), "[{e present [c d]}]")
		is.OK(t, w.nodes["d"].Set("position", 200))
		w.expect()
		is.Equal(t, w.routes("a"), "[{e present [b]}]")
		is.Equal(t, len(inside.Executable(a.Executable()).Links()), 3)
	})
}

func TestTreeIsRepaired(t *testing.T) {
	inWorld(t, "mesh", 1, func(t *testing.T, w *world) {
		a := w.node("a", 0)
		for _, name := range strings.Fields("b c d e") {
			w.node(name, 100)
		}
		w.node("z", 1)
		links := w.mesh("ab bz ac cz ad de ez")
		s := w.start(a, near.Within(roles.Hops(), 2))
		w.expect("z made for a", "z entered", "complete")
		is.Equal(t, w.routes("a"), "[{z present [b]}]")

		// A link that falls silent loses no message, and the participant stays.
		w.Partition("b")
		is.OK(t, s.SendAll(t.Context(), "around"))
		is.Equal(t, w.after(2*timeout), []string{"z got around", "z said AROUND"})
		is.Equal(t, w.routes("a"), "[{z present [c]}]")

		// Now it is three hops away, by which it is told that it has left.
		links["cz"].Close()
		w.expect("z exits: left", "z left")

		w.mesh("az")
		w.expect("z made for a", "z entered")
		is.Equal(t, w.routes("a"), "[{z present []}]")
	})
}

// A link that falls silent far from the initiator takes the longest to notice.
func TestParticipantSurvivesRepairAtAnyMoment(t *testing.T) {
	for moment := range 20 {
		inWorld(t, "mesh", 1, func(t *testing.T, w *world) {
			a := w.node("a", 0)
			for _, name := range strings.Fields("b c d") {
				w.node(name, 100)
			}
			w.node("z", 1)
			w.mesh("ab bc cz bd dz")
			time.Sleep(time.Duration(moment) * 23 * time.Millisecond)
			w.start(a, near)
			w.after(time.Second + time.Duration(moment)*53*time.Millisecond)
			w.Partition("c")
			is.Equal(t, w.after(2*timeout), nil)
			is.Equal(t, w.routes("a"), "[{z present [b d]}]")
		})
	}
}

func TestNeighborsWithDifferentTimeouts(t *testing.T) {
	inWorld(t, "mesh", 1, func(t *testing.T, w *world) {
		w.node("b", 0)
		hasty := is.Must(roles.Host(w.Start(object.Config{Name: "a", Connect: []string{"tcp://b:6200"}}), roles.Config{Timeout: 300 * time.Millisecond}))
		for range 20 {
			time.Sleep(170 * time.Millisecond)
			is.Equal(t, w.members(hasty, roles.Zone{}.Others()), "b")
		}
	})
}

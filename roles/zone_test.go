package roles_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/roles"
)

type (
	spot   struct{ Position float64 }
	worker struct {
		Position float64
		Status   string
	}
)

func nearAndIdle(self spot, peer worker) bool {
	return math.Abs(self.Position-peer.Position) < 20 && peer.Status == "idle"
}

func (w *world) members(n *roles.Node, zone roles.Zone) string {
	s := is.Must(echo.Start(w.t.Context(), n, zone))
	defer s.Close()
	until(w.t, s, roles.Complete)
	return strings.Join(s.Participants(), " ")
}

func TestZones(t *testing.T) {
	withEachResolver(t, func(t *testing.T, w *world) {
		a, b, c, _, e := w.node("a", 0), w.node("b", 10), w.node("c", 10), w.node("d", 10), w.node("E", 30)
		is.OK(t, b.Set("Status", "idle"))
		is.OK(t, c.Set("status", []int{1}))
		is.OK(t, e.Set("status", "idle"))
		w.after(time.Second)
		for _, c := range []struct {
			zone roles.Zone
			want string
		}{
			{roles.Zone{}, "a b c d e"},
			{roles.Zone{}.Others(), "b c d e"},
			{roles.Where(`distance(self.position, peer.position) < 20 and peer.status == "idle"`), "b"},
			{roles.Predicate(nearAndIdle), "b"},
			{roles.Where(`peer.position < 20 or peer.status == "idle"`), "b c e"}, // a and d have no status
			{roles.Where(`not peer.status == "busy"`), "b e"},
			{roles.Where(`self.status == "idle" or true`), ""},
			{roles.Where(`peer.name == "e" or peer.name == self.name`), "a e"},
			{roles.Predicate(func(_, peer struct{ Name string }) bool { return peer.Name > "c" }), "d e"},
			{roles.Predicate(func(_ struct{}, peer spot) bool { return []bool{true}[int(peer.Position)] }), "a"},
		} {
			is.Equal(t, c.zone.String()+": "+w.members(a, c.zone), c.zone.String()+": "+c.want)
		}
	})
}

func TestBadZones(t *testing.T) {
	inWorld(t, "server", 1, func(t *testing.T, w *world) {
		a := w.node("a", 0)
		for want, zone := range map[string]roles.Zone{
			"column 16":           roles.Where("peer.position <"),
			"idle is no location": roles.Where("peer.status == idle"),
			"no function dist":    roles.Where("dist(self.a, peer.a) < 1"),
			"empty":               roles.Where(" "),
			"int is not a struct": roles.Predicate(func(int, spot) bool { return true }),
			"no function":         roles.Predicate[spot, spot](nil),
			"ad hoc resolver":     near.Within(roles.Hops(), 1),
		} {
			is.Failure(t, is.Err(echo.Start(t.Context(), a, zone)), object.ErrBadArgument, "bad zone", want)
		}
	})
}

func TestUnresolvedZone(t *testing.T) {
	for resolver, want := range map[string]string{"server": "hub has", "tables": "there is no dispatcher"} {
		inWorld(t, "none", 1, func(t *testing.T, w *world) {
			w.resolver = resolver
			a := w.bare("a")
			s := is.Must(echo.Start(t.Context(), a, near))
			is.Failure(t, is.Err(s.Next(t.Context())), object.ErrUnreachable, hubURL, "within 5s", want)
			<-s.Done()
			is.Failure(t, a.Flush(t.Context()), nil, hubURL, want)
		})
	}
}

// Nodes change at random, over a faulty network. Whenever they pause, the participants
// must be exactly those that should be.
func TestInstancesMatchTheZone(t *testing.T) {
	for seed := range uint64(12) {
		resolver := []string{"server", "tables", "ad hoc"}[seed%3]
		t.Run(fmt.Sprint(resolver, seed), func(t *testing.T) {
			inWorld(t, resolver, seed, func(t *testing.T, w *world) { checkRandomChanges(t, w, seed) })
		})
	}
}

func checkRandomChanges(t *testing.T, w *world, seed uint64) {
	random, names := rand.New(rand.NewPCG(seed, 0)), strings.Fields("a b c d e f")
	state, deployed := map[string]*worker{}, map[string]bool{}
	for _, name := range names {
		w.node(name, 0)
		state[name], deployed[name] = new(worker), true
	}
	zone := roles.Predicate(nearAndIdle)
	if seed%2 == 0 {
		zone = roles.Where(`abs(self.position - peer.position) < 20 and peer.status == "idle"`)
	}
	sessions := map[string]*echoSession{"a": w.start(w.nodes["a"], zone), "b": w.start(w.nodes["b"], zone)}
	faults := objecttest.Faults{MaxDelay: 50 * time.Millisecond, Loss: 0.15}
	w.after(time.Second)
	for range 4 {
		w.SetFaults(faults)
		for range 25 {
			name := names[random.IntN(len(names))]
			switch n, s := w.nodes[name], state[name]; random.IntN(12) {
			case 0:
				w.Cut(name, []string{"hub", "a"}[random.IntN(2)])
			case 1:
				deployed[name] = !deployed[name]
				if deployed[name] {
					w.deploy(n)
				} else {
					echo.Withdraw(n)
				}
			case 2, 3, 4, 5:
				s.Status = []string{"idle", "idle", "busy"}[random.IntN(3)]
				is.OK(t, n.Set("status", s.Status))
			default:
				s.Position = float64(random.IntN(50))
				is.OK(t, n.Set("position", s.Position))
			}
			time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		}
		time.Sleep(timeout)
		w.SetFaults(objecttest.Faults{})
		w.after(2 * timeout)
		if w.resolver == "tables" {
			w.after(2 * time.Minute) // a client of a dispatcher waits half a minute for a lost answer
		}
		for initiator, s := range sessions {
			var want, instances []string
			for _, name := range names {
				if deployed[name] && nearAndIdle(spot{state[initiator].Position}, *state[name]) {
					want = append(want, name)
				}
				for _, p := range w.overview(name).Instances {
					if p.Initiator == initiator {
						instances = append(instances, name)
					}
				}
			}
			if !slices.Equal(instances, want) || !slices.Equal(s.Participants(), want) {
				t.Fatalf("%s should have %v; it knows of %v, and there are %v", initiator, want, s.Participants(), instances)
			}
		}
	}
}

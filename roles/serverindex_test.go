package roles

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

const circlesMeet = "distance(self.at, peer.at) <= self.r + peer.r"

// There are more of these than a server has indexes for.
var boundedZones = []string{
	circlesMeet,
	"distance(self.at, peer.at) < 4",
	"distance(self.at, peer.at) <= 0",
	"distance(self.at, peer.at) < 1e308",
	"5 >= DISTANCE(Peer.At, self.at)",
	"distance(self.at, peer.at) < self.r",
	"distance(self.at, peer.at) <= peer.r",
	"distance(self.at, peer.at) <= 2 * peer.r - 1",
	"distance(self.at, peer.at) <= 8 / peer.r",
	"distance(self.at, peer.at) <= -peer.r",
	"distance(self.at, peer.at) <= abs(peer.r) + self.r * -2.5",
	"distance(self.at, peer.at) <= self.r + peer.r + 1.5",
	"distance(self.at, peer.at) <= self.r + peer.r + -3",
	"distance(self.at, peer.at) <= max(self.r, peer.x)",
	"distance(self.at, peer.at) <= min(self.x, peer.y)",
	"distance(self.at, peer.at) <= distance(peer.at, point(1, 2))",
	"distance(self.at, peer.hulls.center) < 6",
	"distance(self.x, peer.y) < 3",
	"distance(self.x + 1, peer.x * 2) < 3",
	"distance(self.at, point(peer.x, peer.y)) < 5",
	"distance(point(self.x, 1, 2, self.y), point(peer.x, 2, 1, peer.y)) < 5",
	"distance(self.at, point(0, 0)) < peer.r",
	`peer.status != "a \"(b" and distance(self.at, peer.at) < 6 and not distance(self.at, peer.at) < 2`,
	`(peer.r > 2 or peer.x < 0) and distance(self.at, peer.at) < 6`,
	// The warehouse uses these two.
	"distance(self.hulls.center, peer.hulls.center) <= self.hulls.radius + peer.hulls.radius",
	`distance(point(3.0, -1.5), peer.hulls.center) < 5 and peer.status == "idle"`,
}

var unboundedZones = []string{
	"peer.r > 1",
	"distance(self.at, peer.at) > 4",
	"distance(self.at, peer.at) != 4",
	"not distance(self.at, peer.at) < 4",
	`distance(self.at, peer.at) < 4 or peer.status == "idle"`,
	"(distance(self.at, peer.at) < 4) == false",
	"distance(self.at, peer.at) < self.r * peer.r",
	"distance(self.at, peer.at) < self.r - peer.r",
	"distance(self.at, peer.at) < (self.r > 1)",
	"distance(peer.at, peer.hulls.center) < 4",
	"distance(point(self.x, peer.y), peer.at) < 4",
}

func TestWhichZonesAreBounded(t *testing.T) {
	for _, zone := range slices.Concat(boundedZones, unboundedZones) {
		is.OK(t, Where(zone).check(nil))
		if isBounded := boundOf(zone) != nil; isBounded != slices.Contains(boundedZones, zone) {
			t.Errorf("%s: bounded is %v", zone, isBounded)
		}
	}
}

// A testServer is a location server that a test calls directly. What it sends is dropped.
type testServer struct {
	*server
	t    *testing.T
	sink *object.Shadow
}

func withServer(t *testing.T, f func(s testServer)) {
	synctest.Test(t, func(t *testing.T) {
		exe := objecttest.NewNetwork(t, 1).Start(object.Config{Name: "hub"})
		ignore := object.Default(func(*struct{}, context.Context, *object.Request) error { return nil })
		is.Must(exe.Add("sink", is.Must(object.NewKind("sink", ignore)), &struct{}{}))
		f(testServer{server: newServer(exe, nil), t: t, sink: exe.Local("sink")})
	})
}

func (s testServer) put(name, locations string) {
	r := record{address: address{Node: kqml.Symbol(name)}, Locations: is.Must(kqml.Parse(locations))}
	s.store(s.t.Context(), name, placing{record: r})
}

func (s testServer) watch(owner, zone string, lease time.Duration) *serverWatch {
	m := watching{Watch: newID(), Zone: zone}
	m.Node = kqml.Symbol(owner)
	w := is.Must(s.newWatch(m))
	w.to = s.sink
	w.expires = time.Now().Add(lease)
	return w
}

// checkAgainstScan tests every node against every watch that has not expired.
func (s testServer) checkAgainstScan() {
	for _, w := range s.watches {
		want := map[string]bool{}
		for name, p := range s.nodes {
			if w.holds(s.nodes[w.owner], p) {
				want[name] = true
			}
		}
		if !time.Now().After(w.expires) && !maps.Equal(w.inside, want) {
			s.t.Fatalf("%s, for %s: the index gives %v, and a scan %v", w.zone, w.owner, w.inside, want)
		}
	}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

var oddValues = []string{
	"0", "1e-170", "-1e-170", "1e154", "1.7e308", "-1.7e308", "9007199254740992", "9007199254740993",
	"9223372036854775807", "1e999", "NaN", "north", `"3"`, "()", "(1 (2))", "(1 north 2)", "(1 2 3 4 5 6 7 8 9)",
}

// randomLocations favours small whole numbers, which often put a node on the very edge of a zone.
func randomLocations(random *rand.Rand) string {
	number := func() string {
		switch random.IntN(10) {
		case 0:
			return pick(random, oddValues)
		case 1, 2:
			return fmt.Sprint(float64(random.IntN(100)-30) / 10)
		}
		return fmt.Sprint(random.IntN(12) - 3)
	}
	point := func() string {
		switch random.IntN(10) {
		case 0:
			return number()
		case 1:
			return fmt.Sprintf("(:x %s :y %s)", number(), number())
		case 2:
			return fmt.Sprintf("(%s %s %s)", number(), number(), number())
		case 3:
			return fmt.Sprintf("(0 %s 1 %s)", number(), number())
		}
		return fmt.Sprintf("(%s %s)", number(), number())
	}
	all := []string{
		":at " + point(), ":r " + number(), ":x " + number(), ":y " + number(), ":status idle",
		fmt.Sprintf(":hulls (:center %s :radius %s)", point(), number()),
	}
	text := ""
	for _, location := range all {
		if random.IntN(10) > 0 {
			text += " " + location
		}
	}
	return "(" + text + ")"
}

func TestIndexGivesWhatAScanGives(t *testing.T) {
	zones := slices.Concat(boundedZones, unboundedZones, []string{""})
	for seed := range is.Scaled[uint64](3, 12) {
		withServer(t, func(s testServer) {
			random := rand.New(rand.NewPCG(seed, 0))
			var ids []string
			for range 600 {
				name := fmt.Sprint("n", random.IntN(25))
				switch step := random.IntN(20); {
				case step < 5:
					lease := time.Duration(random.IntN(40)) * time.Second
					ids = append(ids, s.watch(name, pick(random, zones), lease).id)
				case step == 5 && ids != nil:
					is.OK(t, s.onUnwatch(s.t.Context(), unwatching{pick(random, ids)}))
				case step == 6:
					s.store(s.t.Context(), name, placing{record: record{Gone: true}})
				case step == 7:
					time.Sleep(1500 * time.Millisecond)
				default:
					s.put(name, randomLocations(random))
				}
				s.checkAgainstScan()
			}
		})
	}
}

func TestIndexAllowsForRounding(t *testing.T) {
	for _, pair := range [][2]string{
		{"(:at 1e-170 :r 0)", "(:at -1e-170 :r 0)"},
		{"(:at -1 :r 0)", "(:at 1e17 :r 1e17)"},
		{"(:at 0 :r 1.7e308)", "(:at 1e150 :r -1e308)"},
	} {
		withServer(t, func(s testServer) {
			s.put("a", pair[0])
			s.put("b", pair[1])
			is.Equal(t, s.watch("a", circlesMeet, time.Hour).inside, map[string]bool{"b": true})
		})
	}
}

func TestOnlyNeighborsAreTested(t *testing.T) {
	withServer(t, func(s testServer) {
		watches := map[string]*serverWatch{}
		for i := range 900 {
			name := fmt.Sprint("n", i)
			s.put(name, fmt.Sprintf("(:at (%d %d) :r 6)", i%30*10, i/30*10))
			watches[name] = s.watch(name, circlesMeet, time.Hour)
		}
		// Those are the node itself, and the eight around it.
		is.Equal(t, len(slices.Collect(s.index.candidates(watches["n465"]))), 9)
		is.Equal(t, len(s.index.move("n465", s.nodes["n465"])), 9)
	})
}

func TestIndexesAreBoundedAndMakeRoom(t *testing.T) {
	withServer(t, func(s testServer) {
		s.put("a", "(:at 0)")
		zone := func(i int) string { return fmt.Sprintf("distance(self.at, peer.d%d) < 1", i) }
		for i := range maxIndexes + 1 {
			is.Equal(t, s.watch("a", zone(i), time.Second).index != nil, i < maxIndexes)
		}
		time.Sleep(time.Second + sweepInterval)
		s.put("b", "(:at 500)")
		is.Equal(t, len(s.watches)+len(s.index.byOwner)+len(s.index.unbound), 0)
		is.Equal(t, s.watch("a", zone(maxIndexes), time.Second).index != nil, true)
	})
}

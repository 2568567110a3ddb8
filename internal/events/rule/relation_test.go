package rule_test

import (
	"testing"

	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

func TestRelationsReadBothPlaces(t *testing.T) {
	self := rule.NewPlace(kqml.MustParse(`(:position (0 0) :floor 2 :circle (:center (:x 1 :y 1) :radius 2))`))
	peer := rule.NewPlace(kqml.MustParse(`(:Position (3 4) :floor 5 :status idle :high (3 4 0) :odd (3 "4"))`))
	for text, want := range map[string]bool{
		`distance(self.position, peer.position) < 20 and peer.status == "idle"`: true,
		`distance(self.position, peer.position) == 5`:                           true,
		`DISTANCE(Self.position, peer.position) < 5`:                            false,
		`distance(self.circle.center, point(4, 2 + 3)) == 5`:                    true,
		`distance(self.floor, peer.floor) == 3`:                                 true,
		`abs(self.floor - peer.floor) == 3 and abs(3) == 3`:                     true,
		`min(self.floor, peer.floor) == 2 and max(self.floor, 7) == 7`:          true,
		`not (distance(self.position, peer.high) > 100)`:                        false,
		`not (distance(self.position, peer.odd) > 100)`:                         false,
		`not (distance(self.missing, peer.missing) > 100)`:                      false,
		`not (abs(peer.status) > 100)`:                                          false,
	} {
		if got := is.Must(rule.ParseCondition(text)).Holds(self, peer); got != want {
			t.Errorf("%s is %v", text, got)
		}
	}
	r := is.Must(rule.ParseQuantity(`distance(self.position, peer.position) + self.circle.radius`))
	got, _ := r.Number(self, peer)
	is.Equal(t, got, 7)
	is.Equal(t, [][]string{r.Self, r.Peer}, [][]string{{"position", "circle"}, {"position"}})
	is.Equal(t, []bool{peer.Has(r.Peer), peer.Has(r.Self)}, []bool{true, false})
}

func TestRulesHaveFunctionsToo(t *testing.T) {
	near := is.Must(rule.Parse("rule near onEvent ping where distance(at, point(0, 0)) <= 5"))
	is.Equal(t, near.Match(kqml.MustParse("(ping :at (3 4))")), true)
	is.Equal(t, near.Match(kqml.MustParse("(ping :at (3 5))")), false)
}

func TestABadRelationSaysWhere(t *testing.T) {
	for text, want := range map[string]string{
		" ":                            "empty",
		")":                            `column 1: expected a number, a string, a field or (, found ")"`,
		"peer.x <":                     "column 9: expected a number",
		"peer.status == idle":          "column 16: idle is no location",
		"self > 1":                     "column 1: self is no location",
		"peer.x = 1":                   "column 8: write ==",
		"distance(self.a, peer.a)":     "column 1: this is a value, not a condition",
		"dist(self.a, peer.a) < 1":     "column 1: there is no function dist",
		"distance(self.a) < 1":         "too few arguments: it needs 2",
		"abs(1, 2) < 1":                "too many arguments",
		"abs() < 1":                    "column 5: expected a number",
		"distance(self.a, peer.a < 1":  "column 25: expected )",
		`distance(self.a, "here") < 1`: "column 18: distance needs a number here",
		"peer.a == point(1, 2)":        "column 11: a point can only be an argument of distance",
	} {
		is.Failure(t, is.Err(rule.ParseCondition(text)), nil, want)
	}
	is.Failure(t, is.Err(rule.ParseQuantity("peer.a < 1")), nil, "does not give a number")
}

package rule_test

import (
	"testing"

	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// A zone's expression reads only the dimensions that it names, and what a place remembers of
// one reading does not change the next.
func FuzzZone(f *testing.F) {
	f.Add(`distance(self.position, peer.position) < 20 and not peer.status == "idle"`, `(:position (3 4) :status busy)`)
	f.Add(`max(abs(self.floor - peer.floor), distance(peer.circle.center, point(1, -2e3))) / 2`, `(:floor 1e308 :Circle (:center (:x 1 :y 1)))`)
	f.Fuzz(func(t *testing.T, text, locations string) {
		var r *rule.Relation
		var err error
		is.Frugal(t, 16<<20+50_000*len(text), func() {
			if r, err = rule.ParseCondition(text); err != nil {
				r, err = rule.ParseQuantity(text)
			}
		})
		if err != nil {
			return
		}
		all, _ := kqml.Parse(locations)
		var named []kqml.Value
		for _, dimension := range r.Peer {
			if v := all.Get(dimension); !v.IsZero() {
				named = append(named, kqml.Word(":"+dimension), v)
			}
		}
		self, peer := rule.NewPlace(kqml.MustParse(`(:position (0 0) :floor 2)`)), rule.NewPlace(all)
		holds := r.Holds(self, peer)
		_, hasNumber := r.Number(self, peer)
		for _, same := range []*rule.Place{peer, rule.NewPlace(kqml.List(named...))} {
			_, has := r.Number(self, same)
			is.Equal(t, []bool{r.Holds(self, same), has}, []bool{holds, hasNumber})
		}
	})
}

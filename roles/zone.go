package roles

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Zone says which nodes take part in a session, by their locations and the initiator's.
// The initiator's own node is one of them if it fits. If either node lacks a dimension
// that the zone mentions of it, the peer is outside. The zero Zone holds every node.
//
// A mistake in a Zone is reported by [Role.Start].
type Zone struct {
	condition relation[bool]
	others    bool
	metric    *Metric
	bound     float64
}

// A relation is a function of two nodes' locations.
type relation[T any] struct {
	text       string
	expression bool
	self, peer []string // These are the dimensions that it needs.
	eval       func(self, peer *rule.Place) (T, bool)
	err        error
}

func (r *relation[T]) apply(self, peer *rule.Place) (result T, ok bool) {
	if !self.Has(r.self) || !peer.Has(r.peer) {
		return result, false
	}
	return r.eval(self, peer)
}

// Where returns the zone where an expression in the rule language holds:
//
//	distance(self.position, peer.position) < 20 and peer.status == "idle"
//
// Every node has the dimension name. Parsing takes time, so keep a Zone that is used often.
func Where(expression string) Zone {
	r, err := rule.ParseCondition(expression)
	if err != nil {
		return Zone{condition: relation[bool]{text: expression, err: err}}
	}
	holds := func(self, peer *rule.Place) (bool, bool) { return r.Holds(self, peer), true }
	return Zone{condition: relation[bool]{text: expression, expression: true, self: r.Self, peer: r.Peer, eval: holds}}
}

// Predicate returns the zone where f holds. S and P are structs whose fields are the
// dimensions that it needs. A node whose locations do not fit the fields is outside, and
// so is one for which f panics. f must be quick, and must not use the node.
func Predicate[S, P any](f func(self S, peer P) bool) Zone { return Zone{condition: relationOf(f)} }

func relationOf[S, P, T any](f func(S, P) T) (r relation[T]) {
	if f == nil {
		return relation[T]{text: "nil", err: errors.New("there is no function")}
	}
	name := runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name()
	r.text = "Go function " + name[strings.LastIndex(name, "/")+1:]
	var selfErr, peerErr error
	r.self, selfErr = dimensionsOf(reflect.TypeFor[S]())
	r.peer, peerErr = dimensionsOf(reflect.TypeFor[P]())
	r.err = cmp.Or(selfErr, peerErr)
	r.eval = func(selfPlace, peerPlace *rule.Place) (result T, ok bool) {
		var self S
		var peer P
		if kqml.Unmarshal(selfPlace.Locations(), &self) != nil || kqml.Unmarshal(peerPlace.Locations(), &peer) != nil {
			return result, false
		}
		// The locations come from another node, and must not bring this one down.
		defer func() { _ = recover() }()
		return f(self, peer), true
	}
	return r
}

func dimensionsOf(t reflect.Type) (dimensions []string, err error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%v is not a struct", t)
	}
	all, err := fields.Of(t)
	for _, f := range all {
		dimensions = append(dimensions, fold.Case(f.Name))
	}
	return dimensions, err
}

// Others returns the zone without the initiator's own node.
func (z Zone) Others() Zone {
	z.others = true
	return z
}

// Within returns the part of the zone that is no further from the initiator than bound,
// along the shortest path of links. It needs the [AdHoc] resolver.
func (z Zone) Within(metric Metric, bound float64) Zone {
	z.metric = &metric
	z.bound = bound
	return z
}

// String describes the zone for people.
func (z Zone) String() string {
	text := cmp.Or(z.condition.text, "everywhere")
	if z.metric != nil {
		text = fmt.Sprintf("%s, within %g %s", text, z.bound, z.metric.unit())
	}
	if z.others {
		text += ", others only"
	}
	return text
}

func (z Zone) check(r resolver) error {
	err := z.condition.err
	if _, isAdHoc := r.(*adHoc); err == nil && z.metric != nil {
		err = z.metric.cost.err
		switch {
		case !isAdHoc:
			err = errors.New("a metric needs the ad hoc resolver")
		case z.bound < 0 || math.IsNaN(z.bound):
			err = errors.New("the bound must be 0 or more")
		}
	}
	if err != nil {
		return fault.Errorf(object.ErrBadArgument, "bad zone %.200q: %v", z.String(), err)
	}
	return nil
}

func (z *Zone) holds(self, peer *rule.Place) bool {
	if z.condition.eval == nil {
		return true
	}
	inside, _ := z.condition.apply(self, peer)
	return inside
}

// dimensions returns those that a node inside the zone has: at least one.
func (z *Zone) dimensions() []string {
	if len(z.condition.peer) == 0 {
		return []string{nameDimension}
	}
	return z.condition.peer
}

// A Metric gives the length of a link in an ad hoc network. A link is not used if its
// length is negative or cannot be worked out. The zero Metric is [Hops].
type Metric struct{ cost relation[float64] }

// Hops gives every link the length 1.
func Hops() Metric { return Metric{} }

// Cost works out a length by an expression, such as distance(self.position, peer.position).
// There, self is the end of the link that is nearer to the initiator.
func Cost(expression string) Metric {
	r, err := rule.ParseQuantity(expression)
	if err != nil {
		return Metric{relation[float64]{text: expression, err: err}}
	}
	return Metric{relation[float64]{text: expression, expression: true, self: r.Self, peer: r.Peer, eval: r.Number}}
}

// CostFunc works out a length by a function, which is like that of a [Predicate].
func CostFunc[L any](f func(near, far L) float64) Metric { return Metric{relationOf(f)} }

func (m *Metric) unit() string {
	if m.cost.text == "" {
		return "hops"
	}
	return "by " + m.cost.text
}

func (m *Metric) length(near, far *rule.Place) (float64, bool) {
	if m == nil || m.cost.eval == nil {
		return 1, true
	}
	length, ok := m.cost.apply(near, far)
	return length, ok && length >= 0
}

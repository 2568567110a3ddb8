package roles

import (
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/kqml"
)

// A distanceBound gives a ball to the initiator and one to the peer. The peer is outside the
// zone unless the two meet.
type distanceBound struct{ self, peer reach }

// A reach works out a node's ball from its locations.
type reach struct {
	key   string     // This is the same for reaches that give the same balls.
	path  []string   // This leads to the location that is the centre, unless point is set.
	point []quantity // These are the coordinates of the centre.
	radii []quantity // The radius is the sum of these.
}

// A quantity is a number that depends on one node at most. It reports false if it has no value.
type quantity func(*rule.Place) (float64, bool)

// boundOf returns the bound of a zone's expression, or nil if it finds none. It looks for a
// condition such as this one, alone or joined to others by "and":
//
//	distance(self.hulls.center, peer.hulls.center) <= self.hulls.radius + peer.hulls.radius
//
// It reads the rule language's normal form, which is a KQML list without > or >=:
//
//	(<= (distance self.hulls.center peer.hulls.center) (+ peer.hulls.radius self.hulls.radius))
func boundOf(expression string) *distanceBound {
	filter, err := rule.Parse("rule zone onEvent node where " + expression)
	if err != nil {
		return nil
	}
	form, err := kqml.Parse(strings.TrimPrefix(filter.Key(), "node "))
	if err != nil {
		return nil
	}
	conditions := []kqml.Value{form}
	if form.At(0).Is("and") {
		conditions = argumentsOf(form)
	}
	for _, condition := range conditions {
		if bound := boundOfComparison(condition); bound != nil {
			return bound
		}
	}
	return nil
}

func boundOfComparison(form kqml.Value) *distanceBound {
	isUpperLimit := form.At(0).Is("<") || form.At(0).Is("<=")
	distance := form.At(1)
	if !isUpperLimit || !distance.At(0).Is("distance") {
		return nil
	}
	selfCenter, peerCenter := distance.At(1), distance.At(2)
	if mentions(selfCenter, "peer") {
		selfCenter, peerCenter = peerCenter, selfCenter
	}
	if mentions(selfCenter, "peer") || mentions(peerCenter, "self") {
		return nil
	}
	var b distanceBound
	if b.self.setCenter(selfCenter) && b.peer.setCenter(peerCenter) && b.addRadius(form.At(2)) {
		return &b
	}
	return nil
}

// addRadius shares a limit on the distance between the two balls, and reports whether it could.
func (b *distanceBound) addRadius(form kqml.Value) bool {
	operator := form.At(0)
	switch {
	case !mentions(form, "peer"):
		return b.self.addRadius(form)
	case !mentions(form, "self"):
		return b.peer.addRadius(form)
	case operator.Is("+"), operator.Is("min"), operator.Is("max"):
		// No radius counts as less than 0, so the sum of two is at least the greater.
		return b.addRadius(form.At(1)) && b.addRadius(form.At(2))
	}
	return false
}

func (r *reach) setCenter(form kqml.Value) bool {
	r.key = form.String()
	if isField(form, "self") || isField(form, "peer") {
		r.path = strings.Split(form.String(), ".")[1:]
		return true
	}
	parts := []kqml.Value{form}
	if form.At(0).Is("point") {
		parts = argumentsOf(form)
	}
	for _, part := range parts[:min(len(parts), axes)] {
		coordinate := quantityOf(part)
		if coordinate == nil {
			return false
		}
		r.point = append(r.point, coordinate)
	}
	return true
}

func (r *reach) addRadius(form kqml.Value) bool {
	radius := quantityOf(form)
	r.key += " " + form.String()
	r.radii = append(r.radii, radius)
	return radius != nil
}

// ballOf reports false for a node that can meet no other, as it lacks a centre or a radius.
func (r *reach) ballOf(p *placement) (b ball, ok bool) {
	if p == nil {
		return b, false
	}
	if r.point == nil {
		b.center, ok = centerAt(p.place.Locations(), r.path)
		if !ok {
			return b, false
		}
	}
	for axis, coordinate := range r.point {
		b.center[axis], ok = coordinate(p.place)
		if !ok {
			return b, false
		}
	}
	for _, radius := range r.radii {
		length, ok := radius(p.place)
		if !ok {
			return b, false
		}
		b.radius += max(length, 0)
	}
	// A zone rounds its distances, and the square of a tiny one comes to 0. The ball allows for both.
	b.radius = b.radius*(1+1e-9) + 1e-150
	return b, true
}

// centerAt returns the first numbers of a location. The zone itself judges whether that is a proper point.
func centerAt(location kqml.Value, path []string) (center coordinates, ok bool) {
	for _, step := range path {
		location = location.Get(step)
	}
	if location.Kind() != kqml.KindList {
		number := compare.Of(location)
		return coordinates{number.Real}, number.IsNumber()
	}
	found := 0
	for item := range location.Items() {
		number := compare.Of(item)
		if number.IsNumber() && found < axes {
			center[found] = number.Real
			found++
		}
	}
	return center, found > 0
}

// quantityOf returns nil for a form that is not arithmetic.
func quantityOf(form kqml.Value) quantity {
	if constant := compare.Of(form); constant.IsNumber() {
		return func(*rule.Place) (float64, bool) { return constant.Real, true }
	}
	relation, err := rule.ParseQuantity(expressionOf(form))
	if err != nil {
		return nil
	}
	return func(p *rule.Place) (float64, bool) { return relation.Number(p, p) }
}

// expressionOf writes arithmetic in normal form as an expression again. The result for
// any other list calls an unknown function, and so does not parse.
func expressionOf(form kqml.Value) string {
	if form.Kind() != kqml.KindList {
		return form.String()
	}
	var arguments []string
	for _, argument := range argumentsOf(form) {
		arguments = append(arguments, expressionOf(argument))
	}
	switch operator := form.At(0).String(); operator {
	case "+", "-", "*", "/":
		return "(" + strings.Join(arguments, " "+operator+" ") + ")"
	default:
		return operator + "(" + strings.Join(arguments, ", ") + ")"
	}
}

func argumentsOf(form kqml.Value) []kqml.Value { return slices.Collect(form.Items())[1:] }

// isField reports whether a form is a location of a side, which is "self" or "peer".
func isField(form kqml.Value, side string) bool { return strings.HasPrefix(form.String(), side+".") }

func mentions(form kqml.Value, side string) bool {
	for item := range form.Items() {
		if mentions(item, side) {
			return true
		}
	}
	return isField(form, side)
}

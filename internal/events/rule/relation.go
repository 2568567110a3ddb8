package rule

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/logic"
	"github.com/bondkqml/bond/internal/syntax/parsing"
	"github.com/bondkqml/bond/kqml"
)

// A Relation is an expression about two places:
//
//	distance(self.position, peer.position) < 20 and peer.status == "idle"
//
// It is immutable, and safe for concurrent use.
type Relation struct {
	expr *expr

	// Self and Peer hold the dimensions that it reads of each: position, of self.position.x.
	Self, Peer []string
}

// ParseCondition reads a relation that is true or false.
func ParseCondition(text string) (*Relation, error) { return parseRelation(text, true) }

// ParseQuantity reads a relation that gives a number.
func ParseQuantity(text string) (*Relation, error) {
	r, err := parseRelation(text, false)
	if err == nil && !r.expr.mayBeNumber() {
		return nil, errors.New("the expression does not give a number")
	}
	return r, err
}

func parseRelation(text string, asCondition bool) (_ *Relation, err error) {
	text = strings.TrimPrefix(text, "\uFEFF")
	if len(text) > maxLength {
		return nil, fmt.Errorf("the expression is too long: the limit is %d bytes", maxLength)
	}
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the expression is empty")
	}
	parsed, err := parse(expressionParser(), text)
	if err != nil {
		return nil, err
	}
	r := new(Relation)
	if r.expr, err = parsed.whole(asCondition); err != nil {
		return nil, err
	}
	return r, r.noteDimensions(r.expr)
}

func (r *Relation) noteDimensions(e *expr) error {
	if e.op == opField {
		side, path, _ := strings.Cut(e.key, ".")
		dimension, _, _ := strings.Cut(path, ".")
		list := map[string]*[]string{"self": &r.Self, "peer": &r.Peer}[side]
		if list == nil || dimension == "" {
			return parsing.Errorf(e.pos, "%s is no location: write self.DIMENSION or peer.DIMENSION, and put text in quotes", e.key)
		}
		if !slices.Contains(*list, dimension) {
			*list = append(*list, dimension)
		}
	}
	for _, arg := range e.args {
		if err := r.noteDimensions(arg); err != nil {
			return err
		}
	}
	return nil
}

// Holds reports whether a condition is true.
func (r *Relation) Holds(self, peer *Place) bool {
	return r.expr.test(&subject{self: self, peer: peer}) == logic.True
}

// Number returns a quantity, if it has a value.
func (r *Relation) Number(self, peer *Place) (float64, bool) {
	v := r.expr.eval(&subject{self: self, peer: peer})
	return v.Real, v.isNumber()
}

// A Place is (:dimension location ...). It remembers what relations have read of it,
// so it is not safe for concurrent use.
type Place struct {
	locations  kqml.Value
	dimensions []string
	read       []reading
}

type reading struct {
	path  string
	value value
	point point
}

const maxReadings = 16

// NewPlace returns the place with those locations.
func NewPlace(locations kqml.Value) *Place {
	p := &Place{locations: locations}
	for key := range locations.Params() {
		p.dimensions = append(p.dimensions, fold.Case(key[1:]))
	}
	return p
}

// Locations returns what NewPlace was given.
func (p *Place) Locations() kqml.Value { return p.locations }

// Has reports whether the place has all the dimensions, which are in lower case.
func (p *Place) Has(dimensions []string) bool {
	return !slices.ContainsFunc(dimensions, func(d string) bool { return !slices.Contains(p.dimensions, d) })
}

// located reads a field such as self.position.x.
func (s *subject) located(field string) *reading {
	p := s.self
	path := field[len("self."):]
	if field[0] == 'p' {
		p = s.peer
	}
	for i := range p.read {
		if p.read[i].path == path {
			return &p.read[i]
		}
	}
	if len(p.read) == maxReadings {
		p.read = p.read[:0]
	}
	v := lookUp(p.locations, path)
	p.read = append(p.read, reading{path: path, value: valueOf(v), point: pointOf(v)})
	return &p.read[len(p.read)-1]
}

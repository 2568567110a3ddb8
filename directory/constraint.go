package directory

import (
	"context"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Speaks is the constraint (speaks NAME): the object implements s.
func Speaks(s *object.Subprotocol) kqml.Value {
	return kqml.List(kqml.Word("speaks"), kqml.Word(s.Name()))
}

// Where is the constraint (COMPARISON PROPERTY VALUE). The comparison is one of
// = != < <= > >=, or "matches" with a [kqml.Pattern]. Numbers compare as numbers
// and anything else as text. An object without the property does not qualify.
// [object.Executable.Find] reports any mistake.
func Where(property, comparison string, value any) kqml.Value {
	v, err := kqml.Marshal(value)
	if err != nil {
		return kqml.List(kqml.Word("unwritable"), kqml.String(err.Error()))
	}
	return kqml.List(kqml.Word(comparison), kqml.Word(property), v)
}

// By is the constraint (policy NAME): the broker chooses by that [Policy].
func By(policy string) kqml.Value { return kqml.List(kqml.Word("policy"), kqml.Word(policy)) }

// A service is a parsed list of constraints.
type service struct {
	subprotocols []string
	tests        []propertyTest
	policy       string
}

type propertyTest struct {
	property string
	holds    func(kqml.Value) bool
}

// operatorOf returns 0 for a word that is no comparison.
func operatorOf(symbol string) compare.Operator {
	if symbol == "==" {
		return compare.Equal
	}
	return compare.OperatorOf(symbol)
}

const maxConstraints = 64

func parseService(constraints []kqml.Value) (s service, err error) {
	if len(constraints) > maxConstraints {
		return s, fault.Errorf(object.ErrLimit, "too many constraints: the limit is %d", maxConstraints)
	}
	for _, c := range constraints {
		head := fold.Case(c.At(0).Text())
		subject := c.At(1).Text()
		wanted := c.At(2)
		switch {
		case head == "speaks" && c.Len() == 2:
			s.subprotocols = append(s.subprotocols, subject)
		case head == "policy" && c.Len() == 2:
			s.policy = fold.Case(subject)
		case head == "matches" && c.Len() == 3:
			p, err := kqml.CompilePattern(wanted)
			if err != nil {
				return s, fault.Errorf(object.ErrBadArgument, "%v", err)
			}
			s.tests = append(s.tests, propertyTest{subject, p.Match})
		case operatorOf(head) != 0 && c.Len() == 3:
			s.tests = append(s.tests, propertyTest{property: subject, holds: comparisonWith(operatorOf(head), wanted)})
		default:
			return s, fault.Errorf(object.ErrBadArgument, "%.200s is not a constraint: write (speaks NAME), (policy NAME), (matches PROPERTY PATTERN), or one like (>= PROPERTY VALUE)", c)
		}
	}
	return s, nil
}

// comparisonWith returns a test that compares a property with a value. A number is unequal to
// anything that is not a number, and is neither less nor greater.
func comparisonWith(op compare.Operator, wanted kqml.Value) func(kqml.Value) bool {
	return func(v kqml.Value) bool {
		order, ok := compare.Order(comparand(v), comparand(wanted))
		if !ok {
			return op == compare.Unequal
		}
		return op.Holds(order)
	}
}

// comparand reads a value that is no number, word or string, such as a list, as its text.
func comparand(v kqml.Value) compare.Value {
	if atom := compare.Of(v); atom.Kind != compare.KindNone {
		return atom
	}
	return compare.String(v.Text())
}

const (
	maxOffers = 1000
	// providerTimeout is how long a busy object gets to show its properties.
	providerTimeout = time.Second
	// maxInspections bounds the objects that are asked for their properties at once.
	maxInspections = 64
)

// offer answers the broker with the objects here that qualify.
func (d *Directory) offer(ctx context.Context, q Query) (offers []Offer, err error) {
	s, err := parseService(q.Constraints)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	var mu sync.Mutex
	var inspecting errgroup.Group
	inspecting.SetLimit(maxInspections)
	for o := range d.exe.Objects() {
		hasOtherName := q.Name != "" && !strings.EqualFold(q.Name, o.Name())
		if hasOtherName || !s.isSpokenBy(o) {
			continue
		}
		if ctx.Err() != nil {
			break
		}
		inspecting.Go(func() error {
			offer, ok := s.inspect(ctx, o)
			if !ok {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			offers = append(offers, offer)
			if len(offers) == maxOffers {
				cancel()
			}
			return nil
		})
	}
	err = inspecting.Wait()
	return offers, err
}

// isSpokenBy reports whether an object implements all the service's subprotocols.
func (s service) isSpokenBy(o *object.Object) bool {
	for _, name := range s.subprotocols {
		if !o.Speaks(name) {
			return false
		}
	}
	return true
}

func (s service) inspect(ctx context.Context, o *object.Object) (offer Offer, qualifies bool) {
	offer = Offer{Entry: Entry{Name: kqml.Symbol(o.Name())}, Load: o.Backlog(), Properties: map[string]kqml.Value{}}
	for _, test := range s.tests {
		v, err := object.Get[kqml.Value](ctx, o.Shadow(), test.property)
		if err != nil || !test.holds(v) {
			return offer, false
		}
		offer.Properties[fold.Case(test.property)] = v
	}
	return offer, true
}

package directory

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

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

// orders gives, for each comparison, the results of compare that satisfy it.
var orders = map[string][]int{"=": {0}, "==": {0}, "!=": {-1, 1}, "<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}}

const maxConstraints = 64

func parseService(constraints []kqml.Value) (s service, err error) {
	if len(constraints) > maxConstraints {
		return s, object.ErrLimit.Errorf("too many constraints: the limit is %d", maxConstraints)
	}
	for _, c := range constraints {
		head, subject, wanted := fold(c.At(0).Text()), c.At(1).Text(), c.At(2)
		switch {
		case head == "speaks" && c.Len() == 2:
			s.subprotocols = append(s.subprotocols, subject)
		case head == "policy" && c.Len() == 2:
			s.policy = fold(subject)
		case head == "matches" && c.Len() == 3:
			p, err := kqml.CompilePattern(wanted)
			if err != nil {
				return s, object.ErrBadArgument.Errorf("%v", err)
			}
			s.tests = append(s.tests, propertyTest{subject, p.Match})
		case orders[head] != nil && c.Len() == 3:
			s.tests = append(s.tests, propertyTest{subject, func(v kqml.Value) bool {
				order, comparable := compare(v, wanted)
				return comparable && slices.Contains(orders[head], order) || !comparable && head == "!="
			}})
		default:
			return s, object.ErrBadArgument.Errorf("%.200s is not a constraint: write (speaks NAME), (policy NAME), (matches PROPERTY PATTERN), or one like (>= PROPERTY VALUE)", c)
		}
	}
	return s, nil
}

// compare fails between a number and anything else.
func compare(a, b kqml.Value) (order int, comparable bool) {
	i, aWhole := a.Int()
	j, bWhole := b.Int()
	x, aNumber := a.Float()
	y, bNumber := b.Float()
	switch {
	case aWhole && bWhole:
		return cmp.Compare(i, j), true
	case aNumber || bNumber:
		return cmp.Compare(x, y), aNumber && bNumber
	case a.Kind() == kqml.KindWord || b.Kind() == kqml.KindWord:
		return cmp.Compare(fold(a.Text()), fold(b.Text())), true
	}
	return cmp.Compare(a.Text(), b.Text()), true
}

const (
	maxOffers = 1000
	// providerPatience is how long a busy object gets to show its properties.
	providerPatience = time.Second
	inspectors       = 64
)

// offer answers the broker with the objects here that qualify.
func (d *Directory) offer(ctx context.Context, q Query) (offers []Offer, err error) {
	s, err := parseService(q.Constraints)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, providerPatience)
	defer cancel()
	var mu sync.Mutex
	var inspecting sync.WaitGroup
	places := make(chan struct{}, inspectors)
	for o := range d.exe.Objects() {
		if q.Name != "" && !strings.EqualFold(q.Name, o.Name()) || slices.ContainsFunc(s.subprotocols, func(name string) bool { return !o.Speaks(name) }) {
			continue
		}
		if ctx.Err() != nil {
			break
		}
		places <- struct{}{}
		inspecting.Go(func() {
			defer func() { <-places }()
			if offer, ok := s.inspect(ctx, o); ok {
				mu.Lock()
				defer mu.Unlock()
				if offers = append(offers, offer); len(offers) == maxOffers {
					cancel()
				}
			}
		})
	}
	inspecting.Wait()
	return offers, nil
}

func (s service) inspect(ctx context.Context, o *object.Object) (offer Offer, qualifies bool) {
	offer = Offer{Entry: Entry{Name: kqml.Symbol(o.Name())}, Load: o.Backlog(), Properties: map[string]kqml.Value{}}
	for _, test := range s.tests {
		v, err := object.Get[kqml.Value](ctx, o.Shadow(), test.property)
		if err != nil || !test.holds(v) {
			return offer, false
		}
		offer.Properties[fold(test.property)] = v
	}
	return offer, true
}

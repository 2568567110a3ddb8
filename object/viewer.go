package object

import (
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/kqml"
)

// This file lets an object show each identity its own part of a property.

// A PropertyFilter is the state of an object whose properties differ by who asks. It
// counts only in an executable with a [Guard], and not for monitoring.
type PropertyFilter interface {
	// FilterProperty returns what a get or a watch shows of a property's value. It runs as a
	// handler, and must change nothing. The principal is nil for a local asker.
	FilterProperty(asker Principal, name string, value kqml.Value) kqml.Value
}

// viewer returns r if the object filters its properties, and otherwise nil.
func (o *Object) viewer(r *core.Request) *core.Request {
	if o.core().Executable().Guard() == nil {
		return nil
	}
	if _, filters := o.State().(PropertyFilter); !filters {
		return nil
	}
	return r
}

// show returns (name value) as a viewer may see it. A nil viewer sees all.
func (o *Object) show(p property, viewer *core.Request) (kqml.Value, error) {
	pair, err := p.read()
	if err != nil || viewer == nil {
		return pair, err
	}
	value := o.State().(PropertyFilter).FilterProperty(asPrincipal(viewer.Principal()), p.name, pair.At(1))
	return kqml.List(pair.At(0), value), nil
}

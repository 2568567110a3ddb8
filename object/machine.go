package object

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/syntax/fields"
)

// A machine says where the objects of a class keep the state of a subprotocol.
type machine struct {
	subprotocol *Subprotocol
	field       []int
}

func (c *class) addMachine(s *Subprotocol) error {
	i := slices.IndexFunc(c.properties, func(f fields.Field) bool { return strings.EqualFold(f.Name, s.property) })
	if i < 0 || c.properties[i].Type.Kind() != reflect.String || !c.properties[i].Has("readonly") {
		return fmt.Errorf("%s has states, so the object needs a string field tagged `kqml:\"%s,readonly\"`", s.name, s.property)
	}
	for _, other := range c.machines {
		if strings.EqualFold(other.subprotocol.property, s.property) && !slices.Equal(other.subprotocol.states, s.states) {
			return fmt.Errorf("%s and %s keep different states in one property, %s", other.subprotocol.name, s.name, s.property)
		}
	}
	c.machines = append(c.machines, machine{s, c.properties[i].Index})
	return nil
}

// current returns the variable that holds o's state, which it never leaves empty.
func (m machine) current(o *Object) reflect.Value {
	state := fields.Reach(reflect.ValueOf(o.State()).Elem(), m.field, true)
	if state.String() == "" {
		state.SetString(m.subprotocol.states[0])
	}
	return state
}

// shown returns the variable to read for a property. An object whose state is
// empty is in the first state, but reading that must not change the object.
func (c *class) shown(f fields.Field, variable reflect.Value) reflect.Value {
	for _, m := range c.machines {
		if slices.Equal(m.field, f.Index) && (!variable.IsValid() || variable.String() == "") {
			first := reflect.New(f.Type).Elem()
			first.SetString(m.subprotocol.states[0])
			return first
		}
	}
	return variable
}

// inTurn runs m's handler, whose context ctx is, if the object's state allows it.
func (m *member) inTurn(ctx context.Context, handle func() error) error {
	if m.steps == nil {
		return handle()
	}
	j := core.JobOf(ctx)
	o := (*Object)(j.Object())
	machines := o.class().machines
	own := machines[slices.IndexFunc(machines, func(c machine) bool { return c.subprotocol == m.subprotocol })]
	before := own.subprotocol.states[0]
	if state := fields.Reach(reflect.ValueOf(o.State()).Elem(), own.field, false); state.IsValid() {
		before = cmp.Or(state.String(), before)
	}
	i := slices.IndexFunc(m.steps, func(s step) bool { return strings.EqualFold(s.from, before) })
	if i < 0 {
		var allowed []string
		for _, s := range m.steps {
			allowed = append(allowed, s.from)
		}
		return j.RefuseBeforeHandler(ErrOutOfTurn.errorf("%s is in state %s, and %s needs %s", o.Name(), clip.Text(before, 80), m.name, strings.Join(allowed, " or ")))
	}
	own.current(o) // The handler sees the first state by its name.
	err := handle()
	if after := own.current(o); err == nil && !j.HasFailed() && after.String() == before {
		after.SetString(m.steps[i].to)
	}
	return err
}

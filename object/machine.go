package object

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/fields"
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
	state := fields.Reach(reflect.ValueOf(o.state).Elem(), m.field, true)
	if state.String() == "" {
		state.SetString(m.subprotocol.states[0])
	}
	return state
}

// inTurn runs m's handler, whose context ctx is, if the object's state allows it.
func (m *member) inTurn(ctx context.Context, handle func() error) error {
	if m.steps == nil {
		return handle()
	}
	j := jobOf(ctx)
	machines := j.object.class.machines
	own := machines[slices.IndexFunc(machines, func(c machine) bool { return c.subprotocol == m.subprotocol })]
	before := own.current(j.object).String()
	i := slices.IndexFunc(m.steps, func(s step) bool { return strings.EqualFold(s.from, before) })
	if i < 0 {
		var allowed []string
		for _, s := range m.steps {
			allowed = append(allowed, s.from)
		}
		return ErrOutOfTurn.errorf("%s is in state %s, and %s needs %s", j.object.name, clip(before, 80), m.name, strings.Join(allowed, " or "))
	}
	err := handle()
	if after := own.current(j.object); err == nil && !j.is(jobFailed) && after.String() == before {
		after.SetString(m.steps[i].to)
	}
	return err
}

package dispatch

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// A Clock says which chunks came before something. It has a trail for each
// origin, in order.
type Clock []Trail

// A Trail names the last chunk in each of a few of one origin's streams. To stay
// short it folds older steps into a floor, which stands for all chunks up to a
// number, in every stream. That can make an event wait longer, never less.
type Trail struct {
	Origin string
	At     int64 // At is Unix time at the origin.
	Floor  int64
	Steps  []Step
}

// A Step is a chunk's number in a group's stream.
type Step struct {
	Group string
	Seq   int64
}

const maxSteps = 8

func (c Clock) find(origin string) (int, bool) {
	return slices.BinarySearchFunc(c, origin, func(t Trail, origin string) int { return strings.Compare(t.Origin, origin) })
}

// trail returns an origin's trail, and adds it if need be. The pointer is good until the clock next
// changes.
func (c *Clock) trail(origin string, at int64) *Trail {
	i, found := c.find(origin)
	if !found {
		*c = slices.Insert(*c, i, Trail{Origin: origin})
	}
	t := &(*c)[i]
	t.At = max(t.At, at)
	return t
}

// add takes in a chunk and all that came before it.
func (c *Clock) add(p *Chunk) {
	for _, before := range p.After {
		t := c.trail(before.Origin, before.At)
		t.raiseFloor(before.Floor)
		for _, step := range before.Steps {
			t.raise(step)
		}
	}
	t := c.trail(p.Origin, p.At)
	if len(p.Marks) > maxSteps {
		t.raiseFloor(p.Seq)
		return
	}
	for _, m := range p.Marks {
		t.raise(Step{m.Group, p.Seq})
	}
}

// raise moves a group's step forward. If that leaves too many steps, the oldest becomes the floor.
func (t *Trail) raise(step Step) {
	if step.Seq <= t.Floor {
		return
	}
	oldest := step.Seq
	for i, s := range t.Steps {
		if s.Group == step.Group {
			t.Steps[i].Seq = max(s.Seq, step.Seq)
			return
		}
		oldest = min(oldest, s.Seq)
	}
	t.Steps = append(t.Steps, step)
	if len(t.Steps) > maxSteps {
		t.raiseFloor(oldest)
	}
}

func (t *Trail) raiseFloor(floor int64) {
	if floor > t.Floor {
		t.Floor = floor
		t.Steps = slices.DeleteFunc(t.Steps, func(s Step) bool { return s.Seq <= floor })
	}
}

// coveredThrough returns the number up to which the trail covers a group's stream.
func (t *Trail) coveredThrough(group string) int64 {
	if i := slices.IndexFunc(t.Steps, func(s Step) bool { return s.Group == group }); i >= 0 {
		return t.Steps[i].Seq
	}
	return t.Floor
}

// latest returns the highest number that the trail names.
func (t *Trail) latest() int64 {
	seq := t.Floor
	for _, s := range t.Steps {
		seq = max(seq, s.Seq)
	}
	return seq
}

// latest returns the highest number of an origin that the clock names.
func (c Clock) latest(origin string) int64 {
	if i, found := c.find(origin); found {
		return c[i].latest()
	}
	return 0
}

func (c Clock) clone() Clock {
	c = slices.Clone(c)
	for i := range c {
		c[i].Steps = slices.Clone(c[i].Steps)
	}
	return c
}

// MarshalKQML writes ((ORIGIN AT FLOOR GROUP SEQ ...) ...), as every chunk has one.
func (c Clock) MarshalKQML() (kqml.Value, error) {
	text := append(make([]byte, 0, 256*len(c)), '(')
	for _, t := range c {
		text = append(append(text, '('), kqml.String(t.Origin).String()...)
		text = strconv.AppendInt(append(text, ' '), t.At, 10)
		text = strconv.AppendInt(append(text, ' '), t.Floor, 10)
		for _, s := range t.Steps {
			text = append(append(text, ' '), kqml.Word(s.Group).String()...)
			text = strconv.AppendInt(append(text, ' '), s.Seq, 10)
		}
		text = append(text, ") "...)
	}
	return kqml.Parse(string(append(bytes.TrimSuffix(text, []byte(" ")), ')')))
}

// UnmarshalKQML reads what MarshalKQML writes.
func (c *Clock) UnmarshalKQML(v kqml.Value) error {
	*c = nil
	valid := v.Kind() == kqml.KindList
	number := func(v kqml.Value) int64 {
		n, ok := v.Int()
		valid = valid && ok
		return n
	}
	for trail := range v.Items() {
		items := slices.Collect(trail.Items())
		valid = valid && len(items) >= 3 && len(items)%2 == 1
		if !valid {
			break
		}
		t := c.trail(strings.Clone(items[0].Text()), number(items[1]))
		t.raiseFloor(number(items[2]))
		for pair := range slices.Chunk(items[3:], 2) {
			t.raise(Step{strings.Clone(pair[0].Text()), number(pair[1])})
		}
	}
	if !valid {
		return errors.New("a clock is ((ORIGIN AT FLOOR GROUP SEQ ...) ...)")
	}
	return nil
}

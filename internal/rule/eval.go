package rule

import (
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// A subject is an event under test. It remembers the fields last read, as rules
// about one type mostly read the same few.
type subject struct {
	event      kqml.Value
	self, peer *Place // instead, for a relation

	read  int
	names [4]string
	known [4]value
}

func (s *subject) field(name string) value {
	if s.self != nil {
		return s.located(name).value
	}
	for i := range min(s.read, len(s.names)) {
		if s.names[i] == name {
			return s.known[i]
		}
	}
	i := s.read % len(s.names)
	s.names[i], s.known[i] = name, valueOf(reach(s.event, name))
	s.read++
	return s.known[i]
}

func reach(v kqml.Value, dotted string) kqml.Value {
	for step := range strings.SplitSeq(dotted, ".") {
		v = v.Get(step)
	}
	return v
}

func (e *expr) test(s *subject) verdict {
	switch e.op {
	case opNot:
		return -e.args[0].test(s)
	case opAnd:
		all := yes
		for i := 0; i < len(e.args) && all != no; i++ {
			all = min(all, e.args[i].test(s))
		}
		return all
	case opOr:
		some := no
		for i := 0; i < len(e.args) && some != yes; i++ {
			some = max(some, e.args[i].test(s))
		}
		return some
	case opEqual, opUnequal, opLess, opAtMost:
		return relate(e.op, e.args[0].eval(s), e.args[1].eval(s))
	}
	return e.eval(s).verdict()
}

func (e *expr) eval(s *subject) value {
	switch {
	case e.op == opLiteral:
		return e.value
	case e.op == opField:
		return s.field(e.key)
	case e.op <= opDivide:
		return calculate(e.op, e.args[0].eval(s), e.args[1].eval(s))
	case e.op < opEqual:
		return e.call(s)
	}
	if v := e.test(s); v != neither {
		return truth(v == yes)
	}
	return value{}
}

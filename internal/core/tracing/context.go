// Package tracing reads and writes what a message says of the request that it belongs to. It has no state.
package tracing

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// These are the parameters that carry a [Context].
const (
	ParentParam = ":traceparent"
	StateParam  = ":tracestate"
	CauseParam  = ":bond-cause"
)

// A Context is what one message hands on to those that it leads to. The zero value is none.
//
// A monitor has ids of its own, apart from W3C's, so that watching a system changes nothing of what
// that exports to a collector.
type Context struct {
	Parent string `kqml:"traceparent,omitempty"` // This is a valid W3C traceparent, or empty.
	State  string `kqml:"tracestate,omitempty"`  // This is empty if Parent is.
	Cause  string `kqml:"bond-cause,omitempty"`  // This is ROOT-STEP: the first step of the request, and the latest.
}

const (
	parentLength = len("00-") + 32 + len("-") + 16 + len("-01")
	idLength     = 16
	maxState     = 512 // W3C asks that this much be passed on.
)

// IsZero reports whether there is nothing to hand on.
func (c Context) IsZero() bool { return c.Parent == "" && c.Cause == "" }

// IsParam reports whether a keyword is one of the three.
func IsParam(key string) bool {
	return strings.EqualFold(key, ParentParam) || strings.EqualFold(key, StateParam) || strings.EqualFold(key, CauseParam)
}

// Of returns the context of a message, without whatever is malformed.
func Of(m kqml.Message) Context {
	var c Context
	for key, value := range m.Params() {
		switch {
		case strings.EqualFold(key, ParentParam) && c.Parent == "":
			c.Parent = value.Text()
			if value.Kind() == kqml.KindWord { // A Lisp agent writes a word in capitals.
				c.Parent = strings.ToLower(c.Parent)
			}
		case strings.EqualFold(key, StateParam) && c.State == "":
			c.State = value.Text()
		case strings.EqualFold(key, CauseParam) && c.Cause == "":
			c.Cause = value.Text()
		}
	}
	return c.Valid()
}

// Valid returns c without whatever is malformed.
func (c Context) Valid() Context {
	c.Parent = validParent(c.Parent)
	isUnprintable := func(r rune) bool { return (r < ' ' || r > '~') && r != '\t' }
	if c.Parent == "" || len(c.State) > maxState || strings.ContainsFunc(c.State, isUnprintable) {
		c.State = ""
	}
	if !isCause(c.Cause) {
		c.Cause = ""
	}
	return c
}

// validParent reads a later version as version 00, as W3C says to.
func validParent(text string) string {
	if len(text) < parentLength || text[2] != '-' || text[35] != '-' || text[52] != '-' {
		return ""
	}
	version := text[:2]
	if !isHex(version) || version == "ff" || !isID(text[3:35]) || !isID(text[36:52]) || !isHex(text[53:55]) {
		return ""
	}
	switch rest := text[parentLength:]; {
	case version == "00" && rest == "":
		return text
	case version != "00" && (rest == "" || rest[0] == '-'):
		return "00" + text[2:parentLength]
	}
	return ""
}

// isCause reports whether a text has the form of [Context].Cause.
func isCause(text string) bool {
	root, step, _ := strings.Cut(text, "-")
	return len(root) == idLength && len(step) == idLength && isHex(root) && isHex(step)
}

func isID(text string) bool { return isHex(text) && strings.Trim(text, "0") != "" }

func isHex(text string) bool {
	for _, b := range []byte(text) {
		if (b < '0' || b > '9') && (b < 'a' || b > 'f') {
			return false
		}
	}
	return true
}

// IDs returns the two ids of the traceparent, which are empty if there is none.
func (c Context) IDs() (trace, span string) {
	if c.Parent == "" {
		return "", ""
	}
	return c.Parent[3:35], c.Parent[36:52]
}

// Clone returns a copy that does not keep its message in memory.
func (c Context) Clone() Context {
	return Context{Parent: strings.Clone(c.Parent), State: strings.Clone(c.State), Cause: strings.Clone(c.Cause)}
}

// Append writes c as parameters of a message.
func (c Context) Append(dst []byte) []byte {
	if c.Parent != "" { // Neither this nor a cause has anything to escape.
		dst = append(dst, " "+ParentParam+` "`...)
		dst = append(dst, c.Parent...)
		dst = append(dst, '"')
	}
	if c.State != "" {
		dst = append(dst, " "+StateParam+" "...)
		dst = append(dst, kqml.String(c.State).String()...)
	}
	if c.Cause != "" {
		dst = append(dst, " "+CauseParam+` "`...)
		dst = append(dst, c.Cause...)
		dst = append(dst, '"')
	}
	return dst
}

// Into returns m with c in place of any context that it has.
func (c Context) Into(m kqml.Message) kqml.Message {
	m = m.With(ParentParam, stringOrNone(c.Parent))
	m = m.With(StateParam, stringOrNone(c.State))
	return m.With(CauseParam, stringOrNone(c.Cause))
}

func stringOrNone(text string) kqml.Value {
	if text == "" {
		return kqml.Value{}
	}
	return kqml.String(text)
}

// NewStepID returns an id for one step of a request.
func NewStepID() string { return fmt.Sprintf("%016x", rand.Uint64()) }

// NewUnsampled returns the traceparent of a new trace that nobody is to record. Most requests may get one,
// so it is written in place.
func NewUnsampled() string {
	text := [parentLength]byte([]byte("00-00000000000000000000000000000000-0000000000000000-00"))
	for _, at := range [...]int{3, 3 + idLength, 36} {
		bits := rand.Uint64() | 1 // No id may be zero.
		for i := range idLength {
			text[at+i] = "0123456789abcdef"[bits>>(4*(idLength-1-i))&15]
		}
	}
	return string(text[:])
}

// IsUnsampled reports whether a traceparent's flags say that its trace is not recorded. It checks no more.
func IsUnsampled(traceparent string) bool {
	return len(traceparent) == parentLength && strings.IndexByte("02468ace", traceparent[parentLength-1]) >= 0
}

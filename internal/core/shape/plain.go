package shape

import (
	"encoding"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/internal/syntax/octets"
	"github.com/bondkqml/bond/kqml"
)

// A Plain describes a type that a local message can carry as it is, because
// copying it shares nothing that can change and gives what the text form would.
// Other types need [Shape.Copy], so that neither side can alter the other's data.
type Plain struct {
	size     int
	textSize int // The text has at most this many bytes, apart from its strings.
	depth    int // The text has this many levels of lists.

	// These are the offsets of the parts that the text form may refuse.
	strings, float32s, float64s []uintptr
}

const (
	// longestScalar is the room that any number takes, with the spaces around it.
	longestScalar = 32

	// longestEnvelope is the room that a local message takes beside its content.
	longestEnvelope = 2*names.MaxObjectLength + 6*names.MaxLength
)

// PlainOf returns nil if t is not plain.
func PlainOf(t reflect.Type) *Plain {
	p := &Plain{size: int(t.Size()), textSize: longestEnvelope}
	if !p.visit(t, 0, 1) {
		return nil
	}
	return p
}

func (p *Plain) visit(t reflect.Type, offset uintptr, depth int) (plain bool) {
	p.textSize += longestScalar
	p.depth = max(p.depth, depth)
	switch kind := t.Kind(); {
	case MarshalsItself(t):
		return false
	case kind == reflect.Struct:
		return p.visitStruct(t, offset, depth+1)
	case kind == reflect.String:
		p.strings = append(p.strings, offset)
	case kind == reflect.Float32:
		p.float32s = append(p.float32s, offset)
	case kind == reflect.Float64:
		p.float64s = append(p.float64s, offset)
	case kind < reflect.Bool || kind > reflect.Float64:
		return false
	}
	return true
}

func (p *Plain) visitStruct(t reflect.Type, offset uintptr, depth int) (plain bool) {
	p.depth = max(p.depth, depth)
	written, err := fields.Of(t)
	if err != nil || len(written) != countFields(t) {
		return false // The text form would leave something out.
	}
	for _, f := range written {
		if f.Has("required") && f.Has("omitempty") {
			return false // The text form refuses its zero value.
		}
		p.textSize += len(f.Name)
		if len(f.Pointers) > 0 || !p.visit(f.Type, offset+f.Offset, depth) {
			return false
		}
	}
	return true
}

// countFields counts those of embedded structs as the outer one's.
func countFields(t reflect.Type) (n int) {
	for f := range t.Fields() {
		if f.Anonymous && f.Type.Kind() == reflect.Struct {
			n += countFields(f.Type)
		} else {
			n++
		}
	}
	return n
}

// Check returns the bytes held by the value at v, and whether a message in text
// could certainly carry it too, within the limits on size and nesting.
func (p *Plain) Check(v unsafe.Pointer, maxSize, maxDepth int) (size int, fits bool) {
	inStrings := 0
	for _, offset := range p.strings {
		s := *(*string)(unsafe.Add(v, offset))
		if !octets.IsUTF8(s) {
			return 0, false
		}
		inStrings += len(s)
	}
	for _, offset := range p.float32s {
		if !isFinite(float64(*(*float32)(unsafe.Add(v, offset)))) {
			return 0, false
		}
	}
	for _, offset := range p.float64s {
		if !isFinite(*(*float64)(unsafe.Add(v, offset))) {
			return 0, false
		}
	}
	// Escaping can double a string.
	fits = p.textSize+2*inStrings <= maxSize && p.depth <= maxDepth
	return p.size + inStrings, fits
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

// MarshalsItself reports whether t chooses its own text form.
func MarshalsItself(t reflect.Type) bool {
	return slices.ContainsFunc([]reflect.Type{
		reflect.TypeFor[kqml.Marshaler](), reflect.TypeFor[encoding.TextMarshaler](),
		reflect.TypeFor[kqml.Unmarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](),
	}, reflect.PointerTo(t).Implements)
}

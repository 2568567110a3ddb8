package shape

import (
	"reflect"
	"strings"
	"time"
	"unsafe"

	"github.com/bondkqml/bond/internal/base/stringlists"
	"github.com/bondkqml/bond/internal/syntax/octets"
	"github.com/bondkqml/bond/kqml"
)

// This file copies the values of local calls whose types are not [Plain]. A copy shares nothing that
// can change, and is what writing the value as text and reading that back would give.

// A copyRule says how values of one type are copied.
type copyRule uint8

const (
	throughText copyRule = iota // The value is written and read, while the rest of its message is not.
	asString
	asFloat64
	asFloat32
	asUint64
	asBits
	asTime
	asBytes
	asStrings
	asSlice
	asArray
	asStruct
	asMap
	asPointer
)

// chooseCopyRule needs the shapes within s to be complete.
func (s *Shape) chooseCopyRule() copyRule {
	switch kind := s.goType.Kind(); {
	case s.goType == reflect.TypeFor[time.Time]():
		return asTime
	case s.HasOwnForm():
		return throughText
	case kind == reflect.String:
		return asString
	case kind == reflect.Float64:
		return asFloat64
	case kind == reflect.Float32:
		return asFloat32
	case isBoolOrInteger(kind) && s.size == 8:
		return asUint64
	case isBoolOrInteger(kind):
		return asBits
	case kind == reflect.Slice && s.elem.goType == reflect.TypeFor[byte]():
		return asBytes
	case kind == reflect.Slice && s.elem.goType.Kind() == reflect.String && !s.elem.HasOwnForm():
		return asStrings
	case kind == reflect.Slice:
		return asSlice
	case kind == reflect.Array:
		return asArray
	case kind == reflect.Struct && s.hasSimpleFields():
		return asStruct
	case kind == reflect.Map && s.key.hasDistinctTexts():
		return asMap
	case kind == reflect.Pointer && !s.elem.mayBeWrittenAsNil():
		return asPointer
	}
	return throughText
}

func isBoolOrInteger(kind reflect.Kind) bool { return reflect.Bool <= kind && kind <= reflect.Uintptr }

// hasSimpleFields reports whether each field of a struct comes back whatever the others hold.
func (s *Shape) hasSimpleFields() bool {
	for _, f := range s.fields {
		if len(f.Pointers) > 0 || f.omitEmpty && f.Has("required") {
			return false
		}
	}
	return s.err == nil
}

// hasDistinctTexts reports whether keys of this type that differ are sure to come back different.
func (s *Shape) hasDistinctTexts() bool {
	kind := s.goType.Kind()
	return !s.HasOwnForm() && (kind == reflect.String || isBoolOrInteger(kind))
}

// mayBeWrittenAsNil reports whether a pointer to this type may come back as a nil pointer.
func (s *Shape) mayBeWrittenAsNil() bool {
	kind := s.goType.Kind()
	writesItself := s.writesItself && s.goType != reflect.TypeFor[time.Time]()
	return writesItself || kind == reflect.Pointer || kind == reflect.Interface
}

// deepestCopy is far below the depth at which package kqml takes a value to be cyclic.
const deepestCopy = 100

// Copy copies the variable at src to the zero one at dst, and returns the bytes that the copy holds.
// It gives up unless a message in text could certainly carry the value too, within the limits on size
// and nesting. The text form must then decide.
func (s *Shape) Copy(dst, src any, maxSize, maxDepth int) (size int, ok bool) {
	c := copying{room: maxSize - longestEnvelope, size: int(s.size)}
	levels := min(maxDepth, deepestCopy) - 1 // The message itself takes one.
	ok = c.copy(s, reflect.ValueOf(dst).UnsafePointer(), reflect.ValueOf(src).UnsafePointer(), levels)
	return c.size, ok && c.room >= 0
}

// A copying is one call of Copy. Its methods report whether they have succeeded. They take the
// addresses of variables, because reaching each field by reflection would take longer than copying it.
type copying struct {
	room  int // This is how much longer the text may get.
	size  int
	lists stringlists.Maker
}

// variable returns the variable of this type at p.
func (s *Shape) variable(p unsafe.Pointer) reflect.Value { return reflect.NewAt(s.goType, p).Elem() }

// copy fills the zero variable at dst from the one at src, which may have that many levels of lists.
func (c *copying) copy(s *Shape, dst, src unsafe.Pointer, levels int) bool {
	c.room -= longestScalar
	if c.room < 0 || levels < 1 {
		return false
	}
	switch s.copyRule {
	case asString:
		return c.checkString(move[string](dst, src))
	case asFloat64:
		return isFinite(move[float64](dst, src))
	case asFloat32:
		return isFinite(float64(move[float32](dst, src)))
	case asBits:
		copy(unsafe.Slice((*byte)(dst), s.size), unsafe.Slice((*byte)(src), s.size))
		return true
	case asUint64:
		move[uint64](dst, src)
		return true
	case asTime:
		return c.copyTime((*time.Time)(dst), (*time.Time)(src), levels)
	case asBytes:
		data := *(*[]byte)(src)
		c.add(len(data))
		*(*[]byte)(dst) = append([]byte{}, data...)
		return true
	case asStrings:
		return c.copyStrings((*[]string)(dst), *(*[]string)(src))
	case asSlice:
		return c.copySlice(s.elem, s.variable(dst), s.variable(src), levels-1)
	case asArray:
		return c.copyElements(s.elem, dst, src, s.goType.Len(), levels-1)
	case asStruct:
		return c.copyFields(s, dst, src, levels-1)
	case asMap:
		return c.copyMap(s, s.variable(dst), s.variable(src), levels-2)
	case asPointer:
		return c.copyPointer(s.elem, (*unsafe.Pointer)(dst), *(*unsafe.Pointer)(src), levels-1)
	}
	return c.copyThroughText(reflect.NewAt(s.goType, dst).Interface(), reflect.NewAt(s.goType, src).Interface(), levels)
}

// move copies a variable of type T as it is, and returns its value.
func move[T any](dst, src unsafe.Pointer) T {
	value := *(*T)(src)
	*(*T)(dst) = value
	return value
}

// add counts the bytes of a string, which escaping can double.
func (c *copying) add(bytes int) {
	c.size += bytes
	c.room -= 2 * bytes
}

func (c *copying) checkString(s string) bool {
	c.add(len(s))
	return octets.IsUTF8(s)
}

func (c *copying) copyStrings(dst *[]string, src []string) bool {
	if len(src) == 0 {
		return true
	}
	c.room -= len(src) * len(` ""`)
	c.size += len(src) * int(unsafe.Sizeof(""))
	list := c.lists.Make(len(src))
	for i, s := range src {
		if !c.checkString(s) {
			return false
		}
		list[i] = s
	}
	*dst = list
	return true
}

func (c *copying) copyFields(s *Shape, dst, src unsafe.Pointer, levels int) bool {
	for i := range s.fields {
		f := &s.fields[i]
		from := unsafe.Add(src, f.Offset)
		if f.omitEmpty && isEmpty(f.shape.variable(from)) {
			continue
		}
		c.room -= len(f.Name)
		if !c.copy(f.shape, unsafe.Add(dst, f.Offset), from, levels) {
			return false
		}
	}
	return true
}

func isEmpty(v reflect.Value) bool {
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		return v.Len() == 0
	}
	return v.IsZero()
}

func (c *copying) copySlice(elem *Shape, dst, src reflect.Value, levels int) bool {
	length := src.Len()
	if length > c.room/longestScalar {
		return false
	}
	dst.Grow(length)
	dst.SetLen(length)
	c.size += length * int(elem.size)
	return c.copyElements(elem, dst.UnsafePointer(), src.UnsafePointer(), length, levels)
}

func (c *copying) copyElements(elem *Shape, dst, src unsafe.Pointer, length, levels int) bool {
	for i := range length {
		c.lists.Expected = length - i
		offset := uintptr(i) * elem.size
		if !c.copy(elem, unsafe.Add(dst, offset), unsafe.Add(src, offset), levels) {
			return false
		}
	}
	return true
}

func (c *copying) copyMap(s *Shape, dst, src reflect.Value, levels int) bool {
	if src.Len() == 0 {
		return true
	}
	dst.Set(reflect.MakeMapWithSize(s.goType, src.Len()))
	c.size += src.Len() * int(s.key.size+s.elem.size)

	// A map's own keys and elements have no addresses.
	key := reflect.New(s.key.goType)
	elem := reflect.New(s.elem.goType)
	copied := reflect.New(s.elem.goType)
	for entry := src.MapRange(); entry.Next(); {
		key.Elem().SetIterKey(entry)
		// Such a key is its own copy, and needs only the checks.
		if !c.copy(s.key, key.UnsafePointer(), key.UnsafePointer(), levels) {
			return false
		}
		elem.Elem().SetIterValue(entry)
		copied.Elem().SetZero()
		if !c.copy(s.elem, copied.UnsafePointer(), elem.UnsafePointer(), levels) {
			return false
		}
		dst.SetMapIndex(key.Elem(), copied.Elem())
	}
	return true
}

func (c *copying) copyPointer(elem *Shape, dst *unsafe.Pointer, src unsafe.Pointer, levels int) bool {
	if src == nil {
		return true
	}
	*dst = reflect.New(elem.goType).UnsafePointer()
	c.size += int(elem.size)
	return c.copy(elem, *dst, src, levels)
}

// copyTime knows what the text makes of the usual times. That has no monotonic reading, and no name
// for the zone.
func (c *copying) copyTime(dst, src *time.Time, levels int) bool {
	t := *src
	_, offset := t.Zone()
	year := t.Year()
	switch {
	case year < 0 || year > 9999:
		return false
	case offset == 0:
		t = t.UTC()
	case t.Location() == time.Local && offset%60 == 0:
		t = t.Round(0)
	default:
		return c.copyThroughText(dst, src, levels)
	}
	c.room -= len(time.RFC3339Nano)
	*dst = t
	return true
}

// copyThroughText takes two pointers.
func (c *copying) copyThroughText(dst, src any, levels int) bool {
	v, err := kqml.Marshal(src)
	if err != nil || mayNestBeyond(v.String(), levels) {
		return false
	}
	c.size += len(v.String())
	c.room -= len(v.String())
	return kqml.UnmarshalStrict(v, dst) == nil
}

// mayNestBeyond goes by the number of characters that could each open a level.
func mayNestBeyond(text string, levels int) bool {
	if len(text) <= levels {
		return false
	}
	openers := 0
	for _, opener := range []string{"(", "'", "`", ","} {
		openers += strings.Count(text, opener)
	}
	return openers > levels
}

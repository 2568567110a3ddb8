package shape

import (
	"reflect"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bondkqml/bond/kqml"
)

// This file copies the values of local calls whose types are not [Plain]. A copy shares nothing that
// can change, and is what writing the value as text and reading that back would give.

// A copyRule says how values of one type are copied.
type copyRule uint8

const (
	throughText copyRule = iota // The value is written and read, while the rest of its message is not.
	asString
	asFloat
	asScalar
	asTime
	asBytes
	byField
	byElement
	byEntry
	behindPointer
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
	case kind == reflect.Float32, kind == reflect.Float64:
		return asFloat
	case reflect.Bool <= kind && kind <= reflect.Uintptr:
		return asScalar
	case kind == reflect.Slice && s.elem.goType == reflect.TypeFor[byte]():
		return asBytes
	case kind == reflect.Slice, kind == reflect.Array:
		return byElement
	case kind == reflect.Struct && s.hasSimpleFields():
		return byField
	case kind == reflect.Map && s.key.hasDistinctTexts():
		return byEntry
	case kind == reflect.Pointer && !s.elem.mayBeWrittenAsNil():
		return behindPointer
	}
	return throughText
}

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
	return !s.HasOwnForm() && (kind == reflect.String || reflect.Bool <= kind && kind <= reflect.Uintptr)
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
	c := copying{room: maxSize - longestEnvelope, size: int(s.goType.Size())}
	levels := min(maxDepth, deepestCopy) - 1 // The message itself takes one.
	ok = c.copy(s, reflect.ValueOf(dst).Elem(), reflect.ValueOf(src).Elem(), levels)
	return c.size, ok && c.room >= 0
}

// A copying is one call of Copy. Its methods report whether they have succeeded.
type copying struct {
	room int // This is how much longer the text may get.
	size int
}

// copy fills the zero variable dst from the variable src, which may have that many levels of lists.
func (c *copying) copy(s *Shape, dst, src reflect.Value, levels int) bool {
	c.room -= longestScalar
	if c.room < 0 || levels < 1 {
		return false
	}
	switch s.copyRule {
	case asString:
		text := src.String()
		dst.SetString(text)
		c.add(len(text))
		return utf8.ValidString(text)
	case asFloat:
		number := src.Float()
		dst.SetFloat(number)
		return isFinite(number)
	case asScalar:
		dst.Set(src)
		return true
	case asTime:
		return c.copyTime(dst, src, levels)
	case asBytes:
		c.add(src.Len())
		dst.SetBytes(append([]byte{}, src.Bytes()...))
		return true
	case byField:
		return c.copyFields(s, dst, src, levels-1)
	case byElement:
		return c.copyElements(s.elem, dst, src, levels-1)
	case byEntry:
		return c.copyEntries(s, dst, src, levels-2)
	case behindPointer:
		return c.copyPointer(s.elem, dst, src, levels-1)
	}
	return c.copyThroughText(dst, src, levels)
}

// add counts the bytes of a string, which escaping can double.
func (c *copying) add(bytes int) {
	c.size += bytes
	c.room -= 2 * bytes
}

func (c *copying) copyFields(s *Shape, dst, src reflect.Value, levels int) bool {
	for i := range s.fields {
		f := &s.fields[i]
		from := src.FieldByIndex(f.Index)
		if f.omitEmpty && isEmpty(from) {
			continue
		}
		c.room -= len(f.Name)
		if !c.copy(f.shape, dst.FieldByIndex(f.Index), from, levels) {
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

func (c *copying) copyElements(elem *Shape, dst, src reflect.Value, levels int) bool {
	length := src.Len()
	if length > c.room/longestScalar {
		return false
	}
	if dst.Kind() == reflect.Slice {
		dst.Grow(length)
		dst.SetLen(length)
		c.size += length * int(elem.goType.Size())
	}
	for i := range length {
		if !c.copy(elem, dst.Index(i), src.Index(i), levels) {
			return false
		}
	}
	return true
}

func (c *copying) copyEntries(s *Shape, dst, src reflect.Value, levels int) bool {
	if src.Len() == 0 {
		return true
	}
	dst.Set(reflect.MakeMapWithSize(s.goType, src.Len()))
	c.size += src.Len() * int(s.key.goType.Size()+s.elem.goType.Size())

	// A map's own keys and elements are not variables.
	key := reflect.New(s.key.goType).Elem()
	elem := reflect.New(s.elem.goType).Elem()
	copied := reflect.New(s.elem.goType).Elem()
	for entry := src.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		elem.SetIterValue(entry)
		copied.SetZero()
		// Such a key is its own copy, and needs only the checks.
		if !c.copy(s.key, key, key, levels) || !c.copy(s.elem, copied, elem, levels) {
			return false
		}
		dst.SetMapIndex(key, copied)
	}
	return true
}

func (c *copying) copyPointer(elem *Shape, dst, src reflect.Value, levels int) bool {
	if src.IsNil() {
		return true
	}
	dst.Set(reflect.New(elem.goType))
	c.size += int(elem.goType.Size())
	return c.copy(elem, dst.Elem(), src.Elem(), levels)
}

// copyTime knows what the text makes of the usual times. That has no monotonic reading, and no name
// for the zone.
func (c *copying) copyTime(dst, src reflect.Value, levels int) bool {
	t := *src.Addr().Interface().(*time.Time)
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
	*dst.Addr().Interface().(*time.Time) = t
	return true
}

func (c *copying) copyThroughText(dst, src reflect.Value, levels int) bool {
	v, err := kqml.Marshal(src.Addr().Interface())
	if err != nil || mayNestBeyond(v.String(), levels) {
		return false
	}
	c.size += len(v.String())
	c.room -= len(v.String())
	return kqml.UnmarshalStrict(v, dst.Addr().Interface()) == nil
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

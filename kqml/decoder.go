package kqml

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/bondkqml/bond/internal/base/stringlists"
	"github.com/bondkqml/bond/internal/syntax/fields"
)

// A decoder reads canonical text from left to right, in one pass. Each of its decode methods starts
// at a value, and ends just after it. They take the address of a variable of the codec's type, because
// reaching each field by reflection would take longer than reading it does.
type decoder struct {
	text    string
	pos     int
	strict  bool
	strings stringKeeper
	lists   stringlists.Maker
}

func (d *decoder) decode(c *codec, dst unsafe.Pointer) error {
	switch c.form {
	case stringForm:
		return d.decodeString((*string)(dst))
	case structForm:
		return d.decodeStruct(c, dst)
	case sliceForm:
		return d.decodeSlice(c, dst)
	case arrayForm:
		return d.decodeArray(c, dst)
	case mapForm:
		return d.decodeMap(c, c.variable(dst))
	case pointerForm:
		return d.decodePointer(c.elem, (*unsafe.Pointer)(dst))
	}
	return d.store(c, d.take(), dst)
}

// peek returns the next value.
func (d *decoder) peek() Value { return Value{d.text[d.pos:valueEnd(d.text, d.pos)]} }

// take returns the next value, and moves past it.
func (d *decoder) take() Value {
	v := d.peek()
	d.pos += len(v.text)
	return v
}

// openList moves into a list, and reports whether it has an element. If it has none, or is the word
// nil, openList moves past it.
func (d *decoder) openList() (more bool, err error) {
	if d.text[d.pos] != '(' {
		v := d.take()
		if !v.Is("nil") {
			return false, mismatch("a list", v)
		}
		return false, nil
	}
	d.pos++
	if d.text[d.pos] == ')' {
		d.pos++
		return false, nil
	}
	return true, nil
}

// nextElement moves past the space or the parenthesis after an element, and reports whether another follows.
func (d *decoder) nextElement() bool {
	d.pos++
	return d.text[d.pos-1] == ' '
}

func mismatch(want string, got Value) error {
	return fmt.Errorf("expected %s, found %s", want, excerpt(got.text))
}

func (d *decoder) decodeString(dst *string) error {
	if d.text[d.pos] == '"' {
		if end, ok := plainStringEnd(d.text, d.pos); ok {
			*dst = d.strings.keep(d.text[d.pos+1 : end])
			d.pos = end + 1
			return nil
		}
	}
	src := d.take()
	if !isText(src) {
		return mismatch("a string", src)
	}
	*dst = d.strings.keepText(src)
	return nil
}

func (d *decoder) decodePointer(elem *codec, dst *unsafe.Pointer) error {
	if d.text[d.pos]|0x20 == 'n' && d.peek().Is("nil") {
		d.take()
		*dst = nil
		return nil
	}
	if *dst == nil {
		*dst = reflect.New(elem.goType).UnsafePointer()
	}
	return d.decode(elem, *dst)
}

func (d *decoder) decodeSlice(c *codec, dst unsafe.Pointer) error {
	more, err := d.openList()
	if err != nil {
		return err
	}
	if more && c.elem.form == stringForm {
		return d.decodeStrings((*[]string)(dst))
	}
	slice := c.variable(dst)
	slice.SetZero()
	start := d.pos
	for i := 0; more; i++ {
		if i == slice.Cap() {
			slice.Grow(growth(i, c.elem.size, d.pos-start, len(d.text)-d.pos))
		}
		slice.SetLen(i + 1)
		d.lists.Expected = slice.Cap() - i
		if err := d.decode(c.elem, unsafe.Add(slice.UnsafePointer(), uintptr(i)*c.elem.size)); err != nil {
			return withinIndex(i, err)
		}
		more = d.nextElement()
	}
	return nil
}

// decodeStrings reads the elements of a list of strings, which is then made at its true length.
func (d *decoder) decodeStrings(dst *[]string) error {
	var few [8]string
	gathered := few[:0]
	for more := true; more; more = d.nextElement() {
		var s string
		if err := d.decodeString(&s); err != nil {
			return withinIndex(len(gathered), err)
		}
		gathered = append(gathered, s)
	}
	list := d.lists.Make(len(gathered))
	copy(list, gathered)
	*dst = list
	return nil
}

// growth returns the room to add to a full slice, given the bytes of text that its elements have taken
// and those that are left. A list does not say how long it is, so a short slice of small elements
// grows in longer strides than append would take.
func growth(length int, elemSize uintptr, taken, left int) int {
	const first, second = 4, 16
	switch {
	case elemSize > 128 || length >= second:
		return 1
	case length == 0:
		return first
	}
	likely := left/(taken/length) + 1
	return min(second-length, likely)
}

func (d *decoder) decodeArray(c *codec, dst unsafe.Pointer) error {
	src := d.peek()
	if _, err := d.openList(); err != nil {
		return err
	}
	length := c.goType.Len()
	if src.Len() != length {
		return mismatch(fmt.Sprintf("a list of %d", length), src)
	}
	c.variable(dst).SetZero()
	for i := range length {
		if err := d.decode(c.elem, unsafe.Add(dst, uintptr(i)*c.elem.size)); err != nil {
			return withinIndex(i, err)
		}
		d.nextElement()
	}
	return nil
}

func (d *decoder) decodeMap(c *codec, dst reflect.Value) error {
	more, err := d.openList()
	if err != nil {
		return err
	}
	dst.SetZero()
	if !more {
		return nil
	}
	dst.Set(reflect.MakeMap(c.goType))
	key := reflect.New(c.key.goType).Elem()
	elem := reflect.New(c.elem.goType).Elem()
	for ; more; more = d.nextElement() {
		k, e, err := d.takePair()
		if err != nil {
			return err
		}
		err = d.decodeApart(c.key, k, key)
		if err == nil && !key.Comparable() {
			err = mismatch("a word or a string as the key", k)
		}
		if err == nil {
			err = d.decodeApart(c.elem, e, elem)
		}
		if err != nil {
			return within("["+excerpt(k.Text())+"]", err)
		}
		if !dst.MapIndex(key).IsValid() {
			dst.SetMapIndex(key, elem)
		}
	}
	return nil
}

// takePair takes (key value), or :key value.
func (d *decoder) takePair() (key, value Value, err error) {
	first := d.take()
	key.text, value.text = cut(first.inside())
	switch {
	case value.text != "" && valueEnd(value.text, 0) == len(value.text):
		return key, value, nil
	case first.text[0] == ':' && d.nextElement():
		return Word(first.text[1:]), d.take(), nil
	}
	return key, value, mismatch("a (key value) pair", first)
}

// decodeApart makes dst zero and decodes src into it, without moving on in the decoder's own text.
func (d *decoder) decodeApart(c *codec, src Value, dst reflect.Value) error {
	text, pos := d.text, d.pos
	d.text, d.pos = src.text, 0
	dst.SetZero()
	err := d.decode(c, address(dst))
	d.text, d.pos = text, pos
	return err
}

func (d *decoder) decodeStruct(c *codec, dst unsafe.Pointer) error {
	s := c.structure
	more, err := d.openList()
	if err != nil {
		return err
	}
	if s.err != nil {
		return s.err
	}
	var few [32]bool
	seen := few[:]
	if len(s.fields) > len(few) {
		seen = make([]bool, len(s.fields))
	}
	if more && isLetter(d.text[d.pos]) { // This word names the struct.
		d.take()
		more = d.nextElement()
	}
	for i := -1; more; more = d.nextElement() {
		i, err = d.takeKeyword(s, i+1)
		if err != nil {
			return err
		}
		if i < 0 || seen[i] {
			d.take()
			continue
		}
		seen[i] = true
		f := &s.fields[i]
		if err := d.decode(f.codec, f.address(c, dst)); err != nil {
			return within(f.Name, err)
		}
	}
	if s.hasRequired {
		return s.checkRequired(seen)
	}
	return nil
}

// address returns the field's, in the struct of codec c at p. It fills nil embedded pointers on the way.
func (f *structField) address(c *codec, p unsafe.Pointer) unsafe.Pointer {
	if f.Pointers == nil {
		return unsafe.Add(p, f.Offset)
	}
	return address(fields.Reach(c.variable(p), f.Index, true))
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// takeKeyword moves past a keyword to its value. It returns the index of the field that is named,
// or -1. Fields mostly come in their order, so it tries the likely one first.
func (d *decoder) takeKeyword(s *structCodec, likely int) (int, error) {
	if likely < len(s.fields) && strings.HasPrefix(d.text[d.pos:], s.fields[likely].keyword) {
		d.pos += len(s.fields[likely].keyword)
		return likely, nil
	}
	key := d.take()
	if key.text[0] != ':' {
		return -1, mismatch("a :keyword"+s.choices(), key)
	}
	if !d.nextElement() {
		return -1, fmt.Errorf("%s has no value", excerpt(key.text))
	}
	for i := range s.fields {
		if strings.EqualFold(s.fields[i].Name, key.text[1:]) {
			return i, nil
		}
	}
	if d.strict {
		return -1, fmt.Errorf("unknown keyword %s%s", excerpt(key.text), s.choices())
	}
	return -1, nil
}

func (s *structCodec) checkRequired(seen []bool) error {
	for i := range s.fields {
		if s.fields[i].required && !seen[i] {
			return within(s.fields[i].Name, errors.New("is required"))
		}
	}
	return nil
}

func (s *structCodec) choices() string {
	if len(s.fields) == 0 {
		return " (there are none)"
	}
	names := make([]string, len(s.fields))
	for i, f := range s.fields {
		names[i] = ":" + f.Name
	}
	return " (known: " + strings.Join(names, " ") + ")"
}

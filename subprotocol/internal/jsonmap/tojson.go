package jsonmap

import (
	"encoding/json"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// This file turns KQML into JSON. It reads what package kqml's Unmarshal does, so that an agent's answers
// fit too.

// ToJSON writes a value. If that does not fit, the error is an [*Error].
func (t *Type) ToJSON(v kqml.Value) (json.RawMessage, error) {
	text, err := t.appendJSON(make([]byte, 0, len(v.String())+16), v, 0)
	if err != nil {
		return nil, err
	}
	return text, nil
}

func isNil(v kqml.Value) bool { return v.IsZero() || v.Is("nil") }

func (t *Type) appendJSON(dst []byte, v kqml.Value, depth int) ([]byte, *Error) {
	if depth > MaxDepth {
		return dst, errTooDeep
	}
	isList := v.Kind() == kqml.KindList || isNil(v)
	switch t.Kind {
	case Any:
		return t.appendUntyped(dst, v, depth)
	case Optional:
		if isNil(v) {
			return append(dst, "null"...), nil
		}
		return t.Elem.appendJSON(dst, v, depth)
	case Integer, Number:
		if number, ok := numberOf(v); ok && (t.Kind == Number || !strings.ContainsAny(number, ".eE")) {
			return append(dst, number...), nil
		}
	case Boolean:
		if truth := v.Is("true") || v.Is("t"); truth || v.Is("false") || isNil(v) {
			return strconv.AppendBool(dst, truth), nil
		}
	case List:
		if isList {
			return t.Elem.appendArray(dst, v, depth)
		}
	case Map:
		if isList {
			return t.appendMap(dst, v, depth)
		}
	case Record:
		if isList {
			return t.appendRecord(dst, v, depth)
		}
	default:
		if v.Kind() == kqml.KindString || v.Kind() == kqml.KindWord {
			return appendString(dst, v.Text()), nil
		}
	}
	return dst, problem("expected %s", t.Value())
}

// numberOf keeps all the digits, and mends the forms that JSON lacks, such as +5 and .5.
func numberOf(v kqml.Value) (text string, ok bool) {
	f, ok := v.Float()
	if !ok {
		return "", false
	}
	text = v.String()
	if json.Valid([]byte(text)) {
		return text, true
	}
	if n, isWhole := new(big.Int).SetString(text, 10); isWhole {
		return n.String(), true
	}
	return strconv.FormatFloat(f, 'g', -1, 64), true
}

func appendString(dst []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // Every string can be written.
	return append(dst, quoted...)
}

// appendComma comes before each member of an array or an object.
func appendComma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '[' || last == '{' {
		return dst
	}
	return append(dst, ',')
}

// appendArray is a method of the elements' type.
func (t *Type) appendArray(dst []byte, v kqml.Value, depth int) (_ []byte, err *Error) {
	dst = append(dst, '[')
	i := 0
	for item := range v.Items() {
		if dst, err = t.appendJSON(appendComma(dst), item, depth+1); err != nil {
			return dst, err.within("[" + strconv.Itoa(i) + "]")
		}
		i++
	}
	return append(dst, ']'), nil
}

func (t *Type) appendMember(dst []byte, name string, v kqml.Value, depth int) (_ []byte, err *Error) {
	dst = appendString(appendComma(dst), name)
	if dst, err = t.appendJSON(append(dst, ':'), v, depth+1); err != nil {
		return dst, err.within(name)
	}
	return dst, nil
}

// pairsOf reads ((key value) ...) or (:key value ...), after an optional word.
func pairsOf(v kqml.Value) (pairs [][2]kqml.Value, ok bool) {
	items := slices.Collect(v.Items())
	if len(items) > 0 && items[0].Kind() == kqml.KindWord && !isKeyword(items[0]) {
		items = items[1:]
	}
	for len(items) > 0 {
		switch first := items[0]; {
		case first.Len() == 2:
			pairs = append(pairs, [2]kqml.Value{first.At(0), first.At(1)})
			items = items[1:]
		case isKeyword(first) && len(items) > 1:
			pairs = append(pairs, [2]kqml.Value{kqml.Word(first.String()[1:]), items[1]})
			items = items[2:]
		default:
			return nil, false
		}
	}
	return pairs, true
}

func isKeyword(v kqml.Value) bool { return strings.HasPrefix(v.String(), ":") }

func (t *Type) appendMap(dst []byte, v kqml.Value, depth int) (_ []byte, err *Error) {
	pairs, ok := pairsOf(v)
	if !ok {
		return dst, problem("expected ((key value) ...)")
	}
	pairs = slices.DeleteFunc(pairs, func(pair [2]kqml.Value) bool { return t.hides(pair[0].Text()) })
	if !t.hasTextKeys() {
		return t.appendPairs(dst, pairs, depth)
	}
	dst = append(dst, '{')
	for _, pair := range pairs {
		if dst, err = t.Elem.appendMember(dst, pair[0].Text(), pair[1], depth); err != nil {
			return dst, err
		}
	}
	return append(dst, '}'), nil
}

func (t *Type) appendPairs(dst []byte, pairs [][2]kqml.Value, depth int) (_ []byte, err *Error) {
	dst = append(dst, '[')
	for _, pair := range pairs {
		if dst, err = t.Key.appendJSON(append(appendComma(dst), '['), pair[0], depth+2); err != nil {
			return dst, err
		}
		if dst, err = t.Elem.appendJSON(append(dst, ','), pair[1], depth+2); err != nil {
			return dst, err
		}
		dst = append(dst, ']')
	}
	return append(dst, ']'), nil
}

// appendRecord leaves out an optional field that is nil, unless it is required. It keeps a field that the
// type lacks. Of two with one name, the first counts.
func (t *Type) appendRecord(dst []byte, v kqml.Value, depth int) (_ []byte, err *Error) {
	pairs, ok := pairsOf(v)
	if !ok {
		return dst, problem("expected (:key value ...)")
	}
	dst = append(dst, '{')
	seen := map[string]bool{}
	for _, pair := range pairs {
		f := t.Field(pair[0].Text())
		if f == nil {
			f = &Field{Name: pair[0].Text(), JSONName: pair[0].Text(), Type: t.untyped()}
		}
		isAbsent := f.Type.Kind == Optional && !f.Required && isNil(pair[1])
		if !t.hides(f.Name) && !isAbsent && !seen[f.JSONName] {
			if dst, err = f.Type.appendMember(dst, f.JSONName, pair[1], depth); err != nil {
				return dst, err
			}
		}
		seen[f.JSONName] = true
	}
	return append(dst, '}'), nil
}

// appendUntyped goes by the value's own shape.
func (t *Type) appendUntyped(dst []byte, v kqml.Value, depth int) ([]byte, *Error) {
	number, isNumber := numberOf(v)
	switch {
	case isNil(v):
		return append(dst, "null"...), nil
	case v.Is("true") || v.Is("false"):
		return strconv.AppendBool(dst, v.Is("true")), nil
	case isNumber && number == v.String(): // A word such as 007 may be more than its number.
		return append(dst, number...), nil
	case v.Kind() == kqml.KindQuotation:
		return appendString(dst, v.String()), nil
	case v.Kind() != kqml.KindList:
		return appendString(dst, v.Text()), nil
	case isObject(v):
		object := Type{Kind: Map, Key: untypedMap.Key, Elem: t, isSecret: t.isSecret}
		return object.appendMap(dst, v, depth)
	}
	return t.appendArray(dst, v, depth)
}

// isObject reports whether a list is (:key value ...) with no key twice, or has the tag of an object.
func isObject(v kqml.Value) bool {
	if v.At(0).Is(objectTag) {
		_, ok := pairsOf(v)
		return ok
	}
	if !isKeyword(v.At(0)) {
		return false
	}
	keys := map[string]bool{}
	for key := range v.Params() {
		keys[key] = true
	}
	return v.Len() == 2*len(keys)
}

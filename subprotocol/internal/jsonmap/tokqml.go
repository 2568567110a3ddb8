package jsonmap

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
)

// This file turns JSON into KQML. A string only ever becomes a string, or a word that is a plain name. An
// error never quotes a value, which may be a secret.

// Decode reads one JSON value, with each number as its text. Blank text gives nil.
func Decode(text []byte) (value any, err error) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if !utf8.Valid(text) {
		return nil, errors.New("the JSON is not UTF-8")
	}
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&value); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("the JSON is malformed: %w", err)
	}
	if len(bytes.TrimSpace(text[d.InputOffset():])) > 0 {
		return nil, errors.New("the JSON is malformed: there is more after its one value")
	}
	return value, nil
}

// ToKQML takes a value that [Decode] has given. If that does not fit, the error is an [*Error].
func (t *Type) ToKQML(value any) (kqml.Value, error) {
	v, err := t.toKQML(value, 0)
	if err != nil {
		return v, err
	}
	return v, nil
}

func (t *Type) toKQML(value any, depth int) (kqml.Value, *Error) {
	if depth > MaxDepth {
		return kqml.Value{}, errTooDeep
	}
	mayBeNull := t.Kind == Any || t.Kind == Optional
	switch given := value.(type) {
	case nil:
		if mayBeNull {
			return kqml.Word("nil"), nil
		}
	case bool:
		if t.Kind == Any || t.Kind == Boolean {
			return kqml.Word(strconv.FormatBool(given)), nil
		}
	case json.Number:
		if t.Kind == Any || t.Kind == Number {
			return kqml.Word(string(given)), nil
		}
		if whole, ok := wholeNumber(string(given)); ok && t.Kind == Integer {
			return kqml.Word(whole), nil
		}
	case string:
		if v, ok := t.textToKQML(given); ok {
			return v, nil
		}
	case []any:
		if t.Kind == Any || t.Kind == List || t.Kind == Map && !t.hasTextKeys() {
			return t.arrayToKQML(given, depth)
		}
	case map[string]any:
		switch {
		case t.Kind == Any:
			return untypedObjectToKQML(given, depth)
		case t.Kind == Record:
			return t.recordToKQML(given, depth)
		case t.Kind == Map && t.hasTextKeys():
			return t.mapToKQML(given, depth)
		}
	}
	if t.Kind == Optional {
		return t.Elem.toKQML(value, depth)
	}
	return kqml.Value{}, problem("expected %s, found %s", t.inWords(), jsonInWords(value))
}

// wholeNumber also takes such forms as 2.0 and 1e3, which JSON does not tell from integers.
func wholeNumber(text string) (digits string, ok bool) {
	if !strings.ContainsAny(text, ".eE") {
		return text, true
	}
	const maxLength, maxExponentLength = 100, len("e+99")
	exponent := strings.IndexAny(text, "eE")
	if len(text) > maxLength || exponent >= 0 && len(text)-exponent > maxExponentLength {
		return "", false
	}
	n, ok := new(big.Rat).SetString(text)
	if !ok || !n.IsInt() {
		return "", false
	}
	return n.Num().String(), true
}

func (t *Type) textToKQML(text string) (v kqml.Value, ok bool) {
	var err error
	switch t.Kind {
	case Symbol:
		v, err = kqml.Marshal(kqml.Symbol(text))
		return v, err == nil
	case Bytes:
		_, err = base64.StdEncoding.DecodeString(text)
	case Duration:
		_, err = time.ParseDuration(text)
	case Time:
		_, err = time.Parse(time.RFC3339, text)
	case Any, String:
	default:
		return v, false
	}
	return kqml.String(text), err == nil
}

func (t *Type) arrayToKQML(array []any, depth int) (kqml.Value, *Error) {
	items := make([]kqml.Value, len(array))
	for i, item := range array {
		var err *Error
		switch t.Kind {
		case Map:
			items[i], err = t.pairToKQML(item, depth+1)
		case List:
			items[i], err = t.Elem.toKQML(item, depth+1)
		default:
			items[i], err = AnyType.toKQML(item, depth+1)
		}
		if err != nil {
			return kqml.Value{}, err.within("[" + strconv.Itoa(i) + "]")
		}
	}
	return kqml.List(items...), nil
}

func (t *Type) pairToKQML(item any, depth int) (kqml.Value, *Error) {
	pair, _ := item.([]any)
	if len(pair) != 2 {
		return kqml.Value{}, problem("expected an array of a key and its value")
	}
	key, err := t.Key.toKQML(pair[0], depth+1)
	if err != nil {
		return key, err
	}
	value, err := t.Elem.toKQML(pair[1], depth+1)
	return kqml.List(key, value), err
}

// mapToKQML puts the members in order, so that a call which is repeated with its key has the same content.
func (t *Type) mapToKQML(members map[string]any, depth int) (kqml.Value, *Error) {
	var pairs []kqml.Value
	for _, name := range slices.Sorted(maps.Keys(members)) {
		var key any = name
		if t.Key.Kind == Integer || t.Key.Kind == Number || t.Key.Kind == Boolean {
			if decoded, err := Decode([]byte(name)); err == nil {
				key = decoded
			}
		}
		pair, err := t.pairToKQML([]any{key, members[name]}, depth)
		if err != nil {
			return pair, err.within("[" + strconv.Quote(clip.Text(name, 40)) + "]")
		}
		pairs = append(pairs, pair)
	}
	return kqml.List(pairs...), nil
}

var untypedMap = &Type{Kind: Map, Key: &Type{Kind: String}, Elem: AnyType}

func untypedObjectToKQML(members map[string]any, depth int) (kqml.Value, *Error) {
	pairs, err := untypedMap.mapToKQML(members, depth)
	if err != nil {
		return pairs, err
	}
	var items []kqml.Value
	for pair := range pairs.Items() {
		name := pair.At(0).Text()
		if !fields.IsName(name) {
			items = nil
			break
		}
		items = append(items, kqml.Word(":"+name), pair.At(1))
	}
	if items == nil {
		items = slices.AppendSeq([]kqml.Value{kqml.Word(objectTag)}, pairs.Items())
	}
	return kqml.List(items...), nil
}

// recordToKQML takes null, for a field that cannot be that, to mean that the field is left out.
func (t *Type) recordToKQML(members map[string]any, depth int) (kqml.Value, *Error) {
	given := make(map[*Field]any, len(members))
	if t.IsOpen {
		t = t.widenedFor(members)
	}
	for name, value := range members {
		f := t.findField(name, func(f *Field) string { return f.JSONName })
		if f == nil {
			return kqml.Value{}, problem("there is no such field%s", t.choices()).within(clip.Text(name, 80))
		}
		if _, isRepeated := given[f]; isRepeated {
			return kqml.Value{}, problem("it is given twice").within(f.JSONName)
		}
		given[f] = value
	}
	items := make([]kqml.Value, 0, 2*len(given))
	for i := range t.Fields {
		f := &t.Fields[i]
		value, isGiven := given[f]
		if !isGiven || value == nil && f.Type.Kind != Any && f.Type.Kind != Optional {
			if f.Required {
				return kqml.Value{}, problem("it is required, and must be %s", f.Type.inWords()).within(f.JSONName)
			}
			continue
		}
		v, err := f.Type.toKQML(value, depth+1)
		if err != nil {
			return v, err.within(f.JSONName)
		}
		items = append(items, kqml.Word(":"+f.Name), v)
	}
	return kqml.List(items...), nil
}

// widenedFor returns an open record with a field for each member that it has none for.
func (t *Type) widenedFor(members map[string]any) *Type {
	wide := &Type{Kind: Record, Fields: slices.Clip(t.Fields)}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if !slices.ContainsFunc(t.Fields, func(f Field) bool { return f.JSONName == name }) {
			wide.Fields = append(wide.Fields, Field{Name: wide.freeKeyword(name), JSONName: name, Type: AnyType})
		}
	}
	return wide
}

func (t *Type) choices() string {
	var names []string
	for _, f := range t.Fields {
		names = append(names, f.JSONName)
	}
	if names == nil {
		return "; there are none"
	}
	return "; the fields are " + strings.Join(names, ", ")
}

func (t *Type) inWords() string {
	switch t.Kind {
	case Any:
		return "a value"
	case Integer:
		return "an integer"
	case Number:
		return "a number"
	case Boolean:
		return "true or false"
	case Bytes:
		return "a string in base64"
	case Duration:
		return `a duration such as "1m30s"`
	case Time:
		return `a time such as "2026-03-01T12:00:00Z"`
	case Optional:
		return t.Elem.inWords()
	case List:
		return "an array"
	case Map:
		if !t.hasTextKeys() {
			return "an array of pairs"
		}
		return "an object"
	case Record:
		return "an object"
	default:
		return "a string"
	}
}

func jsonInWords(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case bool:
		return "a boolean"
	case json.Number:
		return "another number"
	case string:
		return "other text"
	case []any:
		return "an array"
	}
	return "an object"
}

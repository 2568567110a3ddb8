package script

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.starlark.net/starlark"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/kqml"
)

// This file converts between KQML and Starlark, so that beliefs come out of a hop as
// they went in. (name :key value ...) is a dict, with the name under "".

const maxDepth = 32

// DictMark starts a dict whose keys are not all keywords: (&dict key value ...).
const DictMark = "&dict"

var keyName = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)

// A word is written without quotes.
type word string

func (w word) String() string        { return string(w) }
func (w word) Type() string          { return "word" }
func (w word) Freeze()               {}
func (w word) Truth() starlark.Bool  { return true }
func (w word) Hash() (uint32, error) { return starlark.String(w).Hash() }

func fromKQML(v kqml.Value) starlark.Value {
	switch {
	case v.IsZero() || v.Is("nil"):
		return starlark.None
	case v.Is("true") || v.Is("t") || v.Is("false"):
		return starlark.Bool(!v.Is("false"))
	case v.Kind() == kqml.KindList:
		return fromList(slices.Collect(v.Items()))
	case v.Kind() != kqml.KindWord:
		return starlark.String(v.Text())
	}
	if n, ok := v.Int(); ok {
		return starlark.MakeInt64(n)
	}
	if n, ok := new(big.Int).SetString(v.String(), 10); ok {
		return starlark.MakeBigInt(n)
	}
	if x, ok := v.Float(); ok {
		return starlark.Float(x)
	}
	return starlark.String(v.String())
}

func isKeyword(v kqml.Value) bool { return v.String()[0] == ':' }

func fromList(items []kqml.Value) starlark.Value {
	if d := dictOf(items); d != nil {
		return d
	}
	list := make([]starlark.Value, len(items))
	for i, item := range items {
		list[i] = fromKQML(item)
	}
	return starlark.NewList(list)
}

// dictOf returns nil for a list that is no dict.
func dictOf(items []kqml.Value) *starlark.Dict {
	named := len(items)%2 == 1
	marked := named && items[0].Is(DictMark)
	isTooShort := len(items) < 2 && !marked
	hasBadName := named && items[0].Kind() != kqml.KindWord
	if isTooShort || hasBadName {
		return nil
	}
	for i := len(items) % 2; i < len(items) && !marked; i += 2 {
		if !isKeyword(items[i]) {
			return nil
		}
	}
	d := starlark.NewDict(len(items) / 2)
	if named && !marked {
		_ = d.SetKey(starlark.String(""), starlark.String(items[0].String())) // A string is hashable.
	}
	for pair := range slices.Chunk(items[len(items)%2:], 2) {
		var key starlark.Value = starlark.String(fold.Case(pair[0].String()[1:]))
		if marked {
			key = fromKQML(pair[0])
		}
		if _, repeated, err := d.Get(key); err != nil {
			return nil
		} else if !repeated {
			_ = d.SetKey(key, fromKQML(pair[1])) // Get has hashed it.
		}
	}
	return d
}

// fieldsOf is fromKQML for what is a dict even if it is empty.
func fieldsOf(v kqml.Value) starlark.Value {
	if v.IsZero() || v.String() == "()" {
		return new(starlark.Dict)
	}
	return fromKQML(v)
}

// A writer makes KQML of at most so many bytes, even of a value that holds one list a
// billion times.
type writer struct{ room, limit int }

func toKQML(v starlark.Value, limit int) (kqml.Value, error) {
	return (&writer{limit, limit}).value(v, 0)
}

func (w *writer) value(v starlark.Value, depth int) (out kqml.Value, err error) {
	if depth > maxDepth {
		return out, limitFault("a value contains itself, or is nested too deeply: the limit is %d levels", maxDepth)
	}
	switch v := v.(type) {
	case *starlark.Dict:
		return w.dict(v, depth)
	case *starlark.List, starlark.Tuple:
		return w.list(slices.Collect(starlark.Elements(v.(starlark.Iterable))), depth)
	case starlark.String:
		if !utf8.ValidString(string(v)) {
			return out, errors.New("a string that is not UTF-8 cannot travel")
		}
		out = kqml.String(string(v[:min(len(v), w.limit)]))
	case starlark.Float:
		if x := float64(v); math.IsNaN(x) || math.IsInf(x, 0) {
			return out, fmt.Errorf("the number %v cannot travel", v)
		}
		out = kqml.Word(v.String())
	case starlark.NoneType:
		out = kqml.Word("nil")
	case starlark.Bool:
		out = kqml.Word(strconv.FormatBool(bool(v)))
	case starlark.Int, word:
		out = kqml.Word(v.String())
	default:
		return out, fmt.Errorf("a %s cannot travel: use None, bools, numbers, strings, lists and dicts", v.Type())
	}
	return out, w.spend(len(out.String()) + 1)
}

func (w *writer) spend(bytes int) error {
	w.room -= bytes
	if w.room < 0 {
		return limitFault("a value is too large: the size limit is %d bytes", w.limit)
	}
	return nil
}

func (w *writer) list(values []starlark.Value, depth int) (_ kqml.Value, err error) {
	items := make([]kqml.Value, len(values))
	for i, v := range values {
		if items[i], err = w.value(v, depth+1); err != nil {
			return kqml.Value{}, err
		}
	}
	return kqml.List(items...), w.spend(2)
}

func (w *writer) dict(d *starlark.Dict, depth int) (kqml.Value, error) {
	var plain []starlark.Value
	marked := []starlark.Value{word(DictMark)}
	fits := true
	for key, value := range d.Entries() {
		name, isString := key.(starlark.String)
		head, _ := value.(starlark.String)
		marked = append(marked, key, value)
		switch {
		case isString && name == "" && isName(string(head)):
			plain = slices.Insert(plain, 0, starlark.Value(word(head)))
		case keyName.MatchString(string(name)):
			plain = append(plain, word(":"+name), value)
		case key.Type() == "tuple":
			return kqml.Value{}, errors.New("a dict with a tuple for a key cannot travel")
		default:
			fits = false
		}
	}
	if fits && len(plain) > 1 {
		return w.list(plain, depth)
	}
	return w.list(marked, depth)
}

func isName(s string) bool { return keyName.MatchString(fold.Case(s)) }

// contentOf makes (name argument ... :key value ...) of a call's arguments. In a keyword,
// an underscore stands for a hyphen.
func contentOf(args starlark.Tuple, kwargs []starlark.Tuple, limit int) (kqml.Value, error) {
	var name starlark.String
	if len(args) > 0 {
		name, _ = args[0].(starlark.String)
	}
	if !isName(string(name)) {
		return kqml.Value{}, errors.New(`the first argument must be a name, such as "offer"`)
	}
	items := append(starlark.Tuple{word(name)}, args[1:]...)
	for _, pair := range kwargs {
		items = append(items, word(":"+strings.ReplaceAll(string(pair[0].(starlark.String)), "_", "-")), pair[1])
	}
	return toKQML(items, limit)
}

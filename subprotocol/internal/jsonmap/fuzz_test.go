package jsonmap_test

import (
	"encoding/json"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/subprotocol/internal/jsonmap"
)

// Whatever JSON a type takes becomes one KQML value, and nothing more.
func FuzzJSON(f *testing.F) {
	f.Add("any", `{"a":[1,"\") (exit",{"b c":null}],"d":{}}`)
	f.Add("(record :n integer :at (optional time) :tags (map symbol (list bytes)))", `{"n":2e3,"tags":{":x":["AA=="]}}`)
	f.Add("(map (list integer) duration)", `[[[1],"1s"]]`)
	f.Fuzz(func(t *testing.T, described, text string) {
		written, _ := kqml.Parse(described) // A text that is no KQML stands for any.
		kind, err := jsonmap.Parse(written)
		value, malformed := jsonmap.Decode([]byte(text))
		if err != nil || malformed != nil {
			return
		}
		v, err := kind.ToKQML(value)
		if err != nil {
			return
		}
		is.Equal(t, is.Must(kqml.Parse(v.String())), v)
		if back, err := kind.ToJSON(v); err == nil {
			is.Equal(t, json.Valid(back), true)
		}
	})
}

// Any schema gives a type that a description can hold, and any KQML gives that type valid JSON or an error.
func FuzzSchema(f *testing.F) {
	f.Add(`{"type":"object","properties":{"a":{"$ref":"#"},"A":{"type":["string","null"]},"9 x":{"type":"array"}}}`, `(:a (:A x) :x9-x (+5 .5 'q))`)
	f.Fuzz(func(t *testing.T, schema, text string) {
		var decoded any
		v, err := kqml.Parse(text)
		if err != nil || json.Unmarshal([]byte(schema), &decoded) != nil {
			return
		}
		kind := jsonmap.FromSchema(decoded)
		is.Equal(t, is.Must(jsonmap.Parse(kind.Value())).Value(), kind.Value())
		if written, err := kind.ToJSON(v); err == nil {
			is.Equal(t, json.Valid(written), true)
		}
	})
}

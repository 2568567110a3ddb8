package kqml_test

import (
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

func TestALargeNumberInAnInterfaceStaysANumber(t *testing.T) {
	for text, want := range map[string]any{
		"9223372036854775807":    int64(1<<63 - 1),
		"18446744073709551615":   uint64(1<<64 - 1),
		"100000000000000000000":  1e20,
		"-100000000000000000000": -1e20,
		"100000000000000000001":  kqml.Symbol("100000000000000000001"), // a float would round it
	} {
		var got any
		is.OK(t, kqml.Unmarshal(kqml.MustParse(text), &got))
		is.Equal(t, got, want)
	}
}

func TestANamedEmptyInterfaceIsReadLikeAny(t *testing.T) {
	type anything any
	var got []anything
	is.OK(t, kqml.Unmarshal(kqml.MustParse("(1 nil)"), &got))
	is.Equal(t, got, []anything{int64(1), nil})
}

func TestFieldsBehindAnEmbeddedPointerAreKept(t *testing.T) {
	type owned struct{ Owner string }
	type account struct {
		*owned
		Balance int
	}
	for text, value := range map[string]account{`(:owner "ann" :balance 5)`: {&owned{"ann"}, 5}, "(:balance 0)": {}} {
		is.Equal(t, is.Must(kqml.Marshal(value)).String(), text)
		var back account
		is.OK(t, kqml.UnmarshalStrict(kqml.MustParse(text), &back))
		is.Equal(t, back, value)
	}
}

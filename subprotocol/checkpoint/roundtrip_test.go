package checkpoint

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This test makes its types as it runs, which [Of] cannot take, so it works on a kind.
func TestAStateComesBackEqualOrIsRefused(t *testing.T) {
	base := is.Must(object.NewKind("random"))
	var refusedTypes, refusedValues, equal int
	for seed := range uint64(is.Scaled(3000, 100_000)) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		k := &kind{base: base, state: g.structType(3), durable: true}
		if k.inspect() != nil {
			refusedTypes++
			continue
		}
		state := k.blank()
		g.fill(reflect.ValueOf(state).Elem(), 4)
		written, err := k.capture(state, image{})
		if err != nil {
			refusedValues++
			continue
		}
		back := k.blank()
		g.fill(reflect.ValueOf(back).Elem(), 4) // as a failed turn would leave it
		loaded, err := k.load(written.saved, back)
		if err != nil || !same(reflect.ValueOf(state), reflect.ValueOf(back)) {
			t.Fatalf("seed %d: %#v\nwas stored as %s\nand came back as %#v, %v", seed, state, written.saved.text, back, err)
		}
		if again, err := k.capture(back, loaded); err != nil || again != loaded || loaded.hasUnknown {
			t.Fatalf("seed %d: %+v was loaded, and is now %+v, %v", seed, loaded, again, err)
		}
		equal++
	}
	if refusedTypes == 0 || refusedValues == 0 || equal < 2*(refusedTypes+refusedValues) {
		t.Errorf("%d types and %d values were refused, and only %d came back", refusedTypes, refusedValues, equal)
	}
}

type (
	inner struct {
		Note string `kqml:",omitempty"`
		Raw  kqml.Value
		Tags map[string]bool
	}
	outer struct {
		*inner
		N int
	}
	chain struct{ Next *chain }
	pair  struct{ A, B int8 }
)

// samples holds the values that are not made up part by part.
var samples = [][]any{
	{true, false},
	{0, -1, math.MaxInt64},
	{int8(-128), int8(0)},
	{uint64(math.MaxUint64), uint64(3)},
	{0.0, 2.0, -1.5, 1e20, 1e21, 5e-324, float64(1 << 63), 0.1, 1e-7, math.NaN()},
	{float32(0.1), float32(0), float32(math.MaxFloat32)},
	{"", "nil", `a "b" \ (c) |`, "\x00\n", "é", "7", "true", ":k", "#3", "\xff"},
	{kqml.Symbol(""), kqml.Symbol("a"), kqml.Symbol("NIL"), kqml.Symbol("a b"), kqml.Symbol("1"), kqml.Symbol(":k")},
	{[]byte(nil), []byte{0, 255}},
	{time.Duration(0), time.Duration(math.MinInt64)},
	{time.Time{}, time.Unix(1e9, 1).In(time.FixedZone("", 3600)), time.Unix(0, 0).In(time.FixedZone("", 61))},
	{kqml.Value{}, kqml.Word("nil"), kqml.MustParse("(a :b 1)"), kqml.MustParse("'x"), kqml.String("s")},
	{(*big.Int)(nil), new(big.Int).Lsh(big.NewInt(1), 80)},
}

var (
	otherTypes = []reflect.Type{reflect.TypeFor[any](), reflect.TypeFor[[]any](), reflect.TypeFor[outer](), reflect.TypeFor[chain]()}
	keyTypes   = []reflect.Type{reflect.TypeFor[string](), reflect.TypeFor[kqml.Symbol](), reflect.TypeFor[float64](), reflect.TypeFor[pair](), reflect.TypeFor[[2]bool]()}
	badTypes   = []reflect.Type{reflect.TypeFor[error](), reflect.TypeFor[func()](), reflect.TypeFor[map[*int]int]()}
	tags       = []reflect.StructTag{"", "", `kqml:",omitempty"`, `kqml:",required"`, `kqml:",omitempty,required"`}
)

type generator struct{ *rand.Rand }

func pick[T any](g generator, from []T) T { return from[g.IntN(len(from))] }

func (g generator) structType(depth int) reflect.Type {
	list := make([]reflect.StructField, 1+g.IntN(3))
	for i := range list {
		list[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: g.anyType(depth), Tag: pick(g, tags)}
	}
	return reflect.StructOf(list)
}

func (g generator) anyType(depth int) reflect.Type {
	switch n := g.IntN(100); {
	case n == 0:
		return pick(g, badTypes)
	case n < 15:
		return pick(g, otherTypes)
	case n < 45 || depth == 0:
		return reflect.TypeOf(pick(g, samples)[0])
	case n < 60:
		return reflect.PointerTo(g.anyType(depth - 1))
	case n < 70:
		return reflect.SliceOf(g.anyType(depth - 1))
	case n < 75:
		return reflect.ArrayOf(g.IntN(3), g.anyType(depth-1))
	case n < 88:
		return reflect.MapOf(pick(g, keyTypes), g.anyType(depth-1))
	}
	return g.structType(depth - 1)
}

func (g generator) value(t reflect.Type, depth int) reflect.Value {
	v := reflect.New(t).Elem()
	g.fill(v, depth)
	return v
}

func (g generator) fill(v reflect.Value, depth int) {
	t := v.Type()
	for _, values := range samples {
		if t == reflect.TypeOf(values[0]) {
			v.Set(reflect.ValueOf(pick(g, values)))
			return
		}
	}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[outer]():
		v.Set(reflect.ValueOf(outer{g.value(reflect.TypeFor[*inner](), depth).Interface().(*inner), g.IntN(2)}))
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			g.fill(field, depth)
		}
	case kind == reflect.Array:
		for i := range v.Len() {
			g.fill(v.Index(i), depth)
		}
	case depth == 0, t == reflect.TypeFor[error](), g.IntN(4) == 0: // it stays nil
	case kind == reflect.Interface:
		v.Set(g.value(g.anyType(0), depth-1))
	case kind == reflect.Pointer:
		v.Set(g.value(t.Elem(), depth-1).Addr())
	case kind == reflect.Slice:
		for range g.IntN(3) {
			v.Set(reflect.Append(v, g.value(t.Elem(), depth-1)))
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range g.IntN(3) {
			v.SetMapIndex(g.value(t.Key(), depth-1), g.value(t.Elem(), depth-1))
		}
	}
}

// same is reflect.DeepEqual, but for what the manual allows: nil and empty are
// equal, and a number in an interface may widen. No map in back may be nil.
func same(v, back reflect.Value) bool {
	if !v.IsValid() || !back.IsValid() {
		return v.IsValid() == back.IsValid()
	}
	if v.Type() != back.Type() {
		return isNumber(v) && isNumber(back) && v.CanFloat() == back.CanFloat() && v.Convert(back.Type()).Equal(back)
	}
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		return v.Interface().(time.Time).Equal(back.Interface().(time.Time))
	case kind == reflect.Pointer, kind == reflect.Interface:
		return same(v.Elem(), back.Elem())
	case kind == reflect.Struct:
		return every(v.NumField(), func(i int) bool { return same(v.Field(i), back.Field(i)) })
	case kind == reflect.Slice, kind == reflect.Array:
		return v.Len() == back.Len() && every(v.Len(), func(i int) bool { return same(v.Index(i), back.Index(i)) })
	case kind == reflect.Map:
		keys := v.MapKeys()
		sameKey := func(i int) bool { return same(v.MapIndex(keys[i]), back.MapIndex(keys[i])) }
		return !back.IsNil() && back.Len() == len(keys) && every(len(keys), sameKey)
	}
	return v.Equal(back)
}

func isNumber(v reflect.Value) bool {
	return v.Type().PkgPath() == "" && (v.CanInt() || v.CanUint() || v.CanFloat())
}

func every(n int, holds func(int) bool) bool {
	for i := range n {
		if !holds(i) {
			return false
		}
	}
	return true
}

package shape_test

import (
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bondkqml/bond/internal/core/shape"
	"github.com/bondkqml/bond/kqml"
)

type (
	Audit    struct{ By []string }
	embedder struct {
		Audit
		Skipped []int `kqml:"-"`
		hidden  *int
	}
	pointerEmbedder struct {
		*Audit
		N int
	}
	chain struct {
		Label string
		Next  *chain
	}
)

// leaves has values for the types that are not put together at random.
var leaves = [][]any{
	{"", "text", `a "quote" and a \`, "é", "é", "é", "é", "\xff"},
	{0, -7, math.MaxInt},
	{uint8(0), uint8(200)},
	{true, false},
	{0.0, 1.5, -1e300, 0.1, 0.2, 0.3, math.Inf(1)},
	{float32(0), float32(0.1)},
	{kqml.Symbol("word"), kqml.Symbol("nil"), kqml.Symbol("")},
	{time.Duration(0), time.Duration(math.MinInt64)},
	{
		time.Time{}, time.Now(), time.Now().UTC(), time.Unix(1e9, 5).In(time.FixedZone("east", 3600)),
		time.Unix(1e9, 0).In(time.FixedZone("odd", 61)), time.Unix(1e9, 0).In(time.FixedZone("zero", 0)), time.Unix(1e12, 0),
	},
	{[]byte(nil), []byte{}, []byte("bytes")},
	{kqml.Value{}, kqml.MustParse("nil"), kqml.MustParse("(a (b (c '(d))))")},
	{netip.Addr{}, netip.MustParseAddr("::1")},
	{embedder{}, embedder{Audit{[]string{"ann"}}, []int{1}, new(2)}},
	{pointerEmbedder{}, pointerEmbedder{Audit: &Audit{}}, pointerEmbedder{&Audit{[]string{"bob"}}, 1}},
	{chain{}, chain{"a", &chain{"b", &chain{}}}},
	{[]any{nil}, []any{1, 2.0, "s", []int{3}, map[string]int{"k": 4}}},
}

func drawType(t *rapid.T, depth int) reflect.Type {
	switch choice := rapid.IntRange(0, 7).Draw(t, "kind"); {
	case depth == 0 || choice == 0:
		return reflect.TypeOf(rapid.SampledFrom(leaves).Draw(t, "leaf")[0])
	case choice == 1:
		return reflect.PointerTo(drawType(t, depth-1))
	case choice == 2:
		return reflect.SliceOf(drawType(t, depth-1))
	case choice == 3:
		return reflect.ArrayOf(2, drawType(t, depth-1))
	case choice == 4:
		key := rapid.SampledFrom([]any{"", 0, 0.0, netip.Addr{}}).Draw(t, "key")
		return reflect.MapOf(reflect.TypeOf(key), drawType(t, depth-1))
	}
	fields := make([]reflect.StructField, rapid.IntRange(0, 3).Draw(t, "fields"))
	tags := rapid.SampledFrom([]reflect.StructTag{"", "", `kqml:",omitempty"`, `kqml:"-"`, `kqml:",required"`, `kqml:",required,omitempty"`})
	for i := range fields {
		fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: drawType(t, depth-1), Tag: tags.Draw(t, "tag")}
	}
	return reflect.StructOf(fields)
}

func drawValue(t *rapid.T, goType reflect.Type) reflect.Value {
	v := reflect.New(goType).Elem()
	for _, values := range leaves {
		if reflect.TypeOf(values[0]) == goType {
			v.Set(reflect.ValueOf(rapid.SampledFrom(values).Draw(t, "value")))
			return v
		}
	}
	length := rapid.SampledFrom([]int{2, 1, 0, -1}).Draw(t, "length")
	if length < 0 {
		return v
	}
	switch goType.Kind() {
	case reflect.Pointer:
		v.Set(drawValue(t, goType.Elem()).Addr())
	case reflect.Map:
		v.Set(reflect.MakeMap(goType))
		for range length {
			v.SetMapIndex(drawValue(t, goType.Key()), drawValue(t, goType.Elem()))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			v.Field(i).Set(drawValue(t, goType.Field(i).Type))
		}
	default:
		if goType.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(goType, length, length))
		}
		for i := range v.Len() {
			v.Index(i).Set(drawValue(t, goType.Elem()))
		}
	}
	return v
}

// scribble makes everything zero that can be reached from v and changed.
func scribble(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		scribble(v.Elem())
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			scribble(v.Index(i))
		}
	case reflect.Map:
		for _, elem := range v.Seq2() {
			scribble(elem)
		}
		v.Clear()
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				scribble(value)
			}
		}
	}
	if v.CanSet() {
		v.SetZero()
	}
}

// byText is the plain way to copy. It fails where a message with these limits would.
func byText(src reflect.Value, maxSize, maxDepth int) (copied reflect.Value, err error) {
	text, err := kqml.Marshal(src.Addr().Interface())
	if err != nil {
		return copied, err
	}
	r := kqml.NewReader(strings.NewReader(kqml.NewMessage("tell", text).String()))
	r.MaxSize = maxSize
	r.MaxDepth = maxDepth
	m, err := r.Read()
	if err != nil {
		return copied, err
	}
	copied = reflect.New(src.Type())
	return copied, kqml.UnmarshalStrict(m.Content(), copied.Interface())
}

func TestACopyIsWhatTheTextWouldGiveAndSharesNothing(t *testing.T) {
	verdicts := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			src := drawValue(t, drawType(t, 3))
			maxDepth := rapid.SampledFrom([]int{kqml.DefaultMaxDepth, 2, 3, 4, 5}).Draw(t, "nesting")
			want, err := byText(src, kqml.DefaultMaxSize, maxDepth)
			got := reflect.New(src.Type())
			_, ok := shape.Of(src.Type()).Copy(got.Interface(), src.Addr().Interface(), kqml.DefaultMaxSize, maxDepth)
			verdicts[ok]++
			if !ok && err == nil && maxDepth == kqml.DefaultMaxDepth {
				t.Fatalf("%#v was not copied", src)
			}
			if !ok {
				continue
			}
			if err != nil || !reflect.DeepEqual(got.Interface(), want.Interface()) {
				t.Fatalf("%#v\nwas copied as %#v\nand the text gives %#v, %v", src, got.Elem(), reflect.Indirect(want), err)
			}
			scribble(got)
			after, _ := byText(src, kqml.DefaultMaxSize, maxDepth)
			if !reflect.DeepEqual(after.Interface(), want.Interface()) {
				t.Fatalf("changing the copy of %#v has changed the original", want.Elem())
			}
		}
	})
	if verdicts[true] < 1000 || verdicts[false] < 100 {
		t.Errorf("the generator is lopsided: copied %d, gave up on %d", verdicts[true], verdicts[false])
	}
}

func TestWhatNoMessageCouldCarryIsNotCopied(t *testing.T) {
	const maxSize = 1 << 16
	loop := &chain{}
	loop.Next = loop
	for name, value := range map[string]any{
		"a cycle":          loop,
		"escapes":          &[]string{strings.Repeat(`"`, maxSize/2)},
		"bytes":            new(make([]byte, maxSize*3/4)),
		"many elements":    new(make([]struct{}, math.MaxInt32)),
		"a text of itself": &[]kqml.Value{kqml.String(strings.Repeat("x", maxSize))},
	} {
		goType := reflect.TypeOf(value).Elem()
		if _, ok := shape.Of(goType).Copy(reflect.New(goType).Interface(), value, maxSize, kqml.DefaultMaxDepth); ok {
			t.Errorf("%s: it was copied", name)
		}
	}
}

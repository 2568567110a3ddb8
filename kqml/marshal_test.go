package kqml_test

import (
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bondkqml/bond/kqml"
)

type Audit struct{ CreatedBy kqml.Symbol }

type item struct {
	Name  string `kqml:",required"`
	Price float64
}

type order struct {
	Audit
	ID       uint8 `kqml:"number"`
	HTTPPort int
	Items    []item
	Stock    map[string]int
	Due      time.Time
	Grace    time.Duration
	Host     netip.Addr
	Blob     []byte
	Parent   *order `kqml:",omitempty"`
	Paid     *bool
	Corner   [2]int
	Extra    any
	Raw      kqml.Value
	Question kqml.Message
	Skipped  string `kqml:"-"`
}

func TestMarshalRoundTrip(t *testing.T) {
	want := order{
		Audit: Audit{"clerk"}, ID: 7, HTTPPort: -80,
		Items: []item{{`a "b") :x \`, 1.5}, {"", 1e21}},
		Stock: map[string]int{"b": 2, "A a": 1},
		Due:   time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), Grace: 1500 * time.Millisecond,
		Host: netip.MustParseAddr("::1"), Blob: []byte{0, 255}, Paid: new(false), Corner: [2]int{3, 4},
		Extra: []any{int64(1), 2.5, "s", kqml.Symbol("w"), true, nil},
		Raw:   kqml.MustParse("(ONT::X 007)"), Question: kqml.MustParseMessage("(ask-one :content x)"),
	}
	const text = `(:created-by clerk :number 7 :http-port -80 :items ((:name "a \"b\") :x \\" :price 1.5) (:name "" :price 1e+21))` +
		` :stock (("A a" 1) ("b" 2)) :due "2026-01-02T03:04:05.000000006Z" :grace "1.5s" :host "::1" :blob "AP8="` +
		` :paid false :corner (3 4) :extra (1 2.5 "s" w true nil) :raw (ONT::X 007) :question (ask-one :content x))`
	v, err := kqml.Marshal(want)
	if err != nil || v.String() != text {
		t.Fatalf("got  %s, %v\nwant %s", v, err, text)
	}
	var got order
	if err := kqml.UnmarshalStrict(v, &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v, %v\nwant %+v", got, err, want)
	}
}

func TestUnmarshalTakesWhatLispWrites(t *testing.T) {
	got := order{HTTPPort: 1, Items: []item{{}}}
	err := kqml.Unmarshal(kqml.MustParse("(ORDER :NUMBER 7 :number 8 :ITEMS NIL :stock (:pens 3) :paid T :grace 2m :new 1)"), &got)
	want := order{ID: 7, HTTPPort: 1, Stock: map[string]int{"pens": 3}, Paid: new(true), Grace: 2 * time.Minute}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestUnmarshalErrorsNameTheField(t *testing.T) {
	for in, want := range map[string]string{
		`(:items ((:name a) (:name b :price "3")))`: `field items[1].price: expected a number, found "3"`,
		`(:items ((:price 1)))`:                     "field items[0].name: is required",
		`(:items ((:name a :price nan)))`:           "field items[0].price: expected a number, found nan",
		`(:parent (:number 256))`:                   "field parent.number: 256 does not fit in uint8",
		`(:stock (("pens" 1.5)))`:                   "field stock[pens]: expected an integer, found 1.5",
		`(:stock (pens))`:                           "field stock: expected a (key value) pair",
		`(:due "soon")`:                             "field due: parsing time",
		`(:grace 5)`:                                "field grace: expected a duration",
		`(:corner (1))`:                             "field corner: expected a list of 2",
		`(:paid maybe)`:                             "field paid: expected true or false",
		`(:items ((:name a :cost 1)))`:              "field items[0]: unknown keyword :cost (known: :name :price)",
		`(order 7)`:                                 "expected a :keyword",
		`(:number)`:                                 ":number has no value",
		`7`:                                         "expected a list, found 7",
	} {
		if err := kqml.UnmarshalStrict(kqml.MustParse(in), new(order)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", in, err, want)
		}
	}
	if err := kqml.Unmarshal(kqml.Int(1), 0); err == nil {
		t.Error("unmarshalled into something that is not a pointer")
	}
}

func TestMarshalRefusesWhatWouldNotReadBack(t *testing.T) {
	loop := &order{}
	loop.Parent = loop
	type twice struct {
		A int `kqml:"x"`
		B int `kqml:"X"`
	}
	type injected struct {
		A int `kqml:"a) (b"`
	}
	for want, v := range map[string]any{
		"field items[0].price: NaN":          order{Items: []item{{Price: math.NaN()}}},
		"field name: the string is not UTF-": item{Name: "\xff"},
		"field extra: chan int has no":       order{Extra: make(chan int)},
		"cyclic":                             loop,
		"two fields named":                   twice{},
		"cannot name a field":                injected{},
	} {
		if _, err := kqml.Marshal(v); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestMarshalPropertyRoundTrip(t *testing.T) {
	type sample struct {
		S string
		W *kqml.Symbol
		I int64
		U uint64
		F float64
		G float32
		L [][]string
		M map[string][]int8
	}
	rapid.Check(t, func(t *rapid.T) {
		first, err := kqml.Marshal(rapid.Make[sample]().Draw(t, "sample"))
		if err != nil {
			t.Fatal(err)
		}
		var back sample
		if err := kqml.UnmarshalStrict(kqml.MustParse(first.String()), &back); err != nil {
			t.Fatal(err)
		}
		if second, _ := kqml.Marshal(back); second != first {
			t.Fatalf("%s became %s", first, second)
		}
	})
}

func FuzzUnmarshal(f *testing.F) {
	f.Add(`(:number 1 :items ((:name a)) :stock (:a 1) :extra (1 'b) :parent (:raw x))`)
	f.Fuzz(func(t *testing.T, text string) {
		var o order
		if v, err := kqml.Parse(text); err != nil || kqml.Unmarshal(v, &o) != nil {
			return
		}
		if v, err := kqml.Marshal(o); err == nil && kqml.MustParse(v.String()) != v {
			t.Fatalf("%s is not canonical", v)
		}
	})
}

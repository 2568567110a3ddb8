package kqml_test

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/bondkqml/bond/kqml"
)

// Each test here holds a fast way against a plain one.

// awkwardText puts the bytes that matter at every offset, in texts both shorter and longer than
// those at which the ways part.
var awkwardText = rapid.Custom(func(t *rapid.T) string {
	awkward := rapid.SampledFrom([]string{`"`, `\`, `\\`, `\"`, "#", "]", "é", "😀", "\xff", "\xc3", "(", ")", " ", "|"})
	text := strings.Repeat("long ", rapid.SampledFrom([]int{0, 0, 0, 0, 0, 0, 0, 50}).Draw(t, "head"))
	for range rapid.IntRange(0, 4).Draw(t, "pieces") {
		text += strings.Repeat("x", rapid.IntRange(0, 40).Draw(t, "plain")) + awkward.Draw(t, "awkward")
	}
	return text + strings.Repeat("y", rapid.IntRange(0, 9).Draw(t, "tail"))
})

var plainEscaper = strings.NewReplacer(`"`, `\"`, `\`, `\\`)

func TestStringsAreWrittenAndReadAsThePlainWayWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Enough of them make a text so long that its strings are copied out.
		for _, texts := range [][]string{{awkwardText.Draw(t, "one")}, rapid.SliceOfN(awkwardText, 0, 60).Draw(t, "many")} {
			var valid, want []string
			for _, text := range texts {
				_, err := kqml.Marshal(text)
				if (err == nil) != utf8.ValidString(text) {
					t.Fatalf("Marshal(%q) gives the error %v", text, err)
				}
				if err == nil {
					valid = append(valid, text)
					want = append(want, `"`+plainEscaper.Replace(text)+`"`)
				}
			}
			v, _ := kqml.Marshal(valid)
			if v.String() != "("+strings.Join(want, " ")+")" {
				t.Fatalf("%q is written as %s", valid, v)
			}
			var back []string
			if err := kqml.Unmarshal(kqml.MustParse(v.String()), &back); err != nil || !slices.Equal(back, valid) {
				t.Fatalf("%q comes back as %q, %v", valid, back, err)
			}
		}
	})
}

// drawTidyValue draws what programs write, but with strings whose escapes may be wrong.
func drawTidyValue(t *rapid.T, depth int) string {
	switch choice := rapid.IntRange(0, 9).Draw(t, "form"); {
	case choice < 2 || depth > testDepth+1:
		return atoms.Draw(t, "atom")
	case choice < 4:
		return `"` + plainEscaper.Replace(strings.ToValidUTF8(awkwardText.Draw(t, "text"), "")) + `"`
	case choice < 5:
		return `"` + awkwardText.Draw(t, "raw") + `"`
	}
	items := make([]string, rapid.IntRange(0, 3).Draw(t, "items"))
	for i := range items {
		items[i] = drawTidyValue(t, depth+1)
	}
	return "(" + strings.Join(items, " ") + ")"
}

func TestTidyListsAreReadAsTheReferenceReadsThem(t *testing.T) {
	verdicts := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			text := "(tell :content (" + drawTidyValue(t, 2) + "))"
			if rapid.IntRange(0, 3).Draw(t, "damage") == 0 {
				at := rapid.IntRange(0, len(text)-1).Draw(t, "at")
				text = text[:at] + scraps.Draw(t, "scrap") + text[at:]
			}
			verdicts[agree(t, text, pieceSizes.Draw(t, "sizes"))]++
		}
	})
	if verdicts[true] < 300 || verdicts[false] < 300 {
		t.Errorf("the generator is lopsided: accepted %d, refused %d", verdicts[true], verdicts[false])
	}
}

// A tree has each kind of type that is read element by element.
type tree struct {
	Name   string
	Size   int8
	Tags   []string
	Corner [2]int
	Stock  map[string][]int
	Left   *tree
	Rest   []tree
}

// plainDecode picks a value apart first, and leaves only words and strings to Unmarshal.
func plainDecode(v kqml.Value, dst reflect.Value) (ok bool) {
	items := slices.Collect(v.Items())
	switch kind := dst.Kind(); {
	case kind == reflect.String:
		dst.SetString(v.Text())
		return v.Kind() == kqml.KindString || v.Kind() == kqml.KindWord
	case dst.CanInt():
		n, ok := v.Int()
		dst.SetInt(n)
		return ok && dst.Int() == n
	case kind == reflect.Pointer && v.Is("nil"):
		return true
	case kind == reflect.Pointer:
		dst.Set(reflect.New(dst.Type().Elem()))
		return plainDecode(v, dst.Elem())
	case v.Kind() != kqml.KindList && !v.Is("nil"):
		return false
	case kind == reflect.Struct:
		return plainDecodeStruct(items, dst)
	case kind == reflect.Map:
		return plainDecodeMap(items, dst)
	case kind == reflect.Slice && len(items) > 0:
		dst.Set(reflect.MakeSlice(dst.Type(), len(items), len(items)))
	}
	ok = dst.Len() == len(items)
	for i, item := range items {
		ok = ok && plainDecode(item, dst.Index(i))
	}
	return ok
}

func plainDecodeStruct(items []kqml.Value, dst reflect.Value) (ok bool) {
	if len(items) > 0 && 'a' <= items[0].String()[0]|0x20 && items[0].String()[0]|0x20 <= 'z' {
		items = items[1:]
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(items, 2) {
		name, isKeyword := strings.CutPrefix(strings.ToLower(pair[0].String()), ":")
		if !isKeyword || len(pair) < 2 {
			return false
		}
		field := dst.FieldByNameFunc(func(goName string) bool { return strings.EqualFold(goName, name) })
		if field.IsValid() && !seen[name] && !plainDecode(pair[1], field) {
			return false
		}
		seen[name] = true
	}
	return true
}

func plainDecodeMap(items []kqml.Value, dst reflect.Value) (ok bool) {
	for len(items) > 0 {
		var k, e kqml.Value
		switch name, isKeyword := strings.CutPrefix(items[0].String(), ":"); {
		case items[0].Len() == 2:
			k, e = items[0].At(0), items[0].At(1)
			items = items[1:]
		case isKeyword && len(items) > 1:
			k, e = kqml.Word(name), items[1]
			items = items[2:]
		default:
			return false
		}
		key := reflect.New(dst.Type().Key()).Elem()
		elem := reflect.New(dst.Type().Elem()).Elem()
		if !plainDecode(k, key) || !plainDecode(e, elem) {
			return false
		}
		if dst.IsNil() {
			dst.Set(reflect.MakeMap(dst.Type()))
		}
		if !dst.MapIndex(key).IsValid() {
			dst.SetMapIndex(key, elem)
		}
	}
	return true
}

// drawTree draws the text of a tree with its keywords in any order and case, and now and then a wrong value.
func drawTree(t *rapid.T, depth int) string {
	text := rapid.SampledFrom([]string{"", "", "tree"}).Draw(t, "head")
	for range rapid.IntRange(0, 6-2*depth).Draw(t, "fields") {
		key := rapid.SampledFrom([]string{"name", "size", "tags", "corner", "stock", "left", "rest", "other"}).Draw(t, "key")
		var value string
		switch key {
		case "name":
			value = kqml.String(awkwardText.Draw(t, "name")).String()
		case "size":
			value = fmt.Sprint(rapid.IntRange(-129, 128).Draw(t, "size"))
		case "tags":
			value = "(" + strings.Repeat(` "a)" |b c|`, rapid.IntRange(0, 10).Draw(t, "tags")) + ")"
		case "corner":
			value = "(1 2)"
		case "stock":
			value = rapid.SampledFrom([]string{`((a (1 2)) ("a" ()) (b NIL))`, `(:a (1) (b (2)))`, "()", "(:a)", "((a (1) 2))"}).Draw(t, "stock")
		case "left":
			value = drawTree(t, depth+1)
		case "rest":
			value = "(" + drawTree(t, depth+1) + " nil " + drawTree(t, depth+1) + ")"
		}
		if value == "" || rapid.IntRange(0, 15).Draw(t, "wrong") == 7 {
			value = rapid.SampledFrom([]string{"nil", "NIL", "()", "(1)", "7", `"x"`, "'(a b)", "", ":name"}).Draw(t, "value")
		}
		if rapid.Bool().Draw(t, "capitals") {
			key = strings.ToUpper(key)
		}
		text += " :" + key + " " + value
	}
	return "(" + text + ")"
}

// decodesPlainly checks that Unmarshal and plainDecode agree, and reports whether both accept v.
func decodesPlainly(t fataler, v kqml.Value) bool {
	var got, want tree
	err := kqml.Unmarshal(v, &got)
	ok := plainDecode(v, reflect.ValueOf(&want).Elem())
	if ok != (err == nil) || ok && !reflect.DeepEqual(got, want) {
		t.Fatalf("%s\nUnmarshal: %+v, %v\nplainly: %+v, %v", v, got, err, want, ok)
	}
	return ok
}

func TestOnePassDecodesAsThePlainWayWould(t *testing.T) {
	verdicts := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			verdicts[decodesPlainly(t, kqml.MustParse(drawTree(t, 0)))]++
		}
	})
	if verdicts[true] < 200 || verdicts[false] < 100 {
		t.Errorf("the generator is lopsided: accepted %d, refused %d", verdicts[true], verdicts[false])
	}
}

func FuzzOnePassDecoding(f *testing.F) {
	f.Add(`(tree :name "a\"b" :SIZE 7 :tags (x |y z|) :corner (1 2) :stock ((a (1)) :b nil) :left (:rest (() nil)) :x '(1))`)
	f.Fuzz(func(t *testing.T, text string) {
		if v, err := kqml.Parse(text); err == nil {
			decodesPlainly(t, v)
		}
	})
}

func TestNumbersAreReadAsStrconvReadsThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			word := rapid.StringMatching(`[-+]?[0-9]{0,20}\.?[0-9]{0,9}\.?`).Draw(t, "word")
			v := kqml.Word(word)
			var f float64
			wantFloat, want := strconv.ParseFloat(word, 64)
			if err := kqml.Unmarshal(v, &f); (err == nil) != (want == nil) || err == nil && f != wantFloat {
				t.Fatalf("%s gives the float %v, %v", word, f, err)
			}
			var n int64
			wantInt, want := strconv.ParseInt(word, 10, 64)
			if err := kqml.Unmarshal(v, &n); (err == nil) != (want == nil) || err == nil && n != wantInt {
				t.Fatalf("%s gives the integer %v, %v", word, n, err)
			}
		}
	})
}

func TestFloatsAreWrittenAsStrconvWritesThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			word := rapid.StringMatching(`-?[0-9]{1,17}\.[0-9]{0,4}`).Draw(t, "word")
			f, _ := strconv.ParseFloat(word, 64)
			if v, _ := kqml.Marshal(f); v.String() != strconv.FormatFloat(f, 'f', -1, 64) {
				t.Fatalf("%s is written as %s", word, v)
			}
		}
	})
}

// The fields of a variable are written straight from memory, and those of a mere value by reflection.
func TestAVariableIsWrittenAsItsValueIs(t *testing.T) {
	type Inner struct {
		B bool
		S string
	}
	type record struct {
		Small int8
		Inner
		I int
		L int64
		F float64
		T []string
		O string `kqml:",omitempty"`
	}
	rapid.Check(t, func(t *rapid.T) {
		r := rapid.Make[record]().Draw(t, "record")
		r.S = awkwardText.Draw(t, "text")
		got, gotErr := kqml.Marshal(&r)
		want, wantErr := kqml.Marshal(r)
		if got != want || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
			t.Fatalf("%+v is written as %s, %v\nand not as %s, %v", r, got, gotErr, want, wantErr)
		}
	})
}

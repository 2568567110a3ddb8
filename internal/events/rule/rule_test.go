package rule_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

func where(condition string) string { return "rule r onEvent quote where " + condition }

func TestConditions(t *testing.T) {
	event := kqml.MustParse(`(Quote :price 300 :rate 0.5 :zero 0 :symbol IBM :name "O'Neil \"Jr\"" :unit-price 7 :id 9007199254740993
		:open true :lisp nil :seller (firm :city "Pisa" :rank (:of 3)) :tags (a b) :größe -2)`)
	for want, conditions := range map[bool][]string{
		true: {
			"(price > 250 and price < 370)", "price >= 300 AND Price <= 300.0", "price == 3e2", "price != 301", "rate < .6",
			"1 + 2 * 3 == 7", "(1 + 2) * 3 == 9", "10 - 4 - 3 == 3", "12 / 3 / 2 == 2", "7 / 2 == 3.5", "-price < -299", "2 - -1 == 3", "price-1 == 299",
			"true or false and false", "not false and true", "! price < 5", "!(price < 5)", "not not open", "open == true", "lisp == false",
			`symbol == "ibm"`, `symbol < 'J'`, `name == "O'Neil \"Jr\""`, `seller.city == "Pisa"`, "seller.rank.of * unit-price == 21",
			"id > 9007199254740992", "id - 1 == 9007199254740992", "id * id > 8e31", "größe == -2",
			"missing > 1 or price > 1", "not (missing > 1 and price < 1)",
		},
		false: {
			"price > 300", "false", "not true or false", "(true or false) and false", `seller.city == "pisa"`, "id == 9007199254740992",
			"missing > 1", "missing != 1", "not (missing > 1)", "not missing", "missing == missing", "price.part == 1",
			`price == "300"`, `price != "300"`, "not symbol > 1", "symbol + 1 != 0", "tags != 1", "price", "not price", "open > false",
			"price / zero > 0", "not (price / zero > 0)", "zero / zero != 1", "1e308 * 10 > 0",
		},
	} {
		for _, condition := range conditions {
			if f, err := rule.Parse(where(condition)); err != nil || f.Match(event) != want {
				t.Errorf("%s: want %v, got the opposite or %v", condition, want, err)
			}
		}
	}
}

func TestTypesAndPatterns(t *testing.T) {
	event := kqml.MustParse("(Sensor-1 :value 3)")
	for text, want := range map[string]bool{
		"rule rule_1 onAgvent sensor-1": true, "RULE a-b onevent quote,SENSOR-1 , other": true, "rule r onEvent sensor": false,
		"\uFEFFrule r\r\n\tonEvent sensor-1\r\n\twhere(value==3)\r\n": true,
		"(rule r onEvent sensor-1 where (value > 2))":                 true, "(rule . *)": false,
		"(sensor-1 . *)": true, " (* &key :value 3)": true, "*": true, "(sensor-1 &key :value 4)": false, "(quote . *)": false,
	} {
		if f, err := rule.Parse(text); err != nil || f.Match(event) != want {
			t.Errorf("%q: want %v, got the opposite or %v", text, want, err)
		}
	}
}

func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "empty",
		"quote":                             `column 1: expected rule NAME onEvent TYPE, or a pattern in parentheses, found "quote"`,
		"rule onEvent quote":                `column 6: expected the rule's name, found "onEvent"`,
		"rule r on quote":                   `column 8: expected onAgvent or onEvent, found "on"`,
		"rule r onEvent":                    "column 15: expected a type, found the end",
		"rule r onEvent a, where x":         "column 19: expected a type",
		"rule r onEvent a b":                `column 18: did not expect "b"`,
		"rule r\nonEvent a where é >":       "line 2, column 20: expected a number, a string, a field or (",
		where(""):                           "column 28: expected a number",
		where("(price > 1"):                 "column 38: expected ), found the end",
		where("price > and x"):              "column 40: did not expect",
		where("price > not x"):              `column 40: did not expect "x"`,
		where("not"):                        "column 31: expected a number",
		where("price > 1 and"):              "column 41: expected a number",
		where("price > > 1"):                `column 36: expected a number, a string, a field or (, found ">"`,
		where("1 < price < 3"):              `column 38: did not expect "<"`,
		where("price = 1"):                  "column 34: write ==",
		where("a && b"):                     "column 30: write and",
		where(`name == "x`):                 "column 36: this string is never closed",
		where("name == “x”"):                "column 36: this is a curly quote",
		where("name == \"\xff\""):           "column 36: these bytes are not UTF-8",
		where("open and price + 1"):         "column 37: this is a value, not a condition",
		where("price > 1e999"):              "column 36: 1e999 is too large",
		where(strings.Repeat("(", 1000)):    "column 60: the rule is nested too deeply: the limit is 32",
		where(strings.Repeat("!", 1000)):    "nested too deeply",
		where(strings.Repeat("(", 300_000)): "too long: the limit is 4096 bytes",
		"(quote &key price)":                "expected a keyword",
		"(quote":                            "1:",
	} {
		if _, err := rule.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}

func TestEquivalentFiltersShareAKey(t *testing.T) {
	seen := map[string]string{}
	for _, alike := range [][]string{
		{"rule a onAgvent x, y where (p > 250 and p < 370)", "rule b onEvent Y,X,x where P<370.0 and ((2.5e2 < p))"},
		{where("a and (b and c)"), where("(c and a) and b")},
		{where("a and (b or c)")}, {where("a and b or c")}, {where("a - b > 0")}, {where("b - a > 0")}, {where("a-b > 0")},
		{where(`a == "b"`), where(`'b' == a`)}, {where(`a == "B"`)}, {where("a == b")}, {where("a == true")}, {where(`a == "true"`)},
		{"rule r onEvent quote", where("true")},
		{"(quote &key :a 1 :b X)", "( QUOTE &KEY :b x :A 1 )"}, {`(quote &key :a 1 :b "X")`}, {"(quote :a 1 :b x)"}, {"(quote :b x :a 1)"},
	} {
		key := is.Must(rule.Parse(alike[0])).Key()
		if other, ok := seen[key]; ok {
			t.Errorf("%s is taken for %s", alike[0], other)
		}
		seen[key] = alike[0]
		for _, text := range alike[1:] {
			is.Equal(t, is.Must(rule.Parse(text)).Key(), key)
		}
	}
}

func TestIndexAgreesWithEachFilter(t *testing.T) {
	pick := func(t *rapid.T, from ...string) string { return rapid.SampledFrom(from).Draw(t, "") }
	value := func(t *rapid.T) string {
		return pick(t, "1", "2", "2.5", "3", "-1", `"s"`, "9007199254740992", "9007199254740993")
	}
	filters := rapid.Custom(func(t *rapid.T) *rule.Filter {
		text := "rule r onEvent " + pick(t, "a", "b", "a, b") + " where "
		for i := range rapid.IntRange(1, 3).Draw(t, "terms") {
			if i > 0 {
				text += pick(t, " and ", " and ", " or ", " and not ")
			}
			text += fmt.Sprintf(pick(t, "%s %s %s", "%[3]s %[2]s %[1]s"), pick(t, "x", "y"), pick(t, "<", "<=", "==", "!=", ">", ">="), value(t))
		}
		return is.Must(rule.Parse(pick(t, text, text, text, "(a . *)", "(* &key :x 2)")))
	})
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfN(filters, 1, 12).Draw(t, "filters")
		var index rule.Index[int]
		for i, f := range all {
			index.Add(f, i)
		}
		index.Remove(all[0], 0)
		for range 20 {
			event := kqml.MustParse(fmt.Sprintf("(%s :x %s %s %s)", pick(t, "a", "B", "c"), value(t), pick(t, ":y", ":z"), value(t)))
			got := index.Match(nil, event)
			for i, f := range all {
				if slices.Contains(got, i) != (i > 0 && f.Match(event)) {
					t.Fatalf("the index is wrong about %s and %s", f, event)
				}
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(where(`not (a.b + 1) * -2 >= 3 or c == "x"`))
	f.Add("(a &key :b (c . *))")
	f.Fuzz(func(t *testing.T, text string) {
		if filter, err := rule.Parse(text); err == nil {
			filter.Match(kqml.MustParse("(quote :a (:b 1) :c x)"))
			is.Equal(t, is.Must(rule.Parse(filter.String())).Key(), filter.Key())
		}
	})
}

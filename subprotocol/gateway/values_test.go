package gateway_test

import (
	"context"
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// These types are written in JSON by package json, which knows nothing of the gateway.
type (
	scalars struct {
		Signed   int64       `json:"signed"`
		Unsigned uint64      `json:"unsigned"`
		Small    int8        `json:"small"`
		Real     float64     `json:"real"`
		Flag     bool        `json:"flag"`
		Text     string      `json:"text"`
		Word     kqml.Symbol `json:"word"`
		Blob     []byte      `json:"blob"`
		When     time.Time   `json:"when"`
	}
	optionals struct {
		Text  *string        `json:"text,omitempty"`
		Count *int           `json:"count,omitempty"`
		Flag  *bool          `json:"flag,omitempty"`
		Word  *kqml.Symbol   `json:"word,omitempty"`
		List  *[]string      `json:"list,omitempty"`
		Empty *struct{}      `json:"empty,omitempty"`
		Table *map[int]int64 `json:"table,omitempty"`
	}
	nested struct {
		Lines  []scalars                      `json:"lines"`
		Holes  []*optionals                   `json:"holes"`
		ByName map[string]*scalars            `json:"by-name"`
		Grid   [2][]float64                   `json:"grid"`
		Deep   map[string]map[uint64][]string `json:"deep"`
	}
	carrying[T any] struct {
		Value T `json:"value"`
	}
)

var awkwardTexts = []string{"", "nil", "t", ":key", "12", `") (exit`, `\`, "a b", "é\u2028\n\x00", "#3\"", "json-object", "Key", "key"}

// fill makes no nil slice or map, as KQML has only empty ones.
func fill(random *rand.Rand, v reflect.Value) {
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(random.Int64N(1<<33), random.Int64N(1e9)).UTC()))
	case kind == reflect.String:
		v.SetString(awkwardTexts[random.IntN(len(awkwardTexts))])
	case kind == reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case v.CanInt():
		v.SetInt([]int64{0, math.MinInt64, math.MaxInt64, 1<<53 + 1, random.Int64()}[random.IntN(5)])
	case v.CanUint():
		v.SetUint([]uint64{0, math.MaxUint64, random.Uint64()}[random.IntN(3)])
	case v.CanFloat():
		v.SetFloat([]float64{0, 1e21, 5e-324, -math.MaxFloat64, random.NormFloat64()}[random.IntN(5)])
	case kind == reflect.Pointer && random.IntN(3) > 0:
		v.Set(reflect.New(v.Type().Elem()))
		fill(random, v.Elem())
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(random, v.Field(i))
		}
	case kind == reflect.Slice || kind == reflect.Array:
		if length := random.IntN(3); kind == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), length, length))
		}
		for i := range v.Len() {
			fill(random, v.Index(i))
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range random.IntN(3) {
			key := reflect.New(v.Type().Key()).Elem()
			elem := reflect.New(v.Type().Elem()).Elem()
			fill(random, key)
			fill(random, elem)
			v.SetMapIndex(key, elem)
		}
	}
}

func exactly(text string) any { return is.Must(jsonschema.UnmarshalJSON(strings.NewReader(text))) }

// compiled fails unless the schema is valid.
func compiled(t *testing.T, schema any) *jsonschema.Schema {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	compiler.AssertContent()
	is.OK(t, compiler.AddResource("urn:schema", exactly(string(is.Must(json.Marshal(schema))))))
	return is.Must(compiler.Compile("urn:schema"))
}

func within(value any, path ...string) any {
	for _, step := range path {
		value = value.(map[string]any)[step]
	}
	return value
}

func checkValuesSurvive[T any](t *testing.T) {
	s := exposing(t, "mirror")
	received := make(chan T, 1)
	reflects := object.Ask[carrying[T], T](object.NewSubprotocol("mirroring"), "reflect")
	is.Must(s.Add("mirror", is.Must(object.NewKind("mirror", object.HandleFunc(reflects, func(_ context.Context, c carrying[T]) (T, error) {
		received <- c.Value
		return c.Value, nil
	}))), nil))
	described := within(exactly(s.do("GET /openapi.json")[4:]), "paths", "/objects/mirror/reflect", "post")
	takes := compiled(t, within(described, "requestBody", "content", "application/json", "schema"))
	gives := compiled(t, within(described, "responses", "200", "content", "application/json", "schema"))
	is.Equal(t, gives.Validate("text") != nil, true)

	for seed := range uint64(is.Scaled(100, 1000)) {
		var sent carrying[T]
		fill(rand.New(rand.NewPCG(seed, 0)), reflect.ValueOf(&sent).Elem())
		body := string(is.Must(json.Marshal(sent)))
		status, answer, _ := strings.Cut(s.do("POST /objects/mirror/reflect "+body), " ")
		if status != "200" {
			t.Fatalf("seed %d: %s gave %s", seed, body, answer)
		}
		is.Equal(t, is.Must(kqml.Marshal(<-received)), is.Must(kqml.Marshal(sent.Value)))
		var back T
		is.OK(t, json.Unmarshal([]byte(answer), &back))
		is.Equal(t, back, sent.Value)
		is.OK(t, takes.Validate(exactly(body)))
		is.OK(t, gives.Validate(exactly(answer)))
	}
}

func TestValuesSurviveAndFitTheirSchemas(t *testing.T) {
	t.Run("scalars", checkValuesSurvive[scalars])
	t.Run("optionals", checkValuesSurvive[optionals])
	t.Run("nested", checkValuesSurvive[nested])
	t.Run("a list", checkValuesSurvive[[]*int64])
	t.Run("a map", checkValuesSurvive[map[int8]optionals])
}

func randomJSON(random *rand.Rand, depth int) any {
	text := func() string { return awkwardTexts[random.IntN(len(awkwardTexts))] }
	switch choice := random.IntN(4 + min(depth, 1)*4); choice {
	case 0:
		return []any{nil, true, false}[random.IntN(3)]
	case 1:
		return json.Number([]string{"0", "-1.50", "18446744073709551617", "1E+3"}[random.IntN(4)])
	case 2, 3:
		return text()
	case 4, 5:
		array := []any{}
		for range random.IntN(4) {
			array = append(array, randomJSON(random, depth-1))
		}
		return array
	}
	members := map[string]any{}
	for range random.IntN(3) {
		members[text()] = randomJSON(random, depth-1)
	}
	return members
}

func TestJSONOfNoParticularTypeSurvives(t *testing.T) {
	s := exposing(t, "echo")
	for seed := range uint64(is.Scaled(300, 3000)) {
		sent := randomJSON(rand.New(rand.NewPCG(seed, 0)), 3)
		answer := s.do(`POST /objects/echo/echo {"value":` + string(is.Must(json.Marshal(sent))) + "}")
		is.Equal(t, exactly(strings.TrimPrefix(answer, "200 ")), sent)
	}
}

func TestTypesThatJSONLacksHaveAForm(t *testing.T) {
	type odd struct {
		Wait  time.Duration
		Marks map[[2]int]string
	}
	s := exposing(t, "mirror")
	reflects := object.Ask[odd, odd](object.NewSubprotocol("mirroring"), "reflect")
	is.Must(s.Add("mirror", is.Must(object.NewKind("mirror", object.HandleFunc(reflects, func(_ context.Context, o odd) (odd, error) { return o, nil }))), nil))
	const value = `{"wait":"1m30s","marks":[[[1,2],"x"]]}`
	is.Equal(t, s.do("POST /objects/mirror/reflect "+value), "200 "+value)
	s.fails(`POST /objects/mirror/reflect {"wait":"soon"}`, "400", object.ErrBadArgument, `"field":"wait"`, "1m30s")
	s.fails(`POST /objects/mirror/reflect {"marks":[[[1,"2"],"x"]]}`, "400", object.ErrBadArgument, `"field":"marks[0][1]"`)
}

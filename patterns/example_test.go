package patterns_test

import (
	"context"
	"fmt"
	"iter"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns"
)

// A stream may be endless: it runs only a little ahead of the loop, and ends with it.
func ExampleStream() {
	type steps struct{ By int }
	multiples := patterns.NewStream[steps, int](object.NewSubprotocol("arithmetic"), "multiples")
	kind := is.Must(object.NewKind("tables", patterns.HandleStream(multiples, func(_ *struct{}, _ context.Context, s steps) iter.Seq2[int, error] {
		return func(yield func(int, error) bool) {
			for n := s.By; yield(n, nil); {
				n += s.By
			}
		}
	})))

	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	tables := is.Must(exe.Add("tables", kind, &struct{}{}))
	for n, err := range multiples.All(context.Background(), tables.Shadow(), steps{By: 7}) {
		if err != nil || n > 21 {
			break
		}
		fmt.Println(n)
	}
	// Output:
	// 7
	// 14
	// 21
}

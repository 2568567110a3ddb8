package negotiate_test

import (
	"context"
	"fmt"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/tuplespace"
)

func Example() {
	ctx, exe := context.Background(), is.Must(object.Start(object.Config{}))
	defer exe.Close()
	space := is.Must(tuplespace.Host(exe, "talks", tuplespace.Limits{}))
	facilitator := is.Must(negotiate.Facilitate(ctx, exe, space, negotiate.Config{
		Topic: "delivery", Parties: []string{"buyer", "seller"},
		Catalog: func(map[string]negotiate.Task) []negotiate.Policy {
			return []negotiate.Policy{
				{Name: "air", Measures: negotiate.Figures{"days": 1, "price": 90}},
				{Name: "rail", Measures: negotiate.Figures{"days": 4, "price": 30}},
				{Name: "sea", Measures: negotiate.Figures{"days": 20, "price": 10}},
			}
		},
	}))
	for name, quality := range map[string]negotiate.Quality{
		"buyer":  {AtMost: negotiate.Figures{"days": 7}},
		"seller": {Minimize: negotiate.Figures{"price": 1}},
	} {
		is.Must(negotiate.Join(ctx, exe, exe.Local("talks"), negotiate.Party{Topic: "delivery", Name: name, Condition: negotiate.Condition{Quality: quality}}))
	}
	for agreement := range facilitator.Watch(ctx) {
		fmt.Println(agreement.Policy)
		for _, option := range agreement.Options {
			if option.Lost != "" {
				fmt.Printf("not %s: %s\n", option.Name, option.Lost)
			}
		}
		break
	}
	// Output:
	// rail
	// not air: its utility 0.111 is below the 0.333 of rail
	// not sea: buyer rejects it: days is 20, and must be at most 7
}

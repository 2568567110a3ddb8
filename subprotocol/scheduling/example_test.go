package scheduling_test

import (
	"context"
	"fmt"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/scheduling"
)

// The second task of a contract uses the answer to the first.
func Example() {
	ctx := context.Background()
	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	scheduler := is.Must(scheduling.Host(exe, scheduling.Config{})).Shadow()

	type number struct{ N int }
	square := object.Ask[number, int](object.NewSubprotocol("arithmetic"), "square")
	kind := is.Must(object.NewKind("calculator", object.HandleFunc(square, func(_ context.Context, a number) (int, error) { return a.N * a.N, nil })))
	is.Must(exe.Add("calculator", kind, nil))

	ref := is.Must(scheduling.Submit.Call(ctx, scheduler, scheduling.Contract{Name: "power", Tasks: []scheduling.Task{
		{Name: "first", Provider: "calculator", Do: kqml.MustParse("(square :n 3)")},
		{Name: "second", Provider: "calculator", Do: kqml.MustParse("(square :n $first)")},
	}}))
	var last scheduling.Progress
	for progress, err := range scheduling.Follow(ctx, scheduler, ref) {
		last = is.Must(progress, err)
	}
	fmt.Println(last.State, is.Must(scheduling.AskResult.Call(ctx, scheduler, scheduling.TaskRef{Ref: ref, Task: "second"})))
	// Output: done 81
}

package subprotocol_test

import (
	"context"
	"fmt"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol"
)

// A caller that knows only its goal and one fact works out how to open a safe.
func ExampleReach() {
	type safe struct {
		Door kqml.Symbol `kqml:"door,readonly"`
	}
	type combination struct {
		Code int `kqml:",required"`
	}
	opening := object.NewSubprotocol("opening", object.States("door", "locked", "unlocked", "open"))
	unlock := object.Achieve[combination, bool](opening, "unlock", object.Leads("locked", "unlocked"))
	pull := object.Achieve[struct{}, bool](opening, "pull", object.Leads("unlocked", "open"))
	kind := is.Must(object.NewKind("safe",
		object.Handle(unlock, func(_ *safe, _ context.Context, c combination) (bool, error) {
			if c.Code != 1998 {
				return false, object.ErrDenied
			}
			return true, nil
		}),
		object.Handle(pull, func(*safe, context.Context, struct{}) (bool, error) { return true, nil })))

	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	shadow := is.Must(exe.Add("safe", kind, &safe{})).Shadow()
	for _, step := range is.Must(subprotocol.Reach(context.Background(), shadow, "open", subprotocol.Facts{"code": 1998})) {
		fmt.Println(step.Operation, "leads from", step.From, "to", step.To)
	}
	// Output:
	// unlock leads from locked to unlocked
	// pull leads from unlocked to open
}

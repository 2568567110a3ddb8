package object_test

import (
	"context"
	"fmt"
	"log"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

func ExampleWatch() {
	type Lamp struct {
		On bool `kqml:"on"`
	}
	ctx := context.Background()
	exe, _ := object.Start(object.Config{})
	defer exe.Close()
	kind, _ := object.NewKind("lamp")
	state := &Lamp{}
	lamp, _ := exe.Add("lamp", kind, state)

	changes, err := object.Watch[bool](ctx, lamp.Shadow(), "on")
	if err != nil {
		log.Print(err)
		return
	}
	_ = lamp.Do(ctx, func(context.Context) error {
		state.On = true
		return nil
	})
	for on, err := range changes.All(ctx) {
		fmt.Println(on, err)
		if on {
			break
		}
	}
	// Output:
	// false <nil>
	// true <nil>
}

type parrot struct{}

func (*parrot) repeat(_ context.Context, r *object.Request) error {
	return r.Reply(kqml.NewMessage(kqml.Tell, r.Message().Content()))
}

func ExampleDefault() {
	exe, _ := object.Start(object.Config{})
	defer exe.Close()
	kind, _ := object.NewKind("parrot", object.Default((*parrot).repeat))
	polly, _ := exe.Add("polly", kind, &parrot{})

	reply, err := polly.Shadow().Ask(context.Background(), kqml.MustParseMessage("(evaluate :content (+ 1 2))"))
	fmt.Println(reply.Content(), err)
	// Output: (+ 1 2) <nil>
}

package facilitator_test

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/bondkqml/bond/directory/facilitator"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// An agent that knows nothing of Bond asks whoever can add, and an object answers.
func Example() {
	exe := is.Must(object.Start(object.Config{Listen: []string{"tcp://127.0.0.1:0"}}))
	defer exe.Close()
	f := is.Must(facilitator.Host(exe, facilitator.Config{}))

	type terms struct{ A, B int }
	sum := object.Ask[terms, int](object.NewSubprotocol("arithmetic"), "sum")
	kind := is.Must(object.NewKind("adder", object.HandleFunc(sum, func(_ context.Context, t terms) (int, error) { return t.A + t.B, nil })))
	_ = f.Serve(is.Must(exe.Add("adder", kind, nil)), kqml.MustPattern("(request &key :content (sum . *))"))

	agent := is.Must(net.Dial("tcp", strings.TrimPrefix(exe.URLs()[0], "tcp://")))
	defer agent.Close()
	is.Must(fmt.Fprintln(agent, "(register :name ann) (request :reply-with q :content (sum :a 2 :b 3))"))
	answer := is.Must(kqml.NewReader(agent).Read())
	fmt.Println(answer.Verb(), answer.Content())
	// Output: reply 5
}

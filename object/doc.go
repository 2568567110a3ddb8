// Package object hosts Go values as objects that speak KQML, and calls such
// objects in this process or another.
//
// Declare a subprotocol once. The declaration serves both ends:
//
//	var Counting = object.NewSubprotocol("counting")
//	var Add = object.Achieve[AddArgs, int](Counting, "add")
//
//	type AddArgs struct{ N int } // (add :n 2)
//
// An object is a pointer to a struct, whose tagged fields are its properties,
// and a [Kind] that binds operations to its methods:
//
//	type Counter struct{ Value int `kqml:"value"` }
//
//	func (c *Counter) Add(ctx context.Context, a AddArgs) (int, error) {
//		c.Value += a.N
//		return c.Value, nil
//	}
//
//	kind, err := object.NewKind("counter", object.Handle(Add, (*Counter).Add))
//	exe, err := object.Start(object.Config{Listen: []string{"tcp://127.0.0.1:6200"}})
//	obj, err := exe.Add("counter", kind, &Counter{})
//
// A [Shadow] stands for an object wherever it is:
//
//	other, err := object.Start(object.Config{Connect: []string{"tcp://127.0.0.1:6200"}})
//	counter, err := other.Find(ctx, "counter")
//	n, err := Add.Call(ctx, counter, AddArgs{N: 2})
//
// # Handlers
//
// An object handles one message at a time, so its state needs no lock; other
// goroutines reach it through [Object.Do]. Messages from one sender to one
// receiver arrive in order. A handler may block, sleep or panic without
// holding up other objects.
//
// Pass a handler's context to the calls that it waits for. The context names
// the object as the sender, and lets a wait that could never end, as when A
// asks B and B asks A, fail at once with [ErrCycle]. Give goroutines that the
// handler does not wait for [Object.Context] instead.
//
// # Waiting
//
// [Operation.Call] blocks. [Operation.Start] returns a [Slot], which is a
// future or takes a callback; so do [Watch] and [Event.Subscribe], for
// subscriptions. The methods of [Shadow] and a [Default] handler do the same
// with plain messages, and work with agents that are not Bond.
//
// Sends are at most once. A wait whose context has no deadline ends after
// [Limits].Wait, and one whose link breaks ends at once. Failures carry a
// [Code] that [errors.Is] finds on either side of the wire.
package object

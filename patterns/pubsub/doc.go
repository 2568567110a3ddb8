// Package pubsub is publish/subscribe for clients that move. A network of
// dispatchers keeps a client's events while it is away, and gives them to it
// wherever it comes back: each once, in causal order.
//
//	err := pubsub.Host(exe, pubsub.Config{Neighbors: []string{"tcp://127.0.0.1:6201"}})
//
// A client may be in any executable, and may both publish and subscribe:
//
//	client, err := pubsub.Connect(ctx, exe, "tcp://127.0.0.1:6200")
//	err = client.Subscribe(ctx, "rule cheap onEvent quote where price < 370")
//	err = client.Publish(ctx, Quote{Price: 300}) // (quote :price 300)
//	event, err := client.Next(ctx)
//
//	err = client.MoveOut(ctx)
//	err = client.MoveIn(ctx, "tcp://127.0.0.1:6201")
//
// What cannot be delivered is reported in a [Gap]. docs/pubsub.md states each
// guarantee, and the faults under which it holds.
package pubsub

// Package cluster runs executables on NATS, for more machines than one central directory serves.
// They then need no listener, and no executable is special:
//
//	exe, err := object.Start(object.Config{Name: "alpha"})
//	c, err := cluster.Join(ctx, exe, cluster.Config{URL: "nats://127.0.0.1:4222"})
//	counter, err := exe.Find(ctx, "counter") // wherever it is
//
// [Join] gives links and a directory. The methods of [Cluster] add events, checkpoints that
// outlive their executable, and patterns that see every facilitator's messages. The Cluster
// field of bond.Config sets up all of it.
//
// A name has one owner. An executable holds its names by a lease, and stops serving them before
// that can run out. docs/cluster.md gives the subjects, the guarantees and the permissions.
package cluster

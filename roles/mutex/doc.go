// Package mutex is mutual exclusion by voting, with no holder of all locks. A node asks
// the others whether it may have some resources, and locks them when all have allowed it:
//
//	doors, err := mutex.New(node, mutex.Config[string]{Name: "doors"})
//	err = doors.Lock(ctx, 0, "north", "south")
//	defer doors.Unlock("north", "south")
//
// Resources that conflict are never locked at once, whatever is lost, late or cut off.
// The price is that a node which needs the vote of a silent one gets no lock, and that
// a lock never expires.
package mutex

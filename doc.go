// Package bond assembles a whole server from the other packages, as bondexec
// serve does: an executable with a facilitator, a directory, a store, agent
// control and, if asked for, a dispatcher of events and agvents, databases,
// views, wrappers, a scheduler, trust and a place in a cluster. This is bondexec serve with one more kind:
//
//	func main() {
//		bond.Main(checkpoint.Of[Counter]{Kind: counterKind, Durable: true})
//	}
//
// [Start] gives the same server to a program that has other things to do.
//
// To learn Bond, start with package object, which is all that most programs need.
package bond

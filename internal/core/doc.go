// Package core is the runtime behind package object. It joins the parts in the folders beneath it,
// each of which owns its state and its mutex, and knows nothing of this package.
//
// Begin with messagepath.go, which follows a message from the socket to its handler and back.
// The other direction, from a caller to its answer, is in shadow.go.
//
// Package object declares its Executable, Object, Shadow, Request, Link, Connection and Kind as the
// types of the same names here. So Bond's own packages can convert a pointer and reach the methods
// that users do not see, as package inside does, and no other module can. For that to hide anything,
// those types must have neither exported nor embedded fields.
//
// Where a method has a namesake in package object, that one has the full description.
package core

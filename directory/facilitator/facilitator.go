// Package facilitator lets existing KQML agents use an executable as they would
// the TRIPS Facilitator, and lets an executable join a facilitator of theirs.
//
// [Host] adds the object named facilitator. Agents that connect can then
// register names, join groups, subscribe to patterns, broadcast, advertise and
// have questions brokered. Agents and objects are equals: each names the other
// in :receiver, and [object.Executable.Find] finds both.
//
//	f, err := facilitator.Host(exe, facilitator.Config{})
//	err = f.Serve(adder, kqml.MustPattern("(request &key :content (add . *))"))
//	reply, err := f.Subscribers().Ask(ctx, kqml.MustParseMessage("(request :content (parse hello))"))
//
// [Join] goes the other way, and offers objects at another facilitator.
package facilitator

import (
	"io"

	"github.com/bondkqml/bond/directory/internal/facilitation"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Name is the facilitator's name, FACILITATOR, spelled as TRIPS does.
const Name = facilitation.Name

// Config adjusts a facilitator. The zero value only routes.
type Config struct {
	// LogDir is the folder for facilitator.log. Empty means no log.
	LogDir string

	// AllowControl lets every client use start-module, chdir and exit, and so run
	// any program. Without it only [Facilitator.Console] and the programs
	// started from there may.
	AllowControl bool

	// AllowLoopbackExit lets clients that connect from a loopback address use
	// exit, which is how the GUIs and batch runners of TRIPS end a system.
	AllowLoopbackExit bool

	// Exit is called for (exit N), and must not block. Nil refuses that request.
	Exit func(code int)

	// Output gets what modules print and the dump requests show. Nil drops it.
	Output io.Writer
}

// A Facilitator routes the messages that name no one receiver. It ends with its
// executable. Its methods are safe for concurrent use.
type Facilitator facilitation.Facilitator

func (f *Facilitator) inner() *facilitation.Facilitator { return (*facilitation.Facilitator)(f) }

// Host adds the facilitator to exe.
func Host(exe *object.Executable, config Config) (*Facilitator, error) {
	f, err := facilitation.Host(exe, facilitation.Config(config))
	return (*Facilitator)(f), err
}

// Serve has the messages that match the pattern, and name no receiver, go to an
// object of this executable too, for as long as it exists. Its replies go to
// their senders.
func (f *Facilitator) Serve(o *object.Object, pattern kqml.Pattern) error {
	return f.inner().Serve(o, pattern)
}

// Subscribers returns a shadow of whoever has subscribed to a pattern that a
// message matches. If nobody has, a question gets [object.ErrSorry].
func (f *Facilitator) Subscribers() *object.Shadow {
	return f.inner().Subscribers()
}

// Console attaches a client that may use the control requests, as the TRIPS
// Facilitator's standard input is. The error of a module that fails to start is
// written to stream even if its input has ended and it has been closed.
func (f *Facilitator) Console(stream io.ReadWriteCloser) error {
	return f.inner().Console(stream)
}

package wrapper

import (
	"context"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns"
)

// ErrExit is the failure of a [Run] whose program did not exit with 0.
const ErrExit object.Code = "exit-status"

var subprotocol = object.NewSubprotocol("user-access", object.Doc("A command-line program."))

// The members of the subprotocol. A call of Wait needs a deadline of its own, if the
// program may outlast [object.Limits].Wait.
var (
	Start  = object.Achieve[Launch, Ref](subprotocol, "start", object.Doc("Starts the program, and names the run."))
	Write  = object.Achieve[Input, struct{}](subprotocol, "write", object.Doc("Writes to a run's input. Answers once the program has room for it."))
	Signal = object.Achieve[Interruption, struct{}](subprotocol, "signal", object.Doc("Sends a signal to a run's process group."))
	Wait   = object.Ask[Ref, Exit](subprotocol, "wait", object.Doc("Answers once a run has ended."))
	Read   = patterns.NewStream[Ref, Chunk](subprotocol, "read", object.Doc("Gives a run's output, from its start to its end."))

	Output = object.Emits[Chunk](subprotocol, "output", object.Doc("A run has written something."))
	Exited = object.Emits[Exit](subprotocol, "exited", object.Doc("A run has ended."))

	run = object.Achieve[Job, yield](subprotocol, "run", object.Doc("Runs the program on an input, and answers with its output. Any exit but 0 is an error."))
)

// A Launch says how to start the program.
type Launch struct {
	Args    []string      `kqml:",omitempty" doc:"Each becomes one argument, after the operator's own."`
	Timeout time.Duration `kqml:",omitempty" doc:"Shortens the operator's time limit."`
}

// A Job is a run with all of its input.
type Job struct {
	Launch
	Input string `kqml:",omitempty" doc:"The whole of its standard input."`
	Bytes []byte `kqml:",omitempty" doc:"Follows the input, for what is not text."`
}

// A Result is all that a run wrote.
type Result struct {
	Output string
	Bytes  []byte // Bytes takes the place of Output, if that is not UTF-8.
	Errors string
}

// A yield is a Result as it is sent. With bytes it has no :output, which a task would take for an empty one.
type yield struct {
	Output *string `kqml:",omitempty"`
	Bytes  []byte  `kqml:",omitempty"`
	Errors string  `kqml:",omitempty"`
}

// A Ref names a run.
type Ref struct {
	Run kqml.Symbol `kqml:",required" doc:"From the answer to start."`
}

// Input is for a run's standard input.
type Input struct {
	Ref
	Text  string `kqml:",omitempty"`
	Bytes []byte `kqml:",omitempty" doc:"Follows the text, for what is not."`
	Close bool   `kqml:",omitempty" doc:"Ends the input after this."`
}

// An Interruption is a signal for a run.
type Interruption struct {
	Ref
	Signal kqml.Symbol `kqml:",required" doc:"HUP, INT, QUIT, TERM, KILL, USR1, USR2, STOP or CONT."`
}

// A Chunk is some of a run's output. It need not be a whole line.
type Chunk struct {
	Ref
	Stream kqml.Symbol // Stream is stdout or stderr.
	Text   string      `kqml:",omitempty"`
	Bytes  []byte      `kqml:",omitempty"` // Bytes takes the place of Text, if that is not UTF-8.
}

// An Exit says how a run ended.
type Exit struct {
	Ref
	Code   int         // Code is -1 after a signal.
	Signal kqml.Symbol `kqml:",omitempty"`
	Limit  kqml.Symbol `kqml:",omitempty"` // Limit is time or output, if passing that limit ended the run.
}

// Run runs a wrapper's program to its end. If ctx ends first, or without a deadline after
// [object.Limits].Wait, the program is stopped. The error is [ErrExit] unless it exits with 0,
// [object.ErrLimit] if it passes a limit, and [object.ErrClosed] if it is ended from outside.
func Run(ctx context.Context, wrapper *object.Shadow, job Job) (result Result, err error) {
	question, err := run.Message(job)
	if err != nil {
		return result, err
	}
	slot, err := wrapper.Open(ctx, question) // Unlike a call, a slot sends discard when it is closed.
	if err != nil {
		return result, err
	}
	defer slot.Close()
	answer, err := slot.Next(ctx)
	if err == nil {
		err = kqml.Unmarshal(answer.Content(), &result)
	}
	return result, err
}

package script

import (
	"io"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// The functions that a behaviour may define.
const (
	OnServer     = "on_server"
	OnSubscriber = "on_subscriber"
)

// What a script may ask its host, beside KQML's ask-one, achieve and tell at a subscriber.
const (
	AskMatching      = "matching" // the content is the attributes to match
	AskSubscriptions = "subscriptions"
	AskNeighbors     = "neighbors"
	AskRoutes        = "routes"
	AskTypes         = "types"
)

// Limits bound one run. Package agvent describes them.
type Limits struct {
	Steps, Memory, Size, Clones int
	Time                        time.Duration
}

// A Job is one run of a behaviour.
type Job struct {
	Hash   string
	Source string `kqml:",omitempty"`
	Hook   string `kqml:",omitempty"` // If Hook is empty, only the top level runs.

	Content, Goals, Beliefs, Sealed kqml.Value `kqml:",omitempty"`
	Path                            []string   `kqml:",omitempty"`

	Server string   `kqml:",omitempty"`
	Client string   `kqml:",omitempty"` // Client is set at a subscriber.
	Opened []string `kqml:",omitempty"`
}

// A Result is what a run has asked for.
type Result struct {
	Hooks    []string     `kqml:",omitempty"` // Hooks lists those that are defined, for a job that names none.
	Clones   []Clone      `kqml:",omitempty"`
	Reports  []kqml.Value `kqml:",omitempty"`
	Delivery kqml.Value   `kqml:",omitempty"`
	Beliefs  kqml.Value   `kqml:",omitempty"` // Beliefs are as a run that delivers has left them.
	Fault    *Fault       `kqml:",omitempty"` // A result with a Fault has only reports beside it.
	Took     time.Duration
}

// A Clone is for a server, or for one of its clients.
type Clone struct {
	Server  string
	Client  string     `kqml:",omitempty"`
	Beliefs kqml.Value `kqml:",omitempty"`
}

// A Fault is why a behaviour cannot go on.
type Fault struct {
	Code    object.Code
	Comment string
	Line    int `kqml:",omitempty"`
}

func (f *Fault) Error() string { return f.Comment }

// Unwrap returns the code.
func (f *Fault) Unwrap() error { return f.Code }

// What the pipes carry. A worker says ready, and then for each order any number of
// questions and one done.
const (
	verbReady  = "worker-ready"
	verbRun    = "run"
	verbAnswer = "answer"
	verbDone   = "done"
)

type runRequest struct {
	Job
	Forget bool `kqml:",omitempty"` // Forget has all compiled behaviours dropped first.
}

type answer struct {
	Value kqml.Value `kqml:",omitempty"`
	Fault *Fault     `kqml:",omitempty"`
}

func send(w io.Writer, verb string, content any) error {
	text, err := kqml.Append([]byte("("+verb+" :content "), content)
	if err == nil {
		_, err = w.Write(append(text, ")\n"...))
	}
	return err
}

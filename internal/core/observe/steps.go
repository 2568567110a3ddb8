package observe

import (
	"time"

	"github.com/bondkqml/bond/kqml"
)

// A Step is one part of a request: a message that an object has handled, or a question that no Bond
// object has. Each item of the resident's (steps) is one, told when it has ended.
type Step struct {
	ID     string `json:"id"`
	Parent string `json:"parent,omitempty" kqml:",omitempty"` // This is the step that caused it, or empty for the first.
	Root   string `json:"root"`                               // This is the first step of its request.
	Trace  string `json:"trace,omitempty" kqml:",omitempty"`  // This is its W3C trace id, if it has one.

	At        time.Time   `json:"at"` // This is when its message arrived.
	Object    string      `json:"object"`
	Caller    string      `json:"caller"`
	Operation string      `json:"operation"`
	Way       kqml.Symbol `json:"way"`                              // This is call, send, stream, post, alarm or event.
	Code      kqml.Symbol `json:"code,omitempty" kqml:",omitempty"` // This is empty unless it has failed.

	// These four add up to its whole time.
	Queued  time.Duration `json:"queued_ns" kqml:",omitempty"`
	Handler time.Duration `json:"handler_ns" kqml:",omitempty"`
	Disk    time.Duration `json:"disk_ns" kqml:",omitempty"`    // It waited for its state to be loaded or stored.
	Waiting time.Duration `json:"waiting_ns" kqml:",omitempty"` // It waited for others, or had put its answer off.
}

// Took returns the step's whole time.
func (s *Step) Took() time.Duration { return s.Queued + s.Handler + s.Disk + s.Waiting }

// An OperationName tells one operation of a kind from the others.
type OperationName struct {
	Kind        string `json:"kind"`
	Subprotocol string `json:"subprotocol"`
	Operation   string `json:"operation"`
}

// OtherOperation stands for whatever a kind has not declared. Once an executable has figures for
// MaxOperations, it also stands for the kind of any further one.
const (
	OtherOperation = "_OTHER"
	MaxOperations  = 256
)

// OperationFigures count what has been handled while somebody has been asking for them.
type OperationFigures struct {
	OperationName
	Count     int64         `json:"count"`
	Errors    int64         `json:"errors"`
	Time      time.Duration `json:"time_ns"`   // This is the sum of the times from arrival to answer.
	Latencies []int64       `json:"latencies"` // This is their histogram. See [LatencyBound].
}

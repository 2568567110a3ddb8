package scheduling

import (
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Name is the object that [Host] adds, unless it is given another.
const Name = "scheduler"

// ErrNoProvider refuses a contract with a task that nobody can do. One whose tasks wait
// for each other gets [object.ErrCycle].
const ErrNoProvider object.Code = "no-provider"

// What a scheduler speaks.
var (
	scheduling = object.NewSubprotocol("scheduling", object.Doc("Contracts: sets of tasks, which the scheduler gives to providers."))

	Submit       = object.Achieve[Contract, Ref](scheduling, "submit", object.Doc("Checks a contract, stores it, and starts it."))
	Cancel       = object.Achieve[Ref, Status](scheduling, "cancel", object.Doc("Ends a contract, and answers with how it has ended."))
	AskStatus    = object.Ask[Ref, Status](scheduling, "status", object.Doc("Says how a contract and each of its tasks stand."))
	AskResult    = object.Ask[TaskRef, kqml.Value](scheduling, "result", object.Doc("Gives the answer to a task that is done."))
	AskContracts = object.Ask[struct{}, []Status](scheduling, "contracts", object.Doc("Lists the contracts, oldest first, without their tasks."))

	Progressed = object.Emits[Progress](scheduling, "progress", object.Doc("A task has changed its state, or a contract has ended."))
)

var bidding = object.NewSubprotocol("bidding", object.Doc("For providers that have a say in which tasks they get."))

// Bid asks a provider what it would charge. The lowest bid wins, and a provider that does not
// speak this counts as bidding 1. It fails with [object.ErrBusy] for "not now", with
// [object.ErrBadArgument] for a task that makes no sense, and in any other way for "not me".
//
// A bid binds to nothing. A bidder that answers a task later may use [object.Reply.Keep], to
// learn when the task is no longer wanted.
var Bid = object.Ask[Call, Offer](bidding, "bid", object.Doc("Says what a task would cost. The error busy means not now, and any other means no."))

// A Call asks for bids.
type Call struct {
	Do kqml.Value `kqml:",required" doc:"The content of the task's message."`
}

// An Offer is a bid, in whatever unit the providers agree on.
type Offer struct{ Cost float64 }

// A Contract is a set of tasks. It fails as soon as one of them does.
type Contract struct {
	Name     kqml.Symbol   `kqml:",required"`
	Deadline time.Duration `kqml:",omitempty" doc:"From when it is accepted. By default an hour."`
	Tasks    []Task        `kqml:",required"`
}

// A Task is one message, to be answered by one provider.
type Task struct {
	Name kqml.Symbol `kqml:",required"`

	// Do is the content. In it the word $NAME stands for the answer to that task, $NAME.KEY
	// for what follows a keyword there, and $$ for a $ at the start of a word.
	Do       kqml.Value  `kqml:",required"`
	Verb     kqml.Symbol `kqml:",omitempty"` // Verb is request by default.
	Ontology kqml.Symbol `kqml:",omitempty"`

	// After names the tasks that must be done first, besides those whose answers it uses.
	After []kqml.Symbol `kqml:",omitempty"`

	// Provider is a name, and Needs are constraints as for [object.Executable.Find]. At least
	// one of the two must be given.
	Provider kqml.Symbol  `kqml:",omitempty"`
	Needs    []kqml.Value `kqml:",omitempty"`

	// Timeout, if not 0, is how long a provider may take before it counts as lost. Attempts is
	// how many may be lost before the task fails: 3.
	Timeout  time.Duration `kqml:",omitempty"`
	Attempts int           `kqml:",omitempty"`
}

// A Ref names a contract that has been accepted.
type Ref struct {
	ID kqml.Symbol `json:"id" kqml:",required" doc:"From the answer to submit."`
}

// A TaskRef names one of its tasks.
type TaskRef struct {
	Ref
	Task kqml.Symbol `kqml:",required"`
}

// The states of a task. A contract is Running from the start, and then one of the last three.
const (
	Pending  kqml.Symbol = "pending" // Its turn has not come.
	Waiting  kqml.Symbol = "waiting" // It is waiting for a provider.
	Running  kqml.Symbol = "running"
	Done     kqml.Symbol = "done"
	Failed   kqml.Symbol = "failed"
	Canceled kqml.Symbol = "cancelled"
)

// A Status says how a contract stands.
type Status struct {
	Ref
	State              kqml.Symbol
	Reason             string `kqml:",omitempty"` // Reason says why the contract failed.
	Accepted, Deadline time.Time
	Done, Total        int
	Serial             int64        // Serial is that of the last Progress that this status takes into account.
	Tasks              []TaskStatus `kqml:",omitempty"`
}

// A TaskStatus says how a task stands.
type TaskStatus struct {
	Task     kqml.Symbol `kqml:",omitempty"`
	State    kqml.Symbol
	Provider kqml.Symbol `kqml:",omitempty"` // Provider is the one that has the task, or had it last.
	Reason   string      `kqml:",omitempty"` // Reason says why the task waits, or failed.
}

// Progress is a task's new status or, if it names no task, the end of the contract.
type Progress struct {
	Ref
	TaskStatus
	Done, Total int
	Serial      int64 // Serial counts the contract's changes since the scheduler started.
}

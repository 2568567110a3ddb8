// Package observe holds the contents of the monitoring subprotocol's messages,
// which package object writes and bondmon reads, and keeps secrets out of them.
package observe

import (
	"math/bits"
	"time"

	"github.com/bondkqml/bond/kqml"
)

// Resident is the name of the object that speaks for each executable.
const Resident = "resident"

// These are the resident's two subprotocols, and the operations of the second.
const (
	Monitoring     = "monitoring"
	LocalDirectory = "local-directory"

	Find   = "find"
	Locate = "locate"
)

// A Range asks for one page of a list.
type Range struct {
	Offset uint32 `json:"offset" kqml:",omitempty"`
	Limit  uint32 `json:"limit" kqml:",omitempty"` // 100 by default, and at most MaxPage
}

// MaxPage is the length of the longest page.
const MaxPage = 1000

// A Page is a part of a list of Total items.
type Page[T any] struct {
	Total int `json:"total"`
	Items []T `json:"items"`
}

// An ObjectQuery asks for a page of an executable's objects.
type ObjectQuery struct {
	Range
	Match      string      `json:"match" kqml:",omitempty"` // a part of the name or the kind
	Sort       kqml.Symbol `json:"sort" kqml:",omitempty"`  // a field of Object
	Descending bool        `json:"descending" kqml:",omitempty"`
}

// An Object is one row of the object table.
type Object struct {
	Name        kqml.Symbol   `json:"name"`
	Kind        string        `json:"kind"`
	Queued      int           `json:"queued"` // bytes, including the message in hand
	Handled     int64         `json:"handled"`
	HandlerTime time.Duration `json:"handler_time_ns"` // while watched
	TakeOvers   int64         `json:"take_overs"`
}

// An ObjectName is the argument of inspect.
type ObjectName struct {
	Object kqml.Symbol `kqml:",required"`
}

// An Inspection describes one object.
type Inspection struct {
	Object
	Subprotocols []Subprotocol `json:"subprotocols"`
	Properties   []Property    `json:"properties"`
	Busy         bool          `json:"busy"` // its handlers left no time to read the properties
}

// A Subprotocol is one that an object speaks.
type Subprotocol struct {
	Name       kqml.Symbol `json:"name"`
	Operations []Operation `json:"operations"`
}

// An Operation is a member of a subprotocol.
type Operation struct {
	Name kqml.Symbol `json:"name"`
	Verb kqml.Symbol `json:"verb"`
}

// A Property is one that is not secret.
type Property struct {
	Name     kqml.Symbol `json:"name"`
	Value    kqml.Value  `json:"value"`
	Writable bool        `json:"writable"`
	Redacted bool        `json:"redacted" kqml:",omitempty"` // some or all of Value is a placeholder
}

// A Link is a connection, seen from one end.
type Link struct {
	ID          uint64        `json:"id"`
	Address     string        `json:"address"`
	Peer        string        `json:"peer"`  // if a Bond executable is at the other end
	Names       []string      `json:"names"` // the first few that an agent has registered
	Dialled     bool          `json:"dialled"`
	Age         time.Duration `json:"age_ns"`
	Queued      int64         `json:"queued"` // bytes not yet written
	MessagesIn  int64         `json:"messages_in"`
	MessagesOut int64         `json:"messages_out"`
	BytesIn     int64         `json:"bytes_in"`
	BytesOut    int64         `json:"bytes_out"`
}

// A Slot is an open waiting slot.
type Slot struct {
	Label    kqml.Symbol   `json:"label"`
	Asker    string        `json:"asker"`
	Target   string        `json:"target"`
	Question string        `json:"question"` // the verb and the operation, without arguments
	Age      time.Duration `json:"age_ns"`
	Blocking bool          `json:"blocking"` // the asker's handler is stopped on it
	Events   bool          `json:"events"`   // it is a subscription's
}

// Owed is a question that an executable has taken, and that has no answer yet.
type Owed struct {
	Asker    string
	Target   string
	Question string // This is the verb and the operation, without arguments.
	Age      time.Duration
	Label    string `kqml:",omitempty"`
}

// DeadLetters are the latest messages that reached no handler and no slot.
type DeadLetters struct {
	Counts map[kqml.Symbol]int64 // of all that there have been, by code
	Items  []DeadLetter          // oldest first
}

// A DeadLetter is one message that was not delivered.
type DeadLetter struct {
	At       time.Time    `json:"at"`
	Receiver string       `json:"receiver"`
	Code     kqml.Symbol  `json:"code"`
	Reason   string       `json:"reason"`
	Message  kqml.Message `json:"message" kqml:",omitempty"`
}

// A Batch is the content of each tell of a trace or of the event stream.
type Batch[T any] struct {
	Items []T
	Lost  int64 // how many were dropped since the batch before
}

// A TraceFilter is the argument of trace. The zero value passes everything.
type TraceFilter struct {
	Pattern kqml.Value `kqml:",omitempty"`
}

// The ways that a traced message went.
const (
	In    kqml.Symbol = "in"
	Out   kqml.Symbol = "out"
	Local kqml.Symbol = "local"
)

// Traced is one message as one executable saw it. From and To name its two ends
// as far as they are known there, as in counter@alpha.
type Traced struct {
	At      time.Time    `json:"at" kqml:",omitempty"`
	Way     kqml.Symbol  `json:"-" kqml:",omitempty"`
	From    string       `json:"from"`
	To      string       `json:"to"`
	Message kqml.Message `json:"message" kqml:",required"`

	// Step is the id of the [Step] that handles the message here, if one does and steps are watched.
	Step string `json:"step,omitempty" kqml:",omitempty"`
}

// An Event is something that happened in an executable.
type Event struct {
	At      time.Time
	What    kqml.Symbol
	Subject string // an object or a link
	Detail  string `kqml:",omitempty"`
}

// What an Event may report.
const (
	ObjectAdded   kqml.Symbol = "object-added"
	ObjectRemoved kqml.Symbol = "object-removed"
	LinkOpened    kqml.Symbol = "link-opened"
	LinkBroken    kqml.Symbol = "link-broken"
	Undelivered   kqml.Symbol = "dead-letter"
	TakenOver     kqml.Symbol = "take-over"
	Panicked      kqml.Symbol = "panic"
)

// LatencyBuckets is the length of a latency histogram.
const LatencyBuckets = 26

// LatencyBound returns the upper bound of a bucket. The last bucket has none.
func LatencyBound(bucket int) time.Duration { return time.Microsecond << bucket }

// LatencyBucket returns the bucket that a time falls in.
func LatencyBucket(took time.Duration) int {
	microseconds := uint64(max(took-1, 0) / time.Microsecond)
	return min(bits.Len64(microseconds), LatencyBuckets-1)
}

// ViewRegistry is the name of the object that answers (views) with the names of an executable's views.
const ViewRegistry = "view-registry"

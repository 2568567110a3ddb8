package trace

import (
	"fmt"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
)

// An Entry is a message in a sequence, a note about the sequence, or news of the steps of requests.
type Entry struct {
	Seq int64     `json:"seq" kqml:"-"` // Seq counts from 1.
	At  time.Time `json:"at,omitzero" kqml:",omitempty"`

	// Elapsed is the time since the start of a log. It takes the place of At if the log's date is unknown.
	Elapsed *time.Duration `json:"elapsed_ns,omitempty" kqml:",omitempty"`

	From    string       `json:"from,omitempty" kqml:",omitempty"`
	To      string       `json:"to,omitempty" kqml:",omitempty"`
	Message kqml.Message `json:"message,omitzero" kqml:",omitempty"`
	Note    string       `json:"note,omitempty" kqml:",omitempty"`

	// HandledBy has an id for each place where the message was seen. Any step that handles it has one of them.
	// An entry that has no message adds its other ids to the earlier message which has its first.
	HandledBy []string `json:"handled_by,omitempty" kqml:",omitempty"`

	// Step is set on an entry that tells of a step which has ended.
	Step *observe.Step `json:"step,omitempty" kqml:",omitempty"`

	// Mark is set on a note that tells what the sequence lacks.
	Mark kqml.Symbol `json:"mark,omitempty" kqml:",omitempty"`

	// CopyOf is the Seq of the question that was routed to make this one.
	CopyOf int64 `json:"copy_of,omitempty" kqml:"-"`

	Answers int64         `json:"answers,omitempty" kqml:"-"` // Answers is the Seq of its question.
	Took    time.Duration `json:"took_ns,omitempty" kqml:"-"` // Took is the time since that question.
}

// The marks that a note may have.
const (
	Gap        kqml.Symbol = "gap"        // Messages may be missing here.
	Filtered   kqml.Symbol = "filtered"   // From here on, only those that match a pattern are present.
	Unfiltered kqml.Symbol = "unfiltered" // From here on, there is no pattern.
	StepsLost  kqml.Symbol = "steps-lost" // Steps that ended about now are missing.
	NoSteps    kqml.Symbol = "no-steps"   // An executable tells none of its steps.
)

// IsAboutSteps reports whether e belongs with the requests, and has no row among the messages.
func (e Entry) IsAboutSteps() bool {
	return e.Step != nil || e.isLateArrival() || e.Mark == StepsLost || e.Mark == NoSteps
}

// isLateArrival reports whether e only adds ids to an earlier message.
func (e Entry) isLateArrival() bool { return e.Message.IsZero() && len(e.HandledBy) > 0 }

// LostSteps returns the note that stands in place of n steps.
func LostSteps(n int64, at time.Time) Entry {
	return Entry{At: at, Note: fmt.Sprintf("%d steps lost", n), Mark: StepsLost}
}

// Lost returns the note that stands in place of n messages.
func Lost(n int64) Entry {
	return Entry{Note: fmt.Sprintf("%d messages lost", n), Mark: Gap}
}

// timestamp returns a time that serves to measure from one entry to another.
func (e Entry) timestamp() time.Time {
	if e.Elapsed != nil {
		return time.Time{}.Add(*e.Elapsed)
	}
	return e.At
}

// QuestionKey returns what a question shares with the ReplyKey of its replies. It is
// empty if e asks for no reply.
func (e Entry) QuestionKey() string {
	label := e.Message.Get(kqml.ReplyWith)
	if label.IsZero() || label.Is("nil") {
		return ""
	}
	return conversationKey(e.From, label)
}

// ReplyKey returns the QuestionKey of what e answers. It is empty if e is no reply.
func (e Entry) ReplyKey() string {
	label := e.Message.Get(kqml.InReplyTo)
	if label.IsZero() {
		return ""
	}
	return conversationKey(e.To, label)
}

func conversationKey(asker string, label kqml.Value) string {
	return fold.Case(bareName(asker) + "@" + label.Text())
}

func bareName(party string) string {
	name, _, _ := strings.Cut(party, "@")
	return name
}

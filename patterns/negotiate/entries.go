package negotiate

import (
	"time"

	"github.com/bondkqml/bond/kqml"
)

// Each type here with a topic is an entry in the space, which starts with the type's name.

// A Method is a way to an agreement.
type Method string

// The three methods.
const (
	TaskDriven     Method = "task-driven"     // the first policy, which all accept
	ConflictDriven Method = "conflict-driven" // after a revision, one that all accept
	PriorityDriven Method = "priority-driven" // at the deadline, the one with the highest weighted utility
)

// An Agreement settles on a policy, and records why.
type Agreement struct {
	Topic      kqml.Symbol `json:"topic"`
	Round      int64       `json:"round"`
	Policy     string      `json:"policy"`
	Previous   string      `json:"previous" kqml:",omitempty"` // Previous may be the same as Policy.
	Method     Method      `json:"method"`
	Cause      string      `json:"cause"`
	At         time.Time   `json:"at"`
	Conditions []Position  `json:"conditions"`
	Conflicts  []Conflict  `json:"conflicts" kqml:",omitempty"`
	// Silent names the parties that did not evaluate in time.
	Silent  []string `json:"silent" kqml:",omitempty"`
	Options []Option `json:"options"` // Options are in the catalogue's order.
}

// A Position is a party's condition, and the weight that it has.
type Position struct {
	Party    string  `json:"party"`
	Priority float64 `json:"priority"`
	Condition
}

// A Conflict is between two parties' conditions, or between one and all the policies.
type Conflict struct {
	Parties []string `json:"parties"`
	Over    string   `json:"over"`
	// Bounds says that no policy is acceptable to them all. Otherwise they only prefer different ones.
	Bounds bool `json:"bounds" kqml:",omitempty"`
}

// An Option is a policy as it was rated.
type Option struct {
	Policy
	Utility float64 `json:"utility"`
	Lost    string  `json:"lost" kqml:",omitempty"` // Lost says why it lost, and is empty for the one that won.
}

// negotiation says that a topic has a facilitator.
type negotiation struct {
	Topic    kqml.Symbol
	Measures []string
}

type winCondition struct {
	Topic kqml.Symbol
	Party string `kqml:",required"`
	ID    string `kqml:",omitempty"` // ID lets its agent take this very one back.
	Condition
}

// A refusal stands in place of the latest entry that made no sense.
type refusal struct {
	Topic   kqml.Symbol
	Entry   string
	Comment string
}

type issue struct {
	Topic     kqml.Symbol
	Round     int64
	Status    kqml.Symbol // Status is open, or says why no options were posted.
	Method    Method
	Cause     string
	Query     Quality    `kqml:",omitempty"` // Query has the bounds that would satisfy all.
	Conflicts []Conflict `kqml:",omitempty"`
}

type options struct {
	Topic     kqml.Symbol
	Round     int64
	Parties   []string // Parties names those who should evaluate.
	Policies  []Policy
	Conflicts []Conflict `kqml:",omitempty"` // Conflicts has only those over bounds.
}

type evaluation struct {
	Topic kqml.Symbol
	Round int64  `kqml:",required"`
	Party string `kqml:",required"`
	// Rejects gives a reason for each policy that it rejects. It accepts the others.
	Rejects map[string]string `kqml:",omitempty"`
}

// template matches a topic's entries of one type, or with * of any, that have the further keys and values.
func template(entry string, topic kqml.Symbol, more ...kqml.Value) kqml.Pattern {
	items := append([]kqml.Value{kqml.Word(entry), kqml.Word("&key"), kqml.Word(":topic"), kqml.Word(string(topic))}, more...)
	// The pattern is too short to fail, and the zero Pattern would match nothing.
	pattern, _ := kqml.CompilePattern(kqml.List(items...))
	return pattern
}

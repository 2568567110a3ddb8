package roles

import "fmt"

// An Event is what an initiator learns. For one node, events come in the order in which
// they happened.
type Event[Up any] struct {
	Kind    Kind
	Node    string // Node is empty for Complete.
	Message Up     // Message is set for Said.
	Err     error  // Err is set for Silent and Refused.
}

// String describes the event for people.
func (e Event[Up]) String() string {
	switch e.Kind {
	case Complete:
		return e.Kind.String()
	case Said:
		return fmt.Sprintf("%s said %v", e.Node, e.Message)
	}
	return e.Node + " " + e.Kind.String()
}

// A Kind is a kind of event.
type Kind uint8

// Left, Silent and Refused each end a participant, if the node had one. A node that is
// silent or refuses is still in the zone, and is offered the session again and again,
// until it enters or has Left.
const (
	Entered  Kind = iota + 1 // The node has made a participant.
	Said                     // The participant has sent a message.
	Complete                 // Every node that was in the zone at the start is accounted for.
	Left                     // The node is outside the zone, and has removed its participant.
	Silent                   // The node has not been heard for the timeout.
	Refused                  // The node does not deploy the role, or its participant has failed.
)

// String returns the kind's name, in lower case.
func (k Kind) String() string {
	if k < Entered || k > Refused {
		return fmt.Sprintf("kind %d", k)
	}
	return [...]string{"entered", "said", "complete", "left", "silent", "refused"}[k-Entered]
}

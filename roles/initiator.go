package roles

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Session is the initiator's side of one conversation. Its methods are safe for
// concurrent use.
type Session[Down, Up any] struct{ s *session }

// Start opens a session with the role's participants in a zone. It lasts until it is closed
// or ctx ends. Each participant, early or late, first receives the greetings.
//
// Start does not wait. If the zone is not resolved within the node's timeout, the session
// ends with [object.ErrUnreachable].
func (r Role[Down, Up]) Start(ctx context.Context, n *Node, zone Zone, greetings ...Down) (*Session[Down, Up], error) {
	if err := cmp.Or(r.check(), zone.check(n.resolver), ctx.Err()); err != nil {
		return nil, err
	}
	var first channel
	for _, m := range greetings {
		v, err := encode(m)
		if err != nil {
			return nil, err
		}
		if first.full() {
			return nil, fault.Errorf(object.ErrLimit, "the greetings are too many: the limit is %d, and %d bytes", windowCount, windowBytes)
		}
		first.push(v)
	}
	s, err := n.start(ctx, r.name, zone, first.unacknowledged)
	if err != nil {
		return nil, err
	}
	return &Session[Down, Up]{s}, nil
}

// Next waits for the next event, for as long as ctx lasts. Any other error says why the
// session has ended: after Close, it is [ErrEnded].
func (s *Session[Down, Up]) Next(ctx context.Context) (Event[Up], error) {
	for {
		e, err := s.s.next(ctx)
		if err != nil {
			return Event[Up]{}, err
		}
		event := Event[Up]{Kind: e.kind, Err: e.err}
		if e.zoneMember != nil {
			event.Node = e.zoneMember.name
		}
		if e.kind != Said {
			return event, nil
		}
		if err = kqml.Unmarshal(e.message, &event.Message); err == nil {
			return event, nil
		}
		s.s.reject(e, fault.Errorf(object.ErrBadArgument, "%s sent %.80s, which the initiator cannot read: %v", event.Node, e.message, err))
	}
}

// Participants returns the nodes whose entry Next has reported, and not yet their exit.
func (s *Session[Down, Up]) Participants() []string {
	s.s.node.mu.Lock()
	defer s.s.node.mu.Unlock()
	return slices.Sorted(maps.Keys(s.s.known))
}

// Send sends a message to one of the Participants. Messages arrive once and in order, unless
// the participant exits first, which Next then reports. Send waits only while 256 messages
// or 1 MiB are yet to be taken.
func (s *Session[Down, Up]) Send(ctx context.Context, node string, m Down) error {
	v, err := encode(m)
	if err != nil {
		return err
	}
	return s.s.send(ctx, v, func() ([]entry, error) {
		if e, ok := s.s.known[fold.Case(node)]; ok {
			return []entry{e}, nil
		}
		return nil, fault.Errorf(object.ErrUnknownReceiver, "%.80s is not a participant", node)
	})
}

// SendAll is Send to all the Participants. After an error, none has been sent the message.
func (s *Session[Down, Up]) SendAll(ctx context.Context, m Down) error {
	v, err := encode(m)
	if err != nil {
		return err
	}
	return s.s.send(ctx, v, func() ([]entry, error) { return slices.Collect(maps.Values(s.s.known)), nil })
}

// Zone returns the nodes that are in the zone now, with a participant or without. They are
// exact if a location server that knows of every node has worked them out, having first
// stored the locations that this node had at the start.
func (s *Session[Down, Up]) Zone() (nodes []string, exact bool) {
	s.s.node.mu.Lock()
	defer s.s.node.mu.Unlock()
	for name, t := range s.s.zoneMembers {
		if t.inside {
			nodes = append(nodes, name)
		}
	}
	slices.Sort(nodes)
	return nodes, s.s.exact && s.s.err == nil
}

// NeverExact returns an error that says what to change, if the location server will
// not give this node an exact zone however long it waits. Otherwise it returns nil.
func (s *Session[Down, Up]) NeverExact() error {
	n := s.s.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if !s.s.forgetful {
		return nil
	}
	return fault.Errorf(object.ErrDenied, "the location server would forget %s if it restarted: give the server --data (a Dir in Go), or name the node in its fleet", n.name)
}

// Retain narrows the zone to those of the given nodes that are in it. They then stay in
// it wherever they move, and no other enters.
func (s *Session[Down, Up]) Retain(nodes ...string) {
	s.s.node.mu.Lock()
	defer s.s.node.mu.Unlock()
	s.s.retain(nodes)
}

// Close ends the session. Participants get the messages already sent, and exit with
// [ErrEnded]. Close does not wait for that: see Done.
func (s *Session[Down, Up]) Close() { s.s.close(errEnded) }

var errEnded = fault.Errorf(ErrEnded, "the session has ended")

// Done returns a channel that is closed when the session has ended, and each participant
// has been removed or has fallen silent.
func (s *Session[Down, Up]) Done() <-chan struct{} { return s.s.done }

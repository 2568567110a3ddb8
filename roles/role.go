package roles

import (
	"context"
	"errors"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Role is the participants' side of a protocol. They receive messages of type Down,
// and send messages of type Up, as [kqml.Marshal] writes them.
type Role[Down, Up any] struct{ name string }

// NewRole declares a role. Its name ignores case.
func NewRole[Down, Up any](name string) Role[Down, Up] { return Role[Down, Up]{fold.Case(name)} }

func (r Role[Down, Up]) check() error {
	if !fields.IsName(r.name) {
		return fault.Errorf(object.ErrBadArgument, "%.80q cannot name a role: %s", r.name, fields.NameRule)
	}
	return nil
}

// A Participant is one instance of a role, in one session. It has a goroutine of its
// own, on which its methods are called one at a time.
type Participant[Down any] interface {
	// Receive takes the initiator's next message. An error removes the participant, and
	// the initiator sees it as [Refused].
	Receive(ctx context.Context, m Down) error

	// Exit is the last call. The reason is [ErrLeft], [ErrEnded], [ErrSilent], [ErrNoRole],
	// [object.ErrClosed], or the participant's own error.
	Exit(why error)
}

// Deploy has the node play the role. enter makes a participant each time that the node
// enters the zone of a session. If it fails, the initiator sees [Refused].
//
// Its ctx is also that of Receive, and ends before Exit. When the initiator closes, it
// lasts another seventh of the timeout or so, for the messages that remain.
func (r Role[Down, Up]) Deploy(n *Node, enter func(ctx context.Context, initiator Initiator[Up]) (Participant[Down], error)) error {
	if err := r.check(); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.usable(); err != nil {
		return err
	}
	if n.roles[r.name] != nil {
		return fault.Errorf(object.ErrNameTaken, "%s deploys the role %s already", n.name, r.name)
	}
	n.roles[r.name] = func(ctx context.Context, p *instance) (Participant[kqml.Value], error) {
		typed, err := enter(ctx, Initiator[Up]{p})
		if err == nil && typed == nil {
			err = fault.Errorf(object.ErrFailed, "the role %s made no participant", r.name)
		}
		return decoder[Down]{typed}, err
	}
	n.resolver.moved()
	return nil
}

// Serve is Deploy for participants that answer each message, and keep no state.
func (r Role[Down, Up]) Serve(n *Node, answer func(ctx context.Context, m Down) (Up, error)) error {
	return r.Deploy(n, func(_ context.Context, initiator Initiator[Up]) (Participant[Down], error) {
		return answerer[Down, Up]{initiator, answer}, nil
	})
}

// Withdraw undoes Deploy. The role's participants on the node exit with [ErrNoRole].
func (r Role[Down, Up]) Withdraw(n *Node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.roles, r.name)
	for _, p := range n.instances {
		if p.role == r.name {
			p.abort(n.noRoleError(r.name))
		}
	}
}

func (n *Node) noRoleError(role string) error {
	return fault.Errorf(ErrNoRole, "%s does not deploy the role %.80s", n.name, role)
}

// An Initiator is a participant's way to the other side. It is safe for concurrent use.
type Initiator[Up any] struct{ instance *instance }

// Node returns the name of the initiator's node.
func (i Initiator[Up]) Node() string { return i.instance.initiator }

// Send is like [Session.Send]. Once the participant is on its way out, the error says why.
func (i Initiator[Up]) Send(ctx context.Context, m Up) error {
	v, err := encode(m)
	if err != nil {
		return err
	}
	return i.instance.send(ctx, v)
}

type decoder[Down any] struct{ Participant[Down] }

func (d decoder[Down]) Receive(ctx context.Context, v kqml.Value) error {
	var m Down
	if err := kqml.Unmarshal(v, &m); err != nil {
		return fault.Errorf(object.ErrBadArgument, "the participant cannot read %.80s: %v", v, err)
	}
	return d.Participant.Receive(ctx, m)
}

type answerer[Down, Up any] struct {
	initiator Initiator[Up]
	answer    func(context.Context, Down) (Up, error)
}

func (a answerer[Down, Up]) Receive(ctx context.Context, m Down) error {
	answer, err := a.answer(ctx, m)
	if err != nil {
		return err
	}
	err = a.initiator.Send(ctx, answer)
	if errors.Is(err, ErrEnded) || errors.Is(err, ErrLeft) {
		return nil // The messages that remain are still to be handled.
	}
	return err
}

func (answerer[Down, Up]) Exit(error) {}

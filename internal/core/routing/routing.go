// Package routing passes messages from one link to another: it says which link a name leads to, how
// an answer will find its way back, and which relayed questions are still open.
//
// Labels travel unchanged. Replies find their way back by name, so where a Bond peer is at either end
// the :sender is rewritten as a return address:
//
//	ann@alpha          the agent registered as ann here, or an object here
//	counter@beta       an object of the peer beta
//	SENDER~token@alpha any other sender, or none, on the link with that token
//
// It knows nothing of objects or links. Those are its type parameters O and L, as in package names.
package routing

import (
	"cmp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/kqml"
)

// A Wire is the connection of a link. Package link documents the methods.
type Wire interface {
	Peer() string
	IsBroken() bool
	IsClosed() bool
	BrokenError() error
	Owe()
	Settle()
	AddBacklog(bytes int) int
	RemoveBacklog(bytes int)
}

// An End stands for one link, and is meant to be a field of that. Set its exported fields before it
// is used.
type End[L any] struct {
	Wire    Wire
	Names   *names.Holder[L]
	Carried bool // Many executables share its medium.

	unanswered atomic.Int32
	givenUp    atomic.Bool
	questions  map[*Question[L]]struct{} // These came or went by it. The table's mutex guards them.
}

// OwesAnswers reports whether any question that was relayed to the link is still open.
func (e *End[L]) OwesAnswers() bool { return e.unanswered.Load() > 0 }

// IsGivenUp reports whether the link broke with such questions open, whose askers are told so.
func (e *End[L]) IsGivenUp() bool { return e.givenUp.Load() }

// Config holds the limits on relayed questions.
type Config struct {
	Subscriptions int           // This many that have several answers may come by one link.
	Wait          time.Duration // Any other is forgotten after this long.
	Memory        *budget.Budget
}

// A Table is safe for concurrent use.
type Table[O, L comparable] struct {
	config Config
	names  *names.Table[O, L]

	mu    sync.Mutex
	byKey map[key[L]][]*Question[L] // The oldest is first.
	sweep *time.Timer               // This runs while there are any.
}

// NewTable returns one that routes by the given names.
func NewTable[O, L comparable](config Config, names *names.Table[O, L]) *Table[O, L] {
	return &Table[O, L]{config: config, names: names, byKey: map[key[L]][]*Question[L]{}}
}

// NextLink returns the link that a name leads to without a search, or none, and the :receiver to
// write there.
func (t *Table[O, L]) NextLink(receiver string) (link L, as string) {
	name, host := names.Split(receiver)
	if !t.names.IsHere(host) {
		return t.names.Peer(host, nil), receiver
	}
	if agent := t.names.Agent(name, host); agent != link {
		return agent, name
	}
	if i := strings.LastIndexByte(name, '~'); i >= 0 && host != "" {
		return t.names.ByToken(name[i+1:]), name[:i]
	}
	return t.names.Peer(name, nil), name
}

// IsReturnAddress reports whether a name, without its executable, has the token of a link here.
func (t *Table[O, L]) IsReturnAddress(name string) bool {
	var none L
	token := name[strings.LastIndexByte(name, '~')+1:]
	return t.names.ByToken(token) != none
}

const maxReturnAddress = names.MaxObjectLength + 4*names.MaxLength

// ReturnAddress gives the :sender to write when a message goes from one link to another.
func (t *Table[O, L]) ReturnAddress(from, to *End[L], sender kqml.Value) string {
	peer := from.Wire.Peer()
	toPeer := to.Wire.Peer() != ""
	if peer == "" && !toPeer && !from.Carried {
		return sender.String()
	}
	claimed := ""
	if word := kqml.Word(sender.Text()); word.Kind() == kqml.KindWord && len(word.String()) <= maxReturnAddress {
		claimed = word.String()
	}
	here := t.names.Executable()
	name, host := names.Split(claimed)
	found := t.names.Lookup(name)
	isOwn := host == "" || strings.EqualFold(host, peer)
	isRegistered := isOwn && found.Agent == from.Names.Link
	switch {
	case isRegistered && !toPeer && !found.Yielded:
		return name
	case isRegistered:
		return name + "@" + here
	case isOwn && peer != "" && t.names.Peer(peer, nil) == from.Names.Link: // Answers for the peer take this very link.
		return cmp.Or(name, peer) + "@" + peer
	}
	return claimed + "~" + t.names.Token(from.Names) + "@" + here
}

// maxRelays bounds a message's way, as stale names can lead it in a circle.
const maxRelays = 16

// CheckRelays counts the relays in the message's return address. A reply may pass twice as many, so
// that it can report this very error.
func CheckRelays(env *envelope.Envelope) error {
	sender := env.Sender.String()
	relays := strings.Count(sender, "~")
	if env.IsReply() {
		relays /= 2
	}
	if relays < maxRelays && (relays == 0 || len(sender) <= maxReturnAddress) {
		return nil
	}
	return failure.Cycle.Errorf("the message has passed too many relays, which may be sending it in a circle: the limit is %d", maxRelays)
}

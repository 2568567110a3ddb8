package dispatch

import (
	"cmp"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/rule"
)

// TickPeriod is how often [Node.Tick] should be called.
const TickPeriod = 250 * time.Millisecond

// Limits are described, with their defaults, in package pubsub.
type Limits struct {
	Backlog, Backlogs, Log, Clients int
	Age, Away, Hold                 time.Duration
}

func (l Limits) orDefaults() Limits {
	return Limits{
		cmp.Or(l.Backlog, 64<<20), cmp.Or(l.Backlogs, 256<<20), cmp.Or(l.Log, 64<<20), cmp.Or(l.Clients, 100_000),
		cmp.Or(l.Age, 24*time.Hour), cmp.Or(l.Away, 48*time.Hour), cmp.Or(l.Hold, time.Minute),
	}
}

// Config describes a node.
type Config struct {
	Name    string // in lower case
	Epoch   string // never used before under that name; restored records override it
	URLs    []string
	Limits  Limits
	Durable bool // whether to note changes
	Now     func() time.Time
}

// A Host does what a node asks. Its methods must not call the node.
type Host interface {
	// Meet asks for a channel to a peer, now and whenever there is none, until
	// Forget. It may be repeated, with other URLs.
	Meet(peer string, urls []string)
	Forget(peer string)

	// Send is called only for a peer that is up. Nothing in m is ever changed.
	Send(peer string, m Message)

	// Deliver and Evict concern the client that moved in with that number. Evict
	// says that it has moved in again, here or elsewhere.
	Deliver(client string, move int64, d Delivery)
	Evict(client string, move int64)
}

// A Node is one dispatcher. It is not safe for concurrent use.
type Node struct {
	config Config
	limits Limits
	host   Host
	now    time.Time // of the current step
	swept  time.Time

	self  *peer
	peers table[string, *peer]
	calm  time.Time // since when all peers have been up

	groups     table[string, *group]
	index      rule.Index[*group]
	tableSize  int
	subscribed int // the weight of all subscriptions

	origin  string
	log     log
	vouched map[string]int64     // by origin: the heads known here cover all up to this
	gone    map[string]time.Time // origins that restarted without their data

	sessions table[string, *session]
	idle     table[string, *session] // includes all that are absent and have no subscription, so that a refusal need not search the rest
	plain    Clock                   // shared by the clients that have no ticket
	parcels  map[parcelID]*kept
	stocked  int // bytes in all backlogs, each parcel counted once
	moves    table[int64, *move]
	lastMove int64
	arrivals map[string]*arrival

	catalog catalog

	inbox   []Message // from itself
	stirred []*session
	changed table[recordKey, change]
	counts  Counts
}

// New returns a node that starts from the given records, if any.
func New(config Config, host Host, records Records) (*Node, error) {
	n := &Node{
		config: config, limits: config.Limits.orDefaults(), host: host, origin: config.Name + "/" + config.Epoch,
		self:    &peer{name: config.Name, state: up},
		vouched: map[string]int64{}, gone: map[string]time.Time{}, parcels: map[parcelID]*kept{}, arrivals: map[string]*arrival{},
	}
	n.catalog.own = newPage()
	n.catalog.pages = map[string]*page{config.Name: n.catalog.own}
	defer n.step()()
	n.calm, n.swept = n.now, n.now
	return n, n.restore(records)
}

// nameOf returns the dispatcher that an origin is, or was.
func nameOf(origin string) string { return origin[:max(0, strings.LastIndexByte(origin, '/'))] }

// step begins the handling of one input, and returns what ends it.
func (n *Node) step() (settle func()) {
	n.now = n.config.Now()
	return n.settle
}

// settle does what the step has made possible, until nothing is left.
func (n *Node) settle() {
	for n.serveStirred(); len(n.inbox) > 0; n.serveStirred() {
		m := n.inbox[0]
		n.inbox = dropFirst(n.inbox)
		n.handle(n.self, m)
	}
	if n.catalog.stale {
		n.share()
	}
}

// Receive takes a message from a peer.
func (n *Node) Receive(from string, m Message) {
	defer n.step()()
	n.handle(n.meet(from), m)
}

func (n *Node) handle(from *peer, m Message) {
	switch {
	case m.Greeting != nil:
		n.onGreeting(from, m.Greeting)
	case m.Briefed:
		from.briefed = true
	case m.Announce != nil:
		n.onAnnounce(from, m.Announce)
	case m.Stand != nil:
		n.onStand(from, m.Stand)
	case m.Place != nil:
		n.onPlace(from, m.Place)
	case m.Carry != nil:
		n.onCarry(from, m.Carry)
	case m.Heads != nil:
		n.onHeads(from, m.Heads)
	case m.Fetch != nil:
		n.onFetch(from, m.Fetch)
	case m.Replay != nil:
		n.onReplay(from, m.Replay)
	case m.Probe != nil:
		n.onProbe(from, m.Probe)
	case m.Vouch != nil:
		n.onVouch(from, m.Vouch)
	case m.Gone != "":
		n.onGone(from, m.Gone)
	case m.Claim != nil:
		n.onClaim(from, m.Claim)
	case m.Refusal != nil:
		n.onRefusal(from, m.Refusal)
	case m.Piece != nil:
		n.onPiece(from, m.Piece)
	case m.More != nil:
		n.onMore(from, m.More)
	case m.Taken != nil:
		n.onTaken(from, m.Taken)
	case m.Page != nil:
		n.onPage(from, m.Page)
	}
}

// send drops a message for a peer that is not up. Whatever matters is sent again
// when it is.
func (n *Node) send(to string, m Message) {
	if p := n.peer(to); p == n.self {
		n.inbox = append(n.inbox, m)
	} else if p != nil && p.state == up {
		n.host.Send(to, m)
	}
}

// Tick does what waits on time.
func (n *Node) Tick() {
	defer n.step()()
	n.tickPeers()
	n.tickCatalog()
	for g := range n.groups.all() {
		n.tickGroup(g)
	}
	for s := range n.sessions.all() {
		n.tickSession(s)
	}
	for m := range n.moves.all() {
		n.pursue(m)
	}
	n.trimLog()
	if n.since(n.swept) > n.limits.Away/32 {
		n.swept = n.now
		n.sweepOrigins()
	}
}

func (n *Node) since(t time.Time) time.Duration { return n.now.Sub(t) }

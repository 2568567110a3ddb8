package dispatch

import (
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/events/rule"
)

// TickPeriod is how often [Node.Tick] should be called.
const TickPeriod = 250 * time.Millisecond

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
	now    time.Time // now is the time of the current step.
	swept  time.Time

	started     time.Time
	run         int64 // run is the first number of the current run.
	pastRuns    Runs
	restored    time.Time                // restored is when the node last found that its data came from a backup.
	horizon     Clock                    // horizon says how far each origin had come when it first greeted this run.
	copies      table[string, *reminder] // copies is keyed by client.
	copiesNamed time.Time                // copiesNamed is when the other dispatchers were last reminded of them.
	losses      table[string, *Loss]

	self          *peer
	peers         table[string, *peer]
	allUpSince    time.Time       // allUpSince is when a peer was last out of reach.
	unreachedURLs map[string]bool // unreachedURLs holds the URLs of neighbours that cannot be reached.

	groups     table[string, *group]
	index      rule.Index[*group]
	tableSize  int
	subscribed int // subscribed is the weight of all subscriptions.

	origin string
	log    log
	// vouched gives, for each origin, the number up to which the heads known here are complete.
	vouched map[string]int64
	gone    map[string]time.Time // gone holds the origins that restarted without their data.

	sessions table[string, *session]
	// idle includes all sessions that are absent and have no subscription, so that a refusal need not
	// search the rest.
	idle         table[string, *session]
	plain        Clock // plain is the clock shared by the clients that have no ticket.
	chunks       map[chunkID]*sharedChunk
	backlogBytes int // backlogBytes is the size of all backlogs, with each chunk counted once.
	entries      int // entries counts those in all backlogs.
	keptBytes    int // keptBytes is the size of all chunks.
	moves        table[int64, *pendingMove]
	lastMove     int64
	incoming     map[string]*incomingSession

	postStreams int // postStreams counts the stored streams of posts.

	catalog catalog

	inbox     []Message // inbox holds the messages that the node has sent to itself.
	scheduled []*session
	changed   table[recordKey, change]
	counts    Counts
}

// New returns a node that starts from the given records, if any.
func New(config Config, host Host, records Records) (*Node, error) {
	n := &Node{
		config:        config,
		limits:        config.Limits.orDefaults(),
		host:          host,
		origin:        config.Name + "/" + config.Epoch,
		self:          &peer{name: config.Name, state: up},
		vouched:       map[string]int64{},
		gone:          map[string]time.Time{},
		chunks:        map[chunkID]*sharedChunk{},
		incoming:      map[string]*incomingSession{},
		unreachedURLs: map[string]bool{},
	}
	n.catalog.own = newPage()
	n.catalog.pages = map[string]*page{config.Name: n.catalog.own}
	defer n.step()()
	n.started = n.now
	n.allUpSince = n.now
	n.swept = n.now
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
	n.serveScheduled()
	for len(n.inbox) > 0 {
		m := n.inbox[0]
		n.inbox = dropFirst(n.inbox)
		n.handle(n.self, m)
		n.serveScheduled()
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

// handle passes a message to the method for its kind.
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
		n.onHeads(m.Heads)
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
	case len(m.Copies) > 0:
		n.onCopies(from, m.Copies)
	case m.Loss != nil:
		n.onLoss(from, *m.Loss)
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
	n.tickLosses()
	n.tickCopies()
	for g := range n.groups.all() {
		n.tickGroup(g)
	}
	for s := range n.sessions.all() {
		n.tickSession(s)
	}
	for m := range n.moves.all() {
		n.advanceMove(m)
	}
	n.trimLog()
	if n.since(n.swept) > n.limits.Away/32 {
		n.swept = n.now
		n.sweepOrigins()
	}
}

func (n *Node) since(t time.Time) time.Duration { return n.now.Sub(t) }

package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond/internal/core/transport"
)

const (
	// redialPeriod is how often a dial is repeated: NATS may have dropped it, or chosen a frozen member.
	redialPeriod = 500 * time.Millisecond

	// maxSubject bounds the subjects that strangers choose. The server drops for good a client
	// whose line, with two subjects in it, is over 4,096 bytes.
	maxSubject = 1024
)

// links is the table of a connection's links. One subscription takes the frames of them all.
type links struct {
	c *conn
	// A link's subject is inbox and a secret, since whoever knows it can break the link.
	inbox string

	mu   sync.Mutex
	open map[string]*link // The keys are the links' subjects.
}

func (t *links) init(c *conn, role string) {
	t.c = c
	t.inbox = c.prefix + role + ".link." + c.run + "."
	t.open = map[string]*link{}
}

func (t *links) listen() error {
	sub, err := t.c.nats.Subscribe(t.inbox+"*", t.receive)
	if err == nil {
		// Past that limit NATS drops frames, and their links break.
		err = sub.SetPendingLimits(-1, 256<<20)
	}
	return err
}

func (t *links) add(remote string) *link {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := &link{table: t, subject: t.inbox + randomToken(), remote: remote, opened: make(chan struct{})}
	l.changed.L = &l.mu
	t.open[l.subject] = l
	return l
}

func (t *links) remove(l *link) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, l.subject)
}

func (t *links) all() []*link {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.open))
}

// isLink reports whether frames may be sent to a subject that a stranger chose. Were it a
// bucket's, they would be written there with this connection's permissions.
func (t *links) isLink(subject string) bool {
	rest, ours := strings.CutPrefix(subject, t.c.prefix)
	hasLinkForm := strings.HasPrefix(rest, memberRole+".link.") || strings.HasPrefix(rest, guestRole+".link.")
	return ours && hasLinkForm && len(subject) <= maxSubject
}

// dial opens a link to the named executable, or to any.
func (t *links) dial(ctx context.Context, executable string) (transport.Carried, error) {
	began := time.Now()
	subject := t.c.prefix + "open"
	if executable != "" {
		subject += "." + token(executable)
	}
	l := t.add("")
	ctx, cancel := context.WithTimeout(ctx, transport.HandshakeTimeout)
	defer cancel()
	for waiting := true; waiting; {
		if err := t.c.nats.PublishRequest(subject, l.subject, nil); err != nil {
			l.fail(errNoNATS)
		}
		select {
		case <-l.opened:
			waiting = false
		case <-ctx.Done():
			l.fail(errors.New("it does not answer"))
			waiting = false
		case <-time.After(redialPeriod):
			if refusal := t.c.refusedSince(began); refusal != nil {
				l.fail(refusal)
			}
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch namespace := cmp.Or(t.c.address.Namespace, defaultNamespace); {
	case l.remote != "" && l.err == nil:
		return l, nil
	case !errors.Is(l.err, errGone):
		return nil, l.err
	case executable == "":
		return nil, fmt.Errorf("no executable has joined the namespace %s: start one with serve --nats", namespace)
	default:
		return nil, fmt.Errorf("no executable named %.80s is running in the namespace %s", executable, namespace)
	}
}

// accept answers a dial, or returns nil.
func (t *links) accept(m *nats.Msg) *link {
	if !t.isLink(m.Reply) {
		return nil
	}
	l := t.add(m.Reply)
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.opened)
	l.send(dataFrame, nil)
	return l
}

// receive never waits for a link's reader, so one slow link holds up no other.
func (t *links) receive(m *nats.Msg) {
	t.mu.Lock()
	l := t.open[m.Subject]
	t.mu.Unlock()
	f, sound := parseFrame(m)
	switch {
	case l != nil && m.Header.Get("Status") == "503":
		l.fail(errGone)
	case !sound || !t.isLink(m.Reply):
	case l != nil && l.receive(f, m):
	case f.kind != resetFrame && t.isLink(m.Subject):
		// If this fails, the other end notices the silence.
		_ = t.c.nats.PublishMsg(frame{kind: resetFrame}.message(m.Reply, m.Subject, nil))
	}
}

func (t *links) failAll(cause error) {
	for _, l := range t.all() {
		l.fail(cause)
	}
}

// failTo fails the links to one run of an executable.
func (t *links) failTo(run string, cause error) {
	for _, l := range t.all() {
		l.mu.Lock()
		if strings.Contains(l.remote, "."+run+".") {
			l.failLocked(cause)
		}
		l.mu.Unlock()
	}
}

// probe pings each link on which something depends, and one other in turn. So an idle
// executable sends as much with a thousand links as with one.
func (t *links) probe(ctx context.Context, period time.Duration) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for turn := uint64(1); ; turn++ {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		var longestQuiet *link
		for _, l := range t.all() {
			if l.probe(period, false) {
				l.probed = turn
			} else if longestQuiet == nil || l.probed < longestQuiet.probed {
				longestQuiet = l
			}
		}
		if longestQuiet != nil {
			longestQuiet.probe(period, true)
			longestQuiet.probed = turn
		}
	}
}

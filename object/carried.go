package object

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bondkqml/bond/internal/seam"
	"github.com/bondkqml/bond/internal/transport"
)

// This file is what changes for an executable in a cluster: its links may be carried, and its
// names are only lent to it.

// carrying is how package cluster reaches carry.
type carrying = seam.Field[transport.Carry] //nolint:unused // seam.Of reaches it

// carry has c dial the nats:// addresses, and Close close it.
func (e *Executable) carry(c transport.Carrier) (transport.Tenant, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.closing.Load():
		return nil, e.closedError()
	case e.carrier != nil:
		return nil, ErrNameTaken.errorf("%s is connected to a cluster already", e.name)
	case e.accepted:
		c.Accept()
	}
	e.carrier = c
	return tenant{e}, nil
}

func (e *Executable) currentCarrier() transport.Carrier {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.carrier
}

// dialCarried takes over an admitted place.
func (e *Executable) dialCarried(ctx context.Context, c transport.Carrier, address transport.Address) (*Link, error) {
	conn, err := c.Dial(ctx, address)
	if err != nil {
		e.dismiss(nil)
		return nil, ErrUnreachable.errorf("cannot connect to %s: %v", address, err)
	}
	l, err := e.startStream(conn, address.String(), true)
	if err != nil {
		return nil, err
	}
	return l.greeted(ctx)
}

// startStream makes a link of a connection that has no handshake. It takes over an admitted place.
func (e *Executable) startStream(conn transport.Conn, address string, dialled bool) (*Link, error) {
	var p pass
	if e.guard != nil {
		var err error
		p.ctx, p.end = context.WithCancelCause(context.Background())
		channel := Channel{Close: p.end}
		if c, ok := conn.(transport.Carried); ok {
			channel.Conn, channel.Name = conn, c.Identity()
		}
		if p.principal, err = e.guard.Admit(p.ctx, channel); err != nil {
			p.end(err)
			e.dismiss(nil)
			return nil, errors.Join(err, conn.Close())
		}
	}
	return e.startLink(conn, p, address, "", dialled)
}

// engaged reports whether anything here should learn that the other end has gone.
func (l *Link) engaged() bool {
	if l.owed.Load() > 0 || l.errands.Load() > 0 || l.signature.Load() != nil {
		return true
	}
	e := l.exe
	e.waiting.mu.Lock()
	waits := len(l.waiters) > 0
	e.waiting.mu.Unlock()
	e.conversations.mu.Lock()
	defer e.conversations.mu.Unlock()
	return waits || e.conversations.byLink[l] != nil
}

type tenant struct{ *Executable }

func (t tenant) HoldNames(until time.Time) {
	t.names.heldUntil.Store(int64(max(1, until.Sub(t.started))))
}

func (t tenant) Yield(name string, yielded bool) {
	n, key := &t.names, fold(name)
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.yielded[key] == yielded:
		return
	case yielded:
		n.yielded = with(n.yielded, key, true)
	default:
		delete(n.yielded, key)
	}
	n.yields.Add(1)
	n.version.Add(1)
}

func (t tenant) ClaimThrough(c transport.Claimant) { t.names.claimant.Store(&c) }

// claimPatience is short, as a link reads nothing meanwhile.
const claimPatience = 2 * time.Second

// awaitClaim keeps r.last from being served while its name may be another executable's. If it
// fails, it has flushed.
func (r *linkReader) awaitClaim(c transport.Claimant, env *envelope) (*destination, *Error) {
	e, d, receiver := r.exe, &r.last, r.last.receiver
	if c.Pending(receiver.String()) {
		if env.isReply() {
			once := *d
			*d = destination{} // so that the next message asks again
			return &once, nil
		}
		r.flush()
		ctx, cancel := context.WithTimeout(e.ctx, claimPatience)
		defer cancel()
		if err := c.Claim(ctx); err != nil {
			if *d = (destination{}); e.lapsed() {
				return nil, e.lapsedError(receiver.String())
			}
			return nil, ErrUnreachable.errorf("%s does not serve %s until the cluster has granted that name: %v", e.name, brief(receiver), err)
		}
	}
	if d.yields != e.names.yields.Load() {
		r.locate(receiver)
	}
	return d, nil
}

// lapsed reads the clock for each message: after a pause, a timer could fire too late.
func (e *Executable) lapsed() bool {
	until := e.names.heldUntil.Load()
	return until != 0 && int64(e.now()) >= until
}

func (e *Executable) lapsedError(name string) *Error {
	return ErrUnreachable.errorf("%s does not serve %s until it has renewed its lease in the cluster", e.name, clip(name, 80))
}

// needsName reports whether j is a message that reached a listed object by its name.
func (j *job) needsName() bool {
	switch w := j.work.(type) {
	case *chore, *task:
		return false
	case *Request:
		if w.isReply() || w.verb.steers() {
			return false
		}
	}
	return !j.object.class.kind.unlisted && j.object != j.object.exe.procedures
}

// inCluster reports whether e's names are only lent to it.
func (e *Executable) inCluster() bool { return e.names.heldUntil.Load() != 0 }

// reachedBy notes whether j, which may be nil, came by a name without @executable.
func (j *job) reachedBy(bareName bool) *job {
	if j != nil && bareName && j.object.exe.inCluster() {
		j.flags.Or(jobByName)
	}
	return j
}

// withheld says why the cluster does not let j run now, if it does not.
func (j *job) withheld() *Error {
	switch o := j.object; {
	case !o.exe.inCluster() || !j.needsName():
		return nil
	case o.exe.lapsed():
		return o.exe.lapsedError(o.name)
	case j.is(jobByName):
		return o.exe.lostSinceRouted(o.name, nil)
	}
	return nil
}

// withheld is the same for a message down l, which may be the link of an agent. The receiver is as
// the sender gave it.
func (l *Link) withheld(receiver string) *Error {
	switch e := l.exe; {
	case !e.inCluster() || l.signature.Load() == nil:
		return nil
	case e.lapsed():
		return e.lapsedError(cmp.Or(receiver, l.describe()))
	default:
		return e.lostSinceRouted(receiver, l)
	}
}

// lostSinceRouted refuses a name that has been yielded; agent is nil for an object's. Call it after
// lapsed: a new lease begins only once what it could not claim has been yielded.
func (e *Executable) lostSinceRouted(name string, agent *Link) *Error {
	n := &e.names
	if n.yields.Load() == 0 {
		return nil
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	if key := fold(name); !n.yielded[key] || n.agents.Get(key) != agent {
		return nil
	}
	return ErrUnknownReceiver.errorf("the name %s has passed from %s to another executable: send the message again", clip(name, 80), e.name)
}

package names

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core/failure"
)

// This file is what changes when an executable's names are only lent to it, by a central directory
// or by a cluster.

// A Tenant is an executable whose names are only lent to it. A [Table] is one.
type Tenant interface {
	// HoldNames has its listed objects and its agents served until then, and no longer.
	HoldNames(until time.Time)

	// Yield says whether a name belongs to another executable. What has it here is then
	// reached only as name@executable.
	Yield(name string, yielded bool)

	// ClaimThrough has what comes by a link for a name wait until it is known whose that is.
	ClaimThrough(c Claimant)
}

// A Claimant asks for a [Tenant]'s names.
type Claimant interface {
	// Pending reports, at once, whether the name is here and its claim unanswered.
	Pending(name string) bool

	// Claim returns when those that are pending now have been claimed or yielded.
	Claim(ctx context.Context) error
}

type lease struct {
	started   time.Time
	heldUntil atomic.Int64 // This is the time since started, and 0 for ever.
	claimant  atomic.Pointer[Claimant]
}

// HoldNames sets the end of the lease.
func (t *Table[O, L]) HoldNames(until time.Time) {
	t.lease.heldUntil.Store(int64(max(1, until.Sub(t.lease.started))))
}

// ClaimThrough sets what Claimant returns.
func (t *Table[O, L]) ClaimThrough(c Claimant) { t.lease.claimant.Store(&c) }

// Claimant returns nil unless names have to be claimed before they are served.
func (t *Table[O, L]) Claimant() Claimant {
	if c := t.lease.claimant.Load(); c != nil {
		return *c
	}
	return nil
}

// IsLeased reports whether the names are held only for a time.
func (t *Table[O, L]) IsLeased() bool { return t.lease.heldUntil.Load() != 0 }

// Lapsed reports whether the lease has run out. It reads the clock each time, because after a pause
// a timer could fire too late.
func (t *Table[O, L]) Lapsed() bool {
	until := t.lease.heldUntil.Load()
	return until != 0 && int64(time.Since(t.lease.started)) >= until
}

// LapsedError refuses a message for the name while the lease has run out.
func (t *Table[O, L]) LapsedError(name string) *failure.Error {
	return failure.Unreachable.Errorf("%s does not serve %s until it has renewed its lease in the cluster", t.executable, clip.Text(name, 80))
}

// CheckNotYielded refuses a message that was routed by a name which has since been yielded. The agent
// is the link that it was routed to, or none for an object. Call it after Lapsed, as a new lease
// begins only once what it could not claim has been yielded.
func (t *Table[O, L]) CheckNotYielded(name string, agent L) *failure.Error {
	if t.Yields() == 0 {
		return nil
	}
	if found := t.Lookup(name); !found.Yielded || found.Agent != agent {
		return nil
	}
	return failure.UnknownReceiver.Errorf("the name %s has passed from %s to another executable: send the message again", clip.Text(name, 80), t.executable)
}

// Pinned returns a name that means what is here, even if that has been yielded.
func (t *Table[O, L]) Pinned(name string) string {
	if t.Yields() == 0 || strings.Contains(name, "@") {
		return name
	}
	return name + "@" + t.executable
}

package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/storage/store"
)

// A member can tell in two ways that the bucket of stored objects has been emptied or rolled back.
// The bucket may end below a revision that the member has met. Since others' writes soon hide that,
// a member that keeps objects there also has a witness: a key that only it writes, soon after any
// record, and whose revision it remembers.

// history watches for such a loss.
type history struct {
	c          *Cluster
	hasWritten atomic.Bool // A record has been written since the witness was.

	// checking is a lock for the next two fields, which can be waited for with a deadline.
	checking        chan struct{}
	witnessRevision uint64 // This is 0 if there is no witness.
	// unreported is the cause of a loss that this member has found, and has yet to record.
	unreported string

	mu         sync.Mutex
	checkedAt  time.Time // This is when the last check that succeeded began.
	reconnects uint64    // This is how many there had been by then.
	loss       loss      // This is the latest loss.
}

const (
	causeEmptied    = "emptied"
	causeRolledBack = "rolled back"
)

func (h *history) witnessKey() string { return "witness." + h.c.run }

func (h *history) exclusively(ctx context.Context, f func() error) error {
	select {
	case h.checking <- struct{}{}:
		defer func() { <-h.checking }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// checkIfReconnected calls check if the connection has been lost since the last one.
func (h *history) checkIfReconnected(ctx context.Context) error {
	reconnects := h.c.nats.Stats().Reconnects
	h.mu.Lock()
	isCurrent := h.reconnects == reconnects
	h.mu.Unlock()
	if isCurrent {
		return nil
	}
	return h.check(ctx)
}

// check makes one attempt to learn of any loss that happened before the call, and to record one
// that nobody has. Callers that wait together share a check.
func (h *history) check(ctx context.Context) error {
	called := time.Now()
	return h.exclusively(ctx, func() error {
		h.mu.Lock()
		isDone := h.checkedAt.After(called)
		h.mu.Unlock()
		if isDone {
			return nil
		}
		began := time.Now()
		reconnects := h.c.nats.Stats().Reconnects
		if err := h.compare(ctx); err != nil {
			return err
		}
		if err := h.updateLoss(ctx); err != nil {
			return err
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.checkedAt = began
		h.reconnects = reconnects
		return nil
	})
}

// compare sets unreported if the bucket lacks something that this member knows it had.
func (h *history) compare(ctx context.Context) error {
	b := h.c.checkpoints.bucket
	highest := b.highest.Load()
	info, err := b.info(ctx)
	if err != nil {
		return err
	}
	found, err := b.read(ctx, h.witnessKey())
	if err != nil {
		return err
	}
	looksIntact := info.State.LastSeq >= highest && found.revision >= h.witnessRevision
	if looksIntact {
		b.observe(info.State.LastSeq, nil)
		h.witnessRevision = found.revision
		if h.witnessRevision != 0 || !h.c.checkpoints.isInUse() {
			return nil
		}
	}
	// The answers may have been those of a deposed leader. Only a write proves a loss.
	written, err := b.write(ctx, h.witnessKey(), []byte("()"), found.revision)
	if looksIntact && errors.Is(refusalOf(err), store.ErrFull) {
		return nil
	}
	if err != nil {
		return err
	}
	if found.revision < h.witnessRevision || written <= highest {
		h.unreported = causeRolledBack
		if info.State.Msgs == 0 {
			h.unreported = causeEmptied
		}
		b.highest.Store(written)
	}
	h.witnessRevision = written
	return nil
}

// keepWitness writes the witness again if a record has been written since.
func (h *history) keepWitness(ctx context.Context) error {
	if !h.hasWritten.Load() {
		return nil
	}
	if err := h.check(ctx); err != nil {
		return err
	}
	return h.exclusively(ctx, func() error {
		h.hasWritten.Store(false)
		written, err := h.c.checkpoints.bucket.write(ctx, h.witnessKey(), []byte("()"), h.witnessRevision)
		if err != nil {
			h.hasWritten.Store(true)
			return err
		}
		h.witnessRevision = written
		return nil
	})
}

// leave erases the witness. One that stays behind takes a few bytes, and does no other harm.
func (h *history) leave(ctx context.Context) {
	_ = h.exclusively(ctx, func() error {
		if h.witnessRevision == 0 {
			return nil
		}
		_, err := h.c.checkpoints.bucket.write(ctx, h.witnessKey(), nil, h.witnessRevision)
		return err
	})
}

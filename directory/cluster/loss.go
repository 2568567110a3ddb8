package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/clusterstore"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// ErrDataLost says that JetStream has lost stored objects, or their latest changes, and that no
// operator has accepted that yet with [AcceptLoss].
const ErrDataLost = store.ErrDataLost

const administrationName = "cluster-administration"

// AcceptLoss lets a cluster go on with the stored objects that JetStream has, after that has been
// emptied or rolled back. Ask the object [Name] of any member. The answer describes the loss, and
// the error is [object.ErrSorry] if there is none. With trust on, the caller must also be allowed
// this operation on that member's name.
var AcceptLoss = object.Achieve[struct{}, string](object.NewSubprotocol(administrationName), "accept-loss",
	object.Doc("Goes on with the stored objects that are left after a loss."))

const (
	// objectsLossKey is in the bucket of stored objects. It has a dot, which the key of a record never has.
	objectsLossKey    = "cluster.loss"
	objectsLossFormat = 1
)

// An objectsLoss tells every member of the latest loss, including those that start later.
type objectsLoss struct {
	Format   int         `kqml:",required"`
	Number   int         `kqml:",required"` // It rises with each loss.
	Cause    string      `kqml:",required"`
	Finder   kqml.Symbol `kqml:",required"`
	Time     string      `kqml:",required"`
	Accepted bool        `kqml:",omitempty"`
}

// A loss is an objectsLoss as it was read. The zero one stands for none.
type loss struct {
	objectsLoss
	revision uint64
}

func (l loss) isPending() bool { return l.Number != 0 && !l.Accepted }

func (l loss) String() string {
	return fmt.Sprintf("%s found the stored objects in JetStream %s at %s", l.Finder, l.Cause, l.Time)
}

func (h *history) latestLoss() loss {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.loss
}

// problem describes a loss that has yet to be accepted, as of the last check.
func (h *history) problem() error { return h.problemWith(cell{}) }

// problemWith is like problem, but returns nil if the record has been written since the loss was
// found. Only a member that knew the object's state can have done that.
func (h *history) problemWith(record cell) error {
	l := h.latestLoss()
	if !l.isPending() || record.revision > l.revision {
		return nil
	}
	return fmt.Errorf("%v; run bondexec accept-loss to go on with what is left", l)
}

func (h *history) readLoss(ctx context.Context) (loss, error) {
	found, err := h.c.checkpoints.bucket.read(ctx, objectsLossKey)
	l := loss{revision: found.revision}
	if err != nil || found.value == nil {
		return l, err
	}
	err = decode(found.value, &l.objectsLoss)
	if l.Format > objectsLossFormat {
		return l, fault.Errorf(store.ErrNewer, "the key %s in JetStream has format %d, and this program knows only %d", objectsLossKey, l.Format, objectsLossFormat)
	}
	if err != nil { // It must still be possible to accept it.
		l.objectsLoss = objectsLoss{Format: objectsLossFormat, Number: 1, Cause: "damaged", Finder: "a member", Time: "an unknown time"}
	}
	return l, nil
}

// updateLoss reads the latest loss, and records any that this member has found. It is part of a check.
func (h *history) updateLoss(ctx context.Context) error {
	c := h.c
	known := h.latestLoss()
	latest, err := h.readLoss(ctx)
	if err != nil {
		return err
	}
	cause := h.unreported
	if cause == "" && known.Number != 0 && latest.revision < known.revision {
		cause = causeRolledBack // The write below fails if it is only a deposed leader that says so.
	}
	hasFound := cause != ""
	// A member that has just started cannot tell an old record from another's report of its finding.
	isReported := latest.Number > known.Number && (c.lease.hasJoined() || latest.isPending())
	if hasFound && !isReported {
		latest.objectsLoss = objectsLoss{
			Format: objectsLossFormat,
			Number: max(latest.Number, known.Number) + 1,
			Cause:  cause,
			Finder: kqml.Symbol(c.exe.Name()),
			Time:   time.Now().UTC().Format(time.RFC3339),
		}
		latest.revision, err = c.checkpoints.bucket.write(ctx, objectsLossKey, encode(latest.objectsLoss), latest.revision)
		if err != nil {
			return err
		}
		c.recovery.alertAll()
	}
	h.mu.Lock()
	h.loss = latest
	h.mu.Unlock()
	h.unreported = ""
	if latest.Number == known.Number {
		return nil
	}
	if latest.isPending() {
		c.log.Error("no stored object is created or taken over until an operator accepts the loss", "cause", h.problem())
	}
	c.checkpoints.doubtAll(hasFound)
	c.claims.startOver()
	c.rechecks.request()
	return nil
}

func (h *history) accept(ctx context.Context) (description string, err error) {
	err = h.c.retry(ctx, func(ctx context.Context) error {
		if err := h.check(ctx); err != nil {
			return err
		}
		l := h.latestLoss()
		if !l.isPending() {
			return nil
		}
		description = l.String()
		l.Accepted = true
		_, err := h.c.checkpoints.bucket.write(ctx, objectsLossKey, encode(l.objectsLoss), l.revision)
		return errors.Join(err, h.check(ctx))
	})
	if err != nil {
		return "", err
	}
	if description == "" {
		return "", fault.Errorf(object.ErrSorry, "the cluster knows of no loss that has yet to be accepted")
	}
	h.c.log.Warn("an operator has accepted a loss", "loss", description)
	h.c.recovery.alertAll()
	return description, nil
}

// handleAcceptLoss checks the caller's right on the executable's name too, since every member may
// use the object that takes the operation.
func (c *Cluster) handleAcceptLoss(places background.Places) object.Option {
	return object.HandleLater(AcceptLoss, func(_ *clusterstore.Store, ctx context.Context, _ struct{}, reply object.Reply[string]) error {
		caller := object.PrincipalOf(ctx)
		if caller != nil && !caller.May(c.exe.Name(), administrationName, "accept-loss") {
			access.Report(c.exe.Logger(), caller, access.Denial{Object: c.exe.Name(), Subprotocol: administrationName, Operation: "accept-loss"})
			return fault.Errorf(object.ErrDenied, "%s may not use accept-loss (%s) of %s", caller.Name(), administrationName, c.exe.Name())
		}
		accept := func(ctx context.Context) (string, error) {
			ctx, cancel := context.WithTimeout(ctx, c.taskTimeout())
			defer cancel()
			return c.history.accept(ctx)
		}
		if !background.Answer(c.exe, places, reply, accept) {
			return fault.Errorf(object.ErrBusy, "%s is busy: its limit is %d searches at once", c.exe.Name(), maxQuestions)
		}
		return nil
	})
}

package cluster

import (
	"context"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
)

// This file decides, for one name, what the executable writes and whether it yields.
//
// A name can be held in three ways. A name record lasts as long as a lease. A reservation, for an object
// in a data directory, and a record, for one in JetStream, last until the object is destroyed.
// Nobody takes a name record while another has a reservation or a record, and nobody reserves a name that
// has a record. So where there are both, the reservation came first.

// A rival is who keeps this executable from a name. The zero one is nobody.
type rival struct {
	executable string
	stores     bool // It has a stored object of that name.
}

func (r rival) exists() bool { return r.executable != "" }

// unknownStore is the rival where a reservation or a record cannot be read.
var unknownStore = rival{executable: "an unknown executable", stores: true}

const (
	// manyClaims is the number of new names from which it pays to ask whether anything is stored.
	manyClaims = 64

	// maxWarnings bounds the yielded names that are logged.
	maxWarnings = 10
)

func (t *claims) settleAll(ctx context.Context, due []*claim) error {
	plain := 0
	for _, cl := range due {
		if cl.present && cl.revision == 0 && !cl.reported {
			plain++
		}
	}
	anyStored := true
	if plain >= manyClaims {
		err := t.c.within(ctx, func(ctx context.Context) (err error) {
			anyStored, err = t.c.isAnythingStored(ctx)
			return err
		})
		if err != nil {
			return err
		}
	}
	return inParallel(ctx, due, t.c.taskTimeout(), func(ctx context.Context, cl *claim) error {
		return t.settle(ctx, cl, anyStored)
	})
}

// settle brings the directory into line with what the executable has under one name.
func (t *claims) settle(ctx context.Context, cl *claim, anyStored bool) error {
	local := &t.c.local
	cl.stored = t.c.checkpoints.holds(fold.Case(cl.name))
	here := storednames.Name{Name: cl.name, State: storednames.Held}
	known := true
	if !cl.stored {
		here, known = local.lookup(cl.name)
	}
	if !cl.present {
		cl.name = here.Name // The store has the name as the object spells it.
	}
	isHeld := here.State == storednames.Held
	onDisk := isHeld && local.isLasting()
	var other rival
	var err error
	switch {
	case here.State == storednames.Reserving:
		other, err = t.settleReserving(ctx, cl)
	case onDisk:
		other, err = t.settleOnDisk(ctx, cl)
	case cl.stored:
		other, err = t.settleInJetStream(ctx, cl)
	case isHeld: // The object is in memory, or is about to be written to JetStream.
		cl.stored = t.c.checkpoints.isInUse()
		other, err = t.settlePlain(ctx, cl, true, anyStored)
	default:
		if cl.reported && known {
			err = t.c.giveUp(ctx, here, cl.from)
		}
		if err == nil {
			other, err = t.settlePlain(ctx, cl, cl.present && here.State != storednames.Moved, anyStored)
		}
	}
	if err != nil {
		return err
	}
	if known {
		if err := t.settleClash(ctx, cl, onDisk || isHeld && cl.stored, other); err != nil {
			return err
		}
		if onDisk {
			local.noteYielded(cl.name, other.executable)
		} else {
			local.noteYielded(cl.name, "")
		}
	}
	isNews := other.exists() && !t.isYielded(cl.name) && here.State != storednames.Reserving
	yielded := t.yield(cl.name, other)
	isBlank := isHeld && !onDisk && local.hosts(cl.name) && !t.c.checkpoints.holds(fold.Case(cl.name))
	if other.exists() && isBlank {
		// Another member made the object while this one had no lease.
		t.c.checkpoints.abandonBlank(fold.Case(cl.name))
	}
	if isNews && yielded <= maxWarnings {
		t.c.log.Warn("the directory refused a name; until it is free, add this executable's name to reach it", "name", cl.name, "owner", other.executable)
	}
	return nil
}

// settlePlain is for a name that nothing keeps beyond this executable's lease.
func (t *claims) settlePlain(ctx context.Context, cl *claim, wanted, anyStored bool) (rival, error) {
	if !wanted {
		return rival{}, t.dropNameRecord(ctx, cl)
	}
	if cl.revision == 0 && anyStored {
		other, err := t.c.storedRival(ctx, cl.name)
		if err != nil || other.exists() {
			return t.giveWay(ctx, cl, other, err)
		}
	}
	return t.takeNameRecord(ctx, cl)
}

// giveWay drops any name record of a name that has proved to be another's, unless err says that this
// could not be told.
func (t *claims) giveWay(ctx context.Context, cl *claim, other rival, err error) (rival, error) {
	if err != nil {
		return rival{}, err
	}
	return other, t.dropNameRecord(ctx, cl)
}

// settleReserving is for an object that is about to be created. Its name record excludes other creators,
// whatever their stores, until a reservation or a record does.
func (t *claims) settleReserving(ctx context.Context, cl *claim) (rival, error) {
	cl.stored = t.c.checkpoints.isInUse()
	other, err := t.settlePlain(ctx, cl, true, true)
	if err != nil || other.exists() {
		return other, err
	}
	// Another creator may have finished, and dropped its name record, since settlePlain looked.
	if t.c.local.isLasting() {
		other, err = t.c.reserve(ctx, cl.name, "")
	} else {
		other, err = t.c.storedRival(ctx, cl.name)
	}
	if err != nil || other.exists() {
		return t.giveWay(ctx, cl, other, err)
	}
	return rival{}, nil
}

// settleOnDisk is for an object in this executable's data directory.
func (t *claims) settleOnDisk(ctx context.Context, cl *claim) (rival, error) {
	// The object has only become passive.
	if !cl.present && cl.revision != 0 && !cl.reported {
		return rival{}, t.dropNameRecord(ctx, cl)
	}
	other, err := t.c.reserve(ctx, cl.name, cl.from)
	if err != nil || other.exists() {
		return t.giveWay(ctx, cl, other, err)
	}
	if cl.present {
		return t.takeNameRecord(ctx, cl)
	}
	return t.settlePassive(ctx, cl)
}

// settleInJetStream is for an object whose record this executable holds.
func (t *claims) settleInJetStream(ctx context.Context, cl *claim) (rival, error) {
	if cl.revision == 0 {
		r, err := t.c.readReservation(ctx, cl.name)
		if err != nil || r.exists() {
			return t.giveWay(ctx, cl, r.rival(), err)
		}
	}
	if cl.present {
		return t.takeNameRecord(ctx, cl)
	}
	return rival{}, t.dropNameRecord(ctx, cl)
}

// settleClash lists this store as one that has lost a name to another, or takes it off that list.
func (t *claims) settleClash(ctx context.Context, cl *claim, isStored bool, other rival) error {
	if isStored && other.stores {
		return t.c.markClash(ctx, cl.name, true)
	}
	// A record in JetStream that has only changed hands is still in its clash.
	mayHaveEnded := t.yieldedTo(cl.name).stores && (isStored || cl.reported)
	if mayHaveEnded || cl.clashed {
		return t.c.markClash(ctx, cl.name, false)
	}
	return nil
}

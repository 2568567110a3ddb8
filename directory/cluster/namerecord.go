package cluster

import (
	"context"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/kqml"
)

const nameKeys = "name.*"

func nameKey(name string) string { return "name." + token(name) }

// A nameRecord says who owns a name, for as long as that one's lease lasts. Active objects and agents
// have one, and so has an object that is being created.
type nameRecord struct {
	Name kqml.Symbol
	holder
	Stored bool `kqml:",omitempty"` // The object is stored in JetStream.
}

// takeNameRecord claims a name, unless it has a rival. It first guesses the revision, which saves a read.
func (t *claims) takeNameRecord(ctx context.Context, cl *claim) (other rival, err error) {
	key := nameKey(cl.name)
	wanted := encode(nameRecord{Name: kqml.Symbol(cl.name), holder: t.holder, Stored: cl.stored})
	found := cell{revision: cl.revision}
	guessing := !t.isYielded(cl.name)
	cl.revision = 0
	err = t.c.retry(ctx, func(ctx context.Context) (err error) {
		if !guessing {
			found, other, err = t.readNameRecord(ctx, cl)
			if err != nil || other.exists() {
				return err
			}
		}
		guessing = false
		cl.revision, err = t.c.names.write(ctx, key, wanted, found.revision)
		return err
	})
	return other, err
}

// dropNameRecord erases the name record of a name, if it is this executable's.
func (t *claims) dropNameRecord(ctx context.Context, cl *claim) error {
	key := nameKey(cl.name)
	revision := cl.revision
	cl.revision = 0
	return t.c.retry(ctx, func(ctx context.Context) error {
		if revision == 0 {
			found, err := t.c.names.read(ctx, key)
			var d nameRecord
			if err != nil || decode(found.value, &d) != nil || d.Run != t.c.run {
				return err
			}
			revision = found.revision
		}
		_, err := t.c.names.write(ctx, key, nil, revision)
		revision = 0
		return err
	})
}

// readNameRecord returns what the key of a name holds, and the rival if that keeps cl from the name.
func (t *claims) readNameRecord(ctx context.Context, cl *claim) (cell, rival, error) {
	found, err := t.c.names.read(ctx, nameKey(cl.name))
	var d nameRecord
	switch {
	case err == nil && found.revision == 0 && t.isYielded(cl.name):
		// The owner's name record may have been lost with the bucket, and the owner may not know yet.
		waiting, err := t.c.lease.isInGrace(ctx)
		if last := t.yieldedTo(cl.name); waiting && !last.stores {
			return found, last, nil
		}
		return found, rival{}, err
	case err != nil || found.value == nil || decode(found.value, &d) != nil || d.Run == t.c.run:
		return found, rival{}, err
	case d.Stored && t.c.checkpoints.holds(fold.Case(cl.name)):
		// The object's record has changed hands, and that decides who owns the name.
		return found, rival{}, nil
	case fold.Case(d.Executable) == fold.Case(cl.from):
		// The object has moved here from that executable.
		return found, rival{}, nil
	}
	alive, err := t.c.lease.alive(ctx, d.holder)
	if !alive {
		return found, rival{}, err
	}
	return found, rival{executable: string(d.Executable)}, nil
}

// settlePassive is for a passive object, which needs no name record but gives way to another's.
func (t *claims) settlePassive(ctx context.Context, cl *claim) (other rival, err error) {
	var found cell
	err = t.c.retry(ctx, func(ctx context.Context) (err error) {
		found, other, err = t.readNameRecord(ctx, cl)
		return err
	})
	if err != nil {
		return rival{}, err
	}
	cl.revision = 0
	if found.value == nil || other.exists() {
		return other, nil
	}
	return rival{}, t.dropNameRecord(ctx, cl)
}

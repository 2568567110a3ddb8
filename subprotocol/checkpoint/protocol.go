package checkpoint

import (
	"context"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

var (
	checkpointing = object.NewSubprotocol("checkpoint")

	// Checkpoint saves an object's state, and answers once that is synced.
	Checkpoint = object.Achieve[struct{}, kqml.Symbol](checkpointing, "checkpoint", object.Doc("Saves the state, and answers once that is on disk."))

	// Restore returns an object to its last checkpoint, on disk too. If it has
	// none the error is [object.ErrSorry].
	Restore = object.Achieve[struct{}, kqml.Symbol](checkpointing, "restore", object.Doc("Returns to the last checkpoint."))

	copying = object.NewSubprotocol("copying")

	// AskSnapshot asks a stored object for its state, less its secret properties.
	// Fields that are not properties are shown only if the kind is in [Config].Accept.
	AskSnapshot = object.Ask[struct{}, Snapshot](copying, "snapshot", object.Doc("Gives the state, less its secrets."))
)

// handlers are those that every stored kind gains.
func handlers(onDisk, isDurable bool) []object.Option {
	all := []object.Option{object.HandleFunc(AskSnapshot, snapshot)}
	if onDisk {
		all = append(all, object.HandleLater(Checkpoint, checkpoint), object.HandleLater(Restore, restore))
	}
	if isDurable {
		all = append(all, object.HandleFunc(AskPending, pending), object.HandleFunc(DropPosts, dropPosts))
	}
	return all
}

func checkpoint(_ any, ctx context.Context, _ struct{}, reply object.Reply[kqml.Symbol]) error {
	e := entryOf(object.Self(ctx))
	return e.saveAndAnswer(func(r *record) { r.checkpoint = r.state }, reply, "saved")
}

func restore(_ any, ctx context.Context, _ struct{}, reply object.Reply[kqml.Symbol]) error {
	e := entryOf(object.Self(ctx))
	last := e.latestRecord().checkpoint
	if last.text == "" {
		return fault.Errorf(object.ErrSorry, "%s has no checkpoint to return to", e.object.Name())
	}
	if err := e.load(last); err != nil {
		return err
	}
	return e.saveAndAnswer(func(*record) {}, reply, "restored")
}

// saveAndAnswer stores the state, in a record that amend may add to, and answers
// once that is synced.
func (e *entry) saveAndAnswer(amend func(*record), reply object.Reply[kqml.Symbol], word kqml.Symbol) error {
	if err := e.Capture(); err != nil {
		return err
	}
	// The answer of a durable object waits for the disk anyway. If it were given
	// later, it would share the fate of whichever turn was running then.
	if e.kind.durable {
		e.flushAs(amend, func(error) {})
		_ = reply.Send(word) // The asker may have gone.
		return nil
	}
	e.flushAs(amend, func(err error) {
		if err != nil {
			reply.Fail(err)
		} else {
			_ = reply.Send(word)
		}
	})
	return nil
}

package checkpoint

import (
	"context"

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
	AskSnapshot = object.Ask[struct{}, Snapshot](copying, "snapshot", object.Doc("Gives the state, less its secrets."))
)

// A Snapshot is the state of an object at one moment.
type Snapshot struct {
	Kind    kqml.Symbol `kqml:",required"`
	Version uint        `kqml:",omitempty"`
	State   kqml.Value  `kqml:",required"`
}

func (s Snapshot) saved() saved { return saved{uint64(s.Version), s.State.Clone().String()} }

// snapshot parses text that this package has written.
func (s saved) snapshot(kind string) (Snapshot, error) {
	state, err := kqml.Parse(s.text)
	return Snapshot{kqml.Symbol(kind), uint(s.version), state}, err
}

// handlers are those that every stored kind gains.
func handlers(onDisk bool) []object.Option {
	all := []object.Option{object.HandleFunc(AskSnapshot, snapshot)}
	if onDisk {
		all = append(all, object.HandleLater(Checkpoint, checkpoint), object.HandleLater(Restore, restore))
	}
	return all
}

func snapshot(ctx context.Context, _ struct{}) (Snapshot, error) {
	e := entryOf(object.Self(ctx))
	now, err := e.kind.encode(e.object.State())
	if err != nil {
		return Snapshot{}, err
	}
	s, err := now.snapshot(e.kind.name())
	s.State = e.kind.public(s.State)
	return s, err
}

func checkpoint(_ any, ctx context.Context, _ struct{}, reply object.Reply[kqml.Symbol]) error {
	entryOf(object.Self(ctx)).saveAs(func(r *record) { r.checkpoint = r.state }, answer(reply, "saved"))
	return nil
}

func restore(state any, ctx context.Context, _ struct{}, reply object.Reply[kqml.Symbol]) error {
	e := entryOf(object.Self(ctx))
	last := e.latestRecord().checkpoint
	if last.text == "" {
		return object.ErrSorry.Errorf("%s has no checkpoint to return to", e.object.Name())
	}
	if err := e.kind.decode(last, state); err != nil {
		return err
	}
	e.save(answer(reply, "restored"))
	return nil
}

func answer(reply object.Reply[kqml.Symbol], word kqml.Symbol) func(error) {
	return func(err error) {
		if err != nil {
			reply.Fail(err)
		} else {
			_ = reply.Send(word) // the asker may have gone
		}
	}
}

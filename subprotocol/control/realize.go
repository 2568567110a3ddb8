package control

import (
	"context"
	"errors"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// Realize makes a local copy of the object behind a shadow, which from then on
// has a life of its own. A stored object is copied as its kind, which the store
// must have; of any other, the properties become a [checkpoint.Record]. Secret
// properties are left out. If the original withholds any other part of its state,
// as [checkpoint.Snapshot] describes, the error is [object.ErrDenied].
func Realize(ctx context.Context, store *checkpoint.Store, original *object.Shadow, name string) (*object.Object, error) {
	s, err := snapshotOf(ctx, original)
	if err != nil {
		return nil, err
	}
	return store.Add(ctx, name, string(s.Kind), s)
}

var getAll = kqml.MustParseMessage("(ask-all :ontology property-access :content (get))")

func snapshotOf(ctx context.Context, original *object.Shadow) (checkpoint.Snapshot, error) {
	answer, err := original.Ask(ctx, getAll)
	if err != nil {
		return checkpoint.Snapshot{}, err
	}
	var state []kqml.Value
	for pair := range answer.Content().Items() {
		if name, value := pair.At(0), pair.At(1); pair.Len() != 2 {
			return checkpoint.Snapshot{}, errors.New("its properties are not pairs of a name and a value")
		} else if !name.Is("subprotocols") {
			state = append(state, kqml.Word(":"+name.Text()), value)
			continue
		}
		for subprotocol := range pair.At(1).Items() {
			if subprotocol.Is("copying") {
				return checkpoint.AskSnapshot.Call(ctx, original, struct{}{})
			}
		}
	}
	return checkpoint.Snapshot{Kind: checkpoint.Record, State: kqml.List(state...)}, nil
}

package object_test

import (
	"context"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

type taggedState struct {
	Balance int            `kqml:",omitempty"`
	Owner   string         `kqml:",required"`
	Limit   int            `kqml:"limit,omitempty"`
	Total   int            `kqml:",readonly,omitempty"`
	Counts  map[string]int `kqml:"counts"`
}

func addTagged(t *testing.T, state *taggedState) *object.Object {
	exe := is.Must(object.Start(object.Config{}))
	t.Cleanup(func() { _ = exe.Close() })
	return is.Must(exe.Add("account", is.Must(object.NewKind("account")), state))
}

func TestATagThatOnlySaysHowToWriteMakesNoProperty(t *testing.T) {
	ctx := t.Context()
	account := addTagged(t, &taggedState{}).Shadow()
	for _, name := range []string{"balance", "owner"} {
		is.Failure(t, object.Set(ctx, account, name, 1), object.ErrUnknownProperty)
		is.Failure(t, is.Err(object.Get[kqml.Value](ctx, account, name)), object.ErrUnknownProperty)
	}
	is.OK(t, object.Set(ctx, account, "limit", 1))
	is.Failure(t, object.Set(ctx, account, "total", 1), object.ErrReadOnly)
}

func TestAMapThatIsSetEmptyCanBeWritten(t *testing.T) {
	var state taggedState
	o := addTagged(t, &state)
	is.OK(t, object.Set(t.Context(), o.Shadow(), "counts", map[string]int{}))
	is.OK(t, o.Do(t.Context(), func(context.Context) error {
		state.Counts["a"] = 1
		return nil
	}))
}

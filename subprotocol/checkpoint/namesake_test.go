package checkpoint_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
)

func TestNoObjectHidesItsExecutablesProcedures(t *testing.T) {
	greet := object.Ask[struct{}, string](object.NewSubprotocol("greeting"), "greet")
	hello := func(context.Context, struct{}) (string, error) { return "hello", nil }
	exe := bare(t, object.Config{Name: "alpha", Procedures: []object.Option{object.HandleFunc(greet, hello)}})
	h := stored(t, exe, journals(t.TempDir(), true))

	is.Failure(t, is.Err(h.Add("ALPHA", journalKind, &Journal{})), object.ErrNameTaken, "procedures")
	is.Failure(t, is.Err(h.store.Add(t.Context(), "alpha", "journal", nil)), object.ErrNameTaken, "procedures")
	is.Failure(t, is.Err(h.store.Ensure(t.Context(), "alpha", "journal", nil)), object.ErrNameTaken, "procedures")
	is.Equal(t, is.Must(greet.Call(t.Context(), h.Local("alpha"), none)), "hello")
}

func TestAStoredObjectMayShareTheNameOfAnExecutableWithoutProcedures(t *testing.T) {
	config := journals(t.TempDir(), true)
	h := open(t, config)
	is.Must(Append.Call(t.Context(), h.add(t, "alpha"), Entry{}))
	is.OK(t, h.Close())

	h = open(t, config)
	runtime.GC() // which would take a passive object that nothing holds
	is.Equal(t, count(t, h.Local("alpha")), 1)
	is.Equal(t, count(t, is.Must(h.store.Ensure(t.Context(), "alpha", "journal", nil)).Shadow()), 1)
	is.OK(t, h.store.Remove("alpha"))
	is.Equal(t, h.Object("alpha"), nil)
}

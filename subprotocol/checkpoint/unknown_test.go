package checkpoint_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// The newer program's order has a refund, and each of its lines has a discount.
type (
	orderOf[L any] struct {
		Total int `kqml:"total"`
		Lines []L
		ByID  map[string]L
		Gift  *L
	}
	oldLine  struct{ Item string }
	oldOrder = orderOf[oldLine]
	newLine  struct {
		Item     string
		Discount int `kqml:",omitempty"`
	}
	newOrder struct {
		orderOf[newLine]
		Refund int
	}
)

func fullOrder() newOrder {
	return newOrder{Refund: 7, orderOf: orderOf[newLine]{
		Total: 10,
		Lines: []newLine{{"pen", 1}, {"ink", 0}, {"pen", 2}},
		ByID:  map[string]newLine{"a": {"cap", 3}},
		Gift:  &newLine{"card", 4},
	}}
}

func newer(t *testing.T, dir string) host {
	return open(t, holding(dir, checkpoint.Of[newOrder]{Durable: true}))
}

func older(t *testing.T, dir string, durable bool) host {
	return open(t, holding(dir, checkpoint.Of[oldOrder]{Durable: durable}))
}

func storedByNewer(t *testing.T, order newOrder) (dir string) {
	dir = t.TempDir()
	h := newer(t, dir)
	is.Must(h.store.Add(t.Context(), "it", "plain", order))
	is.OK(t, h.Close())
	return dir
}

func TestReadingWritesNothing(t *testing.T) {
	bothWays(t, func(t *testing.T, durable bool) {
		for version := range uint(2) {
			dir := storedByNewer(t, newOrder{Refund: 7})
			h := open(t, holding(dir, checkpoint.Of[oldOrder]{Durable: durable, Version: version}))
			before := is.Must(os.ReadFile(filepath.Join(dir, "bond.db")))
			is.Must(object.Get[int](t.Context(), h.Local("it"), "total"))
			is.Equal(t, slices.Equal(is.Must(os.ReadFile(filepath.Join(dir, "bond.db"))), before), true)
			is.OK(t, h.Close())
			is.Equal(t, stateOf[newOrder](t, newer(t, dir)).Refund, 7)
		}
	})
}

func TestUnknownFieldsOutlastAnOlderProgram(t *testing.T) {
	bothWays(t, func(t *testing.T, durable bool) {
		ctx := t.Context()
		dir := storedByNewer(t, newOrder{Refund: 7})
		h := older(t, dir, durable)
		it := h.Local("it")
		is.OK(t, object.Set(ctx, it, "total", 1))
		is.Must(checkpoint.Checkpoint.Call(ctx, it, none))
		is.OK(t, object.Set(ctx, it, "total", 2))
		is.Must(checkpoint.Restore.Call(ctx, it, none))
		is.OK(t, edit(t, h, func(o *oldOrder) { o.Total += 10 }))

		is.Failure(t, is.Err(object.Get[int](ctx, it, "refund")), object.ErrUnknownProperty)
		shown := is.Must(checkpoint.AskSnapshot.Call(ctx, it, none))
		is.Equal(t, shown.State, kqml.MustParse("(:total 11 :lines () :by-id () :gift nil)"))
		is.Equal(t, shown.Partial, true)

		is.OK(t, h.Close())
		back := stateOf[newOrder](t, newer(t, dir))
		is.Equal(t, []int{back.Total, back.Refund}, []int{11, 7})
	})
}

func TestNestedUnknownFieldsFollowTheirRecords(t *testing.T) {
	dir := storedByNewer(t, fullOrder())
	h := older(t, dir, true)
	for _, change := range []func(*oldOrder){
		func(o *oldOrder) { o.Lines[1].Item = "nib" },
		func(o *oldOrder) { o.Lines = slices.Insert(o.Lines, 0, oldLine{"pad"}, oldLine{"box"}) },
		func(o *oldOrder) { o.Lines = o.Lines[1:] },
		func(o *oldOrder) { o.ByID["b"] = oldLine{"bag"} },
	} {
		is.OK(t, edit(t, h, change))
	}
	for _, c := range []struct {
		field  string
		change func(*oldOrder)
	}{
		{"lines.discount", func(o *oldOrder) { o.Lines[1].Item = "quill" }},
		{"lines.discount", func(o *oldOrder) { o.Lines = o.Lines[:3] }},
		{"by-id.discount", func(o *oldOrder) { o.ByID["a"] = oldLine{"lid"} }},
		{"by-id.discount", func(o *oldOrder) { delete(o.ByID, "a") }},
		{"gift.discount", func(o *oldOrder) { o.Gift.Item = "bow" }},
		{"gift.discount", func(o *oldOrder) { o.Gift = nil }},
	} {
		is.Failure(t, edit(t, h, c.change), checkpoint.ErrNewer, c.field)
	}
	is.OK(t, h.Close())

	want := fullOrder()
	want.Lines = []newLine{{"box", 0}, {"pen", 1}, {"nib", 0}, {"pen", 2}}
	want.ByID["b"] = newLine{Item: "bag"}
	is.Equal(t, stateOf[newOrder](t, newer(t, dir)), want)
}

func TestAKindThatSavesLaterRefusesNestedUnknownFields(t *testing.T) {
	dir := storedByNewer(t, fullOrder())
	h := older(t, dir, false)
	is.Failure(t, object.Set(t.Context(), h.Local("it"), "total", 1), checkpoint.ErrNewer, "lines.discount")
	is.OK(t, h.Close())
	is.Equal(t, stateOf[newOrder](t, newer(t, dir)), fullOrder())
}

func TestRaisingTheVersionDropsUnknownFields(t *testing.T) {
	bothWays(t, func(t *testing.T, durable bool) {
		dir := storedByNewer(t, fullOrder())
		h := open(t, holding(dir, checkpoint.Of[oldOrder]{Durable: durable, Version: 1}))
		is.OK(t, edit(t, h, func(o *oldOrder) { o.Gift.Item = "bow" }))
		is.OK(t, h.Close())
		back := stateOf[newOrder](t, open(t, holding(dir, checkpoint.Of[newOrder]{Version: 1})))
		is.Equal(t, back.Refund, 0)
		is.Equal(t, *back.Gift, newLine{Item: "bow"})
	})
}

func TestUnknownFieldsMoveWithTheirObject(t *testing.T) {
	ctx := t.Context()
	source := older(t, storedByNewer(t, fullOrder()), true)
	destination := func(name, dir string, durable bool) host {
		exe := bare(t, object.Config{Name: name, Connect: source.URLs()})
		h := stored(t, exe, holding(dir, checkpoint.Of[oldOrder]{Durable: durable}))
		is.Must(exe.Find(ctx, "it"))
		return h
	}
	is.OK(t, object.Set(ctx, source.Local("it"), "total", 1))

	destination("gamma", t.TempDir(), false)
	is.Failure(t, source.store.Move(ctx, "it", "gamma"), object.ErrBadArgument, "lines.discount")

	dir := t.TempDir()
	beta := destination("beta", dir, true)
	is.OK(t, source.store.Move(ctx, "it", "beta"))
	is.OK(t, object.Set(ctx, beta.Local("it"), "total", 2))
	is.OK(t, beta.Close())

	want := fullOrder()
	want.Total = 2
	is.Equal(t, stateOf[newOrder](t, newer(t, dir)), want)
}

package database

import (
	"context"
	"iter"
	"slices"

	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Table is a client's view of one table, or one kind of object. Rows are read into
// a T, which is a struct or [kqml.Value]. Give a column that may be NULL a pointer,
// a decimal or a date a string, and one that the database fills in the option omitempty.
type Table[T any] struct {
	db   *object.Shadow
	name string
}

// NewTable asks nothing: an unknown name shows at the first use.
func NewTable[T any](db *object.Shadow, name string) Table[T] { return Table[T]{db, name} }

// A Condition narrows a query.
type Condition struct {
	column, comparison string
	value              any
}

// Where compares a column with a value, by one of = != < <= > >=. Nil is NULL.
func Where(column, comparison string, value any) Condition {
	return Condition{column: column, comparison: comparison, value: value}
}

func (t Table[T]) query(conditions []Condition) (kqml.Value, error) {
	items := []kqml.Value{kqml.Word(t.name)}
	for _, c := range conditions {
		value, err := kqml.Marshal(c.value)
		if err != nil {
			return value, fault.Errorf(object.ErrBadArgument, "%s: %v", c.column, err)
		}
		if compare.OperatorOf(c.comparison) == 0 {
			return value, fault.Errorf(object.ErrBadArgument, "%s: %q is none of = != < <= > >=", c.column, c.comparison)
		}
		items = append(items, kqml.Word(":"+c.column), kqml.List(kqml.Word(c.comparison), value))
	}
	return kqml.List(items...), nil
}

// columns writes a struct or a map as (:column value ...).
func columns(v any) ([]kqml.Value, error) {
	written, err := kqml.Marshal(v)
	if err != nil {
		return nil, fault.Errorf(object.ErrBadArgument, "%v", err)
	}
	items := slices.Collect(written.Items())
	if len(items) == 0 || items[0].Kind() != kqml.KindList {
		return items[len(items)%2:], nil // This leaves out any name in front.
	}
	var flat []kqml.Value
	for _, pair := range items {
		flat = append(flat, kqml.Word(":"+pair.At(0).Text()), pair.At(1))
	}
	return flat, nil
}

func ask[R, T any](ctx context.Context, t Table[T], op object.Operation[kqml.Value, R], where []Condition) (none R, err error) {
	query, err := t.query(where)
	if err != nil {
		return none, err
	}
	return op.Call(ctx, t.db, query)
}

func read[T any](v kqml.Value, err error) (row T, _ error) {
	if err == nil {
		err = kqml.Unmarshal(v, &row)
	}
	return row, err
}

// Insert stores all the rows or none, and returns them as they were stored.
func (t Table[T]) Insert(ctx context.Context, rows ...T) ([]T, error) {
	written := make([]kqml.Value, len(rows))
	for i := range rows {
		items, err := columns(&rows[i])
		if err != nil {
			return nil, err
		}
		written[i] = kqml.List(append([]kqml.Value{kqml.Word(t.name)}, items...)...)
	}
	return read[[]T](insert.Call(ctx, t.db, kqml.List(written...)))
}

// Exists reports whether any row matches.
func (t Table[T]) Exists(ctx context.Context, where ...Condition) (bool, error) {
	return ask(ctx, t, askIf, where)
}

// One returns the first match by primary key. With none, the error is [object.ErrSorry].
func (t Table[T]) One(ctx context.Context, where ...Condition) (T, error) {
	return read[T](ask(ctx, t, askOne, where))
}

// All returns the matches, which must fit in one message.
func (t Table[T]) All(ctx context.Context, where ...Condition) ([]T, error) {
	rows, err := ask(ctx, t, askAll, where)
	return read[[]T](kqml.List(rows...), err)
}

// Stream yields any number of matches, as they were at one moment, until the last or
// an error. Neither end holds more than a few thousand.
func (t Table[T]) Stream(ctx context.Context, where ...Condition) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		query, err := t.query(where)
		if err != nil {
			yield(read[T](query, err))
			return
		}
		for v, err := range streamAll.All(ctx, t.db, query) {
			if row, err := read[T](v, err); !yield(row, err) || err != nil {
				return
			}
		}
	}
}

// DeleteOne deletes the first match, and reports whether there was one.
func (t Table[T]) DeleteOne(ctx context.Context, where ...Condition) (bool, error) {
	n, err := ask(ctx, t, deleteOne, where)
	return n > 0, err
}

// DeleteAll deletes the matches, and returns their number.
func (t Table[T]) DeleteAll(ctx context.Context, where ...Condition) (int64, error) {
	return ask(ctx, t, deleteAll, where)
}

// Update gives the matches the values in set, which is a struct or a map, and returns
// their number.
func (t Table[T]) Update(ctx context.Context, set any, where ...Condition) (int64, error) {
	done, err := t.update(ctx, kqml.Value{}, set, where)
	return done.Count, err
}

// UpdateIf is Update for a single match that must still have the given version, and
// returns the new one. If it has another, the error is [ErrConflict]; if there is no
// match, [object.ErrSorry].
func (t Table[T]) UpdateIf(ctx context.Context, version int64, set any, where ...Condition) (int64, error) {
	done, err := t.update(ctx, kqml.Int(version), set, where)
	return done.Version, err
}

func (t Table[T]) update(ctx context.Context, version kqml.Value, set any, where []Condition) (updated, error) {
	query, err := t.query(where)
	if err != nil {
		return updated{}, err
	}
	values, err := columns(set)
	if err != nil {
		return updated{}, err
	}
	return update.Call(ctx, t.db, updateArgs{Where: query, Set: kqml.List(values...), Version: version})
}

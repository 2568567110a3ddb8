package views

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

var (
	editing = object.NewSubprotocol("table-editing", object.Doc("Changes a table in memory."))

	insertRow = object.Achieve[kqml.Value, bool](editing, kqml.Insert, object.Performative(), object.Doc("Adds a row: (:column value ...)."))
	deleteRow = object.Achieve[kqml.Value, bool](editing, kqml.DeleteOne, object.Performative(), object.Doc("Removes one row with exactly those values, and says whether there was one."))
)

var memoryKind = sync.OnceValues(func() (*object.Kind, error) {
	base, err := sourceKind()
	if err != nil {
		return nil, err
	}
	return object.NewKind("memory-source", object.Extends(base),
		object.Handle(insertRow, (*source).insert),
		object.Handle(deleteRow, (*source).delete))
})

// Insert adds a row to a source in memory: a struct, or a [kqml.Value] (:column value ...). A
// column that it leaves out is null.
func Insert(ctx context.Context, source *object.Shadow, row any) error {
	_, err := edit(ctx, insertRow, source, row)
	return err
}

// Delete removes one row that was inserted so, and reports whether there was one.
func Delete(ctx context.Context, source *object.Shadow, row any) (bool, error) {
	return edit(ctx, deleteRow, source, row)
}

func edit(ctx context.Context, op object.Operation[kqml.Value, bool], source *object.Shadow, row any) (bool, error) {
	v, err := kqml.Marshal(row)
	if err != nil {
		return false, err
	}
	return op.Call(ctx, source, v)
}

func (s *source) hostInMemory() (*object.Object, error) {
	s.schema.Table = s.config.Table
	for _, name := range s.config.Columns {
		if name == "" || s.schema.Position(name) >= 0 {
			return nil, fmt.Errorf("the column %q is listed twice, or has no name", name)
		}
		s.schema.Columns = append(s.schema.Columns, relation.Column{Name: name, Form: sqldb.Untyped})
	}
	return s.add(memoryKind)
}

// cells reads (:column value ...), which may start with the table's name.
func (s *source) cells(row kqml.Value) (kqml.Value, error) {
	items := slices.Collect(row.Items())
	cells := make([]kqml.Value, len(s.schema.Columns))
	if len(items) > 0 && sqldb.Canonical(items[0].Text()) == sqldb.Canonical(s.schema.Table) {
		items = items[1:]
	}
	if row.Kind() != kqml.KindList || len(items)%2 == 1 {
		return row, fault.Errorf(object.ErrBadArgument, "a row is (:column value ...), not %.80s", row)
	}
	for pair := range slices.Chunk(items, 2) {
		name, isKeyword := strings.CutPrefix(pair[0].String(), ":")
		switch i, value := s.schema.Position(name), pair[1]; {
		case !isKeyword:
			return row, fault.Errorf(object.ErrBadArgument, "a row is (:column value ...), and %.80s is no keyword", name)
		case i < 0:
			return row, fault.Errorf(object.ErrBadArgument, "%v", s.schema.Lacks(name))
		case !cells[i].IsZero() || value.Kind() != kqml.KindWord && value.Kind() != kqml.KindString:
			return row, fault.Errorf(object.ErrBadArgument, "%s takes one number, string or word", name)
		default:
			cells[i] = value
		}
	}
	return kqml.List(cells...), nil
}

func (s *source) insert(_ context.Context, row kqml.Value) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cells, err := s.cells(row)
	if err == nil && s.table.Bytes()+relation.Size(cells) > s.config.MaxBytes {
		err = s.tooLarge()
	}
	return err == nil && s.change(nil, []kqml.Value{cells}), err
}

func (s *source) delete(_ context.Context, row kqml.Value) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cells, err := s.cells(row)
	return err == nil && s.change([]kqml.Value{cells}, nil), err
}

func (s *source) tooLarge() error {
	return fault.Errorf(object.ErrLimit, "the table is too large: the limit is %d bytes", s.config.MaxBytes)
}

package database

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/fields"
	"github.com/bondkqml/bond/internal/sqldb"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns"
)

const (
	anyKind      = "*"
	envelopeRoom = 1 << 10 // of a message, for what is not its content
)

// A service is the state of a database's object. It takes one message at a time, so each
// sees the changes before it. Only streams run beside that.
type service struct {
	Tables  []kqml.Value `kqml:"tables,readonly"`
	Objects []string     `kqml:"objects,readonly"`

	pool
	tables    map[string]*table // by canonical name
	streams   chan struct{}     // holds one for each that is open
	idle      time.Duration
	maxAnswer int
}

// A source is a table, or a kind of object.
type source interface {
	// find yields the matches in order. Its caller takes limit of them, unless that is 0.
	find(ctx context.Context, db session, p pattern, limit int) iter.Seq2[kqml.Value, error]
	insert(ctx context.Context, db session, p pattern) (kqml.Value, error)
	remove(ctx context.Context, db session, p pattern, justOne bool) (int64, error)
	update(ctx context.Context, db session, p pattern, changes []term) (int64, error)
	// versions locks the first two matches, and returns theirs.
	versions(ctx context.Context, db session, p pattern) ([]int64, error)
}

var serviceKind = sync.OnceValues(func() (*object.Kind, error) {
	return object.NewKind("database", object.OwnGoroutine(),
		object.Handle(insert, (*service).insert),
		object.Handle(deleteOne, remover(true)),
		object.Handle(deleteAll, remover(false)),
		object.Handle(askIf, (*service).askIf),
		object.Handle(askOne, (*service).askOne),
		object.Handle(askAll, (*service).askAll),
		patterns.HandleStream(streamAll, (*service).streamAll),
		object.Handle(update, (*service).update))
})

func failing(err error) iter.Seq2[kqml.Value, error] {
	return func(yield func(kqml.Value, error) bool) { yield(kqml.Value{}, err) }
}

// learn reads a table's schema.
func (s *service) learn(ctx context.Context, listed, version string) error {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	t, err := readTable(ctx, s.pool, listed, version)
	if err != nil {
		return s.explain(ctx, err)
	}
	s.tables[sqldb.Canonical(listed)], s.Tables = t, nil
	for _, name := range slices.Sorted(maps.Keys(s.tables)) {
		s.Tables = append(s.Tables, s.tables[name].outline())
	}
	return nil
}

func (s *service) sourceOf(ctx context.Context, p pattern, more ...term) (source, error) {
	name := sqldb.Canonical(p.name)
	switch t := s.tables[name]; {
	case t != nil && t.covers(p.terms) && t.covers(more):
		return t, nil
	case t != nil:
		err := s.learn(ctx, t.listed, t.versionName)
		return s.tables[name], err
	case slices.Contains(s.Objects, name), slices.Contains(s.Objects, anyKind) && fields.IsName(name):
		return objects{s.dialect, name, s.maxAnswer}, nil
	}
	served := slices.Concat(slices.Sorted(maps.Keys(s.tables)), s.Objects)
	return nil, bad("%.80s is not a table or a kind of object that is served; those are %s", p.name, strings.Join(served, ", "))
}

func (s *service) query(ctx context.Context, content kqml.Value, more ...term) (pattern, source, error) {
	p, err := parseQuery(content)
	if err != nil {
		return p, nil, err
	}
	from, err := s.sourceOf(ctx, p, more...)
	return p, from, err
}

func (s *service) insert(ctx context.Context, content kqml.Value) (kqml.Value, error) {
	rows, several := []kqml.Value{content}, content.At(0).Kind() == kqml.KindList || content == kqml.List()
	if several {
		rows = slices.Collect(content.Items())
	}
	parsed, sources := make([]pattern, len(rows)), make([]source, len(rows))
	for i, row := range rows {
		var err error
		if parsed[i], err = parseRow(row); err != nil {
			return row, err
		} else if sources[i], err = s.sourceOf(ctx, parsed[i]); err != nil {
			return row, err
		}
	}
	err := s.write(ctx, func(ctx context.Context, db session) (err error) {
		for i, size := 0, 0; i < len(rows) && err == nil; i++ {
			rows[i], err = sources[i].insert(ctx, db, parsed[i])
			if size += len(rows[i].String()) + 1; size > s.maxAnswer {
				return object.ErrLimit.Errorf("the rows, as stored, would not fit in an answer of %d bytes; insert fewer at once", s.maxAnswer)
			}
		}
		return err
	})
	if several {
		return kqml.List(rows...), err
	}
	return rows[0], err
}

func remover(justOne bool) func(*service, context.Context, kqml.Value) (int64, error) {
	return func(s *service, ctx context.Context, content kqml.Value) (n int64, err error) {
		p, from, err := s.query(ctx, content)
		if err != nil {
			return 0, err
		}
		err = s.write(ctx, func(ctx context.Context, db session) (err error) {
			n, err = from.remove(ctx, db, p, justOne)
			return err
		})
		return n, err
	}
}

func (s *service) update(ctx context.Context, a updateArgs) (done updated, err error) {
	changes, err := parseChanges(a.Set)
	if err != nil {
		return done, err
	}
	version, whole := a.Version.Int()
	if !whole && !isNull(a.Version) { // NULL counts as version 0
		return done, bad(":version takes a whole number, not %.80s", a.Version)
	}
	p, from, err := s.query(ctx, a.Where, changes...)
	if err != nil {
		return done, err
	}
	err = s.write(ctx, func(ctx context.Context, db session) (err error) {
		if !a.Version.IsZero() {
			if err := checkVersion(ctx, db, from, p, version); err != nil {
				return err
			}
			done.Version = version + 1
		}
		if done.Count, err = from.update(ctx, db, p, changes); err == nil && !a.Version.IsZero() && done.Count != 1 {
			return ErrConflict.Errorf("another %s came to match meanwhile", p.name)
		}
		return err
	})
	return done, err
}

func checkVersion(ctx context.Context, db session, from source, p pattern, wanted int64) error {
	switch versions, err := from.versions(ctx, db, p); {
	case err != nil:
		return err
	case len(versions) == 0:
		return object.ErrSorry.Errorf("no %s matches", p.name)
	case len(versions) > 1:
		return bad("an update with a :version needs one match, and more than one %s matches", p.name)
	case versions[0] != wanted:
		return ErrConflict.Errorf("the %s has version %d, not %d", p.name, versions[0], wanted)
	}
	return nil
}

// collect takes 0 for no limit.
func (s *service) collect(ctx context.Context, content kqml.Value, limit int) (rows []kqml.Value, err error) {
	p, from, err := s.query(ctx, content)
	if err != nil {
		return nil, err
	}
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	size := 0
	for row, err := range from.find(ctx, s.pool, p, limit) {
		if err != nil {
			return nil, s.explain(ctx, err)
		} else if rows = append(rows, row); len(rows) == limit {
			break
		} else if size += len(row.String()) + 1; size > s.maxAnswer {
			return nil, object.ErrLimit.Errorf("the matches would not fit in an answer of %d bytes; use stream-all", s.maxAnswer)
		}
	}
	return rows, nil
}

func (s *service) askIf(ctx context.Context, content kqml.Value) (bool, error) {
	rows, err := s.collect(ctx, content, 1)
	return len(rows) > 0, err
}

func (s *service) askOne(ctx context.Context, content kqml.Value) (none kqml.Value, err error) {
	rows, err := s.collect(ctx, content, 1)
	if err != nil {
		return none, err
	} else if len(rows) == 0 {
		return none, object.ErrSorry.Errorf("no %s matches", content.At(0))
	}
	return rows[0], nil
}

func (s *service) askAll(ctx context.Context, content kqml.Value) ([]kqml.Value, error) {
	return s.collect(ctx, content, 0)
}

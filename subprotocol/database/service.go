package database

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns"
)

const (
	anyKind      = "*"
	envelopeRoom = 1 << 10 // envelopeRoom is the part of a message that is kept for what is not its content.
)

// A service is the state of a database's object. Its tables belong to the handler,
// and a task holds on to the ones that it needs.
type service struct {
	Tables  []kqml.Value `kqml:"tables,readonly"`
	Objects []string     `kqml:"objects,readonly"`

	pool
	tables    map[string]*table // tables is keyed by canonical name.
	streams   chan struct{}     // streams holds one value for each stream that is open.
	idle      time.Duration
	maxAnswer int

	objectsAsBytes bool
	queue          *queue
	writing        sync.Mutex // Changes are made one at a time.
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
		handle(insert, writes, (*service).insert),
		handle(deleteOne, writes, remover(true)),
		handle(deleteAll, writes, remover(false)),
		handle(askIf, reads, (*service).askIf),
		handle(askOne, reads, (*service).askOne),
		handle(askAll, reads, (*service).askAll),
		patterns.HandleStream(streamAll, (*service).streamAll),
		handle(update, writes, (*service).update))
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
		return objects{dialect: s.dialect, kind: name, maxSize: s.maxAnswer, asBytes: s.objectsAsBytes}, nil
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

// change returns a task that runs f in a transaction.
func change[R any](s *service, f func(context.Context, session) (R, error)) task[R] {
	return func(ctx context.Context) (result R, err error) {
		s.writing.Lock()
		defer s.writing.Unlock()
		err = s.write(ctx, func(ctx context.Context, db session) (err error) {
			result, err = f(ctx, db)
			return err
		})
		return result, err
	}
}

func (s *service) insert(ctx context.Context, content kqml.Value) (task[kqml.Value], error) {
	rows := []kqml.Value{content}
	several := content.At(0).Kind() == kqml.KindList || content == kqml.List()
	if several {
		rows = slices.Collect(content.Items())
	}
	parsed := make([]pattern, len(rows))
	sources := make([]source, len(rows))
	for i, row := range rows {
		var err error
		if parsed[i], err = parseRow(row); err != nil {
			return nil, err
		}
		if sources[i], err = s.sourceOf(ctx, parsed[i]); err != nil {
			return nil, err
		}
	}
	return change(s, func(ctx context.Context, db session) (none kqml.Value, err error) {
		size := 0
		for i := range rows {
			if rows[i], err = sources[i].insert(ctx, db, parsed[i]); err != nil {
				return none, err
			}
			size += len(rows[i].String()) + 1
			if size > s.maxAnswer {
				return none, fault.Errorf(object.ErrLimit, "the rows, as stored, would not fit in an answer of %d bytes; insert fewer at once", s.maxAnswer)
			}
		}
		if several {
			return kqml.List(rows...), nil
		}
		return rows[0], nil
	}), nil
}

func remover(justOne bool) func(*service, context.Context, kqml.Value) (task[int64], error) {
	return func(s *service, ctx context.Context, content kqml.Value) (task[int64], error) {
		p, from, err := s.query(ctx, content)
		if err != nil {
			return nil, err
		}
		return change(s, func(ctx context.Context, db session) (int64, error) {
			return from.remove(ctx, db, p, justOne)
		}), nil
	}
}

func (s *service) update(ctx context.Context, a updateArgs) (task[updated], error) {
	changes, err := parseChanges(a.Set)
	if err != nil {
		return nil, err
	}
	version, whole := a.Version.Int()
	// NULL counts as version 0.
	if !whole && !isNull(a.Version) {
		return nil, bad(":version takes a whole number, not %.80s", a.Version)
	}
	p, from, err := s.query(ctx, a.Where, changes...)
	if err != nil {
		return nil, err
	}
	return change(s, func(ctx context.Context, db session) (done updated, err error) {
		if !a.Version.IsZero() {
			if err := checkVersion(ctx, db, from, p, version); err != nil {
				return done, err
			}
			done.Version = version + 1
		}
		done.Count, err = from.update(ctx, db, p, changes)
		if err == nil && !a.Version.IsZero() && done.Count != 1 {
			return done, fault.Errorf(ErrConflict, "another %s came to match meanwhile", p.name)
		}
		return done, err
	}), nil
}

func checkVersion(ctx context.Context, db session, from source, p pattern, wanted int64) error {
	switch versions, err := from.versions(ctx, db, p); {
	case err != nil:
		return err
	case len(versions) == 0:
		return fault.Errorf(object.ErrSorry, "no %s matches", p.name)
	case len(versions) > 1:
		return bad("an update with a :version needs one match, and more than one %s matches", p.name)
	case versions[0] != wanted:
		return fault.Errorf(ErrConflict, "the %s has version %d, not %d", p.name, versions[0], wanted)
	}
	return nil
}

// collect takes 0 for no limit.
func (s *service) collect(ctx context.Context, from source, p pattern, limit int) (rows []kqml.Value, err error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	size := 0
	for row, err := range from.find(ctx, s.pool, p, limit) {
		if err != nil {
			return nil, s.explain(ctx, err)
		}
		rows = append(rows, row)
		if len(rows) == limit {
			break
		}
		size += len(row.String()) + 1
		if size > s.maxAnswer {
			return nil, fault.Errorf(object.ErrLimit, "the matches would not fit in an answer of %d bytes; use stream-all", s.maxAnswer)
		}
	}
	return rows, nil
}

func (s *service) askIf(ctx context.Context, content kqml.Value) (task[bool], error) {
	p, from, err := s.query(ctx, content)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (bool, error) {
		rows, err := s.collect(ctx, from, p, 1)
		return len(rows) > 0, err
	}, nil
}

func (s *service) askOne(ctx context.Context, content kqml.Value) (task[kqml.Value], error) {
	p, from, err := s.query(ctx, content)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (none kqml.Value, _ error) {
		rows, err := s.collect(ctx, from, p, 1)
		if err != nil {
			return none, err
		}
		if len(rows) == 0 {
			return none, fault.Errorf(object.ErrSorry, "no %s matches", p.name)
		}
		return rows[0], nil
	}, nil
}

func (s *service) askAll(ctx context.Context, content kqml.Value) (task[[]kqml.Value], error) {
	p, from, err := s.query(ctx, content)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) ([]kqml.Value, error) { return s.collect(ctx, from, p, 0) }, nil
}

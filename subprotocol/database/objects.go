package database

import (
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file keeps objects: rows with any properties. Each is stored as its KQML text, so
// it comes back as it was spelled, and all tests but that of :id are made here.

// objects is those of one kind.
type objects struct {
	*dialect
	kind    string // kind is in canonical form.
	maxSize int
	asBytes bool // asBytes says that the columns that hold text are bytea.
}

// parameter returns text as the columns take it.
func (k objects) parameter(text string) any {
	if k.asBytes {
		return []byte(text)
	}
	return text
}

// A stored is one object. Its properties start with :id.
type stored struct {
	version    int64
	properties []term
}

func (o stored) id() string { return o.properties[0].value.Text() }

func indexOf(terms []term, key string) int {
	key = sqldb.Canonical(key)
	return slices.IndexFunc(terms, func(t term) bool { return sqldb.Canonical(t.key) == key })
}

// get returns the zero Value for a property that the object lacks.
func (o stored) get(key string) kqml.Value {
	if strings.EqualFold(key, "version") {
		return kqml.Int(o.version)
	}
	if i := indexOf(o.properties, key); i >= 0 {
		return o.properties[i].value
	}
	return kqml.Value{}
}

func appendTerms(items []kqml.Value, terms []term) []kqml.Value {
	for _, t := range terms {
		items = append(items, kqml.Word(":"+t.key), t.value)
	}
	return items
}

// text refuses an object that could not be read again.
func (k objects) text(o stored) (string, error) {
	text := kqml.List(appendTerms(nil, o.properties)...).String()
	if _, err := parseProperties(text); err != nil || len(text) > k.maxSize {
		return "", fault.Errorf(object.ErrLimit, "the object %.80s would be too large: the limits are %d properties, %d levels and %d bytes",
			o.get("id"), maxTerms, kqml.DefaultMaxDepth, k.maxSize)
	}
	return text, nil
}

// answer takes nil for all the keys.
func (o stored) answer(name string, keys []string) kqml.Value {
	shown := make([]term, len(keys))
	for i, key := range keys {
		shown[i] = term{key: key, value: o.get(key)}
	}
	if keys == nil {
		shown = slices.Insert(slices.Clone(o.properties), 1, term{key: "version", value: kqml.Int(o.version)})
	}
	return kqml.List(appendTerms([]kqml.Value{kqml.Word(name)}, shown)...)
}

// each yields, in order of id, the objects that the query might match. More is SQL
// to follow its condition, and to order them.
func (k objects) each(ctx context.Context, db session, p pattern, more string, args ...any) iter.Seq2[stored, error] {
	args = append(args, k.parameter(k.kind))
	query := fmt.Sprintf("SELECT version, properties FROM bond_objects WHERE kind = $%d", len(args))
	if i := slices.IndexFunc(p.terms, func(t term) bool { return strings.EqualFold(t.key, "id") && t.comparison == "=" }); i >= 0 {
		args = append(args, k.parameter(p.terms[i].value.Text()))
		query += fmt.Sprintf(" AND id = $%d", len(args))
	}
	return func(yield func(stored, error) bool) {
		var o stored
		var properties string
		for err := range scan(ctx, db, query+more, args, &o.version, &properties) {
			if err == nil {
				o.properties, err = parseProperties(properties)
			}
			if !yield(o, err) || err != nil {
				return
			}
		}
	}
}

func parseProperties(text string) ([]term, error) {
	list, _ := kqml.Parse(text) // A failure leaves no terms.
	if terms, err := parseTerms(slices.Collect(list.Items())); err == nil && indexOf(terms, "id") == 0 {
		return terms, nil
	}
	return nil, fault.Errorf(object.ErrFailed, "bond_objects has a row whose properties are not (:id ...): %.80q", text)
}

func (k objects) find(ctx context.Context, db session, p pattern, _ int) iter.Seq2[kqml.Value, error] {
	return func(yield func(kqml.Value, error) bool) {
		keys := p.shown()
		matches := p.matcher()
		for o, err := range k.each(ctx, db, p, " ORDER BY id") {
			if err != nil {
				yield(kqml.Value{}, err)
			} else if matches(o) && !yield(o.answer(p.name, keys), nil) {
				return
			}
		}
	}
}

// locked yields the matches a page at a time, so that the caller can change them meanwhile.
func (k objects) locked(ctx context.Context, db session, p pattern) iter.Seq2[stored, error] {
	const pageSize = 64
	return func(yield func(stored, error) bool) {
		matches := p.matcher()
		for after, read := "", pageSize; read == pageSize; {
			var page []stored
			read = 0
			for o, err := range k.each(ctx, db, p, fmt.Sprintf(" AND id > $1 ORDER BY id LIMIT %d%s", pageSize, k.lock), k.parameter(after)) {
				if err != nil {
					yield(o, err)
					return
				}
				after = o.id()
				read++
				if matches(o) {
					page = append(page, o)
				}
			}
			for _, o := range page {
				if !yield(o, nil) {
					return
				}
			}
		}
	}
}

func (k objects) insert(ctx context.Context, db session, p pattern) (kqml.Value, error) {
	randomID := term{key: "id", value: kqml.String(strings.ToLower(rand.Text()))}
	o := stored{1, []term{randomID}}
	for _, t := range p.terms {
		n, whole := t.value.Int()
		isValidVersion := whole && n < 1<<62 || isNull(t.value)
		switch {
		case strings.EqualFold(t.key, "version") && isValidVersion:
			o.version = max(n, 1)
		case strings.EqualFold(t.key, "version"):
			return kqml.Value{}, bad("an object's :version is a whole number below 2^62, not %.80s", t.value)
		case !strings.EqualFold(t.key, "id"):
			o.properties = append(o.properties, t)
		case t.value.Kind() > kqml.KindString:
			return kqml.Value{}, bad("an object's :id is a word, a number or a string, not %.80s", t.value)
		case !isNull(t.value) && t.value.Text() != "":
			o.properties[0] = t
		}
	}
	text, err := k.text(o)
	if err != nil {
		return kqml.Value{}, err
	}
	n, err := affected(db.ExecContext(ctx, "INSERT INTO bond_objects VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
		k.parameter(k.kind), k.parameter(o.id()), o.version, k.parameter(text)))
	if err == nil && n == 0 {
		err = fault.Errorf(ErrConstraint, "there is already a %s with :id %.80s", p.name, o.get("id"))
	}
	return o.answer(p.name, nil), err
}

func (k objects) remove(ctx context.Context, db session, p pattern, justOne bool) (n int64, _ error) {
	for o, err := range k.locked(ctx, db, p) {
		if err == nil {
			_, err = db.ExecContext(ctx, "DELETE FROM bond_objects WHERE kind = $1 AND id = $2", k.parameter(k.kind), k.parameter(o.id()))
		}
		n++
		if err != nil || justOne {
			return n, err
		}
	}
	return n, nil
}

func (k objects) versions(ctx context.Context, db session, p pattern) (versions []int64, _ error) {
	for o, err := range k.locked(ctx, db, p) {
		versions = append(versions, o.version)
		if err != nil || len(versions) == 2 {
			return versions, err
		}
	}
	return versions, nil
}

func (k objects) update(ctx context.Context, db session, p pattern, changes []term) (n int64, _ error) {
	if indexOf(changes, "id") >= 0 || indexOf(changes, "version") >= 0 {
		return 0, bad("an object's :id and :version cannot be set")
	}
	for o, err := range k.locked(ctx, db, p) {
		if err == nil {
			err = k.change(ctx, db, o, changes)
		}
		n++
		if err != nil {
			return 0, err
		}
	}
	return n, nil
}

func (k objects) change(ctx context.Context, db session, o stored, changes []term) error {
	for _, t := range changes {
		if i := indexOf(o.properties, t.key); i >= 0 {
			o.properties[i].value = t.value
		} else {
			o.properties = append(o.properties, t)
		}
	}
	text, err := k.text(o)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "UPDATE bond_objects SET version = version + 1, properties = $1 WHERE kind = $2 AND id = $3",
		k.parameter(text), k.parameter(k.kind), k.parameter(o.id()))
	return err
}

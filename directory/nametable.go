package directory

import (
	"maps"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/kqml"
)

// A nameTable says which executables have a stored object under each name, whether they are up or
// not. It knows nothing of links or of the disk, and is not safe for concurrent use. All its keys
// are folded.
type nameTable struct {
	rows    map[string]*nameRow
	clashes map[string]*nameRow     // These are the rows with several holders.
	stores  map[string]*storeRecord // The keys are executables.

	// families has every family that an executable has ever said that it hosts.
	families map[string]struct{}

	// storesVersion changes whenever an executable enters or leaves stores.
	storesVersion int

	// These hold the keys that have changed since they were saved. They are nil without a file.
	unsavedRows     map[string]struct{}
	unsavedStores   map[string]struct{}
	unsavedFamilies map[string]struct{}
}

// A nameRow lists the holders of a name. The first is its owner.
type nameRow struct {
	name    kqml.Symbol
	holders []holder
}

type holder struct {
	store   *storeRecord
	listing uint32 // This is the store's listing in which the name was last met.
}

// A storeRecord stands for an executable that holds names, or may.
type storeRecord struct {
	executable kqml.Symbol
	names      int
	partial    bool   // It may hold names that the table lacks.
	listing    uint32 // This counts the times that it has begun to list its names.
}

func newNameTable() *nameTable {
	return &nameTable{
		rows:     map[string]*nameRow{},
		clashes:  map[string]*nameRow{},
		stores:   map[string]*storeRecord{},
		families: map[string]struct{}{},
	}
}

func (t *nameTable) knowsFamily(key string) bool {
	_, known := t.families[key]
	return known
}

func (t *nameTable) addFamily(key string) {
	if !t.knowsFamily(key) {
		t.families[key] = struct{}{}
		markUnsaved(t.unsavedFamilies, key)
	}
}

// owner returns the executable that owns a name, or "".
func (t *nameTable) owner(key string) kqml.Symbol {
	if row := t.rows[key]; row != nil {
		return row.holders[0].store.executable
	}
	return ""
}

// holders returns the executables that hold a name, the owner first.
func (t *nameTable) holders(key string) (executables []kqml.Symbol) {
	if row := t.rows[key]; row != nil {
		for _, h := range row.holders {
			executables = append(executables, h.store.executable)
		}
	}
	return executables
}

// place returns where an executable stands among the holders of a name, or -1.
func (t *nameTable) place(key string, executable kqml.Symbol) int {
	row := t.rows[key]
	if row == nil {
		return -1
	}
	return slices.IndexFunc(row.holders, func(h holder) bool {
		return strings.EqualFold(string(h.store.executable), string(executable))
	})
}

func (t *nameTable) holds(key string, executable kqml.Symbol) bool {
	return t.place(key, executable) >= 0
}

// knows reports whether the executable holds any name, or may.
func (t *nameTable) knows(executable kqml.Symbol) bool { return t.stores[fold.Case(executable)] != nil }

// executables returns those that the table knows, in order.
func (t *nameTable) executables() (all []kqml.Symbol) {
	for _, key := range slices.Sorted(maps.Keys(t.stores)) {
		all = append(all, t.stores[key].executable)
	}
	return all
}

// partial returns the executables that may hold names which the table lacks.
func (t *nameTable) partial() (executables []kqml.Symbol) {
	for _, s := range t.stores {
		if s.partial {
			executables = append(executables, s.executable)
		}
	}
	slices.Sort(executables)
	return executables
}

// add puts an executable last among the holders of a name, unless it is one already.
func (t *nameTable) add(name, executable kqml.Symbol) {
	key := fold.Case(name)
	if t.keep(key, executable) {
		return
	}
	row := t.rows[key]
	if row == nil {
		row = &nameRow{name: detach(name)}
		t.rows[fold.Case(row.name)] = row
	}
	s := t.store(executable)
	s.names++
	row.holders = append(row.holders, holder{s, s.listing})
	t.rowChanged(row)
}

// keep saves a name from [nameTable.endListing], and reports whether the executable holds it.
func (t *nameTable) keep(key string, executable kqml.Symbol) bool {
	i := t.place(key, executable)
	if i >= 0 {
		h := &t.rows[key].holders[i]
		h.listing = h.store.listing
	}
	return i >= 0
}

// remove takes an executable out of the holders of a name.
func (t *nameTable) remove(key string, executable kqml.Symbol) {
	i := t.place(key, executable)
	if i < 0 {
		return
	}
	row := t.rows[key]
	s := row.holders[i].store
	s.names--
	row.holders = slices.Delete(row.holders, i, i+1)
	t.rowChanged(row)
	t.dropIfEmpty(s)
}

// move gives one executable the place that another has among the holders of a name, and reports
// whether there was such a place. An executable that had a better one keeps that.
func (t *nameTable) move(key string, from, to kqml.Symbol) bool {
	old := t.place(key, from)
	if old < 0 || fold.Case(from) == fold.Case(to) {
		return false
	}
	row := t.rows[key]
	t.add(row.name, to)
	if now := t.place(key, to); now > old {
		row.holders[old], row.holders[now] = row.holders[now], row.holders[old]
	}
	t.remove(key, from)
	return true
}

// beginListing starts a pass over all of an executable's names.
func (t *nameTable) beginListing(executable kqml.Symbol) {
	if s := t.stores[fold.Case(executable)]; s != nil {
		s.listing++
	}
}

// endListing takes from an executable the names that were neither added nor kept since
// beginListing, and returns their keys.
func (t *nameTable) endListing(executable kqml.Symbol) (removed []string) {
	s := t.stores[fold.Case(executable)]
	if s == nil {
		return nil
	}
	for key, row := range t.rows {
		for _, h := range row.holders {
			if h.store == s && h.listing != s.listing {
				removed = append(removed, key)
			}
		}
	}
	for _, key := range removed {
		t.remove(key, executable)
	}
	if s.partial {
		s.partial = false
		markUnsaved(t.unsavedStores, fold.Case(executable))
		t.dropIfEmpty(s)
	}
	return removed
}

// forget takes all its names from an executable, and returns their keys.
func (t *nameTable) forget(executable kqml.Symbol) (removed []string) {
	t.beginListing(executable)
	return t.endListing(executable)
}

// markPartial notes that an executable may hold names which the table lacks.
func (t *nameTable) markPartial(executable kqml.Symbol) {
	t.store(executable).partial = true
	markUnsaved(t.unsavedStores, fold.Case(executable))
}

// store returns an executable's record, which it makes if need be.
func (t *nameTable) store(executable kqml.Symbol) *storeRecord {
	s := t.stores[fold.Case(executable)]
	if s == nil {
		s = &storeRecord{executable: detach(executable)}
		t.stores[fold.Case(s.executable)] = s
		t.storesVersion++
	}
	return s
}

func (t *nameTable) dropIfEmpty(s *storeRecord) {
	if s.names == 0 && !s.partial {
		delete(t.stores, fold.Case(s.executable))
		t.storesVersion++
	}
}

func (t *nameTable) rowChanged(row *nameRow) {
	key := fold.Case(row.name)
	markUnsaved(t.unsavedRows, key)
	if len(row.holders) > 1 {
		t.clashes[key] = row
	} else {
		delete(t.clashes, key)
	}
	if len(row.holders) == 0 {
		delete(t.rows, key)
	}
}

func markUnsaved(keys map[string]struct{}, key string) {
	if keys != nil {
		keys[key] = struct{}{}
	}
}

// detach copies a name, which would otherwise keep its whole message in memory.
func detach(name kqml.Symbol) kqml.Symbol { return kqml.Symbol(strings.Clone(string(name))) }

package directory

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// maxChanged bounds the changes that wait to be reported. Beyond it, all names are listed again.
const maxChanged = 100_000

// A reporter keeps the central directory told of the names in an executable's store, and yields
// those that it is told to. It runs on the goroutine of its claims. Its keys are folded names.
type reporter struct {
	claims *claims
	yields yields

	// These belong to that goroutine.
	cursor string // This is where the listing has got to.
	// stores has the executables that the central directory last had names for.
	stores []kqml.Symbol

	mu    sync.Mutex
	store storednames.Store // This is nil until there is a store.
	// changed has for each name the executable that its object came from, if any.
	changed map[string]string
	// sending has the changes whose report is under way.
	sending map[string]string
	// reserved has the claims that were made for objects in memory, which may not exist.
	reserved map[string]struct{}
	restart  bool  // The listing must begin again.
	listing  bool  // The listing has pages left.
	unread   error // This is why the next page could not be read.
}

var _ storednames.Directory = (*reporter)(nil)

func newReporter(c *claims) *reporter {
	return &reporter{claims: c, changed: map[string]string{}, reserved: map[string]struct{}{}}
}

func (r *reporter) Attach(s storednames.Store) {
	if err := r.yields.load(s); err != nil {
		r.claims.d.exe.Logger().Error("cannot read which stored names belong to other executables", "error", err)
	}
	r.mu.Lock()
	r.store = s
	r.mu.Unlock()
	r.listAgain()
	r.claims.rounds.Request()
}

func (r *reporter) Changed(name, from string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.note(fold.Case(name), from)
	r.claims.rounds.Request()
}

// note is called with the mutex held.
func (r *reporter) note(key, from string) {
	_, noted := r.changed[key]
	switch {
	case !noted && len(r.changed) >= maxChanged:
		r.restart = true
	case !noted || from != "":
		r.changed[key] = from
	}
}

func (r *reporter) Flush(ctx context.Context) {
	if r.claims.isJoined() {
		_ = r.claims.rounds.Await(ctx) // The next listing makes up for a failure.
	}
}

func (r *reporter) Reserve(ctx context.Context, name string) error {
	asking, cancel := context.WithTimeout(ctx, reserveTimeout)
	defer cancel()
	err := r.reserve(asking, name)
	isRefusal := slices.ContainsFunc(reserveRefusals, func(code object.Code) bool { return errors.Is(err, code) })
	if err == nil || isRefusal {
		return err
	}
	return fault.Errorf(object.ErrUnreachable, "%s was not created, as the directory cannot tell whether the name is free: %v", name, err)
}

// reserveRefusals are the errors that trying again would not mend.
var reserveRefusals = []object.Code{object.ErrNameTaken, object.ErrDenied, object.ErrBadArgument, object.ErrLimit}

func (r *reporter) reserve(ctx context.Context, name string) error {
	if r.mayReserveAtOnce(name) {
		err := r.askToReserve(ctx, name)
		if !errors.Is(err, errNotJoined) {
			return err
		}
	}
	// A report that is under way could say that the name is gone, so it must arrive first.
	if err := r.claims.awaitAccepted(ctx); err != nil {
		// The code is dropped, since it is about this executable and not about the name.
		return errors.New(err.Error())
	}
	return r.askToReserve(ctx, name)
}

// mayReserveAtOnce reports whether nothing that has been read from the store and is yet to arrive
// could undo a reservation. Whatever is read from now on has the name as Reserving.
func (r *reporter) mayReserveAtOnce(name string) bool {
	if !r.claims.isJoined() {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	_, isBeingReported := r.sending[fold.Case(name)]
	isListing := r.restart || r.listing
	// Without a data directory a reservation is a claim, which an earlier release could undo.
	return r.store.Lasting() && !isListing && !isBeingReported
}

func (r *reporter) askToReserve(ctx context.Context, name string) error {
	r.mu.Lock()
	lasting := r.store.Lasting()
	if !lasting {
		r.reserved[fold.Case(name)] = struct{}{}
	}
	r.mu.Unlock()
	_, err := askCentral(ctx, r.claims.d, reserve, reservation{Name: kqml.Symbol(name), Lasting: lasting})
	return err
}

// unusedReservations returns the names that were claimed for objects in memory which were not made.
func (r *reporter) unusedReservations() (unused []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.reserved {
		state := lookup(r.store, key).State
		switch {
		case state == storednames.Reserving:
		case r.claims.d.exe.Local(key) != nil:
			delete(r.reserved, key)
		case state == storednames.Absent:
			unused = append(unused, key)
			delete(r.reserved, key)
		}
	}
	return unused
}

// listAgain has the next round begin a new listing.
func (r *reporter) listAgain() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.restart = true
}

// isListed reports whether the central directory has had all the names, or why it cannot.
func (r *reporter) isListed() (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.restart && !r.listing, r.unread
}

// catchUp sends one page of the listing, if any is left, and all the changes. It sends at least
// one report, as the answer brings the news.
func (r *reporter) catchUp(ctx context.Context) error {
	r.mu.Lock()
	store := r.store
	first := r.restart
	listing := r.listing || first
	r.listing = listing
	r.restart = false
	r.mu.Unlock()

	more := true
	var err error
	if listing {
		more, err = r.sendPage(ctx, store, first)
	}
	if err == nil {
		err = r.sendChanges(ctx, store, more)
	}
	if err != nil {
		r.listAgain()
	}
	return err
}

func (r *reporter) sendPage(ctx context.Context, store storednames.Store, first bool) (more bool, err error) {
	report := storeReport{First: first}
	if first {
		r.cursor = ""
		report.Stores = r.stores
		report.Families = familiesOf(store)
		r.noteAll(r.yields.names()) // Their owners may have let go meanwhile.
	}
	var names []storednames.Name
	var next string
	var unread error
	if store != nil {
		names, next, unread = store.Page(r.cursor, claimBatch)
	}
	if unread == nil {
		r.cursor = next
		report.Last = next == ""
	}
	for _, name := range names {
		r.describe(&report, name, "")
	}
	if more, err = r.send(ctx, store, report); err != nil {
		return false, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if unread != nil && r.unread == nil && ctx.Err() == nil {
		r.claims.d.exe.Logger().Error("cannot list the stored names for the directory; will keep trying", "error", unread)
	}
	r.unread = unread
	r.listing = !report.Last
	if r.listing && unread == nil {
		r.claims.rounds.Request()
	}
	return more, nil
}

func (r *reporter) noteAll(keys []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range keys {
		if _, noted := r.changed[key]; !noted {
			r.changed[key] = ""
		}
	}
}

// sendChanges goes on while the central directory has more to say or to ask.
func (r *reporter) sendChanges(ctx context.Context, store storednames.Store, more bool) error {
	for {
		r.mu.Lock()
		changed := r.changed
		r.sending = changed
		r.changed = map[string]string{}
		r.mu.Unlock()
		if len(changed) == 0 && !more {
			return nil
		}
		keys := slices.Sorted(maps.Keys(changed))
		more = false
		for sent := false; len(keys) > 0 || !sent; sent = true {
			batch := keys[:min(len(keys), claimBatch)]
			keys = keys[len(batch):]
			var report storeReport
			for _, key := range batch {
				r.describe(&report, lookup(store, key), changed[key])
			}
			asksAgain, err := r.send(ctx, store, report)
			if err != nil {
				r.noteUnsent(changed)
				return err
			}
			more = more || asksAgain
		}
		r.mu.Lock()
		r.sending = nil
		r.mu.Unlock()
		if !more {
			return nil
		}
	}
}

// noteUnsent puts changes back, so that they need not wait for their page of the next listing.
func (r *reporter) noteUnsent(changed map[string]string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, from := range changed {
		r.note(key, from)
	}
}

// lookup has the directory leave alone a name that cannot be read.
func lookup(store storednames.Store, key string) storednames.Name {
	if store == nil {
		return storednames.Name{Name: key}
	}
	name, err := store.Lookup(key)
	if err != nil {
		return storednames.Name{Name: key, State: storednames.Reserving}
	}
	return name
}

func (r *reporter) describe(report *storeReport, name storednames.Name, from string) {
	symbol := kqml.Symbol(name.Name)
	if owner := r.yields.owner(fold.Case(symbol)); owner != "" {
		report.Behind = append(report.Behind, ownership{Name: symbol, Owner: kqml.Symbol(owner)})
	}
	// This is an agent's name, or a damaged key.
	if checkNames(symbol) != nil {
		return
	}
	switch name.State {
	case storednames.Absent:
		report.Gone = append(report.Gone, symbol)
	case storednames.Held:
		report.Held = append(report.Held, symbol)
	case storednames.Reserving:
		report.Reserving = append(report.Reserving, symbol)
	case storednames.Moved:
		report.Left = append(report.Left, objectMove{Name: symbol, Executable: kqml.Symbol(name.MovedTo)})
	}
	if from != "" && name.State == storednames.Held {
		report.Arrived = append(report.Arrived, objectMove{Name: symbol, Executable: kqml.Symbol(from)})
	}
}

// send acts on the news that a report brings, and says whether another report is due.
func (r *reporter) send(ctx context.Context, store storednames.Store, report storeReport) (more bool, err error) {
	report.Lasting = store != nil && store.Lasting()
	// Without a data directory, its names are only claims.
	if !report.Lasting {
		report = storeReport{First: report.First, Last: report.Last, Families: report.Families, Stores: report.Stores, Behind: report.Behind}
	}
	news, err := askCentral(ctx, r.claims.d, reportStore, report)
	if err != nil {
		return false, err
	}
	if news.Stores != nil {
		r.stores = news.Stores.Executables
	}
	r.yields.apply(news.Standings, store, r.claims.d.exe.Logger())
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range news.Confirm {
		r.note(fold.Case(name), "")
		if !report.Lasting {
			r.reserved[fold.Case(name)] = struct{}{}
			r.claims.rounds.Request()
		}
	}
	return news.More || len(news.Confirm) > 0, nil
}

package differential_test

import (
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

var (
	seeds     = flag.Uint64("seeds", 0, "how many seeds to run on each database; 8 by default, or 40 with $BOND_THOROUGH")
	firstSeed = flag.Uint64("first", 1, "the first seed")
)

func TestMain(m *testing.M) {
	is.Patient(4)
	goleak.VerifyTestMain(m)
}

func TestSQLite(t *testing.T) {
	t.Parallel()
	forEachSeed(t, (*trial).openSQLite)
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	forEachSeed(t, newPostgresServer(t).open)
}

func forEachSeed(t *testing.T, open func(*trial)) {
	count := *seeds
	if count == 0 {
		count = is.Scaled[uint64](8, 40)
	}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			tr := &trial{T: t, random: rand.New(rand.NewPCG(seed, 0))}
			t.Cleanup(tr.report)
			open(tr)
			tr.createTables()
			tr.startExecutables(seed)
			tr.checkViews()
			tr.checkDatabaseObject()
		})
	}
}

// A trial is one seed on one database. The seed decides all that is drawn, but not the timing.
type trial struct {
	*testing.T
	random *rand.Rand
	story  []string // what has been done, for a failure to print

	site
	types  []columnType
	tables []*table
	lastID int // of a row, in any table

	server *object.Executable // hosts the sources and the database object
	office *object.Executable // hosts the views
}

func (tr *trial) note(format string, args ...any) {
	tr.story = append(tr.story, fmt.Sprintf(format, args...))
}

func (tr *trial) report() {
	if tr.Failed() {
		tr.Logf("%s did this:\n%s", tr.Name(), strings.Join(tr.story, "\n"))
	}
}

// startExecutables may delay messages, so that updates overtake the queries of a policy.
func (tr *trial) startExecutables(seed uint64) {
	quiet := slog.New(slog.DiscardHandler)
	network := objecttest.NewNetwork(tr, seed)
	tr.server = network.Start(object.Config{Name: "server", Logger: quiet})
	tr.office = network.Start(object.Config{Name: "office", Logger: quiet, Connect: tr.server.URLs()})
	delay := pick(tr, 0, time.Millisecond, 3*time.Millisecond)
	network.SetFaults(objecttest.Faults{MaxDelay: delay})
	tr.note("-- Messages take up to %v.", delay)
}

func (tr *trial) oneIn(n int) bool { return tr.random.IntN(n) == 0 }

// between includes both ends.
func (tr *trial) between(low, high int) int { return low + tr.random.IntN(high-low+1) }

func pick[T any](tr *trial, choices ...T) T { return choices[tr.random.IntN(len(choices))] }

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}

func commas(items []string) string { return strings.Join(items, ", ") }

package database_test

import (
	"iter"
	"runtime"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/database"
)

type supplier struct {
	ID   int
	Name string
}

func (s *site) addSuppliers(n int) database.Table[supplier] {
	s.exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1) INSERT INTO supplier SELECT i, 'supplier ' || i FROM n`, n)
	return database.NewTable[supplier](s.serve().db, "supplier")
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// Both ends are in this process, so it does not run beside other tests.
func TestManyRowsStreamInConstantMemory(t *testing.T) {
	for name, open := range map[string]func(*testing.T) *site{"sqlite": onSQLite, "postgres": onPostgres} {
		t.Run(name, func(t *testing.T) {
			s := open(t)
			s.exec("DROP TABLE part; DROP TABLE supplier; CREATE TABLE supplier (id integer PRIMARY KEY, name text)") // quicker to fill
			s.config.Tables, s.config.Versions = []string{"supplier"}, nil
			streamedRows := is.Scaled(200_000, 1_000_000)
			if is.Racing {
				streamedRows = 20_000
			}
			suppliers, before, n := s.addSuppliers(streamedRows), liveHeap(), 0
			for row, err := range suppliers.Stream(t.Context()) {
				n++
				if err != nil || row.ID != n {
					t.Fatalf("row %d is %v, %v", n, row, err)
				} else if n%(streamedRows/10) != 0 {
					continue
				} else if grown := liveHeap() - before; grown > 4<<20 {
					t.Fatalf("at row %d the heap has grown by %d bytes", n, grown)
				}
			}
			is.Equal(t, n, streamedRows)
		})
	}
}

// begin returns what takes the rest of a stream, and gives its length and how it ended.
func begin(s *site, rows iter.Seq2[supplier, error]) (finish func() (int, error), first error) {
	next, stop := iter.Pull2(rows)
	s.Cleanup(stop)
	_, err, _ := next()
	return func() (n int, _ error) {
		for more := true; more && err == nil; _, err, more = next() {
			n++
		}
		return n, err
	}, err
}

func TestAStreamHoldsUpNoWriteAndSeesNone(t *testing.T) {
	onBoth(t, func(s *site) {
		suppliers := s.addSuppliers(6000)
		finish := is.Must(begin(s, suppliers.Stream(s.Context())))
		is.Equal(s, is.Must(suppliers.DeleteAll(s.Context())), 6000)
		is.Equal(s, is.Must(finish()), 6000)
	})
}

func TestStreamsAndAnswersAreBounded(t *testing.T) {
	onBoth(t, func(s *site) {
		s.limits.MessageSize = 20_000
		suppliers := s.addSuppliers(6000)
		is.Failure(s, is.Err(suppliers.All(s.Context())), object.ErrLimit, "stream-all")
		var open []func() (int, error)
		for range 16 {
			open = append(open, is.Must(begin(s, suppliers.Stream(s.Context()))))
		}
		is.Failure(s, is.Err(begin(s, suppliers.Stream(s.Context()))), object.ErrBusy, "16")
		is.Equal(s, is.Must(suppliers.Exists(s.Context())), true)
		is.Equal(s, is.Must(open[0]()), 6000)
		is.Equal(s, is.Must(is.Must(begin(s, suppliers.Stream(s.Context())))()), 6000)
	})
}

func TestAnAbandonedStreamGivesUpItsPlace(t *testing.T) {
	onBoth(t, func(s *site) {
		s.config.Idle = 200 * time.Millisecond
		suppliers := s.addSuppliers(6000)
		var open []func() (int, error)
		is.Eventually(s, "more have begun than there are places", func() bool {
			if finish, err := begin(s, suppliers.Stream(s.Context())); err == nil {
				open = append(open, finish)
			}
			return len(open) > 2*16
		})
		is.Failure(s, is.Err(open[0]()), database.ErrOverdue, "stood still")
	})
}

package capture_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	_ "modernc.org/sqlite"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/patterns/views/internal/capture"
)

// A follower keeps a copy of the table t, as a source does.
type follower struct {
	*testing.T
	path  string
	sql   *sql.DB
	table *capture.Table
	wake  chan struct{}
	rows  []string
	loads int
}

// follow gives t so many rows, and a trigger that hides each row with a null from Bond's.
func follow(t *testing.T, rows int) *follower {
	f := &follower{T: t, path: filepath.Join(t.TempDir(), "a.db"), wake: make(chan struct{}, 1)}
	f.sql = is.Must(sql.Open("sqlite", f.path+"?_pragma=synchronous(off)"))
	t.Cleanup(func() { is.OK(t, f.sql.Close()) })
	f.exec(fmt.Sprintf(`CREATE TABLE t (s text); CREATE TABLE followed (n); CREATE TABLE unfollowed (n);
		WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < %d) INSERT INTO t SELECT n FROM c`, rows))
	is.Must(f.open("followed").Poll(t.Context(), false))
	f.table = f.open("t")
	f.poll(false)
	f.exec("CREATE TRIGGER hide AFTER INSERT ON t WHEN NEW.s IS NULL BEGIN SELECT RAISE(IGNORE); END")
	f.poll(false)
	f.loads = 0
	return f
}

func (f *follower) open(name string) *capture.Table {
	table := is.Must(capture.Open(capture.Config{Address: f.path, Table: name, MaxBytes: 1 << 30, Timeout: time.Minute, Wake: f.wake}))
	f.Cleanup(func() { is.OK(f, table.Close()) })
	return table
}

func (f *follower) exec(statements string) {
	f.Helper()
	is.OK(f, is.Err(f.sql.Exec(statements)))
}

func (f *follower) poll(awaited bool) capture.Batch {
	b := is.Must(f.table.Poll(f.Context(), awaited))
	if b.Schema != nil {
		f.rows = nil
		f.loads++
	}
	for _, cells := range b.Deleted {
		i := slices.Index(f.rows, cells.String())
		f.rows = slices.Delete(f.rows, i, i+1)
	}
	for _, cells := range b.Inserted {
		f.rows = append(f.rows, cells.String())
	}
	return b
}

func (f *follower) hasHiddenRow() bool { return slices.Contains(f.rows, "(nil)") }

func TestAChangeHiddenBesideLoggedOnesIsFoundInTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := follow(t, 3)
		began := time.Now()
		f.exec("INSERT INTO t VALUES ('seen'), (NULL)")
		b := f.poll(true)
		is.Equal(t, b.Needed, b.Compared)
		is.Equal(t, len(f.rows), 4)
		for !f.hasHiddenRow() {
			<-f.wake
			f.poll(false)
		}
		is.Equal(t, time.Since(began), 10*time.Second)
		is.Equal(t, len(f.rows), 5)
	})
}

func TestCommitsThatLogNothingAreComparedAtABoundedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := follow(t, 3)
		b := f.poll(false)
		before := b.Compared
		for range 55 {
			time.Sleep(100 * time.Millisecond)
			f.exec("INSERT INTO unfollowed VALUES (1)")
			b = f.poll(false)
			f.exec("UPDATE t SET s = s || 'x'") // while the comparison may be running
			f.poll(false)
			synctest.Wait()
		}
		is.Equal(t, b.Compared-before, int64(5))
		is.Equal(t, f.loads, 0)

		f.exec("INSERT INTO t VALUES (NULL)")
		began := time.Now()
		for needed := f.poll(true).Needed; f.poll(true).Compared < needed; {
			<-f.wake
		}
		is.Equal(t, f.hasHiddenRow(), true)
		is.Equal(t, time.Since(began), time.Duration(0))

		time.Sleep(time.Hour)
		b = f.poll(false)
		synctest.Wait()
		is.Equal(t, f.poll(false).Compared, b.Needed) // a file at rest is left alone
	})
}

func TestAWriteToAFollowedNeighbourHasNobodyWaitForALargeTable(t *testing.T) {
	for rows, needed := range map[int]int64{1000: 1, 1001: 0} {
		f := follow(t, rows)
		before := f.poll(true).Needed
		f.exec("INSERT INTO followed VALUES (1)")
		is.Equal(t, f.poll(true).Needed-before, needed)
		f.exec("INSERT INTO unfollowed VALUES (1)")
		b := f.poll(true)
		is.Equal(t, b.Needed > b.Compared, true)
	}
}

func TestATransactionThatOverrunsTheChangeTableIsOneBatch(t *testing.T) {
	if os.Getenv("BOND_THOROUGH") == "" {
		t.Skip("it writes 100,000 rows; set BOND_THOROUGH=1")
	}
	f := follow(t, 3)
	f.exec(`BEGIN; DELETE FROM t WHERE s = '1';
		WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 100000) INSERT INTO t SELECT 'new' FROM c; COMMIT`)
	f.poll(false)
	is.Equal(t, len(f.rows), 100_002)
}

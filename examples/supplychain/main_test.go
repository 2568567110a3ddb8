package main

import (
	"database/sql"
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
)

func Example_costs() {
	printCosts(os.Stdout)
	// Output:
	// strobe 1200 1750 150
	// c-strobe 2400 2350 350
	// sweep 2100 1200 300
	// nested-sweep 1300 800 166.67
	// example-1 600 1450 50
	// example-2 1000 650 116.67
	//
	// Those are messages, client cost and server cost, by the model. The paper's Table 2 has:
	// published strobe: 1200 1750 150
	// published c-strobe: 2400 2350 350
	// published sweep: 2100 1200 300
	// published nested-sweep: 1250 775 158
	// published example-1: 750 1525 75
	// published example-2: 950 625 108
	//
	// 9 figures differ, all in rows that use Nested SWEEP. The paper's text sets a to 1 in period 1 and 1/3 in
	// period 3. If Nested SWEEP alone is given 3/4 and 2/3 instead, 0 differ after rounding.
}

func TestARunSwitchesAndLeavesAViewThatItsQueryGives(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new 100%")
	var output strings.Builder
	is.OK(t, run(t.Context(), &output, dir, 500*time.Millisecond))
	is.Mentions(t, output.String(), "\nstrobe ", "\nc-strobe ", "\nsweep ", "\nnested-sweep ", "\nnegotiated ", "switched from strobe to nested-sweep")

	db := is.Must(sql.Open("sqlite", ":memory:"))
	defer db.Close()
	db.SetMaxOpenConns(1)
	for _, path := range is.Must(filepath.Glob(filepath.Join(dir, "*.db"))) {
		is.Must(db.Exec("ATTACH ? AS "+strings.TrimSuffix(filepath.Base(path), ".db"), path))
	}
	rows := is.Must(db.Query(string(is.Must(os.ReadFile(filepath.Join(dir, "view.sql"))))))
	want := [][]string{is.Must(rows.Columns())}
	for rows.Next() {
		c := make([]string, 6)
		is.OK(t, rows.Scan(&c[0], &c[1], &c[2], &c[3], &c[4], &c[5]))
		want = append(want, c)
	}
	got := is.Must(csv.NewReader(strings.NewReader(string(is.Must(os.ReadFile(filepath.Join(dir, "view.csv")))))).ReadAll())
	slices.SortFunc(got[1:], slices.Compare)
	slices.SortFunc(want[1:], slices.Compare)
	is.Equal(t, got, want)
	is.Equal(t, len(got) > 1000, true)

	is.OK(t, db.Close())
	is.OK(t, prepare(dir))
	is.OK(t, os.WriteFile(filepath.Join(dir, "depot.db"), []byte("someone else's"), 0o600))
	is.Failure(t, prepare(dir), nil, "depot.db is not from an earlier run")
}

package dashboard

import (
	"cmp"
	"slices"

	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
)

const maxOperationRows = 5000

// An operationTable is what the Operations view draws.
type operationTable struct {
	Rows    []operationRow   `json:"rows"` // These are the busiest of Total.
	Total   int              `json:"total"`
	Missing []missingFigures `json:"missing"`
}

type operationRow struct {
	fleet.Operation
	Executable string `json:"executable"`
}

// missingFigures says why an executable that is up has no rows.
type missingFigures struct {
	Executable string `json:"executable"`
	Error      string `json:"error"`
}

// operations leaves out dead executables, whose rates are out of date.
func (d *dashboard) operations() operationTable {
	all, _ := d.fleet.Snapshot()
	table := operationTable{Rows: []operationRow{}, Missing: []missingFigures{}}
	for _, e := range all {
		if e.State != fleet.Up {
			continue
		}
		if e.Operations.Error != "" {
			table.Missing = append(table.Missing, missingFigures{e.Name, e.Operations.Error})
		}
		for _, op := range e.Operations.Items {
			table.Rows = append(table.Rows, operationRow{op, e.Name})
		}
	}
	slices.SortStableFunc(table.Rows, func(a, b operationRow) int { return cmp.Compare(b.Rate, a.Rate) })
	table.Total = len(table.Rows)
	table.Rows = table.Rows[:min(table.Total, maxOperationRows)]
	return table
}

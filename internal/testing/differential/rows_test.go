package differential_test

import (
	"cmp"
	"database/sql"
	"encoding/hex"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// This file brings the database's rows and Bond's to one spelling. It shares no code with Bond's
// own handling of SQL values, so that a mistake there cannot cancel out.

// apply puts an operand into one of a type's pieces of SQL. NULL stays NULL.
func apply(template, operand string) string {
	if template == "" {
		return operand
	}
	return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN %s END", operand, strings.ReplaceAll(template, "@", operand))
}

// ask selects the columns, and returns each row as the values that the manual promises.
func (tr *trial) ask(conn *sql.Conn, columns []column, rest string) [][]kqml.Value {
	tr.Helper()
	var selected []string
	for _, c := range columns {
		selected = append(selected, apply(c.shown, c.sql))
	}
	query := "SELECT " + commas(selected) + " " + rest
	rows, err := conn.QueryContext(tr.Context(), query)
	if err != nil {
		tr.Fatalf("%s: %v", query, err)
	}
	defer rows.Close()

	stored := make([]any, len(columns))
	var pointers []any
	for i := range stored {
		pointers = append(pointers, &stored[i])
	}
	var answer [][]kqml.Value
	for rows.Next() {
		is.OK(tr, rows.Scan(pointers...))
		var row []kqml.Value
		for i, c := range columns {
			row = append(row, toKQML(c.family, stored[i]))
		}
		answer = append(answer, row)
	}
	is.OK(tr, rows.Err())
	return answer
}

func toKQML(f family, stored any) kqml.Value {
	text, isText := stored.(string)
	if !isText {
		text = fmt.Sprint(stored)
	}
	notFinite := strings.Contains(text, "Inf") || text == "NaN"
	switch {
	case stored == nil:
		return kqml.Word("nil")
	case f == booleans:
		return kqml.Word(fmt.Sprint(text == "true" || text == "1"))
	case f == blobs:
		return is.Must(kqml.Marshal(is.Must(hex.DecodeString(text))))
	case !notFinite && (f == numbers || !isText):
		return kqml.Word(text)
	}
	return kqml.String(text)
}

var infinities = map[string]string{"Infinity": "+Inf", "-Infinity": "-Inf"}

// spell is the same for two spellings of one number, or of one instant.
func spell(f family, v kqml.Value) string {
	if v.Kind() == kqml.KindWord {
		if whole, err := strconv.ParseInt(v.Text(), 10, 64); err == nil {
			return strconv.FormatInt(whole, 10)
		}
		if number, ok := new(big.Rat).SetString(v.Text()); ok {
			digits, _ := number.FloatPrec()
			return number.FloatString(digits)
		}
		return v.String()
	}
	switch f {
	case numbers:
		return kqml.String(cmp.Or(infinities[v.Text()], v.Text())).String()
	case times:
		if instant, err := time.Parse(time.RFC3339Nano, v.Text()); err == nil {
			return instant.UTC().Format(time.RFC3339Nano)
		}
	}
	return v.String()
}

func spellRow(columns []column, row []kqml.Value) string {
	if len(row) != len(columns) {
		return fmt.Sprint("a row of the wrong width: ", row)
	}
	var cells []string
	for i, c := range columns {
		cells = append(cells, spell(c.family, row[i]))
	}
	return "(" + strings.Join(cells, " ") + ")"
}

func spellRows(columns []column, rows [][]kqml.Value) []string {
	var spelled []string
	for _, row := range rows {
		spelled = append(spelled, spellRow(columns, row))
	}
	return spelled
}

// cellsOf takes the values out of Bond's rows, which have keywords.
func cellsOf(rows []kqml.Value) [][]kqml.Value {
	all := make([][]kqml.Value, len(rows))
	for i, row := range rows {
		items := slices.Collect(row.Items())
		for at := len(items)%2 + 1; at < len(items); at += 2 { // an odd one out is the table's name
			all[i] = append(all[i], items[at])
		}
	}
	return all
}

// unordered is the same for the same rows in any order.
func unordered(rows []string) string { return strings.Join(slices.Sorted(slices.Values(rows)), " ") }

package main

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/core/observe"
)

// table aligns rows of cells, which may hold any text.
func table(rows [][]string) []string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = cmdline.OneLine(row[i])
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // Writing to a Builder cannot fail.
	return strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
}

func executableTable(all []fleet.Executable) []string {
	rows := [][]string{strings.Fields("EXECUTABLE STATE UPTIME OBJECTS LINKS IN/S OUT/S HANDLED/S P50 P99 QUEUED SLOTS DEAD SLOW MEMORY")}
	for _, e := range all {
		row := []string{e.Name, string(e.State)}
		s := e.Status
		if e.State == fleet.Up {
			row = append(row, s.Uptime.Round(time.Second).String(), count(s.Objects), count(s.Links),
				count(s.Recent.MessagesIn), count(s.Recent.MessagesOut), count(s.Recent.Handled),
				span(s.Recent.LatencyMedian), span(s.Recent.LatencyP99), size(s.Queued), count(s.Slots),
				count(s.DeadLetters), count(s.TakeOvers), size(s.Memory))
		}
		for len(row) < len(rows[0]) {
			row = append(row, "-")
		}
		rows = append(rows, row)
	}
	return table(rows)
}

func objectTable(objects []observe.Object) []string {
	rows := [][]string{strings.Fields("OBJECT KIND HANDLED TIME QUEUED SLOW")}
	for _, o := range objects {
		rows = append(rows, []string{string(o.Name), o.Kind, count(o.Handled), span(o.HandlerTime), size(o.Queued), count(o.TakeOvers)})
	}
	return table(rows)
}

func deadlockLines(all []fleet.Executable) (lines []string) {
	for _, w := range fleet.Waits(all) {
		if w.Deadlock {
			line := fmt.Sprintf("deadlock: %s has waited %s for %s (%s)", w.Asker, span(w.Age), w.Target, w.Question)
			lines = append(lines, cmdline.OneLine(line))
		}
	}
	return lines
}

func outage(e fleet.Executable) error {
	return fmt.Errorf("%s is unreachable: %s", e.Name, e.Error)
}

type number interface{ int | int64 | uint64 | float64 }

func count[N number](n N) string { return strconv.FormatFloat(float64(n), 'f', 0, 64) }

func size[N number](n N) string {
	value := float64(n)
	unit := "B"
	for _, larger := range []string{"KiB", "MiB", "GiB"} {
		if value >= 10*1024 {
			value /= 1024
			unit = larger
		}
	}
	return count(value) + unit
}

// span gives a duration to three digits.
func span(d time.Duration) string {
	if d == 0 {
		return "-"
	}
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
